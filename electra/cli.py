"""Pretrain ELECTRA on a budget taken from the tokens in your shards."""

from collections.abc import Sequence

from data_prep.common.program import exit_status, parse_command
from electra.commands import (
    bench,
    doctor,
    embed,
    evaluate,
    export,
    extend,
    finetune,
    launch,
    plan,
    predict,
    presets,
    pretrain,
    report,
    resume,
    status,
)
from electra.runtime.startup import gpu_errors_explained


def main(argv: Sequence[str] | None = None) -> int:
    commands = [
        *(presets, plan, pretrain, launch, resume, extend, status, report, evaluate, export),
        *(finetune, predict, embed, bench, doctor),
    ]
    args = parse_command("electra", __doc__, commands, argv)
    with exit_status() as outcome, gpu_errors_explained():
        args.handler(args)
    return outcome.code
