"""Turning a signal into a request to stop at the next micro-batch."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from electra.distributed.process_group import ProcessGroup

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)
SECONDS_BETWEEN_VOTES = 1.0


@contextmanager
def stop_requests(received: list[signal.Signals]) -> Iterator[None]:
    """Add each stop signal to the list as it arrives."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = {
        number: signal.signal(number, lambda arrived, _: received.append(signal.Signals(arrived)))
        for number in STOP_SIGNALS
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class StopVote:
    """Makes every worker stop before the same micro-batch, whichever of them got the signal."""

    def __init__(self, group: ProcessGroup, received: list[signal.Signals]) -> None:
        self._group, self._received = group, received
        self._gap = self._countdown = 1
        self._voted_at = time.monotonic()

    def __call__(self) -> bool:
        if self._group.world_size == 1:
            return bool(self._received)
        self._countdown -= 1
        if self._countdown:
            return False
        # Clocks differ, so each vote also settles after how many micro-batches the next one comes.
        elapsed = time.monotonic() - self._voted_at
        gap = max(1, int(self._gap * min(2, SECONDS_BETWEEN_VOTES / elapsed)))
        outcome = int(self._group.all_gather(-self._received[0] if self._received else gap).min())
        if outcome < 0:
            self._received.append(signal.Signals(-outcome))
        self._gap = self._countdown = outcome
        self._voted_at = time.monotonic()
        return outcome < 0
