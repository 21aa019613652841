"""Which columns of a user's table hold the texts, and which the labels."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from data_prep.common.errors import UserError
from electra.task_files.delimited import column_key
from electra.task_files.labels import is_number, label_key
from electra.task_files.tables import Row, Table

PAIRS = (
    ("sentence1", "sentence2"),
    ("text1", "text2"),
    ("text_a", "text_b"),
    ("sentence_a", "sentence_b"),
    ("text", "text_pair"),
    ("premise", "hypothesis"),
    ("question1", "question2"),
    ("#1 String", "#2 String"),
    ("question", "sentence"),
    ("question", "passage"),
    ("query", "passage"),
)
# A name of an earlier rank wins. Two names of one rank leave the choice to the user.
_TEXTS = (
    ("text", "sentence"),
    ("review", "comment", "tweet", "message", "content", "body", "document", "utterance"),
)
_LABELS = (
    ("label", "labels", "gold_label"),
    ("target", "class", "category", "sentiment", "intent", "is_duplicate", "quality"),
    ("score", "rating", "similarity"),
)
CONVENTIONAL = frozenset(
    name for group in (*PAIRS, *_TEXTS, *_LABELS, ("id", "idx", "index")) for name in group
)
# pandas leaves its index without a name, and calls it "Unnamed: 0" when it reads that back.
_COUNTERS = ("", "id", "idx", "index", "unnamed0")


@dataclass(frozen=True)
class Choice:
    table: Table
    """With its first line as a row, if that turned out to be no header."""
    texts: tuple[int, ...]
    label: int


def choose_columns(
    table: Table, text_names: Sequence[str], label_name: str | None, classes: Collection[str] = ()
) -> Choice:
    """`classes` are the keys of labels that are known already, from the training file."""
    label = table.require(label_name) if label_name else None
    texts = named_texts(table, text_names) or conventional_texts(table, label)
    if label is None:
        label = _best(table, _LABELS, texts, "--label-column")
    rest = [
        i
        for i, name in enumerate(table.columns)
        if i not in (*texts, label) and column_key(name) not in _COUNTERS
    ]

    if not texts and label is None and len(rest) == 2:
        label, text = sorted(rest, key=lambda column: _variety(table, column, classes))
        return Choice(_with_first_line(table, label, classes), (text,), label)
    if len(rest) == 1 and texts and label is None:
        label = rest[0]
    elif len(rest) == 1 and not texts and label is not None:
        texts = (rest[0],)
    if not texts or label is None:
        options = ["--text-columns"] * (not texts) + ["--label-column"] * (label is None)
        raise UserError(
            f"It is not clear which columns of {table.name} to use: it has {table.listing()}. "
            f"Give {' and '.join(options)}, with names from its header row."
        )
    if label in texts:
        raise UserError(
            f"The column {table.listing([label])} of {table.name} cannot be both a text and the "
            "label. Change --text-columns or --label-column."
        )
    return Choice(table, texts, label)


def named_texts(table: Table, names: Sequence[str]) -> tuple[int, ...]:
    if len(names) > 2:
        raise UserError(f"--text-columns takes one column or two, and {len(names)} were given.")
    return tuple(table.require(name) for name in names)


def conventional_texts(table: Table, label: int | None = None) -> tuple[int, ...]:
    for names in PAIRS:
        pair = tuple(i for name in names if (i := table.find(name)) is not None and i != label)
        if len(pair) == 2:
            return pair
    single = _best(table, _TEXTS, [label], "--text-columns")
    return () if single is None else (single,)


def _best(
    table: Table, ranks: Sequence[Sequence[str]], taken: Sequence[int | None], option: str
) -> int | None:
    for names in ranks:
        found = [i for name in names if (i := table.find(name)) is not None and i not in taken]
        if len(found) > 1:
            raise UserError(f"{table.name} has {table.listing(found)}. Choose with {option}.")
        if found:
            return found[0]
    return None


def _variety(table: Table, column: int, classes: Collection[str]) -> int:
    """Characters of distinct text. Labels have few, since they repeat or are numbers."""
    cells = {label_key(table.cell(row, column)) for row in table.rows[:1_000]}
    return sum(len(cell) for cell in cells if not (is_number(cell) or cell in classes))


def _with_first_line(table: Table, label: int, classes: Collection[str]) -> Table:
    """A first line that has a label where the column's name should be is an example."""
    name = table.columns[label]
    # pandas numbers the columns that have no names.
    if table.header_line is None or table.columns == ("0", "1"):
        return table
    below = (label_key(table.cell(row, label)) for row in table.rows)
    if not (is_number(name) or label_key(name) in classes or label_key(name) in below):
        return table
    rows = [Row(table.header_line, table.columns), *table.rows]
    names = tuple(f"column {number}" for number in range(1, len(table.columns) + 1))
    return replace(table, columns=names, rows=rows, header_line=None)
