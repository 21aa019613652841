"""CSV and TSV: which character parts the fields, whether quotes are text, and the header."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice

from data_prep.common.errors import UserError
from data_prep.readers.dialect import fits, width
from electra.task_files.lines import Lines

MAX_FIELD_CHARACTERS = 1_000_000
MAX_TITLE_ROWS = 20

Record = tuple[int, list[str]]
"""The line that a row starts on, and its fields."""

# A tie goes to the first: tabs and semicolons are rarer in text and numbers than commas are.
_DELIMITERS = "\t;,|"
_HINT = re.compile(rf'"?sep=([{_DELIMITERS}])"?[\s,;]*', re.IGNORECASE)
_SAMPLE_ROWS = 200


@dataclass(frozen=True)
class _Reading:
    records: list[Record]
    broken_at: int | None = None
    """The line of the row whose quotes made no sense, where the reading stopped."""


def column_key(name: str) -> str:
    """The same for `Sentence 1`, `sentence_1` and `sentence1`."""
    return re.sub(r"[\W_]", "", name.casefold()) or name.strip()


def split_records(file: Lines, known: Collection[str]) -> list[Record]:
    """Every row that is not blank. `known` holds the keys of the columns to be expected."""
    csv.field_size_limit(MAX_FIELD_CHARACTERS)
    lines = file.lines
    if hint := _HINT.fullmatch(lines[0]):
        delimiter, lines = hint[1], ["", *lines[1:]]
    else:
        delimiter = max(_DELIMITERS, key=lambda each: _likelihood(lines, each, known))
    reading = _read_quoted(lines, delimiter)
    if delimiter == "\t":
        literal = _Reading(list(_split_literally(lines)))
        if _quotes_are_text(literal, reading, known):
            reading = literal
    if reading.broken_at:
        raise UserError(
            f"Line {reading.broken_at} of {file.name} opens a quote that does not close at the "
            f"end of a field, or has a field of over {MAX_FIELD_CHARACTERS:,} characters. Put the "
            'whole field in quotes, and write a quote inside it as "".'
        )
    return reading.records


def find_header(records: list[Record], known: Collection[str]) -> int:
    """The index of the header. Rows above it are titles."""
    rows = [fields for _, fields in records[:_SAMPLE_ROWS]]
    top = rows[: MAX_TITLE_ROWS + 1]
    counts = [_count_known(fields, known) for fields in top]
    for index, count in enumerate(counts):
        if count >= 2 and not _is_example(rows, index):
            return index
    usual = Counter(map(width, rows)).most_common(1)[0][0]
    for index, fields in enumerate(top):
        if counts[index] or (width(fields) >= usual > 1):
            return index
    return 0


def _is_example(rows: list[list[str]], index: int) -> bool:
    """`comment,question` is no header if it is below a whole row, and others have its label."""
    columns = width(rows[index])
    row = rows[index][:columns]
    if not any(width(above) == columns for above in rows[:index]):
        return False
    others = [other for other in rows if width(other) == columns and other[:columns] != row]
    values = {i: {other[i] for other in others} for i in range(columns) if row[i].strip()}
    label = min(values, key=lambda column: len(values[column]))
    return row[label] in values[label]


def _count_known(fields: list[str], known: Collection[str]) -> int:
    return len(
        {key for field in set(fields) if len(field) < 200 and (key := column_key(field)) in known}
    )


def _likelihood(lines: list[str], delimiter: str, known: Collection[str]) -> tuple[int, float]:
    head = lines[:_SAMPLE_ROWS]
    score = _score(_read_quoted(head, delimiter, strict=False).records, known)
    return max(score, _score(list(_split_literally(head)), known)) if delimiter == "\t" else score


def _score(records: list[Record], known: Collection[str]) -> tuple[int, float]:
    if not records:
        return 0, 0.0
    records = records[find_header(records, known) :]
    header = records[0][1]
    share = sum(fits(fields, width(header)) for _, fields in records) / len(records)
    # Any character that the file lacks splits it evenly, into one column.
    return _count_known(header, known), share if len(header) > 1 else share / 4


def _read_quoted(lines: list[str], delimiter: str, strict: bool = True) -> _Reading:
    ended = (f"{line}\n" for line in lines)
    reader = csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=strict)
    records, start = [], 1
    try:
        for fields in reader:
            if width(fields):
                records.append((start, fields))
            start = reader.line_num + 1
    except csv.Error:
        return _Reading(records, start)
    return _Reading(records)


def _split_literally(lines: list[str]) -> Iterator[Record]:
    for number, line in enumerate(lines, start=1):
        if line.strip():
            yield number, line.split("\t")


def _first_fault(reading: _Reading, known: Collection[str]) -> float:
    if reading.records:
        header = find_header(reading.records, known)
        columns = width(reading.records[header][1])
        for line, fields in islice(reading.records, header, None):
            if not fits(fields, columns):
                return line
    return reading.broken_at or float("inf")


def _quotes_are_text(literal: _Reading, quoted: _Reading, known: Collection[str]) -> bool:
    """GLUE writes quotes as they come, and Excel quotes whole fields. Both call it TSV."""
    faults = _first_fault(literal, known), _first_fault(quoted, known)
    if faults[0] != faults[1] or quoted.broken_at:
        return faults[0] >= faults[1]
    if literal.records and all(field.startswith('"') for field in literal.records[0][1]):
        return False  # Only a program that quotes does so to a whole header.
    fields = [field for _, each in literal.records for field in each if '"' in field]
    if len(quoted.records) < len(literal.records):
        # Lines that are whole rows by themselves were joined by two stray quotes.
        return faults[0] == float("inf") and any(len(each) > 1 for _, each in quoted.records)
    # A program that quotes doubles every quote of the text, and leaves none in a bare field.
    doubled = any(field[0] == '"' and '""' in field[1:-1] for field in fields)
    return not doubled and any(not field.lstrip().startswith('"') for field in fields)
