"""What happens between steps: evaluation, checkpoints, the time limit and finishing early.

Only rank 0 has a run to write to. The other ranks are given None, and take part in the rest.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from data_prep.common import console
from data_prep.common.console import announce, warn
from data_prep.common.errors import UserError
from electra.config.plan import PhasePlan, Plan
from electra.distributed.process_group import ProcessGroup
from electra.planning.costs import even_split
from electra.planning.fitting import ending_soon, fit_to_time
from electra.planning.tasks import QualityEvaluator
from electra.runs.best import read_best, write_best
from electra.runs.checkpoints import Checkpoint, Checkpoints, Progress
from electra.runs.folder import Run
from electra.runs.logs import Logs
from electra.training.monitor import Monitor
from electra.training.trainer import Callback, Step, Trainer, steps_before_decay

SECONDS_BETWEEN_SAVES = 600.0
# A run that will learn at all leaves the unigram plateau well within both of these.
PLATEAU_STEPS_AFTER_WARMUP = 200
PLATEAU_TOKENS = 1e6

Age = Callable[[], float]
"""The run's seconds so far, over every launch."""


class OnPlateau(Exception):
    """The run has learnt nothing well after its warm-up, and may start again."""


class Finishing(Callback):
    """Shortens the plan once `electra finish` has asked for that.

    Asking again later never moves the end, so a resume needs to store nothing but the request.
    """

    def __init__(self, trainer: Trainer, run: Run | None, log_every: int) -> None:
        self._trainer, self._run, self._has_announced = trainer, run, False
        # Telling other ranks makes the device wait, as a line of the log does anyway.
        self._every = log_every if trainer.module.group.world_size > 1 else 1

    def on_step_end(self, step: Step) -> None:
        trainer = self._trainer
        if trainer.is_finished or trainer.global_step % self._every:
            return
        is_asked = bool(self._run and self._run.finish_request.exists())
        if trainer.module.group.broadcast_object(is_asked, bool):
            trainer.plan = ending_soon(trainer.plan, trainer.global_step)
            if not self._has_announced:
                self._has_announced = True
                announce(f"As asked, the run now ends at step {trainer.plan.steps:,}.")


class Evaluation(Callback):
    def __init__(
        self, trainer: Trainer, monitor: Monitor, run: Run | None, logs: Logs | None, age: Age
    ) -> None:
        self._trainer, self._monitor, self._run, self._logs = trainer, monitor, run, logs
        self._age, self._done = age, trainer.plan.evaluations_before(trainer.global_step + 1)
        self._scores: dict[str, float] | None = None

    def on_step_start(self, step: Step) -> None:
        trainer = self._trainer
        if trainer.evaluator and trainer.plan.scores_step_zero and not trainer.global_step:
            scores = self._evaluate()
            if trainer.plan.keeps_best:
                self._write_files(scores)

    def on_step_end(self, step: Step) -> None:
        trainer = self._trainer
        due = trainer.plan.evaluations_before(trainer.global_step + 1)
        if not (trainer.evaluator and (trainer.is_finished or due > self._done)):
            return
        scores = self._scores = self._evaluate()
        self._done = due
        self._write_files(scores)
        is_stuck = trainer.task.has_learnt_nothing(scores)
        if trainer.module.group.broadcast_object(is_stuck and self._may_restart(), bool):
            raise OnPlateau

    def final_scores(self) -> dict[str, float]:
        """A launch that only has the export left has no evaluation behind it, and makes one."""
        if self._scores is None and self._trainer.evaluator:
            self._scores = self._trainer.evaluator()
            self._write_files(self._scores)
        return self._scores or {}

    def _evaluate(self) -> dict[str, float]:
        trainer, step = self._trainer, self._trainer.global_step
        assert trainer.evaluator
        with self._monitor.paused():
            scores = trainer.evaluator()
        if not all(map(math.isfinite, scores.values())):
            raise trainer.diverged()
        if self._logs:
            self._logs.evaluation(step, scores)
        if "quality" in scores:
            trainer.curve[step] = scores["quality"]
        console.notify(console.Progress("Evaluation", step, trainer.plan.steps, "step", scores))
        task = trainer.plan.fine_tuning
        what = "training score" if task and task.evaluated_on == "train" else "held out"
        announce(f"      {what} at step {step:,}: {trainer.task.scores_line(scores)}")
        return scores

    def _write_files(self, scores: dict[str, float]) -> None:
        """A run that keeps its best weights also keeps the files of that evaluation."""
        trainer, run, plan = self._trainer, self._run, self._trainer.plan
        if not (run and trainer.evaluator and scores):
            return
        best = read_best(run.best) if plan.keeps_best else None
        if best and plan.merit(best.scores) > plan.merit(scores):
            return
        run.write_files(trainer.evaluator.files(trainer.global_step))
        if plan.keeps_best:
            write_best(run.best, trainer.global_step, trainer.module.host_weights(), scores)

    def _may_restart(self) -> bool:
        """Whether the run should have learnt something by now, and has the budget to try again."""
        plan, first = self._trainer.plan, self._trainer.plan.phases[0]
        overdue = max(
            2 * first.warmup_steps,
            first.warmup_steps + PLATEAU_STEPS_AFTER_WARMUP,
            PLATEAU_TOKENS / first.tokens_per_step,
        )
        has_time = self._age() < (plan.time_limit or math.inf) / 2
        return plan.may_restart and has_time and overdue <= self._trainer.global_step < first.steps


