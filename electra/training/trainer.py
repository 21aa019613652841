"""The training loop, its learning rate schedule, and how it stops. Every rank and task runs it."""

import math
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from data_prep.common.errors import UserError
from electra.config.plan import Plan
from electra.config.schema import Recipe
from electra.data.loader import Loader
from electra.distributed.process_group import ProcessGroup
from electra.planning.estimate import Estimate
from electra.planning.tasks import Evaluator, Task
from electra.training.throughput import Window
from electra.training.train_module import TrainModule


class Diverged(UserError):
    """The losses or the gradients are no longer finite."""


class Step(NamedTuple):
    phase_index: int
    lr: float
    starts_phase: bool
    ends_phase: bool
    ends_launch: bool


class Callback:
    """Every rank has the same ones in the same order, since they may call on the other ranks."""

    def on_step_start(self, step: Step) -> None: ...

    def on_micro_batch(self, done: float) -> None:
        """`done` counts steps, the one under way by its share. The device may lag behind."""

    def on_step_end(self, step: Step) -> None: ...

    def on_interrupt(self) -> None:
        """A signal, or data that cannot be read, has stopped the run between two steps."""


@dataclass
class Trainer:
    plan: Plan
    """Under a time limit, its steps change as the run goes."""
    task: Task
    module: TrainModule
    loader: Loader
    evaluator: Evaluator | None
    measured: Estimate
    timed: Sequence[Window]
    """For each phase, the steps that `measured` rests on."""
    global_step: int = 0
    curve: dict[int, float] = field(default_factory=dict)
    """The held-out `quality` of each step that was scored."""

    def fit(
        self,
        callbacks: Sequence[Callback],
        stop_requests: list[signal.Signals],
        stop_after: int | None = None,
    ) -> None:
        """Train to the plan's end, for `stop_after` steps, or until a stop is requested."""
        last = self.global_step + (stop_after or math.inf)
        should_stop = StopVote(self.module.group, stop_requests)
        while self.global_step < min(self.plan.steps, last):
            phase, n = self.plan.locate(self.global_step)
            share = lr_multiplier(n, phase.steps, phase.warmup_steps, self.plan.recipe_settings)
            index, lr = self.plan.phases.index(phase), phase.learning_rate * share
            step = Step(index, lr, n == 0, n + 1 == phase.steps, self.global_step + 1 == last)
            for callback in callbacks:
                callback.on_step_start(step)

            micro_batch = self.measured.micro_batches[index]
            try:
                batch = self.module.load(self.loader.batch(phase, n), micro_batch, lr)
            except (UserError, OSError):  # The data is at fault, so the steps so far are kept.
                self._interrupt(callbacks)
                raise
            for done in range(1, batch.micro_batches + 1):
                if should_stop():
                    return self._interrupt(callbacks)
                self.module.forward_backward(batch)
                if done == batch.micro_batches:
                    self.module.optimizer_step()
                for callback in callbacks:
                    callback.on_micro_batch(self.global_step + done / batch.micro_batches)

            self.global_step += 1
            for callback in callbacks:
                callback.on_step_end(step)
        return None

    @property
    def is_finished(self) -> bool:
        return self.global_step == self.plan.steps

    def diverged(self) -> Diverged:
        return Diverged(
            f"The run has diverged at step {self.global_step}: its losses or gradients are not "
            f"finite, and the last {self.module.overflow_streak()} updates were skipped. Its "
            "checkpoints are from before that. Train again with a lower --set learning_rate."
        )

    def _interrupt(self, callbacks: Sequence[Callback]) -> None:
        self.module.abandon_update()
        for callback in callbacks:
            callback.on_interrupt()


def steps_before_decay(steps: int, warmup_steps: int, recipe: Recipe) -> int | None:
    """None for a schedule that has no level stretch."""
    decay_steps = recipe.decay_share * (steps - warmup_steps)
    return math.floor(steps - decay_steps) if recipe.decay_share < 1 else None


def lr_multiplier(step: int, steps: int, warmup_steps: int, recipe: Recipe) -> float:
    """The share of the peak rate at `step`, counted from 0. No step is wasted on a rate of zero."""
    if step < warmup_steps:
        return (step + 1) / warmup_steps
    decay_steps = recipe.decay_share * (steps - warmup_steps)
    return min(1.0, (steps - step) / decay_steps) ** recipe.decay_power


STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)
SECONDS_BETWEEN_VOTES = 1.0


@contextmanager
def stop_requests(received: list[signal.Signals]) -> Iterator[None]:
    """Add each stop signal to the list as it arrives."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = {
        number: signal.signal(number, lambda arrived, _: received.append(signal.Signals(arrived)))
        for number in STOP_SIGNALS
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class StopVote:
    """Makes every worker stop before the same micro-batch, whichever of them got the signal."""

    def __init__(self, group: ProcessGroup, received: list[signal.Signals]) -> None:
        self._group, self._received = group, received
        self._gap = self._countdown = 1
        self._voted_at = time.monotonic()

    def __call__(self) -> bool:
        if self._group.world_size == 1:
            return bool(self._received)
        self._countdown -= 1
        if self._countdown:
            return False
        # Clocks differ, so each vote also settles after how many micro-batches the next one comes.
        elapsed = time.monotonic() - self._voted_at
        gap = max(1, int(self._gap * min(2, SECONDS_BETWEEN_VOTES / elapsed)))
        outcome = int(self._group.all_gather(-self._received[0] if self._received else gap).min())
        if outcome < 0:
            self._received.append(signal.Signals(-outcome))
        self._gap = self._countdown = outcome
        self._voted_at = time.monotonic()
        return outcome < 0
