"""Build the shards if they are missing or stale, then pretrain.

This is scripts/run_pretraining.sh. In place of a preset, it also takes the positional arguments of
NVIDIA's script of that name.
"""

import argparse
from dataclasses import replace

from data_prep.common.console import say
from data_prep.common.errors import UserError
from data_prep.manifest import Manifest
from electra.commands.options import (
    Request,
    TrainOptions,
    add_planning_options,
    add_training_options,
)
from electra.commands.plan import print_plan
from electra.commands.pretrain import pretrain
from electra.config import nvidia
from electra.planning.corpus import CorpusStats


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "words",
        nargs="*",
        metavar="PRESET",
        help="a name from `electra presets`, a TOML file, or NVIDIA's arguments",
    )
    add_planning_options(parser)
    add_training_options(parser)
    parser.add_argument("--dry-run", action="store_true", help="stop after the plan")
    parser.add_argument("--measure", action="store_true", help="with --dry-run: time real steps")
    parser.add_argument("--json", action="store_true", help="with --dry-run: print it as JSON")


def run(args: argparse.Namespace) -> None:
    if (args.json or args.measure) and not args.dry_run:
        raise UserError("--json and --measure are for a plan without training. Add --dry-run.")
    (request, translation), launch = _read_request(args), TrainOptions.of(args)

    def find_shards() -> Manifest:
        if not translation or args.data:
            return request.shards(build_if_stale=True)
        translation.check_patterns_match()
        translation.check_patterns_name(shards := request.shards(build_if_stale=True))
        return shards

    if args.dry_run:
        shards = find_shards()
        corpus = CorpusStats.of_shards(shards)
        print_plan(request, corpus, shards, measured=args.measure, as_json=args.json)
    else:
        pretrain(request, find_shards, launch)


def _read_request(args: argparse.Namespace) -> tuple[Request, nvidia.Translation | None]:
    words = args.words
    if not words:
        raise UserError("Name a preset, such as demo. `electra presets` lists them.")
    if words[0].isdigit():
        translation = nvidia.translate(words)
        say(str(translation))
        request = Request.of(args, translation.preset, translation.settings)
        return replace(request, data=request.data or translation.data), translation
    if len(words) > 1:
        raise UserError(f"{words[1]!r} is not an option. Change a setting with --set KEY=VALUE.")
    return Request.of(args, words[0]), None
