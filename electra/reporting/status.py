"""Describes runs and their findings, for a terminal or a program."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from electra.config.units import format_amount, format_duration
from electra.planning import display
from electra.reporting.comparison import Comparison, runs_in
from electra.reporting.findings import Finding, before_and_after, eta_finding, findings, next_steps
from electra.reporting.scores import Scores
from electra.reporting.snapshot import Snapshot, Table, label_of
from electra.runs.folder import AS_BERT, Run

_LOSSES = {"masked_lm_loss": "generator", "disc_loss": "discriminator", "total_loss": "total"}
_LATEST = (*_LOSSES, "learning_rate", "tokens_seen", "tokens_per_second")


def status_of(folders: Sequence[Path]) -> tuple[dict[str, Any], str]:
    """Return one run's status, or a comparison of several, as JSON and as text."""
    first = Run(folders[0])
    if len(folders) == 1 and not first.has_plan and first.is_claimed():
        text = f"{first.folder}: starting. Its plan comes once the step is compiled and timed."
        return {"run": str(first.folder), "state": "starting", "step": 0}, text
    runs = list(map(Snapshot.of, runs_in(folders)))
    if len(folders) == 1 and first.has_plan:
        return _as_json(runs[0]), _as_text(runs[0])
    comparison = Comparison(runs)
    header, *rows = table = comparison.table()
    content = {
        "runs": list(map(_as_json, runs)),
        "table": [dict(zip(header, row, strict=True)) for row in rows],
        "conclusion": comparison.conclusion(),
    }
    return content, _paragraphs(display.table(table), [display.bullet(comparison.conclusion())])


def conclusion(now: Snapshot) -> str:
    """Return the text that a run prints once it has finished."""
    tables = [*now.score_tables(), before_and_after(now)]
    users = "`electra predict` and Transformers" if now.plan.fine_tuning else "Transformers"
    model = f"The model, for {users}, is in {now.model_folder}"
    if (as_bert := now.run.export / AS_BERT).is_dir():
        model += f"\nTo fine-tune it there, take it as a BERT, from {as_bert}"
    return _paragraphs(_headline(now), *map(_lines, tables), _verdict(now, findings(now)), [model])


def evaluation(
    run: Run, scores: Scores, rows: int, seq_len: int, is_own: bool
) -> tuple[list[str], str]:
    """Judge `electra evaluate`'s scores, as sentences and as text with the tables.

    The run's log says nothing of other text or other lengths than its own.
    """
    now = Snapshot.of(run)
    history = now.history if is_own else replace(now.history, evaluations=[])
    # The log's scores, which these are set against, have the noise of their smaller sample.
    rows = min(rows, now.plan.evaluation_rows or rows) if is_own else rows
    plan = replace(now.plan, evaluation_rows=rows, evaluation_seq_len=seq_len)
    whole = replace(now, scores=scores, plan=plan, history=history)
    found = findings(whole)[:2]
    sentences = [f"{each} {each.advice}".strip() for each in found]
    return sentences, _paragraphs(*map(_lines, whole.score_tables()), _bullets(sentences))


def _as_json(now: Snapshot) -> dict[str, Any]:
    found, last, written_at = findings(now), now.history.last, now.history.written_at
    return {
        "run": str(now.run.folder),
        "state": now.state,
        "diverged": now.has_diverged,
        "step": now.step,
        "steps": now.steps,
        "saved_step": now.saved_step,
        "elapsed_seconds": now.seconds_spent,
        "eta_seconds": now.seconds_left,
        "first_eta_seconds": now.first_eta,
        "start_up_seconds": now.start_up_seconds,
        "seconds_since_last_line": written_at and max(0.0, time.time() - written_at),
        "training": _finite({name: last.get(name) for name in _LATEST if last}),
        "scores": _finite(now.scores),
        "verdict": [
            {"question": each.question, "answer": each.answer, "evidence": each.evidence}
            for each in (*found, eta_finding(now))
        ],
        "next": next_steps(now, found),
    }


def _as_text(now: Snapshot) -> str:
    status = _as_json(now)
    latest, age = status["training"], status["seconds_since_last_line"]
    clock = [f"{format_duration(now.seconds_spent)} spent"]
    if not now.result and not now.has_diverged:
        clock.append(f"ETA {format_duration(now.seconds_left)}")
    clock.append(f"{format_duration(now.first_eta)} planned in all")
    if not now.result and age is not None:
        clock.append(f"last line {format_duration(age)} ago")
    speed = [
        f"{format_amount(latest[name])} {label}"
        for name, label in (("tokens_per_second", "tokens/s"), ("tokens_seen", "tokens seen"))
        if name in latest
    ]
    losses = [f"{label} {latest[name]:.3f}" for name, label in _LOSSES.items() if name in latest]
    facts = {"time": clock, "speed": speed, "loss": losses}
    return _paragraphs(
        [f"{now.name}: {now.progress}", now.title],
        [f"  {label:<7}{', '.join(parts)}" for label, parts in facts.items() if parts],
        _headline(now),
        *map(_lines, now.score_tables()),
        _verdict(now, findings(now)),
    )


def _headline(now: Snapshot) -> list[str]:
    if not (scores := now.headline.scores):
        return []
    if now.is_pretraining:
        return [f"Scores at step {now.scored_step:,}:"]
    said = ", ".join(f"{label_of(name)} {score:.2f}" for name, score in scores.items())
    return [f"At step {now.scored_step:,}, on {now.headline.label}: {said}", *now.seed_spread()]


def _verdict(now: Snapshot, found: list[Finding]) -> list[str]:
    steps = next_steps(now, found)
    return _bullets([*map(str, found), *([" ".join(["Next:", *steps])] if steps else [])])


def _bullets(sentences: Sequence[str]) -> list[str]:
    return list(map(display.bullet, sentences))


def _lines(table: Table) -> list[str]:
    return display.table(table) if table else []


def _paragraphs(*paragraphs: Sequence[str]) -> str:
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def _finite(figures: Scores) -> dict[str, float]:
    """Keep only the finite figures, since JSON has no NaN."""
    return {name: value for name, value in figures.items() if math.isfinite(value)}
