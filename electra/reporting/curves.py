"""Which curves each chart has, for one run."""

from collections.abc import Iterator

import numpy as np

from electra.reporting.series import Axis, Curve, Series
from electra.reporting.snapshot import Snapshot
from electra.reporting.timing import Timing
from electra.reporting.views import view_of


def curves(snapshot: Snapshot, axis: Axis) -> Iterator[Curve]:
    series = Series(snapshot.history, axis)
    yield from view_of(snapshot).curves(series)
    yield series.training("rate", "learning rate", "learning_rate")
    yield series.training("speed", "tokens a second", "tokens_per_second")
    if series.x:
        timing, column = Timing.of(snapshot), series.column
        ends = timing.start_up + np.array(column["seconds"]) + column["eta_seconds"]
        yield Curve("eta", "predicted", "training", series.x, ends.tolist())
        promise = "limit" if snapshot.plan.time_limit else "first ETA"
        yield series.level("eta", promise, timing.first_eta)
        if snapshot.result:
            yield series.level("eta", "real", timing.total, "second")
