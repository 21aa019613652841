"""All the text of the files given to `--exclude`, under whichever key or column it lies."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import islice

from data_prep.common.console import warn
from data_prep.common.errors import UserError
from data_prep.corpus import Corpus
from data_prep.listing import is_hidden
from data_prep.readers.arrow import ArrowReader
from data_prep.readers.base import AUTO
from data_prep.readers.lines import text_head
from data_prep.readers.markdown import MarkdownReader
from data_prep.readers.not_prose import NotProse
from data_prep.readers.parquet import ParquetReader
from data_prep.readers.walk import MAX_ARCHIVE_DEPTH
from data_prep.readers.wiki import WikiReader
from data_prep.readers.wikiextractor import WikiExtractorReader
from data_prep.sources import Source, archives, open_source, read_stored

_TEXTS_AT_ONCE = 2000
_JSON = re.compile(r'\s*(?:\[\s*)*(?:\{\s*["}]|\[\s*"[^\n]*"\s*[,\]])')
_BETWEEN_VALUES = re.compile(r"[\s\ufeff]*")
_BLANK_LINES = re.compile(r"\n(?:[ \t,;]*\n)+")


class ExclusionFiles(Corpus):
    def texts(self) -> Iterator[tuple[str, Sequence[str]]]:
        """Some texts at a time, with the name of their file."""
        for name, given in zip(self.files, self.given, strict=True):
            try:
                with open_source(name) as source:
                    texts = _texts_in(source)
                    while some := list(islice(texts, _TEXTS_AT_ONCE)):
                        yield name, some
            except NotProse as refusal:
                if name == given:
                    raise
                _pass_over(refusal)
            else:
                yield name, []  # A file with no text is named too.


def _texts_if_any(source: Source, depth: int) -> Iterator[str]:
    """For one file of an archive."""
    try:
        yield from _texts_in(source, depth)
    except NotProse as refusal:
        _pass_over(refusal)


def _pass_over(refusal: NotProse) -> None:
    warn(f"--exclude passes over {refusal.name}, {refusal.kind}. {refusal.fix}")


def _texts_in(source: Source, depth: int = 0) -> Iterator[str]:
    if archives.is_archive(source):
        if depth == MAX_ARCHIVE_DEPTH:
            raise UserError(f"{source.name} is an archive inside {depth} others. Unpack those.")
        for member in archives.members(source):
            if not is_hidden(member.path):
                with read_stored(member, allow_truncated=False) as inner:
                    yield from _texts_if_any(inner, depth + 1)
        return
    for kind in ParquetReader, ArrowReader, MarkdownReader, WikiReader, WikiExtractorReader:
        reader = kind.recognize(source, AUTO)
        if isinstance(reader, ArrowReader):
            for rows in reader.whole_rows(source):
                yield from _strings_in(rows)
            return
        if reader:
            for batch in () if reader.reason_to_skip(source) else reader.cut(source):
                yield from (document.text for document in batch.documents())
            return
    yield from _texts_in_text(source)


def _texts_in_text(source: Source) -> Iterator[str]:
    text_head(source)  # It refuses a binary file, and a pointer to data stored elsewhere.
    try:
        text = source.read().decode().replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError:
        raise UserError(f"{source.name} is not UTF-8. Save it as UTF-8.") from None
    if _JSON.match(text):
        for value in _json_values(text, source.name):
            yield from _strings_in(value)
        return
    # A table needs no parsing, since its separators and quotes only stand between words.
    for block in _BLANK_LINES.split(text):
        yield block
        yield from _word_columns(block)


def _json_values(text: str, name: str) -> Iterator[object]:
    """One value, or one after another, as in JSON lines."""
    decoder, end = json.JSONDecoder(strict=False, parse_int=str), 0
    while (gap := _BETWEEN_VALUES.match(text, end)) and gap.end() < len(text):
        try:
            value, end = decoder.raw_decode(text, gap.end())
        except (json.JSONDecodeError, RecursionError) as error:
            line = getattr(error, "lineno", None) or text.count("\n", 0, gap.end()) + 1
            raise UserError(f"Line {line:,} of {name} is not valid JSON. Fix it.") from None
        yield value


def _strings_in(value: object) -> Iterator[str]:
    """At any depth. A list of strings is one text, since it may be a sentence's words."""
    waiting = [value]
    while waiting:
        match waiting.pop():
            case str(text):
                yield text
            case bytes(content):
                yield content.decode(errors="replace")
            case dict(fields):
                waiting += fields.values()
            case list(items) | tuple(items):
                yield " ".join(item for item in items if isinstance(item, str))
                waiting += (item for item in items if not isinstance(item, str))


def _word_columns(block: str) -> Iterator[str]:
    """CoNLL has a word a line, in the first column, or in the second after its number."""
    rows = [
        line.split("\t") if "\t" in line else line.split()
        for line in block.split("\n")
        if line.strip() and not line.startswith("# ")
    ]
    if len(rows) > 1 and min(map(len, rows)) > 1:
        yield " ".join(row[0] for row in rows)
        yield " ".join(row[1] for row in rows if not re.fullmatch(r"\d+[-.]\d+", row[0]))
