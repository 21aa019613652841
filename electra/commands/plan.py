"""Work out the steps, batches, rates and ETA from the shards, and show the working."""

import argparse
import json

from data_prep.common.console import warn
from data_prep.manifest import Manifest
from electra.commands.options import Request, add_planning_options
from electra.config.hardware import Hardware
from electra.config.plan import Plan
from electra.config.schema import Job
from electra.hub.continuing import check_can_continue
from electra.planning import display
from electra.planning.corpus import CorpusStats
from electra.planning.estimate import Estimate, estimate, fit_to_time, plan_warnings
from electra.planning.micro_batch import replicas_fill_cores
from electra.runtime import startup


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("preset", help="a name from `electra presets`, or a TOML file")
    add_planning_options(parser)
    parser.add_argument("--init-from", metavar="MODEL", help="plan to train on from this model")
    parser.add_argument("--corpus-tokens", metavar="N", help="plan for N tokens, with no shards")
    parser.add_argument(
        "--measure",
        action="store_true",
        help="time real steps on this machine (default: plan for the preset's machine)",
    )
    parser.add_argument("--json", action="store_true", help="print the plan as JSON")


def run(args: argparse.Namespace) -> None:
    request = Request.of(args, args.preset)
    corpus, shards = request.corpus(args.corpus_tokens)
    print_plan(request, corpus, shards, measured=args.measure, as_json=args.json)


def print_plan(
    request: Request, corpus: CorpusStats, shards: Manifest | None, *, measured: bool, as_json: bool
) -> None:
    plan, expected = plan_and_estimate(request, corpus, shards, measured)
    if as_json:
        print(json.dumps(display.plan_json(plan, expected), indent=2))
    else:
        print(display.plan_with_eta(plan, expected))


def plan_and_estimate(
    request: Request, corpus: CorpusStats, shards: Manifest | None, measured: bool = False
) -> tuple[Plan, Estimate]:
    config = request.config
    if shards:
        check_can_continue(config.job.init_from, shards)
    hardware = _hardware_here(config.job) if measured else Hardware.named_by(config.job)
    plan = request.plan(corpus, hardware)
    expected = estimate(plan, config, hardware)
    for note in plan_warnings(plan, config, expected):
        warn(note)
    if measured:
        startup.start_on(hardware, replicas_fill_cores(plan, hardware, expected.micro_batches))
        from electra.training.measure import measure

        expected = measure(plan, expected, shards, request.started)
        if hardware.count > 1:
            warn(f"one of the {hardware.count} devices was timed, so the all-reduce is left out.")
    return fit_to_time(plan, expected), expected


def _hardware_here(job: Job) -> Hardware:
    """What a run would use. Only its first device is timed, on that device's share of the rows."""
    return startup.hardware_for(job, startup.use_first_device(job))
