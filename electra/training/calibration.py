"""Compiling and timing all that a run will do, which turns its estimate into a measurement."""

import functools
import itertools
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np
import tensorflow as tf

from electra.config.plan import PhasePlan, Plan
from electra.data.loader import Loader
from electra.model.cores import call_each, calls_at_once
from electra.planning.estimate import Estimate
from electra.training.rehearsal import StepTiming, compile_ahead, find_micro_batch, timings
from electra.training.train_module import Call, TrainModule

REHEARSAL_SHARE = 0.06
BRIEF_REHEARSAL_SECONDS = 3.0
CPU_CALIBRATION_SECONDS = 18.0
"""A CPU's speed wanders, so it is timed for whatever compiling has left of this."""


class Evaluator(Protocol):
    """Scores the weights as they are now, on text that is not trained on."""

    @property
    def micro_batches(self) -> Sequence[tuple[Any, ...]]: ...
    def forward(self, *micro_batch: Any) -> Mapping[str, tf.Tensor]: ...
    def __call__(self) -> dict[str, float]: ...


class Calibrated(NamedTuple):
    phases: dict[int, StepTiming]
    evaluator: Evaluator | None
    measured: Estimate


def calibrate(
    trainer: TrainModule,
    loader: Loader,
    new_evaluator: Callable[..., Evaluator] | None,
    plan: Plan,
    expected: Estimate,
) -> Calibrated:
    """Every phase is compiled now, so that none holds a surprise."""
    if any(p.rows > n for p, n in zip(plan.phases, expected.micro_batches, strict=True)):
        # They stay for the whole run, so every phase must prove that it fits beside them.
        trainer.reserve_gradient_sums()

    @functools.cache
    def evaluator_for(micro_batch: int) -> Evaluator | None:
        # A replica's rows, so that what XLA compiled for training serves here too.
        rows = math.ceil(micro_batch / calls_at_once())
        settings: dict[str, Any] = {"micro_batch": rows, "xla": trainer.xla, "team": trainer.group}
        settings["tactics"] = trainer.options._replace(activation_checkpointing=False, float8=False)
        return (
            new_evaluator(trainer.objective, trainer.weights, **settings) if new_evaluator else None
        )

    # Workers must stay in step, and a GPU's memory is tried one phase at a time.
    ahead = trainer.group.world_size == 1 and expected.hardware.device.is_cpu
    seconds, started = BRIEF_REHEARSAL_SECONDS, time.monotonic()
    calls = _first_calls(trainer, loader, evaluator_for(expected.micro_batches[0]), plan, expected)
    if ahead:
        compile_ahead(calls)
        seconds = max(seconds, started + CPU_CALIBRATION_SECONDS - time.monotonic())
    else:
        # Before any timing, since the cache's keys count the tensors made before a trace.
        for function, arguments in calls:
            function.get_concrete_function(*arguments)
    phases = _rehearse_phases(trainer, loader, plan, expected, seconds, ahead)
    in_order = [phases[phase.number] for phase in plan.phases]
    evaluator = evaluator_for(in_order[0].step.micro_batch)

    measured = replace(
        expected,
        micro_batches=tuple(each.step.micro_batch for each in in_order),
        step_seconds=tuple(each.timed.step_seconds for each in in_order),
        evaluation_seconds=_time_evaluation(evaluator) if evaluator else 0.0,
        source="measured",
        spread=in_order[0].spread,
    )
    return Calibrated(phases, evaluator, measured)


def _first_calls(
    trainer: TrainModule,
    loader: Loader,
    evaluator: Evaluator | None,
    plan: Plan,
    expected: Estimate,
) -> Iterator[Call]:
    for phase, rows in zip(plan.phases, expected.micro_batches, strict=True):
        batch = loader.batch(phase, 0)
        yield from trainer.compile_step(batch, rows).calls(batch)
    if evaluator:
        yield evaluator.forward, evaluator.micro_batches[0]


def _rehearse_phases(
    trainer: TrainModule,
    loader: Loader,
    plan: Plan,
    expected: Estimate,
    longest: float,
    is_compiled: bool,
) -> dict[int, StepTiming]:
    """An error in a phase's speed counts by its share of the run, and so does its timing."""
    whole = expected.training_seconds(plan.steps_left(0))

    def rehearse_phase(phase: PhasePlan, micro_batch: int, step_seconds: float) -> StepTiming:
        own, spare_steps = phase.steps * step_seconds, itertools.count(phase.steps)
        seconds = min(REHEARSAL_SHARE * own, longest * own / whole)
        batch = loader.batch(phase, 0)
        return find_micro_batch(
            trainer,
            batch,
            micro_batch,
            seconds,
            lambda: loader.batch(phase, next(spare_steps)),
            is_compiled,
        )

    # The first phase goes last, since the run's speed window opens with its timing.
    each = list(zip(plan.phases, expected.micro_batches, expected.step_seconds, strict=True))
    return {phase.number: rehearse_phase(phase, rows, pace) for phase, rows, pace in reversed(each)}


def _time_evaluation(evaluator: Evaluator) -> float:
    def first_round() -> None:
        for metric_sums in call_each(evaluator.forward, evaluator.micro_batches[: calls_at_once()]):
            np.asarray(next(iter(metric_sums.values())))

    first_round()
    return timings(first_round, 0)[0] * math.ceil(len(evaluator.micro_batches) / calls_at_once())
