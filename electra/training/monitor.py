"""Watching a run: its speed, its ETA, and the lines that report them."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

from data_prep.common.console import (
    SECONDS_BETWEEN_PLAIN_LINES,
    Progress,
    announce,
    is_quiet,
    notify,
    warn,
)
from electra.config.units import format_amount, format_duration
from electra.planning import costs
from electra.planning.estimate import Estimate
from electra.planning.tasks import Task
from electra.runs.logs import Logs
from electra.training.contention import awake_clock
from electra.training.throughput import ThroughputMeter, at_current_speed, seconds_left
from electra.training.train_module import StepMetrics
from electra.training.trainer import Callback, Step, Trainer

# Float16's loss scale needs up to 15 halvings to reach 1, after which it cannot help.
LONGEST_OVERFLOW_STREAK = 20
INPUT_BOUND_SHARE = 0.2
INPUT_BOUND_AFTER_SECONDS = 5.0


class Monitor(Callback):
    def __init__(
        self,
        trainer: Trainer,
        log_every: int,
        logs: Logs | None,
        clock: Callable[[], float] | None = None,
    ) -> None:
        self.latest: dict[str, float] = {}
        """The last line's figures."""
        self.bar = ProgressBar()
        self._trainer, self._log_every, self._logs = trainer, log_every, logs
        self._clock, self._suspended = clock or awake_clock(), awake_clock().suspended_seconds
        self._throughput = ThroughputMeter(trainer.measured.seconds(trainer.plan))
        self._paused_seconds = 0.0
        self._phase_index: int | None = None
        self._has_warned_of_input = False
        self._skipped_steps = 0

    def on_step_start(self, step: Step) -> None:
        """A new phase opens a new window."""
        trainer = self._trainer
        if step.phase_index != self._phase_index:
            lead_in = trainer.timed[step.phase_index] if self._phase_index is None else None
            waited = trainer.loader.waited_seconds
            self._throughput.begin(self._now(), trainer.global_step, waited, lead_in)
            self._phase_index = step.phase_index

    def on_micro_batch(self, done: float) -> None:
        self._throughput.mark(self._now(), done, self._trainer.loader.waited_seconds)
        if self.bar.is_due:
            self._show(done)

    def on_step_end(self, step: Step) -> None:
        trainer, done = self._trainer, self._trainer.global_step
        if step.starts_phase or step.ends_phase or done % self._log_every == 0:
            self._log(done, step.lr, trainer.module.read())
            if trainer.module.overflow_streak() >= LONGEST_OVERFLOW_STREAK:
                raise trainer.diverged()
        if step.ends_phase or step.ends_launch:
            self._show(done)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Keep this time out of the window. The ETA counts it separately."""
        started = self._clock()
        yield
        self._paused_seconds += self._clock() - started

    def expected(self) -> Estimate:
        return at_current_speed(
            self._trainer.measured, self._phase_index or 0, self._throughput.window()
        )

    def _log(self, done: int, lr: float, reading: StepMetrics) -> None:
        plan = self._trainer.plan
        phase, _ = plan.locate(done - 1)
        # The reading waited for the device, which the last mark did not.
        self._throughput.mark(self._now(), done, self._trainer.loader.waited_seconds)
        window, expected = self._throughput.window(), self.expected()
        flops = phase.rows * costs.flops_per_row(plan, phase.seq_len) / window.step_seconds
        left = zip(plan.phases, plan.steps_left(done), strict=True)
        line = {
            "train_perf": phase.global_batch / window.step_seconds,
            **_learning(reading, self._trainer.task),
            "phase": phase.number,
            "learning_rate": lr,
            "global_batch": phase.global_batch,
            "step_seconds": window.step_seconds,
            "tokens_per_second": phase.tokens_per_step / window.step_seconds,
            "tokens_seen": round(sum((p.steps - n) * p.tokens_per_step for p, n in left)),
            "eta_seconds": seconds_left(plan, expected, done),
            "tflops": flops / 1e12,
            "input_wait_share": window.waited_seconds / window.seconds,
            "window_seconds": window.seconds,
            "window_steps": window.steps,
        }
        if expected.hardware.device.peak_is_known:
            line["share_of_peak"] = flops / expected.hardware.peak_flops
        if suspended := awake_clock().suspended_seconds - self._suspended:
            line["suspended_seconds"], self._suspended = suspended, awake_clock().suspended_seconds
        if self._logs:
            self._logs.training(done, line)
        notify(Progress("Training", done, plan.steps, "step", line))
        self.latest |= line
        self._skipped_steps += int(line["skipped_steps"])

        input_bound = line["input_wait_share"] > INPUT_BOUND_SHARE
        if (
            input_bound
            and window.seconds > INPUT_BOUND_AFTER_SECONDS
            and not self._has_warned_of_input
        ):
            self._has_warned_of_input = True
            warn(
                f"{line['input_wait_share']:.0%} of the time goes on waiting for input. Copy the "
                "shards to a local disk, and give it with --data."
            )

    def _show(self, done: float) -> None:
        plan = self._trainer.plan
        phase = plan.phases[self._phase_index or 0]
        expected = self.expected()
        left = seconds_left(plan, expected, done)
        tokens_per_second = phase.tokens_per_step / self._throughput.window().step_seconds
        parts = [
            f"ETA {format_duration(left)}",
            f"phase {phase.number}",
            f"step {int(done):,}/{plan.steps:,}",
            f"{format_amount(tokens_per_second)} tokens/s",
        ]
        shown = self._trainer.task.progress_formats
        parts += [shown[key].format(self.latest[key]) for key in shown if key in self.latest]
        if self._skipped_steps:
            parts.append(f"{self._skipped_steps:,} skipped as non-finite")
        work = [expected.training_seconds(plan.steps_left(steps)) for steps in (done, 0)]
        self.bar.show(1 - work[0] / work[1], "  ".join(parts))

    def _now(self) -> float:
        return self._clock() - self._paused_seconds


def _learning(reading: StepMetrics, task: Task) -> dict[str, float]:
    """Means over the updates since the last line. There are none if every one was dropped."""
    metric_sums = reading.metric_sums
    health = {"skipped_steps": int(metric_sums["skipped"]), "loss_scale": reading.loss_scale}
    if not (updates := int(metric_sums["updates"])):
        return health
    grad_norm = float(metric_sums["grad_norm"]) / updates
    return {**task.training_metrics(metric_sums, updates), "grad_norm": grad_norm, **health}


SECONDS_BETWEEN_REDRAWS = 0.25


class ProgressBar:
    def __init__(self) -> None:
        self._bar = None
        if sys.stdout.isatty() and not is_quiet():
            self._bar = tqdm(
                total=1.0,
                file=sys.stdout,
                bar_format="{percentage:3.0f}% |{bar:12}| {desc}",
                dynamic_ncols=True,
                leave=False,
            )
        self._shown = -math.inf

    @property
    def is_due(self) -> bool:
        gap = SECONDS_BETWEEN_PLAIN_LINES if self._bar is None else SECONDS_BETWEEN_REDRAWS
        return time.monotonic() - self._shown >= gap

    def show(self, share_done: float, status: str) -> None:
        self._shown = time.monotonic()
        if self._bar is None:
            announce(f"{share_done:4.0%}  {status}")
        else:
            self._bar.n = share_done
            self._bar.set_description_str(status)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
