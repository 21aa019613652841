"""Writes one self-contained HTML page about a run, or about several.

A page gets passed around. It holds no path, and it names and quotes only a public wiki's text.
"""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import partial
from importlib.resources import files
from pathlib import Path, PurePath
from statistics import median
from typing import Any, NamedTuple

import jinja2

from data_prep.common.console import warn
from data_prep.common.errors import UserError
from data_prep.common.files import Migration, atomic_write
from data_prep.tokenization.vocabulary import CLS, CONTINUATION, PAD
from electra.planning import display
from electra.reporting import charts
from electra.reporting.comparison import Comparison, runs_in, with_short_names
from electra.reporting.findings import before_and_after, eta_finding, findings, next_steps
from electra.reporting.snapshot import Snapshot, Table, label_of
from electra.runs import migrations
from electra.runs.folder import Run

SIGNATURE = '<meta name="generator" content="electra report">'
"""This stands near the top of every page, so that no other file is ever overwritten."""
MOST_SOURCES, MOST_CLASSES, MOST_IN_MATRIX = 3, 200, 30
_SETS = {"dev": "Development set", "test": "Test set"}
_MARKS = {(True, True): "caught", (True, False): "missed", (False, True): "false-alarm"}


def report_on(folders: Sequence[Path], out: Path | None, quote: bool = False) -> Path:
    """By default, one run's page goes into its folder, and a comparison into the current one."""
    runs = runs_in(folders)
    out = out or (runs[0].report if len(runs) == 1 else Path("report.html"))
    write_report(runs, out, quote)
    return out


