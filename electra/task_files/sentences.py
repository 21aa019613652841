"""Texts and pairs of texts to classify or score: GLUE's, and a user's own."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from data_prep.common.console import say, warn
from data_prep.common.errors import UserError
from electra.task_files import glue
from electra.task_files.columns import CONVENTIONAL, Choice, choose_columns
from electra.task_files.labels import find_classes, holds_scores, label_key, read_ids, read_scores
from electra.task_files.lines import read_lines, shown
from electra.task_files.tables import Table, parse_table, read_table

OWN_EPOCHS = 3


@dataclass(frozen=True)
class Sentences:
    path: Path
    texts: list[tuple[str, ...]]
    """One text or a pair, in the file's order."""
    targets: np.ndarray
    """int32 indices into the task's labels, or float32 scores."""


@dataclass(frozen=True)
class SentenceTask:
    name: str
    labels: tuple[str, ...]
    """In the order of their ids, and empty for regression."""
    metrics: tuple[str, ...]
    """Keys of `metrics.METRICS`, the headline first."""
    epochs: int
    train: Sentences
    dev: dict[str, Sentences]
    """The only one is named "". MNLI's are "matched" and "mismatched". There may be none."""


def read_glue(
    task: str, folder: Path | None, train: Path | None = None, dev: Path | None = None
) -> SentenceTask:
    """`train` and `dev` take the place of the folder's files."""
    spec = glue.find_task(task)
    dev_files = _glue_dev_files(spec, folder, dev)
    if folder and not train:
        folder = glue.task_folder(spec, folder)
        train = glue.find_file(folder, "train")
    if train is None:
        where = f"in {folder} or {folder / spec.title}" if folder else "to read"
        raise UserError(
            f"There is no train.tsv, train.jsonl or train.csv {where}. "
            f"Name {spec.title}'s folder with --data, or the file with --train."
        )
    training = _read_glue_file(spec, train)
    dev_sets = {name: _read_glue_file(spec, path) for name, path in dev_files.items()}
    return SentenceTask(spec.name, spec.labels, spec.metrics, spec.epochs, training, dev_sets)


def read_glue_scored(task: str, folder: Path | None, dev: Path | None) -> SentenceTask | None:
    """The development sets alone, if there are any."""
    spec = glue.find_task(task)
    files = _glue_dev_files(spec, folder, dev)
    sets = {name: _read_glue_file(spec, path) for name, path in files.items()}
    if not sets:
        return None
    first = next(iter(sets.values()))
    return SentenceTask(spec.name, spec.labels, spec.metrics, spec.epochs, first, sets)


def _glue_dev_files(task: glue.GlueTask, folder: Path | None, dev: Path | None) -> dict[str, Path]:
    if dev:
        return {"": dev}
    return glue.find_dev_files(task, glue.task_folder(task, folder)) if folder else {}


def _read_glue_file(task: glue.GlueTask, path: Path) -> Sentences:
    table = parse_table(
        read_lines(path),
        [name for names in (*task.texts, task.label_columns) for name in names],
        default_columns=task.default_columns,
        skip_ragged=task.has_broken_rows,
    )
    texts = tuple(table.require(*names) for names in task.texts)
    label = table.require(*task.label_columns)
    if task.has_broken_rows:
        table = _without_empty(table, (*texts, label))
    if not task.labels:
        scores = read_scores(table, label)
        for index in np.flatnonzero((scores < 0) | (scores > 5))[:1]:
            raise UserError(
                f"{table.where(table.rows[index])} has the score {scores[index]:g}, but those of "
                f"{task.title} are from 0 to 5. Mend it. GLUE's test files have no scores."
            )
        return Sentences(path, _texts(table, texts), scores)
    ids = {key: index for index, name in enumerate(task.labels) for key in (name, str(index))}
    choices = ", ".join(f"{index} or {name}" for index, name in enumerate(task.labels))
    expected = f"but those of {task.title} are {choices}. Mend it. GLUE's test files have none."
    return Sentences(path, _texts(table, texts), read_ids(table, label, ids, expected))


def _without_empty(table: Table, columns: Sequence[int]) -> Table:
    """Leave out incomplete rows, if they are as rare as in QQP. More of them are an error."""
    empty = [row for row in table.rows if not all(table.cell(row, each) for each in columns)]
    if not 0 < len(empty) <= len(table.rows) // 1_000:
        return table
    warn(f"{table.where(empty[0])} is the first of {len(empty)} incomplete rows that are left out.")
    left_out = set(map(id, empty))
    return replace(table, rows=[row for row in table.rows if id(row) not in left_out])


