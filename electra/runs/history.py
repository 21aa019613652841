"""A run's log, read once, on a clock that stands still between launches."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from data_prep.common.errors import UserError
from electra.runs import dllog
from electra.runs.folder import RESTORE

BLOWN_UP = 3.0
"""Times the first loss. A pretraining loss can run away and still be finite."""


class Line(NamedTuple):
    """What is drawn of a training line. A figure that the line lacks is NaN."""

    step: int
    seconds: float
    phase: float
    total_loss: float
    masked_lm_loss: float
    disc_loss: float
    learning_rate: float
    tokens_seen: float
    tokens_per_second: float
    step_seconds: float
    eta_seconds: float
    skipped_steps: float
    loss_scale: float


class Evaluation(NamedTuple):
    step: int
    scores: dict[str, float]


@dataclass
class History:
    lines: list[Line] = field(default_factory=list)
    evaluations: list[Evaluation] = field(default_factory=list)
    parameters: dict[str, Any] = field(default_factory=dict)
    """The first launch's. They keep the first ETA, which `--time` overwrites in `plan.json`."""
    launches: int = 0
    seconds: float = 0.0
    """From the first line to the last, without the stops and the start-ups that follow them."""
    spent: float | None = None
    """Up to the last line, with every launch's start-up. The first release did not log it."""
    written_at: float | None = None
    """The last line's timestamp."""
    diverged_at: int | None = None
    """The step at which training gave up."""

    @classmethod
    def read(cls, log: Path) -> "History":
        try:
            return cls._read(log)
        except (AttributeError, KeyError, TypeError, ValueError):
            raise UserError(f"{log} is damaged, or another program wrote it. {RESTORE}") from None

    @classmethod
    def _read(cls, log: Path) -> "History":
        history = cls()
        has_resumed = False
        for record in dllog.records(log):
            step, data, now = record.get("step"), record.get("data", {}), float(record["timestamp"])
            passed = max(0.0, now - (history.written_at or now))
            history.written_at = now
            if step == dllog.PARAMETER:
                history.parameters = history.parameters or data
                history.launches += 1
                history.spent = data.get("elapsed_seconds")
                has_resumed = bool(history.lines)
                continue
            history.seconds += passed
            if history.spent is not None:
                history.spent += passed
            if step == dllog.EVALUATION:
                history.evaluations.append(Evaluation(data["step"], dllog.scores_in(data)))
            elif step == dllog.DIVERGED:
                history.diverged_at = data["step"]
            elif step:
                if has_resumed:
                    # The last launch went on from its last line to its checkpoint, unlogged.
                    steps = step[0] - history.lines[-1].step
                    history.seconds += max(0.0, steps * data.get("step_seconds", 0.0) - passed)
                    has_resumed = False
                figures = (data.get(name, math.nan) for name in Line._fields[2:])
                history.lines.append(Line(step[0], history.seconds, *map(float, figures)))
        return history

    @property
    def last(self) -> Line | None:
        return self.lines[-1] if self.lines else None

    @property
    def scores_at_start(self) -> dict[str, float]:
        """Those of step 0. Empty for a run that did not score it."""
        return next((each.scores for each in self.evaluations if not each.step), {})

    @property
    def has_blown_up(self) -> bool:
        if not self.last or math.isnan(self.last.masked_lm_loss):  # As in fine-tuning.
            return False
        return BLOWN_UP * self.lines[0].total_loss < self.last.total_loss < math.inf

    @property
    def first_phase_end(self) -> int | None:
        """Known once the next has begun. The plan's figure is stale under `--time`."""
        return next((line.step - 1 for line in self.lines if line.phase > 1), None)

    def first_phase_losses(self) -> list[float]:
        """Held out. Phase 2 trains at another length than is scored, which raises the loss."""
        end = self.first_phase_end or math.inf
        return [each.scores["masked_lm_loss"] for each in self.evaluations if 0 < each.step <= end]
