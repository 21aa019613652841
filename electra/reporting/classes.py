"""The scores of each class and the confusion matrix, as tables."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from data_prep.common.files import read_versioned_json
from electra.runs.folder import FORMAT_VERSION, RESTORE

FILES = ("classes.json", "test_classes.json")
MOST_ROWS = 200
MOST_IN_MATRIX = 30
OTHERS = "(all others)"
_TITLES = {"dev": "Development set", "test": "Test set"}


class Cell(NamedTuple):
    number: int
    share: float
    """Of its row."""


class ClassTables(NamedTuple):
    title: str
    scores: list[list[str]]
    left_out: int
    """Classes that are too rare for the table."""
    labels: list[str]
    matrix: list[list[Cell]]
    """A row for each true label and a column for each predicted one. Several labels have none."""


def read_sets(path: Path) -> dict[str, Any]:
    return read_versioned_json(path, FORMAT_VERSION, RESTORE)["sets"] if path.exists() else {}


def class_tables(sets: Mapping[str, Any]) -> list[ClassTables]:
    return [
        ClassTables(
            _TITLES.get(name, name.capitalize()),
            scores_table(each["classes"][:MOST_ROWS]),
            len(each["classes"][MOST_ROWS:]),
            *_matrix(each["confusion"]),
        )
        for name, each in sets.items()
    ]


def scores_table(classes: list[dict[str, Any]]) -> list[list[str]]:
    return [["", "precision", "recall", "F1", "support"]] + [
        [
            each["label"],
            *(f"{each[name]:.1f}" for name in ("precision", "recall", "f1")),
            f"{each['support']:,}",
        ]
        for each in classes
    ]


def _matrix(confusion: list[dict[str, Any]]) -> tuple[list[str], list[list[Cell]]]:
    totals: Counter[str] = Counter()
    for cell in confusion:
        totals.update({cell["predicted"]: 0})
        totals.update({cell["true"]: cell["count"]})
    labels = sorted(label for label, _ in totals.most_common(MOST_IN_MATRIX))
    places = {label: place for place, label in enumerate(labels)}
    labels += [OTHERS] * (len(totals) > MOST_IN_MATRIX)
    counts = [[0] * len(labels) for _ in labels]
    for cell in confusion:
        counts[places.get(cell["true"], -1)][places.get(cell["predicted"], -1)] += cell["count"]
    return labels, [[Cell(n, n / (sum(row) or 1)) for n in row] for row in counts]