class QualityCurve(Callback):
    """Scores `quality` alone between evaluations, so that a short run has a curve too."""

    def __init__(self, trainer: Trainer, monitor: Monitor, logs: Logs | None) -> None:
        self._trainer, self._monitor, self._logs = trainer, monitor, logs

    def on_step_end(self, step: Step) -> None:
        evaluator, done = self._trainer.evaluator, self._trainer.global_step
        if self._trainer.plan.scores_only_quality(done) and isinstance(evaluator, QualityEvaluator):
            with self._monitor.paused():
                quality = self._trainer.curve[done] = evaluator.quality()
            if self._logs:
                self._logs.quality(done, quality)
            announce(f"      held out at step {done:,}: quality {quality:.3f}")


class Checkpointing(Callback):
    def __init__(
        self, trainer: Trainer, save_every: int, checkpoints: Checkpoints | None, age: Age
    ) -> None:
        self._trainer, self._save_every, self._checkpoints = trainer, save_every, checkpoints
        self._age, self._saved_at, self._first_step = age, age(), trainer.global_step
        self._is_past_peak = trainer.global_step >= self._decay_start()

    def on_step_end(self, step: Step) -> None:
        # Under a time limit, the start of the decay moves, and may jump past this step.
        if not self._is_past_peak and self._trainer.global_step >= self._decay_start():
            self._is_past_peak = True
            self._save(is_before_decay=True)
        by_time = self._age() - self._saved_at > SECONDS_BETWEEN_SAVES
        is_due = by_time or self._trainer.global_step % self._save_every == 0
        # Weights that give non-finite gradients must not push out the last good checkpoint.
        is_due = is_due and not self._trainer.module.overflow_streak()
        if is_due or step.ends_phase or step.ends_launch or self._trainer.is_finished:
            self._save()

    def on_interrupt(self) -> None:
        if self._trainer.global_step > self._first_step:
            self._save()

    def _decay_start(self) -> int:
        """`extend` goes on from there. It is 0 where there is nothing to keep."""
        plan, first = self._trainer.plan, self._trainer.plan.phases[0]
        steps = steps_before_decay(first.steps, first.warmup_steps, plan.recipe_settings)
        return 0 if plan.fine_tuning else steps or 0

    def _save(self, is_before_decay: bool = False) -> None:
        trainer, module = self._trainer, self._trainer.module
        # One such loss may be the fault of its batch, whose update was dropped.
        if not module.loss_was_finite() and module.overflow_streak() > 1:
            raise trainer.diverged()
        if not is_before_decay:  # A resume does not start from that one.
            self._saved_at = self._age()
        steps = tuple(phase.steps for phase in trainer.plan.phases)
        if self._checkpoints:
            progress = Progress(trainer.global_step, self._age(), steps)
            self._checkpoints.save(Checkpoint(progress, module.state()), is_before_decay)


class TimeLimit(Callback):
    """Fits the remaining steps to the clock."""

    def __init__(self, trainer: Trainer, monitor: Monitor, age: Age) -> None:
        self._trainer, self._monitor, self._age = trainer, monitor, age

    def on_step_end(self, step: Step) -> None:
        trainer = self._trainer
        if trainer.plan.time_limit:
            expected = replace(self._monitor.expected(), start_up_seconds=self._age())
            own = fit_to_time(trainer.plan, expected, trainer.global_step).phases
            phases = trainer.module.group.broadcast_object(own, tuple[PhasePlan, ...])
            trainer.plan = replace(trainer.plan, phases=phases)


RESTART_LR_SHARE = 1 / 3


def at_lower_rates(plan: Plan) -> Plan:
    """For a run that is still on the plateau."""
    phases = tuple(
        replace(phase, learning_rate=float(f"{RESTART_LR_SHARE * phase.learning_rate:.2g}"))
        for phase in plan.phases
    )
    reason = (
        f"At a learning rate of {plan.phases[0].learning_rate:g} the run was still on the plateau "
        f"well after its warm-up, so it starts again, once, at {phases[0].learning_rate:g}."
    )
    return replace(plan, phases=phases, may_restart=False, reasons=(*plan.reasons, reason))


def halved_micro_batches(plan: Plan, sizes: Sequence[int], group: ProcessGroup) -> tuple[int, ...]:
    """For memory that runs out after the timing, as when another program takes some."""
    # The other ranks are by now waiting in an all-reduce, and cannot be told.
    if max(sizes, default=1) == 1 or group.world_size > 1:
        raise UserError(
            "The device ran out of memory. Free some, or run the same command with a lower --set "
            "micro_batch, which resumes. If that is 1 already, choose a smaller model."
        )
    pairs = zip(plan.phases, sizes, strict=True)
    halved = tuple(even_split(phase.rows, max(1, rows // 2)) for phase, rows in pairs)
    warn(
        "The device ran out of memory. Going on from the last checkpoint with half the "
        f"micro-batch, {' and '.join(map(str, halved))}, and the same global batch."
    )
    return halved
