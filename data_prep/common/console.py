"""What the user sees. Messages go to standard error, which leaves standard output to results."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from tqdm import tqdm

from data_prep.common.errors import STANDARD_OUTPUT, writing_to

SECONDS_BETWEEN_PLAIN_LINES = 10.0


@dataclass(frozen=True)
class Progress:
    """How far a stage of the work has come."""

    stage: str
    done: int
    total: int | None
    unit: str
    metrics: Mapping[str, float] = field(default_factory=dict)


OnProgress = Callable[[Progress], object]

_warned: ContextVar[set[str]] = ContextVar("warned")
_is_quiet = ContextVar("is_quiet", default=False)
_on_progress: ContextVar[OnProgress | None] = ContextVar("on_progress", default=None)


@contextmanager
def reporting(quiet: bool, on_progress: OnProgress | None = None) -> Iterator[None]:
    """Within the block, `quiet` leaves only the warnings and `on_progress` gets each update."""
    quiet_before, callback_before = _is_quiet.set(quiet), _on_progress.set(on_progress)
    try:
        yield
    finally:
        _is_quiet.reset(quiet_before)
        _on_progress.reset(callback_before)


def is_quiet() -> bool:
    return _is_quiet.get()


def notify(update: Progress) -> None:
    if on_progress := _on_progress.get():
        on_progress(update)


def say(message: str) -> None:
    if not is_quiet():
        tqdm.write(message, file=sys.stderr)


def announce(text: str) -> None:
    """Print a line of a run's results to standard output, above the bar if there is one."""
    if not is_quiet():
        with writing_to(STANDARD_OUTPUT):
            tqdm.write(text, file=sys.stdout)
            sys.stdout.flush()


def warn(message: str) -> None:
    warned = _warned.get(set())
    if message not in warned:
        warned.add(message)
        tqdm.write(f"warning: {message}", file=sys.stderr)


@contextmanager
def each_warning_once() -> Iterator[None]:
    """Give no warning twice within the block, since some work reads its input twice."""
    token = _warned.set(set())
    try:
        yield
    finally:
        _warned.reset(token)


@contextmanager
def progress(label: str, unit: str, total: int | None = None) -> Iterator[Callable[[int], object]]:
    """Yield a function that adds to a count: a bar on a terminal, plain lines elsewhere."""
    has_bar, done = sys.stderr.isatty() and not is_quiet(), 0
    started = shown = time.monotonic()

    def advance(count: int) -> None:
        nonlocal done, shown
        done += count
        notify(Progress(label, done, total, unit))
        now = time.monotonic()
        if has_bar:
            bar.update(count)
        elif now - shown >= SECONDS_BETWEEN_PLAIN_LINES:
            shown = now
            line = tqdm.format_meter(
                done, total or 0, now - started, ncols=0, prefix=label, unit=unit, unit_scale=True
            )
            say(line)

    if not has_bar:
        yield advance
        return
    with tqdm(desc=label, unit=unit, total=total, unit_scale=True, leave=False, delay=1) as bar:
        yield advance
