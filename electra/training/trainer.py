"""The training loop. It is the same on every rank, and for every task."""

import math
import signal
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from data_prep.common.errors import UserError
from electra.config.plan import Plan
from electra.data.loader import Loader
from electra.planning.estimate import Estimate
from electra.tasks.base import Evaluator, Task
from electra.training.schedule import lr_multiplier
from electra.training.signals import StopVote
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
