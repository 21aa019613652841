"""Pretrain ELECTRA on a budget taken from the tokens in your shards."""

from collections.abc import Sequence

from data_prep.common.program import run_program
from electra.commands import (
    bench,
    doctor,
    evaluate,
    export,
    finetune,
    launch,
    plan,
    predict,
    presets,
    pretrain,
    report,
    status,
)
from electra.runtime.startup import gpu_errors_explained


def main(argv: Sequence[str] | None = None) -> int:
    commands = [
        *(presets, plan, pretrain, launch, status, report, evaluate, export),
        *(finetune, predict, bench, doctor),
    ]
    return run_program("electra", __doc__, commands, argv, around=gpu_errors_explained)
