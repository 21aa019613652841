"""One launch of a run: from its plan or its last checkpoint to its export or its next stop."""

import gc
import math
import time
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, replace
from functools import partial

import tensorflow as tf

from data_prep.common.console import warn
from data_prep.common.errors import UserError
from data_prep.manifest import Manifest
from electra.config.hardware import Hardware
from electra.config.plan import Plan
from electra.config.schema import Config
from electra.distributed.process_group import ProcessGroup
from electra.hub.card import model_card
from electra.hub.export import export_networks
from electra.planning import display
from electra.planning.estimate import estimate, fit_to_time, plan_warnings
from electra.planning.micro_batch import even_split
from electra.progress import announce
from electra.report.page import write_report
from electra.runs import dllog
from electra.runs.checkpoints import Progress
from electra.runs.folder import Run
from electra.runs.logs import Logs
from electra.training.course import Course, Pretraining
from electra.training.engine import Engine
from electra.training.follower import Assignment, assign
from electra.training.monitor import Monitor
from electra.training.signals import stop_requests
from electra.training.trainer import Diverged, OnPlateau, Trainer
from electra.units import counted, format_duration

RESTART_RATE_SHARE = 1 / 3


@dataclass
class Session:
    run: Run
    config: Config
    shards: Manifest | Course
    """Shards to pretrain on, or any other course."""
    hardware: Hardware
    group: ProcessGroup
    started: float
    """When the command began, on the monotonic clock."""
    stop_after: int | None = None
    wandb_project: str | None = None
    _earlier_seconds: float = 0.0
    _micro_batches: tuple[int, ...] = ()
    """For each phase, once an attempt of this launch has settled them."""

    @property
    def _course(self) -> Course:
        return Pretraining(self.shards) if isinstance(self.shards, Manifest) else self.shards

    def carry_out(self, plan: Plan) -> int:
        """The exit status."""
        while True:
            try:
                return self._train(plan)
            except OnPlateau:
                plan = self._start_again(plan)
            except Diverged:
                write_report([self.run], self.run.report)
                raise
            except tf.errors.ResourceExhaustedError:
                self._halve_micro_batches(plan)
            finally:
                with suppress(UserError):
                    self.run.checkpoints.wait()
            gc.collect()  # The last attempt's weights are on the device, in reference cycles.

    def _start_again(self, plan: Plan) -> Plan:
        plan = _at_lower_rates(plan)
        warn(f"{plan.reasons[-1]} Its checkpoints and log start again too.")
        # In this order, a kill in between repeats the first attempt instead of mixing the two.
        self.run.checkpoints.clear()
        self.run.write_plan(plan, estimate(plan, self.config, self.hardware))
        return plan

    def _halve_micro_batches(self, plan: Plan) -> None:
        """For memory that runs out after the rehearsal, as when another program takes some."""
        problem = f"{self.hardware.device.name} ran out of memory"
        # The other workers are by now waiting in an all-reduce, and cannot be told.
        if max(self._micro_batches, default=1) == 1 or self.group.world_size > 1:
            raise UserError(
                f"{problem}. Free some, or run the same command with a lower --set micro_batch, "
                "which resumes. If that is 1 already, choose a smaller model."
            )
        self._micro_batches = tuple(
            even_split(phase.rows, max(1, rows // 2))
            for phase, rows in zip(plan.phases, self._micro_batches, strict=True)
        )
        warn(
            f"{problem}. Going on from the last checkpoint with half the micro-batch, "
            f"{' and '.join(map(str, self._micro_batches))}, and the same global batch."
        )

    def _train(self, plan: Plan) -> int:
        plan, engine, done = self._start(plan)
        self._micro_batches = engine.measured.micro_batches
        parameters = {**asdict(self.config.job), **display.plan_json(plan, engine.measured)}
        with closing(Logs(self.run, done, parameters, self.wandb_project)) as logs:
            monitor = Monitor(plan, engine, logs)
            monitor.latest |= dllog.last_training_line(self.run.log)
            loop = Trainer(
                plan, self.config.job, engine, monitor, logs, self.run.checkpoints, self._age, done
            )
            loop.after_evaluation = partial(self._course.keep_evaluation, self.run, engine)
            with closing(monitor.bar), stop_requests() as signals:
                loop.train(self.stop_after or math.inf, signals)
                self.run.checkpoints.wait()
            if loop.done == loop.plan.steps:
                self._finish(loop, logs)
                return 0

        kept = f"Its checkpoint is in {self.run.checkpoints.folder}. " if loop.done else ""
        announce(
            f"Stopped at step {loop.done:,} of {loop.plan.steps:,}. {kept}The same command resumes."
        )
        return 128 + signals[0] if signals else 0

    def _start(self, plan: Plan) -> tuple[Plan, Engine, int]:
        """Load, compile and time everything, then print the plan with this machine's ETA."""
        checkpoint = self.run.checkpoints.newest()
        progress = checkpoint.progress if checkpoint else Progress()
        if checkpoint:
            weights, plan = checkpoint.weights, plan.with_steps(progress.phase_steps)
            if not self._micro_batches:  # Otherwise this launch's clock has that time already.
                self._earlier_seconds = progress.seconds
            announce(f"Resuming from step {progress.step:,} of {plan.steps:,}.")
        else:
            weights = self._course.starting_weights(plan, self.config.job.init_from)

        expected = estimate(plan, self.config, self.hardware)
        for note in plan_warnings(plan, self.config, expected):
            warn(note)
        expected = replace(expected, micro_batches=self._micro_batches or expected.micro_batches)
        announce("Compiling the step and timing it.")
        place, compress = self._course.whereabouts(), self.config.job.compress_gradients
        assign(self.group, Assignment(self.config, plan, *place, progress.step, self.stop_after))
        engine = self._course.engine(plan, expected, weights, self.group, compress)
        if checkpoint:
            engine.trainer.restore(checkpoint.state)
        engine.trainer.broadcast_state()

        engine = replace(engine, measured=replace(engine.measured, start_up_seconds=self._age()))
        plan = self.group.broadcast_object(fit_to_time(plan, engine.measured, progress.step), Plan)
        if not checkpoint:
            self.run.write_plan(plan, engine.measured)
            announce(f"\n{display.plan_text(plan, engine.measured)}")
        left = engine.measured.seconds(plan, progress.step) - engine.measured.start_up_seconds
        announce(f"{display.eta_line(left, engine.measured)}\n")
        return plan, engine, progress.step

    def _finish(self, loop: Trainer, logs: Logs) -> None:
        plan, engine, scores = loop.plan, loop.engine, loop.scores
        if plan.time_limit:
            self.run.write_plan(plan, engine.measured)
        weights = engine.trainer.host_weights()
        card = model_card(self.run, plan, plan.steps, scores)
        export_networks(plan, weights, self.run.vocabulary(), self.run.export, card)

        last = dllog.last_training_line(self.run.log)
        totals = {
            "training_sequences_per_second": last.get("train_perf", 0.0),
            "final_loss": last.get("total_loss"),
            "e2e_train_time": self._age(),
        }
        logs.summary(last | totals)
        self.run.finish(steps=plan.steps, tokens=plan.tokens, seconds=self._age(), scores=scores)
        write_report([self.run], self.run.report)

        announce(f"\nFinished {counted(plan.steps, 'step')} in {format_duration(self._age())}.\n")
        announce(self._course.conclusion(self.run, scores))
        announce(f"The run is in {self.run.folder}, and its report in {self.run.report}")

    def _age(self) -> float:
        return self._earlier_seconds + time.monotonic() - self.started


def _at_lower_rates(plan: Plan) -> Plan:
    phases = tuple(
        replace(phase, learning_rate=float(f"{RESTART_RATE_SHARE * phase.learning_rate:.2g}"))
        for phase in plan.phases
    )
    reason = (
        f"At a rate of {plan.phases[0].learning_rate:g} the run was still on the plateau well "
        f"after its warm-up, so it starts again, once, at {phases[0].learning_rate:g}."
    )
    return replace(plan, phases=phases, may_restart=False, reasons=(*plan.reasons, reason))
