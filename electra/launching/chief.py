"""Rank 0's own part of `train`: the run's folder, what the user is told, and the export."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass

from data_prep.common.console import announce, warn
from data_prep.common.errors import UserError
from electra.config.plan import Plan
from electra.config.schema import Config
from electra.config.units import counted, format_duration
from electra.distributed.process_group import ProcessGroup
from electra.hub.export import write_export
from electra.launching import reproducing
from electra.model.init import Arrays
from electra.planning import display
from electra.planning.estimate import Estimate, estimate, plan_warnings
from electra.reporting.page import write_report
from electra.reporting.snapshot import Snapshot
from electra.reporting.status import conclusion
from electra.runs.best import Best, check_best_is_kept, read_best
from electra.runs.checkpoints import Checkpoint
from electra.runs.logs import Logs
from electra.runtime import startup
from electra.training.build import scored_alone
from electra.training.request import TrainRequest
from electra.training.steering import margin_of_peak
from electra.training.trainer import Diverged, Trainer


@dataclass(frozen=True)
class RunSpec:
    """Rank 0 sends this to every other rank."""

    config: Config
    plan: Plan
    stop_after: int | None
    micro_batches: tuple[int, ...] = ()
    """There is one for each phase, once an attempt of this launch has settled them."""


class Chief:
    def __init__(self, request: TrainRequest) -> None:
        request.prepare()
        self.request, self.run = request, request.run_for(request.identity)
        self._earlier_seconds: float | None = None

    def age(self) -> float:
        """Return the run's seconds so far, over every launch."""
        return (self._earlier_seconds or 0.0) + time.monotonic() - self.request.started

    def plan(self, group: ProcessGroup) -> RunSpec | None:
        """A run that has begun keeps its own plan. Return None for one that is complete."""
        run, config = self.run, self.request.config
        if result := run.result():
            more = "" if run.plan().fine_tuning else f" `{run.extend_command}` goes on from it."
            announce(
                f"{run.folder} is already complete at step {result['steps']:,}, and its model is "
                f"in {run.export}.{more}"
            )
            return None
        self._hardware = startup.hardware_for(config.job, group.world_size)
        over = f" with {group.backend}" if group.backend else ""
        announce(
            f"Training on {self._hardware}{over}, from {self.request.source} into {run.folder}"
        )
        if run.has_plan:
            plan = run.plan()
            run.vocabulary()  # The export needs it, so a changed one is refused now.
            check_best_is_kept(run)
        else:
            plan = self.request.plan(self._hardware)
            self.request.begin(run)
            how = {"command": reproducing.command(run, plan), "versions": reproducing.versions()}
            run.write("run.json", **run.read("run.json") | how)
        return RunSpec(config, plan, self.request.options.stop_after)

    def newest_checkpoint(self) -> Checkpoint | None:
        checkpoint = self.run.newest_checkpoint()
        if self._earlier_seconds is None:  # On a later attempt, this launch's clock has the rest.
            self._earlier_seconds = checkpoint.progress.seconds if checkpoint else 0.0
        return checkpoint

    def starting_weights(
        self, plan: Plan, checkpoint: Checkpoint | None, expected: Estimate
    ) -> Arrays:
        if checkpoint and checkpoint.progress.step:
            announce(f"Resuming from step {checkpoint.progress.step:,} of {plan.steps:,}.")
        weights = checkpoint.weights if checkpoint else self.request.initial_weights(plan)
        for note in plan_warnings(plan, self.request.config, expected):
            warn(note)
        announce("Compiling the step and timing it.")
        return weights

    def show_plan(self, trainer: Trainer) -> None:
        plan, measured = trainer.plan, trainer.measured
        left = measured.seconds(plan, trainer.global_step) - measured.start_up_seconds
        announce(f"\n{display.eta_line(left, measured)}\n")
        if not trainer.global_step:
            self.run.write_plan(plan, measured)
            announce(f"{display.plan_text(plan, measured)}\n")

    @contextmanager
    def logging(self, trainer: Trainer) -> Iterator[Logs]:
        job, project = self.request.config.job, self.request.options.wandb
        parameters = asdict(job) | display.plan_json(trainer.plan, trainer.measured)
        parameters["elapsed_seconds"] = self.age()
        self._logs = Logs(self.run, trainer.global_step, parameters, project)
        has_failed = True
        try:
            yield self._logs
            has_failed = False
        except Diverged:
            self._logs.divergence(trainer.global_step)
            write_report([self.run], self.run.report)
            raise
        finally:
            with suppress(UserError):
                self.run.checkpoints.wait()
            self._logs.close(has_failed)

    def start_again(self, plan: Plan) -> None:
        warn(f"{plan.reasons[-1]} Its checkpoints and log start again too.")
        # In this order, a kill in between repeats the first attempt instead of mixing the two.
        self.run.checkpoints.clear()
        self.run.best.clear()
        self.run.write_plan(plan, estimate(plan, self.request.config, self._hardware))

    def conclude(self, trainer: Trainer, scores: Mapping[str, float]) -> None:
        """Export and report a run that has finished, or say where one has stopped."""
        run, plan, step = self.run, trainer.plan, trainer.global_step
        if not trainer.is_finished:
            kept = f"Its checkpoint is in {run.checkpoints.folder}. " if step else ""
            announce(
                f"Stopped at step {step:,} of {plan.steps:,}. {kept}The same command resumes, and "
                f"so does `{run.resume_command}`."
            )
            return
        if plan.phases != run.plan().phases:
            run.write_plan(plan, trainer.measured)
        weights, more = trainer.module.host_weights(), {}
        if best := self._better_than_last(trainer, scores):
            weights, scores = best.checkpoint.weights, best.scores
            more["best_step"] = best.checkpoint.progress.step
        more |= self.request.conclude(run, weights, trainer.measured.hardware)
        seconds = self.age()
        result = {"steps": step, "tokens": plan.tokens, "seconds": seconds, "scores": scores} | more
        write_export(run, weights, result)
        self._logs.summary(result)
        run.finish(**result)
        write_report([run], run.report)
        announce(f"\nFinished {counted(step, 'step')} in {format_duration(seconds)}.\n")
        announce(conclusion(Snapshot.of(run)))
        announce(f"The run is in {run.folder}, and its report in {run.report}")

    def _better_than_last(self, trainer: Trainer, last: Mapping[str, float]) -> Best | None:
        best = read_best(self.run.best)
        if not (best and trainer.plan.keeps_peak):
            return best
        margin = margin_of_peak(trainer.plan, best.checkpoint.progress.step)
        if best.scores["quality"] <= last.get("quality", 1.0) + margin:
            self.run.best.clear()
            return None
        announce(
            f"Step {best.checkpoint.progress.step:,} had a higher quality than the last, "
            f"{best.scores['quality']:.3f} against {last['quality']:.3f}, so it is exported."
        )
        scores = scored_alone(trainer, self.request.data, best.checkpoint.weights)
        return Best(best.checkpoint, scores)
