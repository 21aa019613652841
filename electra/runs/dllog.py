"""`dllogger.log`: its JSON lines, and the history of a run that they tell."""

import json
import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from data_prep.common.errors import UserError
from electra.runs import migrations

PREFIX = "DLLL "
PARAMETER, EVALUATION, DIVERGED = "PARAMETER", "EVALUATION", "DIVERGED"
QUALITY = "QUALITY"
"""A line between two evaluations, which has only that score."""
HELD_OUT = "held_out_"
RESTORE = "Restore it from a backup, or train again into another folder."
Step = str | list[int]
"""It is `[n]` on a training line and `[]` on the summary."""


class Logger(Protocol):
    def log(self, step: Step, data: Mapping[str, Any]) -> None: ...
    def metadata(self, metric: str, metadata: Mapping[str, Any]) -> None: ...
    def flush(self) -> None: ...


class _OwnLogger:
    """Writes the same lines as NVIDIA's package, which is not on PyPI."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._started = time.time()
        self._lines: list[str] = []

    def log(self, step: Step, data: Mapping[str, Any]) -> None:
        self._add(("timestamp", "datetime", "elapsedtime"), type="LOG", step=step, data=data)

    def metadata(self, metric: str, metadata: Mapping[str, Any]) -> None:
        times = ("timestamp", "elapsedtime", "datetime")
        self._add(times, type="METADATA", metric=metric, metadata=metadata)

    def flush(self) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            file.writelines(self._lines)
        self._lines.clear()

    def _add(self, order: tuple[str, ...], **content: Any) -> None:
        now = datetime.now().astimezone()
        times = {
            "timestamp": now.timestamp(),
            "datetime": now,
            "elapsedtime": round(now.timestamp() - self._started, 6),
        }
        record = {key: str(times[key]) for key in order} | content
        self._lines.append(f"{PREFIX}{json.dumps(record)}\n")


def open_logger(path: Path) -> Logger:
    """A logger that appends to `path`. It is NVIDIA's where that is installed."""
    try:
        from dllogger import JSONStreamBackend, Verbosity
        from dllogger import Logger as NvidiaLogger
    except ImportError:
        return _OwnLogger(path)
    return NvidiaLogger([JSONStreamBackend(Verbosity.VERBOSE, str(path), append=True)])


def rewind(path: Path, step: int) -> None:
    """Drop what was logged after `step`, and a line that a kill cut short."""
    if not path.exists():
        return
    kept = 0
    for line, record in _lines(path):
        if not step or step_of(record) > step:
            break
        kept += len(line)
    with path.open("r+b") as file:
        file.truncate(kept)


def records(path: Path) -> Iterator[dict[str, Any]]:
    return (record for _, record in _lines(path)) if path.exists() else iter(())


def step_of(record: Mapping[str, Any]) -> float:
    """The step after which a line was written. The summary comes after them all."""
    step = record.get("step", PARAMETER)
    if isinstance(step, list):
        return step[0] if step else math.inf
    return record["data"]["step"] if step in (EVALUATION, QUALITY, DIVERGED) else 0


def scores_at(path: Path, step: int) -> dict[str, float]:
    """The held-out scores of that step. There are none unless it was evaluated."""
    return dict(History.read(path).evaluations).get(step, {})


def _lines(path: Path) -> Iterator[tuple[bytes, dict[str, Any]]]:
    with path.open("rb") as file:
        for line in file:
            try:
                record = json.loads(line.removeprefix(PREFIX.encode()))
            except ValueError:
                return
            if line.endswith(b"\n"):
                yield line, record


class Line(NamedTuple):
    """A training line."""

    step: int
    seconds: float
    data: dict[str, float]

    def get(self, name: str) -> float:
        """A figure that the line lacks is NaN."""
        return self.data.get(name, math.nan)


class Scored(NamedTuple):
    step: int
    scores: dict[str, float]


@dataclass
class History:
    """A run's log, on a clock that stands still between launches and while it is suspended."""

    lines: list[Line] = field(default_factory=list)
    evaluations: list[Scored] = field(default_factory=list)
    curve: list[Scored] = field(default_factory=list)
    """The evaluations, and the points between them that have only `quality`."""
    launches: list[dict[str, Any]] = field(default_factory=list)
    """The settings and the plan of each. The first keeps the first ETA."""
    seconds: float = 0.0
    """From the first line to the last, without the stops and the start-ups that follow them."""
    spent: float = 0.0
    """Up to the last line, with every launch's start-up."""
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
        for record in records(log):
            step, data, now = record.get("step"), record.get("data", {}), float(record["timestamp"])
            passed = max(0.0, now - (history.written_at or now))
            history.written_at = now
            if step == PARAMETER:
                history.launches.append(migrations.launch(data, history.spent))
                history.spent = history.launches[-1]["elapsed_seconds"]
                has_resumed = bool(history.lines)
                continue
            history.seconds += passed - data.get("suspended_seconds", 0.0)
            history.spent += passed
            if step in (EVALUATION, QUALITY):
                names = (name for name in data if name.startswith(HELD_OUT))
                scores = {name.removeprefix(HELD_OUT): float(data[name]) for name in names}
                history.curve.append(Scored(data["step"], scores))
                if step == EVALUATION:
                    history.evaluations.append(history.curve[-1])
            elif step == DIVERGED:
                history.diverged_at = data["step"]
            elif step:
                if has_resumed:
                    # The last launch went on from its last line to its checkpoint, unlogged.
                    steps = step[0] - history.lines[-1].step
                    history.seconds += max(0.0, steps * data.get("step_seconds", 0.0) - passed)
                    has_resumed = False
                history.lines.append(Line(step[0], history.seconds, data))
        return history

    @property
    def last(self) -> Line | None:
        return self.lines[-1] if self.lines else None

    @property
    def scores_at_start(self) -> dict[str, float]:
        """Those of step 0, which a fine-tuning does not score."""
        return dict(self.evaluations).get(0, {})

    @property
    def first_phase_end(self) -> int | None:
        """Known once the next phase has begun. The plan's figure is stale under `--time`."""
        return next((line.step - 1 for line in self.lines if line.get("phase") > 1), None)
