"""How a run stands at one moment."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import ValidationError

from data_prep.common.errors import UserError
from data_prep.common.files import read_versioned_json
from electra.planning import display
from electra.reporting import lock
from electra.reporting.plan_summary import PlanSummary
from electra.runs.folder import RESTORE, Run
from electra.runs.history import History

State = Literal["running", "stopped", "finished"]


@dataclass(frozen=True)
class Snapshot:
    run: Run
    name: str
    state: State
    plan: PlanSummary
    history: History
    result: dict[str, Any] | None
    saved_step: int
    """The newest checkpoint's, where a resume begins."""

    @classmethod
    def of(cls, run: Run, name: str | None = None) -> "Snapshot":
        # In this order, a run that ends meanwhile is never taken for a stopped one.
        is_held = lock.is_held(run)
        result = run.result()
        state: State = "finished" if result else "running" if is_held else "stopped"
        path = run.folder / "plan.json"
        try:
            plan = PlanSummary.of(read_versioned_json(path, display.FORMAT_VERSION, RESTORE))
        except ValidationError:
            raise UserError(f"{path} is damaged, or another program wrote it. {RESTORE}") from None
        history, saved_step = History.read(run.log), run.checkpoints.newest_step()
        return cls(run, name or run.folder.resolve().name, state, plan, history, result, saved_step)

    @property
    def step(self) -> int:
        if self.result:
            return self.result["steps"]
        return max(self.saved_step, self.history.last.step if self.history.last else 0)

    @property
    def steps(self) -> int:
        """Under `--time` a run may pass the number that it first planned."""
        return self.step if self.result else max(self.step, self.plan.steps)

    @property
    def scores(self) -> dict[str, float]:
        """The latest on held-out data. Empty until trained weights have been scored."""
        if self.result and self.result.get("scores"):
            return self.result["scores"]
        return next((each.scores for each in self.history.evaluations[::-1] if each.step), {})

    @property
    def scored_step(self) -> int:
        if self.result:
            return self.result.get("best_step", self.step)
        return self.history.evaluations[-1].step if self.history.evaluations else self.step

    @property
    def other_scores(self) -> dict[str, dict[str, float]]:
        """A fine-tuning's on its test set, and those of its baseline, by a title for each."""
        result = self.result or {}
        baseline = result.get("baseline", {})
        found = {
            "test": result.get("test_scores"),
            "random weights": baseline.get("scores"),
            "random weights, test": baseline.get("test_scores"),
        }
        return {title: scores for title, scores in found.items() if scores}

    @property
    def has_diverged(self) -> bool:
        if not (last := self.history.last):
            return False
        if self.history.diverged_at is not None:
            return True
        if math.isfinite(last.total_loss):
            return self.history.has_blown_up
        # Float16 drops its first updates while the loss scale comes down, and one bad batch can
        # cost any run an update.
        return not (last.loss_scale > 1 or (last.skipped_steps == 1 and self.state != "stopped"))

    @property
    def progress(self) -> str:
        if self.result:
            return f"finished at step {self.step:,}"
        about = "about " if self.plan.time_limit else ""
        return f"{self.state} at step {self.step:,} of {about}{self.steps:,}"
