"""What a pretraining run does about its own curve of held-out `quality`."""

from collections.abc import Mapping
from dataclasses import replace

from data_prep.common.console import announce
from electra.config.plan import Plan
from electra.planning.fitting import ending_soon
from electra.planning.law import CHANCE_AUC, QUALITY_JITTER
from electra.runs.best import read_best, write_best
from electra.runs.dllog import History
from electra.runs.folder import Run
from electra.training.trainer import Callback, Step, Trainer

FEWEST_POINTS = 2
"""Each half of the run so far needs this many, so that one unlucky score ends nothing."""
FEWEST_TOKENS_SCORED = 2_048
LONG_SEQUENCES_WORTH = 0.01
"""`quality` is of short sequences, so it shows what phase 2 costs and not what it gains."""


class Steering(Callback):
    """Keeps the weights of the curve's highest point, and ends a run whose curve is level."""

    def __init__(self, trainer: Trainer, run: Run | None) -> None:
        self._trainer, self._run = trainer, run
        logged = History.read(run.log).curve if run else []
        curve = {each.step: each.scores["quality"] for each in logged if "quality" in each.scores}
        trainer.curve = trainer.module.group.broadcast_object(curve, dict[int, float])
        self._end_if_level()

    def on_step_end(self, step: Step) -> None:
        trainer, done = self._trainer, self._trainer.global_step
        if trainer.is_finished or done not in trainer.curve:
            return
        if self._run and trainer.plan.keeps_peak:
            peak, quality = read_best(self._run.best), trainer.curve[done]
            if not peak or quality > peak.scores["quality"]:
                weights = trainer.module.host_weights()
                write_best(self._run.best, done, weights, {"quality": quality})
        self._end_if_level()

    def _end_if_level(self) -> None:
        plan = ending_where_level(self._trainer.plan, self._trainer.curve)
        if plan.reasons != self._trainer.plan.reasons:
            announce(plan.reasons[-1])
        self._trainer.plan = plan


def margin_of_peak(plan: Plan, step: int) -> float:
    """By how much the quality at `step` must beat the last, for its weights to be exported."""
    lacks_phase_2 = step <= plan.phases[0].steps < plan.steps
    return LONG_SEQUENCES_WORTH if lacks_phase_2 else QUALITY_JITTER


def ending_where_level(plan: Plan, curve: Mapping[int, float]) -> Plan:
    """Cut the plan short at the first step whose latter half set no record.

    The outcome depends on the scores alone, so a resume comes to the same end.
    """
    first, *later = plan.phases
    if (
        not plan.ends_when_level
        or plan.evaluation_rows * plan.scored_seq_len < FEWEST_TOKENS_SCORED
    ):
        return plan
    for done in sorted(step for step in curve if first.warmup_steps < step < first.steps):
        before = [quality for step, quality in curve.items() if 0 < step <= done / 2]
        since = [quality for step, quality in curve.items() if done / 2 < step <= done]
        is_sure = min(len(before), len(since)) >= FEWEST_POINTS and max(before) > CHANCE_AUC
        if not is_sure or max(since) > max(before) + QUALITY_JITTER:
            continue
        short = ending_soon(plan, done)
        # A model that never saw long sequences could not read them, so phase 2 keeps its share.
        steps = [max(1, round(phase.steps * short.steps / first.steps)) for phase in later]
        short = short.with_steps([short.steps, *steps])
        reason = (
            f"Held-out quality has stopped rising: it was {max(before):.3f} by step {done // 2:,}, "
            f"and at most {max(since):.3f} from there to step {done:,}. So the run decays its "
            "learning rate and ends early. A run that is given a budget uses all of it."
        )
        return replace(short, reasons=tuple(dict.fromkeys((*plan.reasons, reason))))
    return plan
