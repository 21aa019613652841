"""Finding a micro-batch that fits in memory, and timing steps on real rows without learning."""

import itertools
import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from data_prep.common.console import warn
from data_prep.common.errors import UserError
from electra.config.plan import PhasePlan, Plan
from electra.data.loader import Loader
from electra.distributed.process_group import SINGLE_PROCESS, ProcessGroup
from electra.model.fusion import call_each, calls_at_once
from electra.planning.costs import even_split
from electra.planning.estimate import Estimate
from electra.planning.tasks import Evaluator
from electra.runtime.loading import tf
from electra.training.contention import awake_clock
from electra.training.throughput import Window
from electra.training.train_module import TrainModule

LEAST_SPREAD, MOST_SPREAD = 0.05, 0.75
MOST_SHARE_OF_PHASE = 0.06


@dataclass(frozen=True)
class StepTiming:
    micro_batch: int
    timed: Window
    spread: float


def find_micro_batch(
    module: TrainModule,
    batch: Any,
    micro_batch: int,
    seconds: float,
    fetch: Callable[[], object] = lambda: None,
    is_compiled: bool = False,
) -> StepTiming:
    """Time the step for about `seconds`, halving the micro-batch until it fits in memory.

    `fetch` does the loader's work for one update, which competes with the step for the cores.
    """
    rows, seq_len = batch.ids.shape
    while True:
        try:
            return time_step(module, batch, micro_batch, seconds, fetch, is_compiled)
        except tf.errors.ResourceExhaustedError:
            problem = f"A micro-batch of {micro_batch} at length {seq_len} does not fit in memory."
            if micro_batch == 1:
                raise UserError(f"{problem} Choose a smaller model or length.") from None
            module.abandon_update()
            micro_batch, is_compiled = even_split(rows, micro_batch // 2), False
            warn(f"{problem} Going on with {micro_batch}, and the same global batch.")


def time_step(
    module: TrainModule,
    batch: Any,
    micro_batch: int,
    seconds: float,
    fetch: Callable[[], object] = lambda: None,
    is_compiled: bool = False,
) -> StepTiming:
    """As `find_micro_batch`, but a micro-batch that does not fit is TensorFlow's error."""
    loaded = module.load(batch, micro_batch, 0.0, dry_run=True)
    parts = loaded.micro_batches

    def run(index: int) -> None:
        if parts == 1:  # Over many micro-batches, the loader's share is too small to see.
            fetch()
        module.forward_backward(loaded)
        if index == parts - 1:
            module.optimizer_step()
        module.wait()

    if module.group.world_size > 1:
        _check_all_have_room(module.group, lambda: run(-1))
    if not is_compiled:
        run(parts - 1)
    # An update may take minutes, so its last micro-batch and one of the others are timed apart.
    last = timings(lambda: run(parts - 1), seconds / min(2, parts), module.group)
    others = timings(lambda: run(0), seconds / 2) if parts > 1 else []
    module.abandon_update()

    step_seconds = _typical(last) + (parts - 1) * _typical(others or last)
    spent = sum(last + others)
    return StepTiming(micro_batch, Window(spent, spent / step_seconds, 0.0), spread(others or last))


def spread(times: list[float]) -> float:
    """The share by which a run's speed may differ from that of these `times`.

    Whatever else uses the machine comes and goes, so more timings do not average it away.
    """
    noise = 2 * statistics.pstdev(times) / statistics.mean(times)
    return min(MOST_SPREAD, max(LEAST_SPREAD, noise + 0.1 / math.sqrt(len(times))))


def _check_all_have_room(group: ProcessGroup, micro_batch_alone: Callable[[], None]) -> None:
    """A worker that ran out of memory on the way to an all-reduce would leave the others there."""
    is_short = False
    try:
        micro_batch_alone()
    except tf.errors.ResourceExhaustedError:
        is_short = True
    if group.any(is_short):
        raise tf.errors.ResourceExhaustedError(None, None, "A worker is out of memory.")


def timings(
    action: Callable[[], object], seconds: float, group: ProcessGroup = SINGLE_PROCESS
) -> list[float]:
    """Repeat `action` for `seconds`, at least once, and as often on every worker."""
    times: list[float] = []
    clock = awake_clock()
    while group.any(not times or sum(times) < seconds):
        started = clock()
        action()
        times.append(clock() - started)
    return times


def _typical(times: list[float]) -> float:
    """The first runs are slower, while the allocator and the caches fill."""
    return statistics.mean(times[len(times) // 3 :])


def time_phases(
    module: TrainModule,
    loader: Loader,
    plan: Plan,
    expected: Estimate,
    seconds: float,
    is_compiled: bool,
) -> list[StepTiming]:
    """An error in a phase's speed counts by its share of the run, and so does its timing."""
    whole = expected.training_seconds(plan.steps_left(0))

    def time_phase(phase: PhasePlan, micro_batch: int, step_seconds: float) -> StepTiming:
        own, spare_steps = phase.steps * step_seconds, itertools.count(phase.steps)
        return find_micro_batch(
            module,
            loader.batch(phase, 0),
            micro_batch,
            min(MOST_SHARE_OF_PHASE * own, seconds * own / whole),
            lambda: loader.batch(phase, next(spare_steps)),
            is_compiled,
        )

    # The first phase goes last, since the run's speed window opens with its timing.
    phases = list(zip(plan.phases, expected.micro_batches, expected.step_seconds, strict=True))
    return [time_phase(*each) for each in reversed(phases)][::-1]


def time_evaluation(evaluator: Evaluator) -> float:
    def first_round() -> None:
        for outputs in call_each(evaluator.forward, evaluator.micro_batches[: calls_at_once()]):
            np.asarray(next(iter(outputs.values())))

    first_round()
    return timings(first_round, 0)[0] * math.ceil(len(evaluator.micro_batches) / calls_at_once())
