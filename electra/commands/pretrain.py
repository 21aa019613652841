"""Plan, train every phase and export. The same command resumes."""

import argparse

from electra.commands.options import (
    add_planning_options,
    add_training_options,
    exit_with,
    plan_request,
    train_options,
)
from electra.requests.pretraining import PretrainRequest
from electra.train import train


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("preset", help="a name from `electra presets`, or a TOML file")
    add_planning_options(parser)
    add_training_options(parser)


def run(args: argparse.Namespace) -> None:
    exit_with(train(PretrainRequest(plan_request(args, args.preset), train_options(args))))
