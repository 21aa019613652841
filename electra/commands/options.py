"""The options that `plan`, `pretrain` and `launch` share, and what they ask for."""

import argparse
import importlib.util
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

from data_prep.build import build, current_shards, ensure_shards, warn_if_stale
from data_prep.common.console import warn
from data_prep.common.errors import UserError
from data_prep.folders import data_folder
from data_prep.manifest import Manifest, open_shards
from data_prep.sample import SAMPLE_DUMP
from electra.clock import command_start
from electra.config.hardware import Hardware
from electra.config.plan import Budget, BudgetUnit, Plan
from electra.config.presets import Settings, load_config, parse_setting
from electra.config.schema import Config, Precision
from electra.distributed.devices import parse_devices
from electra.hub.continuing import REASON, continuing, is_foreign, open_pair, vocabulary_for
from electra.planning.corpus import CorpusStats, wanted_lengths
from electra.planning.estimate import plan_run
from electra.runs.folder import Run
from electra.units import parse_amount, parse_count, parse_duration

_BUDGET_PARSERS: dict[BudgetUnit, Callable[[str, str], float]] = {
    "epochs": parse_amount,
    "tokens": parse_count,
    "steps": parse_count,
    "time": parse_duration,
}
# Options that are short for `--set KEY=VALUE`, each stored under its key.
_SHORTHANDS = ("machine", "gpus", "precision", "seed", "log_every", "save_every", "init_from")


@dataclass(frozen=True)
class Request:
    config: Config
    budget: Budget | None
    data: Path | None
    started: float
    """When the command began, on the monotonic clock."""

    @classmethod
    def of(
        cls, args: argparse.Namespace, preset: str, settings: Settings | None = None
    ) -> "Request":
        started, overrides = command_start(), (settings or {}) | settings_of(args)
        return cls(load_config(preset, overrides), budget_of(args), args.data, started)

    def plan(self, corpus: CorpusStats, hardware: Hardware) -> Plan:
        plan = plan_run(self._continuing or self.config, corpus, self.budget, hardware)
        if not (self._continuing and plan.recipe == "reduced"):
            return plan
        return replace(plan, reasons=(*plan.reasons, REASON.format(self.config.job.init_from)))

    @cached_property
    def _continuing(self) -> Config | None:
        """The settings for going on from a model that is not a pretraining run."""
        source = self.config.job.init_from
        if not (source and is_foreign(source)):
            return None
        return continuing(self.config, *open_pair(source))

    def corpus(self, tokens: str | None) -> tuple[CorpusStats, Manifest | None]:
        """That of the shards, or with `--corpus-tokens` an imagined one and no shards."""
        if tokens is None:
            shards = self.shards()
            return CorpusStats.of_shards(shards), shards
        if self.data:
            raise UserError("--corpus-tokens and --data each name the corpus. Give only one.")
        return CorpusStats.imagined(parse_count(tokens, "--corpus-tokens"), self.config), None

    def shards(self, *, build_if_stale: bool = False) -> Manifest:
        shards, wanted = self._find_shards(build_if_stale), self.config.job.vocab
        if "vocab" in self.config.asked and shards.settings.get("vocab") != wanted:
            warn(
                f"vocab={wanted} is for shards that are yet to be built, and {shards.folder} keeps "
                f"its own. To change that, run `data_prep build --vocab {wanted}`."
            )
        return shards

    def _find_shards(self, build_if_stale: bool) -> Manifest:
        job, lengths = self.config.job, wanted_lengths(self.config)
        if self.data:
            return open_shards(self.data)
        vocab = vocabulary_for(self.config)
        if job.sample_corpus:
            # In a folder of its own, so that the demo leaves the user's current set alone.
            out = data_folder() / "sample"
            return build([str(SAMPLE_DUMP)], out=out, vocab=vocab, seq_lens=lengths)
        if build_if_stale:
            return ensure_shards(vocab, lengths)
        warn_if_stale()
        return current_shards()


