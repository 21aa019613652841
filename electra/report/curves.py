"""Which curves each chart has, for one run."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from electra.report.snapshot import Snapshot
from electra.report.timing import Timing
from electra.runs.history import Line

MOST_POINTS = 400
Axis = Literal["step", "tokens_seen"]
Kind = Literal["training", "held out", "second", "baseline"]


class Curve(NamedTuple):
    chart: str
    label: str
    kind: Kind
    x: Sequence[float]
    y: Sequence[float]


def curves(snapshot: Snapshot, axis: Axis) -> Iterator[Curve]:
    table = thinned(np.array(snapshot.history.lines).reshape(-1, len(Line._fields)))
    column = {name: values.tolist() for name, values in zip(Line._fields, table.T, strict=True)}
    x, evaluations = column[axis], snapshot.history.evaluations
    scored_at = [float(each.step) for each in evaluations]
    if axis != "step" and x:
        scored_at = np.interp(scored_at, column["step"], x).tolist()

    def held_out(name: str) -> list[float]:
        return [each.scores.get(name, math.nan) for each in evaluations]

    def level(chart: str, label: str, value: float) -> Curve:
        return Curve(chart, label, "baseline", [0, *x[-1:]], [value, value])

    if snapshot.plan.fine_tuning:
        yield Curve("loss", "training", "training", x, column["total_loss"])
        # The table says all that a chart of one evaluation would.
        for index, name in enumerate(list(snapshot.scores)[:2] if len(evaluations) > 1 else ()):
            kind: Kind = "second" if index else "held out"
            yield Curve("task", name.replace("_", " "), kind, scored_at, held_out(name))
    else:
        for chart, name in (("generator", "masked_lm_loss"), ("discriminator", "disc_loss")):
            yield Curve(chart, "training", "training", x, column[name])
            yield Curve(chart, "held out", "held out", scored_at, held_out(name))
        if scores := snapshot.scores:
            yield level("generator", "unigram", scores["unigram_loss"])
            # It follows the share of tokens replaced, which falls as the generator learns.
            base_rate = held_out("base_rate_loss")
            yield Curve("discriminator", "base rate", "baseline", scored_at, base_rate)
            yield Curve("auc", "probe", "held out", scored_at, held_out("probe_auc"))
            yield Curve("auc", "own generator", "second", scored_at, held_out("disc_auc"))
            yield level("auc", "chance", 0.5)
    yield Curve("rate", "learning rate", "training", x, column["learning_rate"])
    yield Curve("speed", "tokens a second", "training", x, column["tokens_per_second"])

    if x:
        timing = Timing.of(snapshot)
        now = timing.start_up + np.array(column["seconds"])
        yield Curve("eta", "predicted", "training", x, (now + column["eta_seconds"]).tolist())
        yield level("eta", "limit" if snapshot.plan.time_limit else "first ETA", timing.first_eta)
        if snapshot.result:
            yield level("eta", "real", timing.total)._replace(kind="second")


def thinned(table: np.ndarray) -> np.ndarray:
    """The first row, the last, and means of those between: a sample would miss a spike."""
    if len(table) <= MOST_POINTS:
        return table
    starts = np.r_[0, np.linspace(1, len(table) - 1, MOST_POINTS - 1).astype(int)]
    finite = np.isfinite(table)
    with np.errstate(invalid="ignore"):
        return np.add.reduceat(np.where(finite, table, 0), starts) / np.add.reduceat(finite, starts)
