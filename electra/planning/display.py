"""Shows a plan with its estimate, as JSON and as text."""

import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from electra.config.plan import Plan
from electra.config.units import counted, format_amount, format_duration
from electra.planning import costs, outlook
from electra.planning.advice import overfitting_warnings
from electra.planning.costs import memory_bytes
from electra.planning.estimate import Estimate, efficiency
from electra.planning.law import shipped_law

FORMAT_VERSION = 1
LINE_WIDTH = 100
NOTABLE_LOAD = 0.1

_SOURCES = {
    "measured": "measured",
    "published": "at NVIDIA's published speed",
    "modelled": "modelled",
}
_COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "phase": ("number", str),
    "length": ("seq_len", str),
    "epochs": ("passes", format_amount),
    "steps": ("steps", "{:,}".format),
    "batch size": ("global_batch", "{:,}".format),
    "micro-batch": ("micro_batch", "{:,}".format),
    "learning rate": ("learning_rate", "{:g}".format),
    "warm-up": ("warmup_steps", "{:,}".format),
    "time": ("seconds", format_duration),
}


def plan_json(plan: Plan, expected: Estimate) -> dict[str, Any]:
    phases = [
        asdict(phase)
        | {
            "passes": phase.passes,
            "tokens": phase.tokens,
            "micro_batch": micro_batch,
            "seconds": phase.steps * step_seconds,
        }
        for phase, micro_batch, step_seconds in zip(
            plan.phases, expected.micro_batches, expected.step_seconds, strict=True
        )
    ]
    # A time limit changes the steps after planning, so the warning on epochs is worked out here.
    seconds, advice = expected.seconds(plan), [*overfitting_warnings(plan), *plan.advice]
    working = [*plan.working, *_estimate_working(plan, expected)]
    return {
        "format_version": FORMAT_VERSION,
        **asdict(plan),
        "phases": phases,
        "sources": [asdict(each) | {"passes": each.passes(plan.tokens)} for each in plan.sources],
        "seconds": seconds,
        "seconds_range": [seconds * (1 - expected.spread), seconds * (1 + expected.spread)],
        "seconds_source": expected.source,
        "device": expected.hardware.device.name,
        "devices": expected.hardware.count,
        "precision": expected.hardware.precision,
        "memory_bytes": round(_memory_bytes(plan, expected)),
        "checkpoint_disk_bytes": _disk_bytes(plan),
        **_outlook_json(plan, expected),
        "advice": advice,
        "reasons": [*advice, *plan.reasons, *_needs(plan, expected), *working],
        "budget_reasons": plan.reasons,
        "budget_advice": plan.advice,
    }


def _outlook_json(plan: Plan, expected: Estimate) -> dict[str, Any]:
    if not outlook.is_predictable(plan):
        return {"predicted_quality": None, "nearest_run": None, "alternatives": []}
    return {
        "predicted_quality": outlook.predicted_quality(plan)._asdict(),
        "nearest_run": asdict(shipped_law().nearest(outlook.point_of(plan))),
        "alternatives": [
            asdict(each) | {"predicted_quality": each.predicted_quality._asdict()}
            for each in outlook.alternatives(plan, expected)
        ],
    }


def plan_text(plan: Plan, expected: Estimate, explain: bool = False) -> str:
    """Return all of the plan's text except the `eta_line`, which goes before it."""
    content, model = plan_json(plan, expected), plan.model
    reasons = [*plan.reasons, *_needs(plan, expected)]
    if explain:
        reasons += [*plan.working, *_estimate_working(plan, expected)]
    paragraphs = [
        list(map(bullet, content["advice"])),
        [
            f"Plan for {plan.preset}: {counted(model.layers, 'layer')} of width "
            f"{model.hidden_size}, {format_amount(plan.tokens)} tokens seen, the {plan.recipe} "
            "recipe"
        ],
        table(phases_table(content["phases"])),
        table(sources_table(content["sources"])) if plan.sources else [],
        list(map(bullet, reasons)),
    ]
    if content["predicted_quality"]:
        paragraphs.append([bullet(outlook.prediction_in_words(plan))])
        paragraphs.append(table(alternatives_table(content["alternatives"])))
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def phases_table(phases: Sequence[Mapping[str, Any]]) -> list[list[str]]:
    """Arrange the `phases` of `plan_json` as rows of text, for the terminal, page and card."""
    rows = [[form(phase[key]) for key, form in _COLUMNS.values()] for phase in phases]
    return [list(_COLUMNS), *rows]


def sources_table(sources: Sequence[Mapping[str, Any]]) -> list[list[str]]:
    """Arrange the `sources` of `plan_json` as rows of text."""
    return [["source", "tokens", "share", "epochs"]] + [
        [s["name"], f"{s['corpus_tokens']:,}", f"{s['share']:.1%}", format_amount(s["passes"])]
        for s in sources
    ]


