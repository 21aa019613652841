"""`dllogger.log`: DLLogger's JSON lines, by NVIDIA's package where it is installed.

That package is not on PyPI, so the same lines can also be written without it.
"""

import json
import math
import time
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, Protocol

PREFIX = "DLLL "
PARAMETER, EVALUATION, DIVERGED = "PARAMETER", "EVALUATION", "DIVERGED"
HELD_OUT = "held_out_"
Step = str | list[int]
"""`[n]` on a training line and `[]` on the summary."""


class Logger(Protocol):
    def log(self, step: Step, data: Mapping[str, Any]) -> None: ...
    def metadata(self, metric: str, metadata: Mapping[str, Any]) -> None: ...
    def flush(self) -> None: ...


class _OwnLogger:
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
    """A logger that appends to `path`."""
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


def training_records(path: Path) -> Iterator[dict[str, Any]]:
    return (each for each in records(path) if isinstance(each.get("step"), list) and each["step"])


def last_training_line(path: Path) -> dict[str, Any]:
    data = {}
    for record in training_records(path):
        data = record["data"]
    return data


def scores_at(path: Path, step: int) -> dict[str, float]:
    """The held-out scores of that step. There are none unless it was evaluated."""
    found = (r for r in records(path) if r.get("step") == EVALUATION and step_of(r) == step)
    return scores_in(next(found, {}).get("data", {}))


def scores_in(data: Mapping[str, float]) -> dict[str, float]:
    """Of an evaluation's line."""
    return {k.removeprefix(HELD_OUT): float(v) for k, v in data.items() if k.startswith(HELD_OUT)}


def step_of(record: Mapping[str, Any]) -> float:
    """The step after which a line was written. The summary comes after them all."""
    step = record.get("step", PARAMETER)
    if isinstance(step, list):
        return step[0] if step else math.inf
    return record["data"]["step"] if step in (EVALUATION, DIVERGED) else 0


def _lines(path: Path) -> Iterator[tuple[bytes, dict[str, Any]]]:
    with path.open("rb") as file:
        for line in file:
            try:
                record = json.loads(line.removeprefix(PREFIX.encode()))
            except ValueError:
                return
            if line.endswith(b"\n"):
                yield line, record
