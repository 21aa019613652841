"""A user's file as lines of text, or the reason why it is not text."""

import reprlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from data_prep.common.errors import UserError
from data_prep.sources import DamagedSource, Source, open_source, suffix_of

# MNLI's training file, the largest of GLUE and SQuAD, is under half of this.
MAX_FILE_BYTES = 1 << 30

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers")
_SAVE_AS = 'Save it as "CSV UTF-8".'
_SHORT = reprlib.Repr()
_SHORT.maxstring, _SHORT.maxlevel = 60, 2


@dataclass(frozen=True)
class Lines:
    name: str
    """What messages call the file."""
    suffix: str
    """In lower case, and from before any suffix of compression."""
    lines: list[str]


@contextmanager
def opened(path: Path) -> Iterator[Source]:
    if suffix_of(str(path)) in _WORKBOOKS:
        raise UserError(f"{path} is a spreadsheet's own format, which cannot be read. {_SAVE_AS}")
    try:
        with open_source(str(path)) as source:
            check_size(source.name, source.size or 0)
            yield source
    except DamagedSource as damage:  # Its own message offers an option that fine-tuning lacks.
        raise UserError(f"{damage.name} is {damage.fault}. Get a whole copy.") from None


def check_size(name: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise UserError(f"{name} is over the limit of {MAX_FILE_BYTES >> 20:,} MB. Use a part.")


def lines_of(source: Source) -> Lines:
    name, content = source.name, source.read(MAX_FILE_BYTES + 1)
    check_size(name, len(content))
    if b"\0" in content:
        line = content.count(b"\n", 0, content.index(b"\0")) + 1
        raise UserError(f"Line {line} of {name} has a zero byte, so it is not text. {_SAVE_AS}")

    lines = []
    # Bytes split at CR and LF only. A string would also split at U+2028 inside a sentence.
    # Python's csv on Windows ends a line with two CRs, and in CoNLL a blank line ends a sentence.
    for number, raw in enumerate(content.replace(b"\r\r\n", b"\n").splitlines(), start=1):
        try:
            # Files that were joined with `cat` have a byte-order mark at each join.
            lines.append(raw.decode().removeprefix("\ufeff"))
        except UnicodeDecodeError as error:
            raise UserError(
                f"Line {number} of {name} is not UTF-8 (byte 0x{raw[error.start]:02X}). It may "
                'be Windows-1252, which Excel\'s plain "CSV" is. Save it as UTF-8 ("CSV UTF-8" '
                "in Excel), or convert it with iconv -f cp1252 -t utf-8."
            ) from None
    if not any(line.strip() for line in lines):
        raise UserError(f"{name} is empty. Give a file with examples in it.")
    return Lines(name, source.suffix, lines)


def shown(value: object) -> str:
    """A value as a message quotes it."""
    return _SHORT.repr(value)
