"""What else takes a run's time: being suspended, and other programs on its cores."""

import operator
import threading
import time
from functools import cache

import psutil

HEARTBEAT_SECONDS = 0.5
SHORTEST_SUSPENSION_SECONDS = 2.0


class AwakeClock:
    """A monotonic clock that stands still while the process is stopped or frozen.

    A thread reads it twice a second, so a long gap with no processor time in it is a suspension.
    """

    def __init__(self) -> None:
        self.suspended_seconds = 0.0
        self._lock, self._wall, self._busy = threading.Lock(), time.monotonic(), time.process_time()
        threading.Thread(target=self._beat, name="heartbeat", daemon=True).start()

    def __call__(self) -> float:
        with self._lock:
            wall, busy = time.monotonic(), time.process_time()
            if wall - self._wall - (busy - self._busy) > SHORTEST_SUSPENSION_SECONDS:
                self.suspended_seconds += wall - self._wall - HEARTBEAT_SECONDS / 2
            self._wall, self._busy = wall, busy
            return wall - self.suspended_seconds

    def _beat(self) -> None:
        while True:
            time.sleep(HEARTBEAT_SECONDS)
            self()


@cache
def awake_clock() -> AwakeClock:
    return AwakeClock()


class OtherLoad:
    """Measures, from now on, the share of a run's `cores` that other programs take from it."""

    def __init__(self, cores: int) -> None:
        self._cores, self._start = cores, self._reading()

    def share(self) -> float:
        wall, own, idle = map(operator.sub, self._reading(), self._start)
        return max(0.0, 1 - (own + idle) / (wall * self._cores))

    @staticmethod
    def _reading() -> tuple[float, float, float]:
        """What the run could have had is what it used, and what nobody used of its processors."""
        times = psutil.cpu_times(percpu=True)
        process = psutil.Process()
        allowed = process.cpu_affinity() if hasattr(process, "cpu_affinity") else range(len(times))
        idle = sum(each.idle for number, each in enumerate(times) if number in allowed)
        return awake_clock()(), time.process_time(), idle
