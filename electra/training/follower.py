"""A worker other than the chief: it trains what it is told to, and neither prints nor writes.

Its exchanges with the chief mirror those in `session.py`.
"""

import gc
import math
import os
import signal
import time
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from data_prep.common.errors import UserError
from data_prep.manifest import open_shards
from electra.config.plan import Plan
from electra.config.schema import Config
from electra.distributed.process_group import ProcessGroup
from electra.planning.costs import trained_shapes
from electra.planning.estimate import estimate
from electra.runtime.startup import find_hardware, start_on
from electra.training.course import Course, Pretraining
from electra.training.monitor import Monitor
from electra.training.signals import stop_requests
from electra.training.trainer import OnPlateau, Trainer


@dataclass(frozen=True)
class Assignment:
    config: Config
    plan: Plan
    shards: Path
    fingerprint: str
    done: int
    stop_after: int | None


def assign(group: ProcessGroup, assignment: Assignment | None = None) -> Assignment | None:
    """The chief gives the followers their next work, or with None sends them home."""
    return group.broadcast_object(assignment, Assignment | None)


def pretraining_on_own_copy(given: Assignment) -> Course:
    shards = open_shards(given.shards)
    if shards.fingerprint != given.fingerprint:
        raise UserError(f"{given.shards} holds other shards here than on worker 0. Copy those.")
    return Pretraining(shards)


def follow(
    group: ProcessGroup, course_of: Callable[[Assignment], Course] = pretraining_on_own_copy
) -> None:
    with (
        Path(os.devnull).open("w") as nowhere,
        redirect_stdout(nowhere),
        redirect_stderr(nowhere),
        # To the very end, since a follower that died of a signal would cut the chief's save short.
        stop_requests() as signals,
    ):
        while assignment := assign(group):
            with suppress(OnPlateau):
                _train(group, assignment, course_of(assignment), signals)
            gc.collect()


def _train(
    group: ProcessGroup, given: Assignment, course: Course, signals: list[signal.Signals]
) -> None:
    job, plan = given.config.job, given.plan
    hardware = start_on(find_hardware(job, group.world_size))
    placeholders = {
        name: np.zeros(shape, np.float32) for name, shape in trained_shapes(plan).items()
    }
    expected = estimate(plan, given.config, hardware)
    engine = course.engine(plan, expected, placeholders, group, job.compress_gradients)
    engine.trainer.broadcast_state()
    plan = group.broadcast_object(plan, Plan)

    loop = Trainer(
        plan, job, engine, Monitor(plan, engine, None), None, None, time.monotonic, given.done
    )
    loop.train(given.stop_after or math.inf, signals)
