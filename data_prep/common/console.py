"""What the user sees. Messages go to standard error, which leaves standard output to results."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tqdm import tqdm

SECONDS_BETWEEN_PLAIN_LINES = 10.0

_warned: ContextVar[set[str]] = ContextVar("warned")


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


def warn(message: str) -> None:
    warned = _warned.get(set())
    if message not in warned:
        warned.add(message)
        say(f"warning: {message}")


@contextmanager
def each_warning_once() -> Iterator[None]:
    """For work that reads its input twice."""
    token = _warned.set(set())
    try:
        yield
    finally:
        _warned.reset(token)


@contextmanager
def progress(label: str, unit: str, total: int | None = None) -> Iterator[Callable[[int], object]]:
    """Yield a function that adds to a count: a bar on a terminal, plain lines elsewhere."""
    if sys.stderr.isatty():
        with tqdm(desc=label, unit=unit, total=total, unit_scale=True, leave=False, delay=1) as bar:
            yield bar.update
        return

    done = 0
    started = shown = time.monotonic()

    def advance(count: int) -> None:
        nonlocal done, shown
        done += count
        now = time.monotonic()
        if now - shown >= SECONDS_BETWEEN_PLAIN_LINES:
            shown = now
            line = tqdm.format_meter(
                done, total or 0, now - started, ncols=0, prefix=label, unit=unit, unit_scale=True
            )
            say(line)

    yield advance
