"""Compiling every phase's step before the first update, and timing it on real rows."""

import math
import statistics
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from data_prep.common.console import warn
from data_prep.common.errors import UserError
from electra.distributed.process_group import SINGLE_PROCESS, ProcessGroup
from electra.planning.micro_batch import even_split
from electra.training.throughput import Window
from electra.training.train_module import Call, Step, TrainModule

LEAST_SPREAD = 0.05


@dataclass(frozen=True)
class StepTiming:
    step: Step
    timed: Window
    spread: float


def compile_ahead(calls: Iterable[Call]) -> None:
    """Make each call once, on a thread, so that XLA compiles it while Python traces the next.

    What fails here will fail again in the rehearsal, which knows what to do about it.
    """
    thread, submitted = ThreadPoolExecutor(1, "compile"), []
    try:
        for function, arguments in calls:
            function.get_concrete_function(*arguments)
            submitted.append(thread.submit(function, *arguments))
        wait(submitted)
    finally:
        thread.shutdown(cancel_futures=True)  # Ctrl-C waits only for the call under way.


def find_micro_batch(
    trainer: TrainModule,
    batch: Any,
    micro_batch: int,
    seconds: float,
    fetch: Callable[[], object] = lambda: None,
    is_compiled: bool = False,
) -> StepTiming:
    """Time the step for about `seconds`, halving the micro-batch until it fits in memory.

    `fetch` does the feed's work for one update, which competes with the step for the cores.
    """
    rows, seq_len = batch.ids.shape
    while True:
        try:
            return time_step(trainer, batch, micro_batch, seconds, fetch, is_compiled)
        except tf.errors.ResourceExhaustedError:
            problem = f"A micro-batch of {micro_batch} at length {seq_len} does not fit in memory."
            if micro_batch == 1:
                raise UserError(f"{problem} Choose a smaller model or length.") from None
            trainer.abandon_update()
            micro_batch, is_compiled = even_split(rows, micro_batch // 2), False
            warn(f"{problem} Going on with {micro_batch}, and the same global batch.")


def time_step(
    trainer: TrainModule,
    batch: Any,
    micro_batch: int,
    seconds: float,
    fetch: Callable[[], object] = lambda: None,
    is_compiled: bool = False,
) -> StepTiming:
    """As `find_micro_batch`, but a micro-batch that does not fit is TensorFlow's error."""
    step = trainer.compile_step(batch, micro_batch)
    parts, loaded = step.micro_batches, step.load(batch, 0.0, keep=False)

    def run(index: int) -> None:
        if parts == 1:  # Over many micro-batches, the feed's share is too small to see.
            fetch()
        step.run(loaded, index)
        trainer.wait()

    if trainer.group.world_size > 1:
        _check_all_have_room(trainer.group, lambda: run(-1))
    if not is_compiled:
        run(parts - 1)
    # An update may take minutes, so its last micro-batch and one of the others are timed apart.
    last = timings(lambda: run(parts - 1), seconds / min(2, parts), trainer.group)
    others = timings(lambda: run(0), seconds / 2) if parts > 1 else []
    trainer.abandon_update()

    step_seconds = _typical(last) + (parts - 1) * _typical(others or last)
    spent = sum(last + others)
    sample = others or last
    spread = statistics.pstdev(sample) / statistics.mean(sample) + 0.1 / math.sqrt(len(sample))
    return StepTiming(step, Window(spent, spent / step_seconds, 0.0), max(LEAST_SPREAD, spread))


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
    while group.any(not times or sum(times) < seconds):
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return times


def _typical(times: list[float]) -> float:
    """The first runs are slower, while the allocator and the caches fill."""
    return statistics.mean(times[len(times) // 3 :])
