"""Texts to make predictions for, from a table or from a file with one on each line."""

import re
from collections.abc import Sequence
from pathlib import Path

from data_prep.common.console import say
from data_prep.common.errors import UserError
from electra.task_files.columns import (
    CONVENTIONAL,
    choose_columns,
    conventional_texts,
    named_texts,
)
from electra.task_files.delimited import column_key
from electra.task_files.json_rows import is_json
from electra.task_files.lines import Lines, read_lines
from electra.task_files.tables import MAX_COLUMNS, parse_table

_TABLE_SUFFIXES = (".csv", ".tsv", ".tab")
_KNOWN = {column_key(name) for name in CONVENTIONAL}
_WANTED = {1: "one text", 2: "a pair of texts"}


def read_texts(
    path: Path, text_columns: Sequence[str] = (), pairs: bool | None = None
) -> list[tuple[str, ...]]:
    """In the file's order. `pairs` is what the model takes, or None if it takes either."""
    file = read_lines(path)
    wanted = None if pairs is None else 1 + pairs
    if not (text_columns or _is_table(file)):
        return _read_plain(file, wanted)

    table = parse_table(file, {*CONVENTIONAL, *text_columns})
    columns = named_texts(table, text_columns) or conventional_texts(table)
    if not columns and wanted == 1 and len(table.columns) == 2:
        choice = choose_columns(table, (), None)
        table, columns = choice.table, choice.texts
        say(
            f"{table.name}: texts from {table.listing(columns)}, from line {table.rows[0].line} on."
        )
    if not columns:
        raise UserError(
            f"It is not clear which columns of {table.name} hold the texts: it has "
            f"{table.listing()}. Give --text-columns, or use a .txt file if there is no header."
        )
    if wanted and len(columns) != wanted:
        raise UserError(
            f"The model takes {_WANTED[wanted]}, but {table.name} gives {_WANTED[len(columns)]}, "
            f"in {table.listing(columns)}. Choose the columns with --text-columns."
        )
    return [tuple(table.filled(row, column) for column in columns) for row in table.rows]


def _is_table(file: Lines) -> bool:
    """Excel saves a TSV as .txt, and a pipe has no name, so a plain header counts too."""
    first = next(line for line in file.lines if line.strip())
    # A comma with a space after it is more likely a sentence's than a header's.
    names = re.split(r"\t|[,;](?! )", first, maxsplit=MAX_COLUMNS)
    has_header = len(_KNOWN.intersection(map(column_key, names))) >= 2
    return file.suffix in _TABLE_SUFFIXES or is_json(file) or has_header


def _read_plain(file: Lines, wanted: int | None) -> list[tuple[str, ...]]:
    texts = []
    for number, line in enumerate(file.lines, start=1):
        if not line.strip():
            continue
        parts = tuple(part.strip() for part in line.split("\t") if part.strip())
        wanted = wanted or min(len(parts), 2)
        if len(parts) != wanted:
            found = _WANTED.get(len(parts), f"{len(parts)} texts")
            raise UserError(
                f"Line {number} of {file.name} has {found}, where {_WANTED[wanted]} is expected. "
                "Put one tab between the texts of a pair, and none in a single text."
            )
        texts.append(parts)
    return texts