def alternatives_table(alternatives: Sequence[Mapping[str, Any]]) -> list[list[str]]:
    """Arrange the `alternatives` of `plan_json` as rows of text. There may be none."""
    rows = [
        [
            each["change"],
            f"{each['points']:+.1f}",
            format_duration(each["seconds"]),
            each["options"],
        ]
        for each in alternatives
    ]
    return [["instead", "few-shot", "ETA", "options, in place of yours"], *rows] if rows else []


def plan_with_eta(plan: Plan, expected: Estimate, explain: bool = False) -> str:
    return f"{eta_line(expected.seconds(plan), expected)}\n\n{plan_text(plan, expected, explain)}"


def eta_line(seconds: float, expected: Estimate) -> str:
    low, high = (format_duration(seconds * (1 + sign * expected.spread)) for sign in (-1, 1))
    load = f", since other programs take {expected.other_load:.0%} of the cores"
    return (
        f"ETA {format_duration(seconds)} on {expected.hardware}, {_SOURCES[expected.source]}; "
        f"likely {low} to {high}{load * (expected.other_load >= NOTABLE_LOAD)}"
    )


def table(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "".join(cell.rjust(width + 2) for cell, width in zip(row, widths, strict=True))
        for row in rows
    ]


def bullet(sentence: str) -> str:
    return textwrap.fill(
        sentence,
        LINE_WIDTH,
        initial_indent="  - ",
        subsequent_indent="    ",
        break_long_words=False,
        break_on_hyphens=False,
    )


def _needs(plan: Plan, expected: Estimate) -> Iterator[str]:
    if plan.time_limit:
        yield (
            f"{format_duration(plan.time_limit)} is {counted(plan.steps, 'step')}, or "
            f"{counted(plan.epochs, 'epoch')} over this corpus. The steps are fitted to the clock "
            "as the run goes."
        )
    yield (
        f"The run needs about {max(0.1, _memory_bytes(plan, expected) / 1e9):.1f} GB on each "
        f"device, and {max(0.1, _disk_bytes(plan) / 1e9):.1f} GB of disk for checkpoints."
    )


def _estimate_working(plan: Plan, expected: Estimate) -> Iterator[str]:
    hardware = expected.hardware
    speeds = " and ".join(
        f"{float(f'{phase.rows / seconds:.4g}'):,g} sequences a second at length {phase.seq_len}"
        for phase, seconds in zip(plan.phases, expected.step_seconds, strict=True)
    )
    if expected.source == "measured":
        yield f"Timed steps on {hardware} ran at {speeds}."
    elif expected.source == "published":
        exact = any(run.gpus == hardware.count for run in hardware.device.published)
        scaled = "" if exact else ", scaled with no loss to the network,"
        yield (
            f"The ETA is at NVIDIA's published speed{scaled} for "
            f"{hardware.count} × {hardware.device.name}: {speeds}. A run measures its own."
        )
    else:
        work = " and ".join(
            f"{costs.flops_per_row(plan, p.seq_len) / 1e9:.3g}" for p in plan.phases
        )
        yield (
            f"The ETA is modelled, not measured: {work} GFLOP a sequence, at an assumed "
            f"{efficiency(plan.model, hardware):.1%} of {hardware.peak_flops / 1e12:,g} TFLOPS "
            f"× min(1, 128 ÷ length)^0.12, give {speeds}. `--measure` times real steps on this "
            "machine."
        )
    yield (
        f"Besides its steps, the run takes {format_duration(expected.start_up_seconds)} to start "
        f"and compile, and {format_duration(expected.other_seconds(plan))} to evaluate, save and "
        "export."
    )
    fixed = costs.fixed_bytes(plan, hardware)
    activations = _memory_bytes(plan, expected) - fixed
    yield (
        f"The run trains {format_amount(costs.stored_weights(plan))} weights. Its memory is "
        f"{fixed / 1e9:.1f} GB with no batch, and {activations / 1e9:.1f} GB of activations "
        "for a micro-batch."
    )


def _memory_bytes(plan: Plan, expected: Estimate) -> float:
    return max(
        memory_bytes(plan, phase, expected.hardware, micro_batch, expected.recompute)
        for phase, micro_batch in zip(plan.phases, expected.micro_batches, strict=True)
    )


def _disk_bytes(plan: Plan) -> int:
    """A run keeps its newest checkpoints, one for each phase, and the one being written."""
    files = costs.CHECKPOINTS_KEPT + len(plan.phases) + 1
    return files * costs.CHECKPOINT_BYTES_PER_WEIGHT * costs.stored_weights(plan)
