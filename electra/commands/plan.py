"""Work out the steps, batches, rates and ETA from the shards, and show the working."""

import argparse
import json

from electra.commands.options import add_planning_options, add_preset_argument, plan_request
from electra.planning import display
from electra.requests.planning import PlanRequest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_preset_argument(parser)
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
    print_plan(plan_request(args, args.preset), measured=args.measure, as_json=args.json)


def print_plan(request: PlanRequest, *, measured: bool, as_json: bool) -> None:
    plan, expected = request.plan_and_estimate(measured)
    if as_json:
        print(json.dumps(display.plan_json(plan, expected), indent=2))
    else:
        print(display.plan_with_eta(plan, expected))
