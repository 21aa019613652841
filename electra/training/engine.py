"""Everything that runs on the device, compiled and timed for one plan."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
import tensorflow as tf

from data_prep.errors import UserError
from data_prep.manifest import Manifest
from electra.evaluation import verdict
from electra.evaluation.held_out import Evaluator, HeldOut
from electra.model import scores
from electra.model.cores import call_each, calls_at_once
from electra.model.masking import split_batch
from electra.model.objective import Objective
from electra.model.tactics import Tactics
from electra.planning.estimate import Estimate
from electra.planning.plan import PhasePlan, Plan
from electra.training.feed import Feed, Prefetcher
from electra.training.rehearsal import Rehearsed, compile_ahead, rehearse, timings
from electra.training.runtime import DTYPES
from electra.training.step import Call, Goal, Trainer
from electra.workers.team import ALONE, Team

REHEARSAL_SHARE = 0.06
LONGEST_REHEARSAL_SECONDS = 3.0
NEWEST_PRECISION_FIRST = ("fp8", "bf16", "fp16", "tf32", "fp32")


class Examiner(Protocol):
    """Scores the weights as they are now, on text that is not trained on."""

    @property
    def micro_batches(self) -> Sequence[tuple[Any, ...]]: ...
    def tally(self, *micro_batch: Any) -> Mapping[str, tf.Tensor]: ...
    def __call__(self) -> dict[str, float]: ...


class Wording(NamedTuple):
    """How a kind of run is logged and shown."""

    summarise: Callable[[Mapping[str, np.ndarray], int], dict[str, float]]
    """From the tallies of so many updates to a training line's metrics."""
    shown: Mapping[str, str]
    """The metrics on the progress line, each with its format."""
    held_out: Callable[[Mapping[str, float]], str]


PRETRAINING = Wording(
    scores.summarise,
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
    """Compile all that the run will need now, so that no later phase holds a surprise."""
    expected = _suiting_every_worker(expected, team)
    hardware = expected.hardware
    objective = parts.objective(tf.as_dtype(DTYPES[hardware.precision]))
    tactics = Tactics(expected.recompute, float8=hardware.precision == "fp8")
    trainer = Trainer(objective, weights, hardware.xla, team, compress, tactics)
    if any(p.rows > n for p, n in zip(plan.phases, expected.micro_batches, strict=True)):
        # They stay for the whole run, so every phase must prove that it fits beside them.
        trainer.reserve_gradient_sums()

    @functools.cache
    def examiner(micro_batch: int) -> Examiner | None:
        # A lane's rows, so that what XLA compiled for training serves here too.
        rows = math.ceil(micro_batch / calls_at_once())
        settings = {"micro_batch": rows, "xla": hardware.xla, "team": team}
        return parts.evaluator and parts.evaluator(objective, trainer.weights, **settings)

    # Workers must stay in step, and a GPU's memory is tried one phase at a time.
    ahead = team.size == 1 and bool(hardware.device.cores)
    if ahead:
        calls = _first_calls(trainer, parts.feed, plan, expected)
        compile_ahead([*calls, *_first_call(examiner(expected.micro_batches[0]))])
    phases = _rehearse_phases(trainer, parts.feed, plan, expected, ahead)
    in_order = [phases[phase.number] for phase in plan.phases]
    evaluator = examiner(in_order[0].micro_batch)

    measured = replace(
        expected,
        micro_batches=tuple(each.micro_batch for each in in_order),
        step_seconds=tuple(each.timed.step_seconds for each in in_order),
        evaluation_seconds=_time_evaluation(evaluator) if evaluator else 0.0,
        source="measured",
        spread=in_order[0].spread,
    )
    return Engine(trainer, parts.feed, phases, evaluator, measured, parts.wording)


def _first_calls(
    trainer: Trainer, feed: Prefetcher, plan: Plan, expected: Estimate
) -> Iterator[Call]:
    for phase, rows in zip(plan.phases, expected.micro_batches, strict=True):
        parts = split_batch(feed.batch(phase, 0), rows)
        yield from trainer.calls_of_a_step(parts[0], len(parts))


def _first_call(evaluator: Examiner | None) -> list[Call]:
    return [(evaluator.tally, evaluator.micro_batches[0])] if evaluator else []


def _rehearse_phases(
    trainer: Trainer, feed: Prefetcher, plan: Plan, expected: Estimate, is_compiled: bool
) -> dict[int, Rehearsed]:
    """An error in a phase's speed counts by its share of the run, and so does its timing."""
    whole = expected.training_seconds(plan.steps_left(0))

    def rehearse_phase(phase: PhasePlan, micro_batch: int, step_seconds: float) -> Rehearsed:
        own, spare_steps = phase.steps * step_seconds, itertools.count(phase.steps)
        seconds = min(REHEARSAL_SHARE * own, LONGEST_REHEARSAL_SECONDS * own / whole)
        batch = feed.batch(phase, 0)
        return rehearse(
            trainer,
            batch,
            micro_batch,
            seconds,
            lambda: feed.batch(phase, next(spare_steps)),
            is_compiled,
        )

    # The first phase goes last, since the run's speed window opens with its timing.
    each = list(zip(plan.phases, expected.micro_batches, expected.step_seconds, strict=True))
    return {phase.number: rehearse_phase(phase, rows, pace) for phase, rows, pace in reversed(each)}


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


def _time_evaluation(evaluator: Examiner) -> float:
    def first_round() -> None:
        for tallies in call_each(evaluator.tally, evaluator.micro_batches[: calls_at_once()]):
            np.asarray(next(iter(tallies.values())))

    first_round()
    return timings(first_round, 0)[0] * math.ceil(len(evaluator.micro_batches) / calls_at_once())
