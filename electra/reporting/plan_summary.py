"""The part of `plan.json` that pretraining and fine-tuning share, with the estimate in it."""

from dataclasses import dataclass
from typing import Annotated, Any

from annotated_types import Gt, MinLen
from pydantic import TypeAdapter

from electra.config.plan import with_task
from electra.config.schema import PRETRAINING


@dataclass(frozen=True)
class PhaseSummary:
    steps: Annotated[int, Gt(0)]
    seq_len: int
    global_batch: int
    learning_rate: float
    warmup_steps: int = 0
    passes: float | None = None
    seconds: float = 0.0


@dataclass(frozen=True)
class PlanSummary:
    phases: Annotated[tuple[PhaseSummary, ...], MinLen(1)]
    seconds: float
    time_limit: float | None = None
    preset: str = ""
    recipe: str = ""
    reasons: tuple[str, ...] = ()
    device: str = ""
    devices: int = 1
    precision: str = ""
    evaluations: int | None = None
    fine_tuning: dict[str, Any] | None = None
    task: str = PRETRAINING
    sources: tuple[dict[str, Any], ...] = ()
    rows_before: tuple[int, ...] = ()

    @classmethod
    def of(cls, content: dict[str, Any]) -> "PlanSummary":
        return TypeAdapter(cls).validate_python(with_task(content))

    @property
    def steps(self) -> int:
        return sum(phase.steps for phase in self.phases)

    @property
    def hardware(self) -> str:
        # A report is read on other machines than the run's.
        device = self.device.replace("this CPU", "a CPU")
        count = f"{self.devices} × " if self.devices > 1 else ""
        return f"{count}{device} in {self.precision}" if device else ""
