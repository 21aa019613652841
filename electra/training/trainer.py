"""The training loop."""

import math
import signal
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from data_prep.common.errors import UserError
from electra.config.plan import PhasePlan, Plan
from electra.config.schema import Job
from electra.planning.estimate import fit_to_time
from electra.progress import announce
from electra.runs.checkpoints import Checkpoint, Checkpoints, Progress
from electra.runs.logs import Logs
from electra.tasks.pretraining import verdict
from electra.training.engine import Engine
from electra.training.monitor import Monitor
from electra.training.schedule import lr_multiplier
from electra.training.signals import StopVote

SECONDS_BETWEEN_SAVES = 600.0
# Float16's loss scale needs up to 15 halvings to reach 1, after which it cannot help.
LONGEST_OVERFLOW_STREAK = 20
# In the trials, every run that learnt had left the plateau long before this.
PLATEAU_STEPS_AFTER_WARMUP = 200
PLATEAU_TOKENS = 1e6


class OnPlateau(Exception):
    """The run has learnt nothing well after its warm-up, and may start again."""


class Diverged(UserError):
    """The losses or the gradients are no longer finite."""


@dataclass
class Trainer:
    plan: Plan
    job: Job
    engine: Engine
    monitor: Monitor
    logs: Logs | None
    checkpoints: Checkpoints | None
    """Only the chief has these two."""
    run_seconds: Callable[[], float]
    """The run's age, over every launch."""
    done: int
    scores: dict[str, float] = field(default_factory=dict)
    """The latest held-out scores."""
    after_evaluation: Callable[[int], None] = lambda step: None

    def __post_init__(self) -> None:
        self._group = self.engine.trainer.group
        self._saved_at = self.run_seconds()
        self._evaluations_done = self.plan.evaluations_before(self.done + 1)

    def train(self, most_steps: float, stop_requests: list[signal.Signals]) -> None:
        """Train to the plan's end, for `most_steps`, or until a stop is requested. Then save."""
        first, last = self.done, self.done + most_steps
        should_stop = StopVote(self._group, stop_requests)
        while self.done < min(self.plan.steps, last):
            phase, step = self.plan.locate(self.done)
            self.monitor.enter(self.plan, phase, self.done)
            lr = phase.learning_rate * lr_multiplier(
                step, phase.steps, phase.warmup_steps, self.plan.recipe_settings
            )
            compiled = self.engine.phases[phase.number].step
            loaded = compiled.load(self.engine.loader.batch(phase, step), lr)
            for index in range(compiled.micro_batches):
                if should_stop():
                    self.engine.trainer.abandon_update()
                    return self._save() if self.done > first else None
                compiled.run(loaded, index)
                self.monitor.advance(self.plan, self.done + (index + 1) / compiled.micro_batches)
            self.done += 1

            ends_phase = step + 1 == phase.steps
            if step == 0 or ends_phase or self.done % self.job.log_every == 0:
                self._log(lr)
            if ends_phase or self.done == last:
                self.monitor.show(self.plan, self.done)
            if self._evaluation_is_due():
                self._evaluate()
            if ends_phase or self.done == last or self._save_is_due():
                self._save()
            if self.plan.time_limit:
                self._follow_the_clock()
        if first == self.plan.steps and self.engine.evaluator:  # Killed just before the export.
            self.scores = self.engine.evaluator()
            self.after_evaluation(self.done)
        return None

    def _log(self, lr: float) -> None:
        self.monitor.log(self.plan, self.done, lr, self.engine.trainer.read())
        if self.engine.trainer.overflow_streak() >= LONGEST_OVERFLOW_STREAK:
            raise self._diverged()

    def _evaluation_is_due(self) -> bool:
        if self.done == self.plan.steps:
            return bool(self.plan.evaluations)
        return self.plan.evaluations_before(self.done + 1) > self._evaluations_done

    def _evaluate(self) -> None:
        assert self.engine.evaluator
        with self.monitor.paused():
            self.scores = self.engine.evaluator()
        self._evaluations_done = self.plan.evaluations_before(self.done + 1)
        if not all(map(math.isfinite, self.scores.values())):
            raise self._diverged()
        if self.logs:
            self.logs.evaluation(self.done, self.scores)
        self.after_evaluation(self.done)
        scores = self.engine.wording.held_out(self.scores)
        announce(f"      held out at step {self.done:,}: {scores}")
        training_loss = self.monitor.latest.get("masked_lm_loss")
        restarts = self._may_restart() and verdict.on_plateau(self.scores, training_loss)
        if self._group.broadcast_object(restarts, bool):
            raise OnPlateau

    def _may_restart(self) -> bool:
        """Whether the run should have learnt something by now, and has the budget to try again."""
        first = self.plan.phases[0]
        overdue = max(
            2 * first.warmup_steps,
            first.warmup_steps + PLATEAU_STEPS_AFTER_WARMUP,
            PLATEAU_TOKENS / first.tokens_per_step,
        )
        has_time = self.run_seconds() < (self.plan.time_limit or math.inf) / 2
        return self.plan.may_restart and has_time and overdue <= self.done < first.steps

    def _save_is_due(self) -> bool:
        by_time = self.run_seconds() - self._saved_at > SECONDS_BETWEEN_SAVES
        is_due = by_time or self.done % self.job.save_every == 0
        # Weights that give non-finite gradients must not push out the last good checkpoint.
        return is_due and not self.engine.trainer.overflow_streak()

    def _save(self) -> None:
        # One such loss may be the fault of its batch, whose update was dropped.
        if not self.engine.trainer.loss_was_finite() and self.engine.trainer.overflow_streak() > 1:
            raise self._diverged()
        self._saved_at = self.run_seconds()
        steps = tuple(phase.steps for phase in self.plan.phases)
        progress = Progress(self.done, self._saved_at, steps)
        if self.checkpoints:
            self.checkpoints.save(Checkpoint(progress, self.engine.trainer.state()))

    def _follow_the_clock(self) -> None:
        expected = replace(self.monitor.expected(), start_up_seconds=self.run_seconds())
        phases = fit_to_time(self.plan, expected, self.done).phases
        self.plan = replace(
            self.plan, phases=self._group.broadcast_object(phases, tuple[PhasePlan, ...])
        )

    def _diverged(self) -> Diverged:
        if self.logs:
            self.logs.divergence(self.done)
        return Diverged(
            f"The run has diverged at step {self.done}: its losses or gradients are not finite, "
            f"and the last {self.engine.trainer.overflow_streak()} updates were skipped. Its "
            "checkpoints are from before that. Train again with a lower --set learning_rate."
        )
