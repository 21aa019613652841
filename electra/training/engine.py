"""Everything that runs on the device, compiled and timed for one plan."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from data_prep.common.errors import UserError
from data_prep.manifest import Manifest
from electra.config.hardware import Hardware
from electra.config.plan import Plan
from electra.data.loader import Feed, Prefetcher
from electra.distributed.process_group import ALONE, Team
from electra.model.options import Tactics
from electra.planning.estimate import Estimate
from electra.runtime.startup import DTYPES
from electra.tasks.pretraining import metrics, verdict
from electra.tasks.pretraining.evaluator import Evaluator, HeldOut
from electra.tasks.pretraining.loss import Objective
from electra.training.attention_check import use_fused_attention
from electra.training.calibration import Examiner, calibrate
from electra.training.rehearsal import Rehearsed
from electra.training.train_module import Goal, Trainer

NEWEST_PRECISION_FIRST = ("fp8", "bf16", "fp16", "tf32", "fp32")


class Wording(NamedTuple):
    """How a kind of run is logged and shown."""

    summarise: Callable[[Mapping[str, np.ndarray], int], dict[str, float]]
    """From the tallies of so many updates to a training line's metrics."""
    shown: Mapping[str, str]
    """The metrics on the progress line, each with its format."""
    held_out: Callable[[Mapping[str, float]], str]


PRETRAINING = Wording(
    metrics.summarise,
    {"masked_lm_loss": "generator {:.2f}", "disc_loss": "discriminator {:.3f}"},
    verdict.one_line,
)


@dataclass(frozen=True)
class Engine:
    trainer: Trainer
    feed: Prefetcher
    phases: dict[int, Rehearsed]
    """By phase number."""
    evaluator: Examiner | None
    measured: Estimate
    """Its start-up time is the caller's to fill in."""
    wording: Wording = PRETRAINING


@dataclass(frozen=True)
class Parts:
    """What differs between the engines of pretraining and of fine-tuning."""

    feed: Prefetcher
    objective: Callable[[tf.DType], Goal]
    evaluator: Callable[..., Examiner] | None
    """Takes the objective, the weights, and `micro_batch`, `xla` and `team`."""
    wording: Wording = PRETRAINING


def engine_for_shards(
    plan: Plan,
    expected: Estimate,
    weights: Mapping[str, np.ndarray],
    shards: Manifest,
    team: Team = ALONE,
    compress: bool = False,
) -> Engine:
    feed = Feed.of_shards(plan, shards, team.rank, expected.hardware.count)
    held_out = HeldOut.for_training(plan, shards)
    return prepare_engine(plan, expected, weights, feed, held_out, team, compress)


def prepare_engine(
    plan: Plan,
    expected: Estimate,
    weights: Mapping[str, np.ndarray],
    feed: Feed,
    held_out: HeldOut | None,
    team: Team = ALONE,
    compress: bool = False,
) -> Engine:
    """Pretraining's engine."""
    objective = partial(Objective, plan.model, plan.recipe_settings)
    evaluator = partial(Evaluator, held_out=held_out) if held_out else None
    return assemble(plan, expected, weights, Parts(feed, objective, evaluator), team, compress)


def assemble(
    plan: Plan,
    expected: Estimate,
    weights: Mapping[str, np.ndarray],
    parts: Parts,
    team: Team = ALONE,
    compress: bool = False,
) -> Engine:
    expected = _suiting_every_worker(expected, team)
    hardware, recompute = expected.hardware, expected.recompute
    fused = not team.any(not use_fused_attention(plan, hardware, expected.micro_batches))
    trainer = trainer_on(hardware, parts.objective, weights, recompute, team, compress, fused)
    phases, evaluator, measured = calibrate(trainer, parts.feed, parts.evaluator, plan, expected)
    return Engine(trainer, parts.feed, phases, evaluator, measured, parts.wording)


def trainer_on(
    hardware: Hardware,
    objective_in: Callable[[tf.DType], Goal],
    weights: Mapping[str, np.ndarray],
    recompute: bool = False,
    team: Team = ALONE,
    compress: bool = False,
    fused_attention: bool = False,
) -> Trainer:
    objective = objective_in(tf.as_dtype(DTYPES[hardware.precision]))
    tactics = Tactics(
        recompute,
        float8=hardware.precision == "fp8",
        fused_attention=fused_attention,
        on_gpu=not hardware.device.cores,
    )
    return Trainer(objective, weights, hardware.xla, team, compress, tactics)


def _suiting_every_worker(expected: Estimate, team: Team) -> Estimate:
    """Among unlike devices, the oldest one's precision and the smallest one's micro-batches."""
    on_cpu = team.each(expected.hardware.device.cores > 0)
    if on_cpu.any() and not on_cpu.all():
        ranks = ", ".join(map(str, np.flatnonzero(on_cpu)))
        raise UserError(
            f"Some workers have a GPU, but these see none: {ranks}. Mend the driver and the CUDA "
            "libraries on their hosts, or leave those hosts out."
        )
    oldest = int(team.each(NEWEST_PRECISION_FIRST.index(expected.hardware.precision)).max())
    return replace(
        expected,
        hardware=replace(expected.hardware, precision=NEWEST_PRECISION_FIRST[oldest]),
        micro_batches=tuple(int(team.each(rows).min()) for rows in expected.micro_batches),
    )
