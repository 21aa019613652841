"""A run's log as curves."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from electra.runs.history import History, Line

MOST_POINTS = 400
Axis = Literal["step", "tokens_seen"]
Kind = Literal["training", "held out", "second", "baseline"]


class Curve(NamedTuple):
    chart: str
    label: str
    kind: Kind
    x: Sequence[float]
    y: Sequence[float]


class Series:
    def __init__(self, history: History, axis: Axis) -> None:
        table = thinned(np.array(history.lines).reshape(-1, len(Line._fields)))
        self.column = dict(zip(Line._fields, table.T.tolist(), strict=True))
        self.x, self.evaluations = self.column[axis], history.evaluations
        self._scored_at = [float(each.step) for each in self.evaluations]
        if axis != "step" and self.x:
            self._scored_at = np.interp(self._scored_at, self.column["step"], self.x).tolist()

    def training(self, chart: str, label: str, name: str) -> Curve:
        return Curve(chart, label, "training", self.x, self.column[name])

    def held_out(self, chart: str, label: str, name: str, kind: Kind = "held out") -> Curve:
        scores = [each.scores.get(name, math.nan) for each in self.evaluations]
        return Curve(chart, label, kind, self._scored_at, scores)

    def level(self, chart: str, label: str, value: float, kind: Kind = "baseline") -> Curve:
        return Curve(chart, label, kind, [0, *self.x[-1:]], [value, value])


def thinned(table: np.ndarray) -> np.ndarray:
    """The first row, the last, and means of those between: a sample would miss a spike."""
    if len(table) <= MOST_POINTS:
        return table
    starts = np.r_[0, np.linspace(1, len(table) - 1, MOST_POINTS - 1).astype(int)]
    finite = np.isfinite(table)
    with np.errstate(invalid="ignore"):
        return np.add.reduceat(np.where(finite, table, 0), starts) / np.add.reduceat(finite, starts)