def read_own(
    train: Path,
    dev: Path | None,
    text_columns: Sequence[str] = (),
    label_column: str | None = None,
    regression: bool | None = None,
) -> SentenceTask:
    expected = {*CONVENTIONAL, *text_columns, *filter(None, [label_column])}
    first = choose_columns(read_table(train, expected), text_columns, label_column)
    table = first.table
    if regression is None:
        regression = holds_scores(table, first.label)
    labels = () if regression else find_classes(table, first.label)
    ids, some = label_ids(labels), _some(labels)
    unseen = f"which {table.name} lacks: it has {some}. Mend it, or add examples to train on."

    def sentences(path: Path, choice: Choice) -> Sentences:
        texts = _texts(choice.table, choice.texts)
        if regression:
            return Sentences(path, texts, read_scores(choice.table, choice.label))
        return Sentences(path, texts, read_ids(choice.table, choice.label, ids, unseen))

    training = sentences(train, first)
    if np.ptp(training.targets) == 0:
        raise UserError(
            f"{table.where(table.rows[0])} and all after it have the one label "
            f"{shown(table.cell(table.rows[0], first.label))}, so there is nothing to learn. "
            "Add examples of another, or check --label-column."
        )
    targets = f"{len(labels)} classes ({some})" if labels else "scores"
    say(
        f"{table.name}: texts from {table.listing(first.texts)}, and {targets} from "
        f"{table.listing([first.label])}."
    )
    dev_sets = {}
    if dev:
        dev_table = read_table(dev, {*expected, *table.columns})
        choice = _choose_like(first, dev_table, text_columns, label_column, ids)
        dev_sets[""] = sentences(dev, choice)
    return _own_task(labels, training, dev_sets)


def read_scored(
    path: Path, labels: tuple[str, ...], text_columns: Sequence[str], label_column: str | None
) -> SentenceTask:
    """A development set alone, for a model that has these labels."""
    table = read_table(path, {*CONVENTIONAL, *text_columns, *filter(None, [label_column])})
    ids = label_ids(labels)
    choice = choose_columns(table, text_columns, label_column, ids)
    table, texts, label = choice.table, choice.texts, choice.label
    unknown = f"but the model gives {_some(labels)}. Mend it."
    targets = read_ids(table, label, ids, unknown) if labels else read_scores(table, label)
    sentences = Sentences(path, _texts(table, texts), targets)
    return _own_task(labels, sentences, {"": sentences})


def label_ids(labels: Sequence[str]) -> dict[str, int]:
    """By `label_key`. Transformers calls class 0 LABEL_0 where nobody has named it."""
    ids = {label_key(name): index for index, name in enumerate(labels)}
    return {str(n): n for n, name in enumerate(labels) if name == f"LABEL_{n}"} | ids


def _own_task(labels: tuple[str, ...], train: Sentences, dev: dict[str, Sentences]) -> SentenceTask:
    metrics = ("accuracy", "macro_f1") if labels else ("pearson", "spearman")
    return SentenceTask("custom", labels, metrics, OWN_EPOCHS, train, dev)


def _some(labels: Sequence[str]) -> str:
    return ", ".join(map(shown, labels[:10])) + ", ..." * (len(labels) > 10)


def _choose_like(
    train: Choice,
    table: Table,
    text_columns: Sequence[str],
    label_column: str | None,
    classes: Collection[str],
) -> Choice:
    """The training file's columns where the dev file has them, else its own."""
    names = [train.table.columns[each] for each in (*train.texts, train.label)]
    if all(table.find(name) is not None for name in names):
        return choose_columns(table, names[:-1], names[-1])
    choice = choose_columns(table, text_columns, label_column, classes)
    if len(choice.texts) != len(train.texts):
        raise UserError(
            f"{table.name} has its texts in {choice.table.listing(choice.texts)}, and "
            f"{train.table.name} in {train.table.listing(train.texts)}. Give both the same columns."
        )
    return choice


def _texts(table: Table, columns: Sequence[int]) -> list[tuple[str, ...]]:
    return [tuple(table.filled(row, column) for column in columns) for row in table.rows]
