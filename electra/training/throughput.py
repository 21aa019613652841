"""Speed and time left, both from one trailing window of the wall clock."""

from collections import deque
from dataclasses import dataclass, replace

from electra.config.plan import Plan
from electra.planning.estimate import Estimate

WINDOW_SHARE_OF_RUN = 0.1
SHORTEST_WINDOW_SECONDS = 10.0
LONGEST_WINDOW_SECONDS = 300.0


@dataclass(frozen=True)
class Window:
    seconds: float
    steps: float
    waited_seconds: float
    """For input."""

    @property
    def step_seconds(self) -> float:
        return self.seconds / self.steps


class ThroughputMeter:
    """Follows one phase at a time. Times are on a clock that stands still during evaluations."""

    def __init__(self, run_seconds: float) -> None:
        share = WINDOW_SHARE_OF_RUN * run_seconds
        self._length = min(max(share, SHORTEST_WINDOW_SECONDS), LONGEST_WINDOW_SECONDS)
        self._marks: deque[tuple[float, float, float]] = deque()

    def begin(self, now: float, steps: float, waited: float, lead_in: Window | None = None) -> None:
        """Open a window, with the timed steps that came just before it if there were any."""
        if lead_in:
            now, steps = now - lead_in.seconds, steps - lead_in.steps
        self._marks = deque([(now, steps, waited)])

    def mark(self, now: float, steps: float, waited: float) -> None:
        """`steps` counts a step in progress by its micro-batches."""
        if len(self._marks) > 1 and self._marks[-1][1] == steps:
            self._marks.pop()  # A window between two marks of one step would have no speed.
        self._marks.append((now, steps, waited))
        while len(self._marks) > 2 and now - self._marks[1][0] >= self._length:
            self._marks.popleft()

    def window(self) -> Window:
        first, last = self._marks[0], self._marks[-1]
        return Window(*(end - start for start, end in zip(first, last, strict=True)))


def at_current_speed(expected: Estimate, phase_index: int, window: Window) -> Estimate:
    """`expected`, with every phase as much slower or faster as the running one has proved."""
    drift = window.step_seconds / expected.step_seconds[phase_index]
    return replace(
        expected,
        step_seconds=tuple(drift * seconds for seconds in expected.step_seconds),
        evaluation_seconds=drift * expected.evaluation_seconds,
    )


def seconds_left(plan: Plan, expected: Estimate, done: float) -> float:
    return expected.training_seconds(plan.steps_left(done)) + expected.other_seconds(plan, done)
