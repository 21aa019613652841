"""Write a run's networks as Hugging Face folders, each with its tokenizer and model card."""

import argparse
from pathlib import Path

from data_prep.common.console import say
from electra.downstream.plain_network import PlainNetwork
from electra.hub.card import model_card
from electra.hub.export import MARK, SAVED_MODEL, export_networks
from electra.hub.pretrained import open_model
from electra.runs import dllog
from electra.runs.folder import Run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="of `pretrain` or `finetune`")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: RUN/export")
    parser.add_argument(
        "--saved-model", action="store_true", help="add a TensorFlow SavedModel to each folder"
    )


def run(args: argparse.Namespace) -> None:
    source = Run.existing(args.run)
    plan, checkpoint, out = source.plan(), source.trained(), args.out or source.export
    step = checkpoint.progress.step
    card = model_card(source, plan, step, dllog.scores_at(source.log, step))
    if args.out and any((out / part / MARK).exists() for part in ("", "discriminator")):
        say(f"Replacing the earlier export in {out}.")
    folders = export_networks(plan, checkpoint.weights, source.vocabulary(), out, card)
    if args.saved_model:
        for folder in folders:
            PlainNetwork(open_model(str(folder))).save(folder / SAVED_MODEL)
    print(f"Exported step {step:,} of {source.folder} to {' and '.join(map(str, folders))}")
