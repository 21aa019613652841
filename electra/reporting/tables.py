"""The page's tables, as rows of text with the header first."""

import math
from collections.abc import Sequence
from statistics import median

from electra.reporting.snapshot import Snapshot
from electra.reporting.timing import Timing
from electra.reporting.views import view_of
from electra.units import format_amount, format_duration

Table = list[list[str]]
ABSENT = "–"


def plan_table(snapshot: Snapshot) -> Table:
    return [["phase", "length", "passes", "steps", "batch", "rate", "warm-up", "time"]] + [
        [
            str(number),
            str(phase.seq_len),
            format_amount(phase.passes) if phase.passes else ABSENT,
            f"{phase.steps:,}",
            f"{phase.global_batch:,}",
            f"{phase.learning_rate:g}",
            f"{phase.warmup_steps:,}",
            format_duration(phase.seconds),
        ]
        for number, phase in enumerate(snapshot.plan.phases, 1)
    ]


def scores_table(snapshot: Snapshot) -> Table:
    return view_of(snapshot).scores_table() if snapshot.scores else []


def comparison_table(snapshots: Sequence[Snapshot]) -> Table:
    """A row for each run, with the columns that any of them has."""
    rows = [_essentials(snapshot) for snapshot in snapshots]
    header = list(dict.fromkeys(name for row in rows for name in row))
    return [header, *([row.get(name, ABSENT) for name in header] for row in rows)]


def typical_speed(snapshot: Snapshot) -> float | None:
    """Tokens a second."""
    speeds = [line.tokens_per_second for line in snapshot.history.lines]
    return median(finite) if (finite := list(filter(math.isfinite, speeds))) else None


def _essentials(snapshot: Snapshot) -> dict[str, str]:
    last, speed = snapshot.history.last, typical_speed(snapshot)
    tokens = last.tokens_seen if last else math.nan
    row = {
        "run": snapshot.name,
        "steps": f"{snapshot.step:,}",
        "tokens": format_amount(tokens) if math.isfinite(tokens) else ABSENT,
        "time": format_duration(Timing.of(snapshot).spent),
        "tokens a second": format_amount(speed) if speed else ABSENT,
    }
    return row | view_of(snapshot).essential_scores()
