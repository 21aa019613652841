"""Curves as figures for plotly.js.

They are plain dictionaries, since plotly's own classes take longer to load than the page to write.
"""

import html
import math
from collections.abc import Sequence
from typing import Any

from electra.reporting.curves import curves
from electra.reporting.series import Axis, Curve
from electra.reporting.snapshot import Snapshot

RUN_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#5d3a9b", "#444")
"""Okabe and Ito's, which the colour-blind can tell apart, less their yellow."""
_COLOURS = {
    "training": "#0072b2",
    "held out": "#d55e00",
    "second": "#009e73",
    "baseline": "#6b7280",
}
_STYLES: dict[str, dict[str, Any]] = {
    "training": {"mode": "lines", "line": {"width": 1.6}},
    "held out": {"mode": "lines+markers", "line": {"width": 2.2}, "marker": {"size": 6}},
    "second": {
        "mode": "lines+markers",
        "line": {"width": 1.6, "dash": "dot"},
        "marker": {"size": 4},
    },
    "baseline": {"mode": "lines", "line": {"width": 1.4, "dash": "dash"}},
}
_Y_AXES: dict[str, dict[str, Any]] = {
    "rate": {"rangemode": "tozero", "exponentformat": "e"},
    "speed": {"rangemode": "tozero"},
}
_WITH_HELD_OUT = ("generator", "discriminator")
_SHADE = {"yref": "paper", "y0": 0, "y1": 1, "layer": "below", "line": {"width": 0}} | {
    "fillcolor": "rgba(107, 114, 128, 0.1)",
    "name": "phase 2",
    "showlegend": True,
}
_GRID = {"gridcolor": "#eceef1", "zeroline": False, "automargin": True}


def colour_of(index: int) -> str:
    return RUN_COLOURS[index % len(RUN_COLOURS)]


def figures(snapshots: Sequence[Snapshot]) -> dict[str, dict[str, Any]]:
    """By chart. One with nothing to draw is left out."""
    # Steps do not compare runs whose batches differ.
    counts_tokens = all(
        math.isfinite(s.history.last.tokens_seen) for s in snapshots if s.history.last
    )
    axis: Axis = "tokens_seen" if len(snapshots) > 1 and counts_tokens else "step"
    traces: dict[str, list[dict[str, Any]]] = {}
    for index, snapshot in enumerate(snapshots):
        for curve in curves(snapshot, axis):
            if curve.x and any(map(math.isfinite, curve.y)):
                drawn = traces.setdefault(curve.chart, [])
                if len(snapshots) == 1:
                    drawn.append(_trace(curve, _COLOURS[curve.kind]))
                else:
                    drawn.append(_trace_of_run(curve, snapshot.name, index, drawn))

    shaded = _second_phase(snapshots[0]) if len(snapshots) == 1 else []
    made: dict[str, dict[str, Any]] = {
        chart: {"data": data, "layout": _layout(axis, shaded, _Y_AXES.get(chart, {}))}
        for chart, data in traces.items()
    }
    if "eta" in made:
        _in_a_fitting_unit(made["eta"])
    return made


def _second_phase(snapshot: Snapshot) -> list[tuple[int, int]]:
    """Its first and last step so far, once it has begun."""
    start, last = snapshot.history.first_phase_end, snapshot.history.last
    return [(start, last.step)] if start and last else []


def _trace(curve: Curve, colour: str) -> dict[str, Any]:
    style = _STYLES[curve.kind]
    return style | {
        "name": _as_text(curve.label),
        "x": [round(value) for value in curve.x],
        "y": [_figure(value) for value in curve.y],
        "mode": style["mode"] if len(curve.x) > 1 else "markers",
        "line": style["line"] | {"color": colour},
        "hoverlabel": {"namelength": -1},
    }


def _trace_of_run(
    curve: Curve, name: str, index: int, drawn: list[dict[str, Any]]
) -> dict[str, Any]:
    """A run has one colour, and one entry in the legend that hides or shows all of its curves."""
    group = str(index)
    return _trace(curve, colour_of(index)) | {
        "name": _as_text(name),
        "text": _as_text(curve.label),
        "legendgroup": group,
        "showlegend": all(each["legendgroup"] != group for each in drawn),
        "opacity": 0.5 if curve.kind == "training" and curve.chart in _WITH_HELD_OUT else 1,
    }


def _layout(axis: Axis, shaded: list[tuple[int, int]], y_axis: dict[str, Any]) -> dict[str, Any]:
    return {
        "height": 290,
        "margin": {"l": 10, "r": 10, "t": 10, "b": 44},
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#374151"},
        "showlegend": True,
        "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"},
        "xaxis": _GRID | _title(axis.replace("_", " ")) | {"rangemode": "tozero"},
        "yaxis": _GRID | y_axis,
        "shapes": [_SHADE | {"x0": start, "x1": end} for start, end in shaded],
    }


def _title(text: str) -> dict[str, Any]:
    return {"title": {"text": text, "font": {"size": 12}, "standoff": 6}}


def _in_a_fitting_unit(figure: dict[str, Any]) -> None:
    times = [value for trace in figure["data"] for value in trace["y"] if value is not None]
    units = (("hours", 3_600), ("minutes", 60))
    unit, seconds = next((each for each in units if max(times) > 3 * each[1]), ("seconds", 1))
    for trace in figure["data"]:
        trace["y"] = [value and _figure(value / seconds) for value in trace["y"]]
    # With room around it, an error of a percent does not fill the chart.
    span = [0.85 * min(times) / seconds, 1.15 * max(times) / seconds]
    figure["layout"]["yaxis"] |= _title(f"{unit} in all") | {"range": span}


def _figure(value: float) -> float | None:
    """JSON has no NaN, and plotly draws a null as a gap."""
    return float(f"{value:.5g}") if math.isfinite(value) else None


def _as_text(label: str) -> str:
    """plotly reads tags in a label, links among them."""
    return html.escape(label, quote=False)
