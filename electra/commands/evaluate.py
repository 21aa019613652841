"""Score a run's newest checkpoint on held-out text, beside the baselines."""

import argparse
import json
from pathlib import Path

from data_prep.common.console import say
from data_prep.common.errors import UserError
from electra.commands.options import add_data_options, data_location
from electra.config.schema import PRETRAINING
from electra.data.dataset import Dataset
from electra.data.mixture import open_dataset
from electra.report.scores import scores_text, sentences
from electra.runs.folder import Run
from electra.runtime.startup import start_tensorflow
from electra.tasks.pretraining.evaluator import evaluate_weights, held_out_sets
from electra.tasks.registry import task_of
from electra.units import parse_count


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a folder written by `pretrain`")
    add_data_options(parser, "the run's")
    parser.add_argument("--seq-len", metavar="N", help="default: the first phase's")
    parser.add_argument("--rows", metavar="N", help="score at most this many (default: all)")
    parser.add_argument("--json", action="store_true", help="print the scores as JSON")


def run(args: argparse.Namespace) -> None:
    source = Run.existing(args.run)
    plan, checkpoint = source.plan(), source.trained()
    if plan.task != PRETRAINING:
        raise UserError(
            f"{source.folder} was {task_of(plan).description}, and `evaluate` is for "
            "ELECTRA's pretraining. Score a fine-tuned model with `electra finetune squad` or "
            f"`glue`, and --eval-only --init-from {source.folder} --dev FILE."
        )
    seq_len = parse_count(args.seq_len, "--seq-len") if args.seq_len else plan.phases[0].seq_len
    rows = parse_count(args.rows, "--rows") if args.rows else None
    dataset = open_dataset(given) if (given := data_location(args)) else _own_dataset(source)
    source.check_vocabulary(dataset)
    hardware = start_tensorflow()

    held_out = held_out_sets(dataset, seq_len, rows)
    step, rows = checkpoint.progress.step, sum(each.rows for each in held_out)
    say(f"Scoring step {step:,} on {rows:,} held-out rows of {dataset.name}.")
    scores = evaluate_weights(plan, checkpoint.weights, held_out, hardware)
    is_own = (dataset.fingerprint, seq_len) == (source.request()["shards"], plan.phases[0].seq_len)
    if args.json:
        about = {"step": step, "seq_len": seq_len, "rows": rows}
        verdict = sentences(source, scores, is_own)
        print(json.dumps({**scores, **about, "verdict": verdict}, indent=2))
    else:
        print(scores_text(source, scores, is_own))


def _own_dataset(source: Run) -> Dataset:
    location = source.data_location()
    for folder in location.folders:
        if not folder.exists():
            raise UserError(
                f"{source.folder} was trained on {folder}, which is no longer there. Say where "
                "the shards are now with --data."
            )
    return open_dataset(location)