def write_report(runs: Sequence[Run], out: Path, quote: bool = False) -> None:
    _check_may_write(out)
    snapshots = with_short_names(list(map(Snapshot.of, runs)))
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("electra.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    is_one = len(runs) == 1
    page = templates.get_template("run.html" if is_one else "comparison.html").render(
        _about_run(snapshots[0], quote) if is_one else _about_several(snapshots),
        signature=SIGNATURE,
        plotly=files("plotly").joinpath("package_data/plotly.min.js").read_text("utf-8"),
        written=f"{datetime.now().astimezone():%Y-%m-%d %H:%M %Z}",
    )
    with atomic_write(out) as file:
        # A folder's name need not be UTF-8.
        file.write(page.encode(errors="replace"))


def _check_may_write(out: Path) -> None:
    if out.is_file():
        with out.open("rb") as file:
            if SIGNATURE.encode() in file.read(1_000):
                return
    if out.exists():
        raise UserError(
            f"{out} exists and is not a report, so it is left alone. Name another file with "
            "`electra report RUN --out FILE`."
        )


def _about_several(runs: Sequence[Snapshot]) -> dict[str, Any]:
    comparison = Comparison(runs)
    score, figure = charts.comparison_figure(comparison.runs) or ("", None)
    return {
        "title": f"{len(comparison.runs)} runs compared",
        "subtitle": comparison.conclusion(),
        "rows": comparison.table(),
        "score": score,
        "figures": {"main": figure} if figure else {},
    }


def _about_run(now: Snapshot, quote: bool) -> dict[str, Any]:
    run, found, stored = now.run, findings(now), now.stored_plan
    sets = _section(run, "corpus.json", partial(_accounts, quote=quote), migrations.corpus) or []
    may_quote = quote or (bool(sets) and all(each["is_public"] for each in sets))
    hide = partial(_without_paths, paths=now.paths() | {each["folder"] for each in sets})

    def hide_in(table: Table) -> Table:
        return [[hide(first), *rest] for first, *rest in table]

    speeds = list(filter(math.isfinite, (e.get("tokens_per_second") for e in now.history.lines)))
    sources = display.sources_table(stored["sources"]) if stored["sources"] else []
    return {
        "now": now,
        "title": now.name,
        "subtitle": f"{now.title} · {now.progress}",
        "score": label_of(now.main_score),
        "figures": charts.run_figures(now),
        "findings": [each._replace(evidence=hide(each.evidence)) for each in found],
        "next_steps": next_steps(now, found),
        "score_tables": list(map(hide_in, now.score_tables())),
        "before_and_after": hide_in(before_and_after(now)),
        "classes": [
            tables
            for name in ("classes.json", "test_classes.json")
            for tables in _section(run, name, class_tables) or ()
        ],
        "phases": display.phases_table(stored["phases"]),
        "sources": hide_in(sources),
        "alternatives": display.alternatives_table(stored.get("alternatives", [])),
        "reasons": list(map(hide, stored["reasons"])),
        "corpus": sets,
        "eta": eta_finding(now),
        "time_unit": charts.time_unit(now)[0],
        "speed": median(speeds) if speeds else None,
        "may_quote": may_quote,
        "samples": _section(run, "samples.json", _samples) if may_quote else None,
    }


def _section(run: Run, name: str, arrange: Callable[[Any], Any], migrate: Migration = dict) -> Any:
    """Read and arrange a file that the page can do without, so damage is only a warning."""
    try:
        return arrange(content) if (content := run.read_if_present(name, migrate)) else None
    except (UserError, AttributeError, KeyError, TypeError, ValueError):
        path = run.folder / name
        warn(f"{path} is damaged, or a later release wrote it. The report leaves it out.")
        return None


def _without_paths(text: str, paths: set[str]) -> str:
    """Cut each path to its last name. The run's own `paths` go first, as they may hold spaces."""
    for path in sorted(paths, key=len, reverse=True):
        text = text.replace(path, PurePath(path).name or path)
    return " ".join(word.rstrip("/").rpartition("/")[2] for word in text.split(" "))


class Stage(NamedTuple):
    """A step on the way from pages to tokens."""

    amount: int
    label: str
    notes: list[tuple[str, str]]
    """Each note is a figure, and the words that say what it counts."""


def _accounts(corpus: Mapping[str, Any], quote: bool) -> list[dict[str, Any]]:
    return [_account(shards, quote) for shards in corpus.get("mixture", [corpus])]


def _account(shards: Mapping[str, Any], quote: bool) -> dict[str, Any]:
    sources = shards["sources"]
    is_public = bool(sources) and all(source["public"] for source in sources)
    paths = [source["path"].partition("?")[0] for source in sources if quote or is_public]
    names = [PurePath(path).name for path in paths[:MOST_SOURCES]]
    more = f" and {len(paths) - MOST_SOURCES:,} more" if paths[MOST_SOURCES:] else ""
    sets = [
        [
            *(str(each["seq_len"]), each["split"].replace("_", "-")),
            *(f"{each['rows']:,}", f"{each['tokens']:,}", f"{each['padding_share']:.1%}"),
        ]
        for each in shards["sets"]
    ]
    return {
        "is_public": is_public,
        "folder": shards["folder"],
        "name": PurePath(shards.get("name", "")).name,
        "sources": ", ".join(names) + more,
        "stages": _stages(shards),
        "sets": [["length", "split", "sequences", "tokens", "padding"], *sets],
    }


def _stages(shards: Mapping[str, Any]) -> list[Stage]:
    casing = "cased" if shards["cased"] else "uncased"
    vocabulary = f"{shards['vocab_size']:,}", f"in the vocabulary, {casing}"
    if not (counts := shards["counts"]):
        return [Stage(shards["text_tokens"], "tokens of text", [vocabulary])]

    def by_reason(key: str, verb: str) -> list[tuple[str, str]]:
        reasons = Counter(counts[key]).most_common()
        return [(f"{count:,}", f"{verb}: {reason}") for reason, count in reasons if count]

    skipped = sum(counts["skipped_pages"].values())
    read = "pages read" if skipped else "documents read"
    dropped = by_reason("skipped_pages", "skipped") + by_reason("dropped_documents", "dropped")
    held_out = f"{counts['documents']['held_out']:,}", "of these held out"
    lost = by_reason("dropped_characters", "left out")
    lost += by_reason("lost_characters", "lost in tokenizing")
    pieces = f"{counts['pieces_per_word']:.2f}", "tokens a word"
    unknown = f"{counts['unknown_share']:.2%}", "[UNK]"
    return [
        Stage(counts["documents_read"] + skipped, read, dropped),
        Stage(shards["documents"], "documents kept", [held_out]),
        Stage(counts["characters_kept"], "characters of text", lost),
        Stage(shards["text_tokens"], "tokens of text", [pieces, unknown, vocabulary]),
    ]


class Token(NamedTuple):
    text: str
    starts_word: bool
    original: str | None
    """This is the token that was replaced here, or None if none was."""
    mark: str | None
    suspicion: float


def _samples(samples: Mapping[str, Any]) -> dict[str, Any]:
    rows = [[_token(t) for t in row if t["original"] not in (CLS, PAD)] for row in samples["rows"]]
    marks = Counter(token.mark for row in rows for token in row)
    return {"step": samples["step"], "rows": rows, "marks": marks}


def _token(token: Mapping[str, Any]) -> Token:
    seen, original, suspicion = token["token"], token["original"], token["suspicion"]
    is_replaced = seen != original
    return Token(
        seen.removeprefix(CONTINUATION) or seen,
        # The true text decides, so that a replacement neither splits its word nor joins two.
        not original.startswith(CONTINUATION),
        (original.removeprefix(CONTINUATION) or original) if is_replaced else None,
        _MARKS.get((is_replaced, suspicion > 0.5)),
        suspicion,
    )


class ClassTables(NamedTuple):
    title: str
    scores: Table
    left_out: int
    """This counts the classes that are too rare for the table."""
    labels: list[str]
    matrix: list[list[int]]
    """It has a row for each true label and a column for each predicted one."""


def class_tables(stored: Mapping[str, Any]) -> list[ClassTables]:
    return [
        ClassTables(
            _SETS.get(name, name.capitalize()),
            _class_scores(each["classes"][:MOST_CLASSES]),
            len(each["classes"][MOST_CLASSES:]),
            *_matrix(each["confusion"]),
        )
        for name, each in stored["sets"].items()
    ]


def _class_scores(classes: Sequence[Mapping[str, Any]]) -> Table:
    names = "precision", "recall", "f1"
    return [["", *map(label_of, names), "support"]] + [
        [each["label"], *(f"{each[name]:.1f}" for name in names), f"{each['support']:,}"]
        for each in classes
    ]


def _matrix(confusion: Sequence[Mapping[str, Any]]) -> tuple[list[str], list[list[int]]]:
    totals: Counter[str] = Counter()
    for cell in confusion:
        totals.update({cell["predicted"]: 0})
        totals.update({cell["true"]: cell["count"]})
    labels = sorted(label for label, _ in totals.most_common(MOST_IN_MATRIX))
    places = {label: place for place, label in enumerate(labels)}
    labels += ["(all others)"] * (len(totals) > MOST_IN_MATRIX)
    counts = [[0] * len(labels) for _ in labels]
    for cell in confusion:
        counts[places.get(cell["true"], -1)][places.get(cell["predicted"], -1)] += cell["count"]
    return labels, counts
