"""How a CSV or TSV file is written, judged from its first rows, and its records."""

import csv
import re
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from itertools import islice

from data_prep.readers.columns import SAMPLE_ROWS, fold, is_long_text

MAX_TITLE_ROWS = 20

Record = tuple[int, list[str]]
"""The line that a row starts on, and its fields."""

# A tie goes to the first: tabs and semicolons are rarer in text than commas are.
_DELIMITERS = "\t;,|"
_EXCELS_HINT = re.compile(rf'(?i)"?sep=([{_DELIMITERS}])"?[\s,;]*\n')
_VALUE = re.compile(r"[-+]?[0-9][0-9 .,:/TZ+-]*|\S+@\S+|\w+://\S+|.*\s.*[.!?]|.*[。！？]")


class Quotes(Enum):
    """Excel quotes a TSV file's fields, and GLUE writes quotes as they come."""

    ENCLOSE = auto()
    ARE_TEXT = auto()
    UNKNOWN = auto()
    """Each row is judged by itself."""


class BrokenQuote(Exception):
    """Its argument is the line that the row starts on."""


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quotes: Quotes
    start: int
    """The line of the header, or of the first row. Titles are above it."""
    header: list[str] | None
    rows: list[list[str]]
    """A sample of those below the header."""
    width: int

    @property
    def share_that_fits(self) -> float:
        return sum(fits(row, self.width) for row in self.rows) / len(self.rows) if self.rows else 1

    @property
    def is_punctuation(self) -> bool:
        """Whether the delimiter is followed by a space, as a comma in prose is."""
        later = [field for row in self.rows for field in row[1:] if field.strip()]
        return self.delimiter != "\t" and 2 * sum(f[0] == " " for f in later) > len(later)


def sniff(head: str, known: Collection[str]) -> Dialect | None:
    """`head` is whole lines, and `known` the folded names that only a header would hold."""
    hint = _EXCELS_HINT.match(head)
    lines = [f"{line}\n" for line in head.split("\n")]
    # Any that the file lacks reads it as one column, so one of those is enough.
    absent = [each for each in _DELIMITERS if each not in head]
    delimiters = [hint[1]] if hint else [each for each in _DELIMITERS if each not in absent[1:]]
    dialects = [_read_as(lines, each, known) for each in delimiters]

    def likelihood(dialect: Dialect) -> tuple[bool, float, bool]:
        share = dialect.share_that_fits
        is_named = any(fold(name) in known for name in dialect.header or ())
        # Any character that the file lacks splits it evenly, into one column.
        if dialect.width == 1:
            share /= 4
        elif not dialect.header and dialect.is_punctuation:
            share /= 8
        elif dialect.header and dialect.start == 1:
            share = max(share, 0.3)
        return is_named, share, bool(dialect.header)

    return max(filter(None, dialects), key=likelihood, default=None)


def records(lines: Iterable[str], delimiter: str, quotes: Quotes) -> Iterator[Record]:
    """Every row that is not blank."""
    unread: deque[tuple[int, str]] = deque()
    numbered = enumerate(lines, 1)
    taken: list[tuple[int, str]] = []

    def rest(line: str) -> Iterator[str]:
        yield line
        while following := unread.popleft() if unread else next(numbered, None):
            taken.append(following)
            yield following[1]

    while first := unread.popleft() if unread else next(numbered, None):
        number, line = first
        fields = line.rstrip("\n").split(delimiter)
        if quotes != Quotes.ARE_TEXT and '"' in line:
            taken.clear()
            quoted = None
            with suppress(csv.Error):
                reader = csv.reader(
                    rest(line), delimiter=delimiter, skipinitialspace=True, strict=True
                )
                quoted = next(reader)
            if quotes == Quotes.UNKNOWN and (quoted is None or _are_rows(line, taken)):
                unread.extendleft(reversed(taken))
            elif quoted is None:
                raise BrokenQuote(number)
            else:
                fields = quoted
        if any(map(str.strip, fields)):
            yield number, fields


def width(fields: list[str]) -> int:
    """The number of fields, less the empty ones that spreadsheets add at the end."""
    count = len(fields)
    while count and not fields[count - 1].strip():
        count -= 1
    return count


def fits(fields: list[str], columns: int) -> bool:
    return len(fields) == columns or width(fields) <= columns < len(fields)


def _are_rows(line: str, following: list[tuple[int, str]]) -> bool:
    """Whether lines that two stray quotes would join are whole rows by themselves."""
    tabs = line.count("\t")
    return bool(tabs and following) and all(each.count("\t") == tabs for _, each in following)


def _read_as(lines: list[str], delimiter: str, known: Collection[str]) -> Dialect | None:
    quotes = _quotes_between_tabs(lines) if delimiter == "\t" else Quotes.ENCLOSE
    sample: list[Record] = []
    with suppress(BrokenQuote):  # The head may end inside a field.
        sample.extend(islice(records(lines, delimiter, quotes), SAMPLE_ROWS))
    if sample and _EXCELS_HINT.match(lines[0]):
        del sample[0]
    if not sample:
        return None
    rows = [fields for _, fields in sample]
    first, has_header = _find_header(rows, known)
    if has_header:
        columns = width(rows[first])
    else:
        columns = min(len(rows[first]), max(map(width, rows[first:])))
    header = [name.strip() for name in rows[first][:columns]] if has_header else None
    body = rows[first + has_header :]
    return Dialect(delimiter, quotes, sample[first][0], header, body, columns)


def _quotes_between_tabs(lines: list[str]) -> Quotes:
    lines = lines[: 10 * SAMPLE_ROWS]
    if not any("\t" in line for line in lines):
        return Quotes.UNKNOWN
    taken: list[Record] = []
    try:
        taken.extend(records(lines, "\t", Quotes.ENCLOSE))
    except BrokenQuote:
        is_sound = False
    else:
        is_sound = True
    literal = [row for _, row in records(lines, "\t", Quotes.ARE_TEXT)]
    fields = [field.strip() for row in literal for field in row if '"' in field]
    if not fields:
        return Quotes.UNKNOWN
    if _uneven([row for _, row in taken]) < _uneven(literal) and is_sound:
        return Quotes.ENCLOSE
    # A program that quotes leaves no quote in a field that it did not quote.
    has_bare = any('"' in field[:-1].replace('""', "") for field in fields if field[0] != '"')
    return Quotes.ARE_TEXT if has_bare and len(literal[-1]) > 1 else Quotes.UNKNOWN


def _uneven(rows: list[list[str]]) -> int:
    return len(rows) - max(Counter(map(len, rows)).values(), default=0)


def _find_header(rows: list[list[str]], known: Collection[str]) -> tuple[int, bool]:
    """The index of the first row that is no title, and whether it names the columns."""
    usual = Counter(map(width, rows[len(rows) // 2 :])).most_common(1)[0][0]
    for index, fields in enumerate(rows[:MAX_TITLE_ROWS]):
        names = [field.strip() for field in fields if field.strip()]
        if any(fold(name) in known for name in names):
            return index, True
        if width(fields) >= usual:
            return index, _are_names(names)
        if is_long_text(names) and len(names) > 1:
            return index, False
    return 0, False


def _are_names(fields: list[str]) -> bool:
    most_words = 3 if len(fields) == 1 else 8
    return len(set(fields)) > len(fields) // 2 and not any(
        len(field) > 60 or len(field.split()) > most_words or _VALUE.fullmatch(field)
        for field in fields
    )
