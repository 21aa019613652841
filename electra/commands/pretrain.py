"""Plan, train every phase and export. The same command resumes."""

import argparse
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from data_prep.manifest import Manifest
from electra.commands.job import Work, train
from electra.commands.options import (
    Request,
    TrainOptions,
    add_planning_options,
    add_training_options,
)
from electra.config.hardware import Hardware
from electra.hub.continuing import check_can_continue
from electra.planning.corpus import CorpusStats
from electra.runs.folder import describe_request

if TYPE_CHECKING:
    from electra.training.course import Course


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("preset", help="a name from `electra presets`, or a TOML file")
    add_planning_options(parser)
    add_training_options(parser)


def run(args: argparse.Namespace) -> None:
    request, launch = Request.of(args, args.preset), TrainOptions.of(args)
    pretrain(request, request.shards, launch)


def pretrain(request: Request, find_shards: Callable[[], Manifest], launch: TrainOptions) -> None:
    job = request.config.job
    train(job, lambda: _prepare(request, find_shards(), launch), launch, request.started)


def _prepare(request: Request, shards: Manifest, launch: TrainOptions) -> Work:
    config, plan = request.config, partial(request.plan, CorpusStats.of_shards(shards))
    described = describe_request(config, request.budget, shards)
    # A resume has its plan, and needs the model that it started from no longer.
    if not launch.run_for(described).has_plan:
        check_can_continue(config.job.init_from, shards)
        # Planning for the preset's machine refuses what does not fit before TensorFlow is loaded.
        plan(Hardware.expected_by(config.job))

    def course() -> "Course":
        from electra.training.course import Pretraining

        return Pretraining(shards)

    source = str(shards.folder)
    return Work(config, described, source, plan, lambda run: run.begin(described, shards), course)
