"""The time that a run was expected to take, beside the time that it took."""

import math
from dataclasses import dataclass

from electra.reporting.plan_summary import PlanSummary
from electra.reporting.snapshot import Snapshot


@dataclass(frozen=True)
class Timing:
    """Seconds from the first command's start, as if the run had never been stopped."""

    first_eta: float
    start_up: float
    elapsed: float
    left: float
    spent: float
    """As the run counts it: unlike the rest, with the start-up of every launch."""

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Timing":
        history, result = snapshot.history, snapshot.result
        first = (
            PlanSummary.of(history.parameters) if "phases" in history.parameters else snapshot.plan
        )
        eta = first.time_limit or first.seconds
        if result and history.launches < 2:
            start_up = max(0.0, result["seconds"] - history.seconds)
        else:
            start_up = _start_up(snapshot, first)
        left = history.last.eta_seconds if history.last else math.nan
        elapsed = start_up + history.seconds
        left = 0.0 if result else left if math.isfinite(left) else max(0.0, eta - elapsed)
        spent = result["seconds"] if result else history.spent or elapsed
        return cls(eta, start_up, elapsed, left, spent)

    @property
    def total(self) -> float:
        return self.elapsed + self.left


def _start_up(snapshot: Snapshot, first: PlanSummary) -> float:
    """The log begins after the start-up, which is what the first ETA has and the log's lacks."""
    if not snapshot.history.lines or not first.phases[0].seconds:
        return 0.0
    line, phase = snapshot.history.lines[0], first.phases[0]
    # The line's ETA is at its own speed, and the first ETA at the planned one.
    drift = line.step_seconds / (phase.seconds / phase.steps)
    start_up = first.seconds - (line.eta_seconds / drift + line.step * phase.seconds / phase.steps)
    not_training = first.seconds - sum(each.seconds for each in first.phases)
    return max(0.0, min(start_up, not_training)) if math.isfinite(start_up) else 0.0