@dataclass(frozen=True)
class TrainOptions:
    """What may differ between two launches of one run."""

    out: Path | None
    stop_after: int | None
    wandb_project: str | None
    workers: int | None
    engine: str | None
    devices: tuple[int, ...] | None

    @classmethod
    def of(cls, args: argparse.Namespace) -> "TrainOptions":
        if args.wandb and not importlib.util.find_spec("wandb"):
            raise UserError("--wandb needs Weights & Biases. Install it with `pip install wandb`.")
        steps = None if args.stop_after is None else parse_count(args.stop_after, "--stop-after")
        workers = None if args.workers is None else parse_count(args.workers, "--workers")
        devices = None if args.devices is None else parse_devices(args.devices)
        return cls(args.out, steps, args.wandb, workers, args.engine, devices)

    def run_for(self, request: dict[str, Any]) -> Run:
        return Run(self.out) if self.out else Run.default_for(request)


def add_setting_options(parser: argparse.ArgumentParser, keys: str) -> None:
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help=keys)
    parser.add_argument(
        "--precision",
        type=str.lower,
        choices=get_args(Precision),
        help="amp is the fastest that the device has hardware for",
    )


def add_planning_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data", type=Path, metavar="DIR", help="the shards (default: the current set)"
    )
    add_setting_options(
        parser, "any key of a preset, such as global_batch=256 or phase2.learning_rate=1e-4"
    )
    parser.add_argument(
        "--gpu", dest="machine", metavar="CARD", help="plan for this card, such as h100"
    )
    parser.add_argument("--gpus", metavar="N", help="plan for this many of them")

    budget = parser.add_argument_group("budget for the whole run (default: the preset's passes)")
    budget.add_argument("--epochs", metavar="E", help="passes over the corpus")
    budget.add_argument("--tokens", metavar="T", help="tokens to train on, such as 5e6")
    budget.add_argument("--steps", metavar="S", help="updates")
    budget.add_argument("--time", metavar="2h", help="wall time, from the command to its exit")


def add_training_options(parser: argparse.ArgumentParser) -> None:
    training = parser.add_argument_group("training")
    training.add_argument(
        "--out", type=Path, metavar="RUN", help="the run's folder (default: one under results/)"
    )
    training.add_argument(
        "--init-from",
        metavar="MODEL",
        help="start from a run, a Hugging Face folder or a name on the Hub",
    )
    training.add_argument(
        "--stop-after", metavar="STEPS", help="save and stop after this many more"
    )
    training.add_argument(
        "--workers", metavar="N", help="processes, one for each device (default: the preset's GPUs)"
    )
    training.add_argument(
        "--engine",
        type=str.lower,
        choices=("horovod", "tf"),
        help="what sums the workers' gradients (default: horovod where it is installed)",
    )
    training.add_argument("--devices", metavar="0,2", help="the GPUs to use on each host")
    training.add_argument("--seed", metavar="N", help="for the weights, order, masks and dropout")
    training.add_argument("--log-every", metavar="STEPS", help="default: 10")
    training.add_argument("--save-every", metavar="STEPS", help="default: 500, or ten minutes")
    training.add_argument(
        "--wandb", nargs="?", const="electra", metavar="PROJECT", help="log to Weights & Biases too"
    )


def settings_of(args: argparse.Namespace) -> Settings:
    flags = {key: getattr(args, key, None) for key in _SHORTHANDS}
    given = {key: value for key, value in flags.items() if value is not None}
    return dict(map(parse_setting, args.set)) | given


def budget_of(args: argparse.Namespace) -> Budget | None:
    given = [unit for unit in _BUDGET_PARSERS if getattr(args, unit, None) is not None]
    if len(given) > 1:
        flags = " and ".join(f"--{unit}" for unit in given)
        raise UserError(f"{flags} each set the whole budget. Give only one.")
    if not given:
        return None
    unit = given[0]
    return Budget(unit, _BUDGET_PARSERS[unit](getattr(args, unit), f"--{unit}"))
