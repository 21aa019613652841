"""A run's progress for a person: a bar on a terminal, and plain lines elsewhere."""

import math
import sys
import time

from tqdm import tqdm

from data_prep.common.console import SECONDS_BETWEEN_PLAIN_LINES, is_quiet
from data_prep.common.errors import STANDARD_OUTPUT, writing_to

SECONDS_BETWEEN_REDRAWS = 0.25


def announce(text: str) -> None:
    """Print a line, above the bar if there is one."""
    if not is_quiet():
        with writing_to(STANDARD_OUTPUT):
            tqdm.write(text, file=sys.stdout)
            sys.stdout.flush()


class ProgressBar:
    def __init__(self) -> None:
        self._bar = None
        if sys.stdout.isatty() and not is_quiet():
            self._bar = tqdm(
                total=1.0,
                file=sys.stdout,
                bar_format="{percentage:3.0f}% |{bar:12}| {desc}",
                dynamic_ncols=True,
                leave=False,
            )
        self._shown = -math.inf

    @property
    def is_due(self) -> bool:
        gap = SECONDS_BETWEEN_PLAIN_LINES if self._bar is None else SECONDS_BETWEEN_REDRAWS
        return time.monotonic() - self._shown >= gap

    def show(self, share_done: float, status: str) -> None:
        self._shown = time.monotonic()
        if self._bar is None:
            announce(f"{share_done:4.0%}  {status}")
        else:
            self._bar.n = share_done
            self._bar.set_description_str(status)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
