"""Plain text, and what all formats that are lines of text share."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Self

from data_prep.common.console import warn
from data_prep.common.errors import UserError
from data_prep.readers.base import AUTO, Batch, Document, Reader
from data_prep.readers.not_prose import refuse_binary, refuse_non_prose, refuse_pointers
from data_prep.sources import Source
from data_prep.sources.streams import CHUNK_BYTES
from data_prep.tables import table
from data_prep.tables.table import not_utf8

_IDEOGRAPHIC_STOP = "。".encode()
_LATER_BYTES = bytes(range(0x80, 0xC0))
BLANK_LINES, LINES, FILES = "blank-lines", "lines", "files"
CONVENTIONS = AUTO, BLANK_LINES, LINES, FILES
"""What ends a document."""

_BLANK_LINE_AMID_TEXT = re.compile(rb"\n[ \t]*+\n\s*+\S")
_DESCRIPTIONS = {
    BLANK_LINES: "text with blank lines between documents (see --documents)",
    LINES: "text with one document a line (see --documents)",
    FILES: "text with one document a file (see --documents)",
}
_WHOLE_DOCUMENTS = {
    BLANK_LINES: re.compile(rb"(?s).*\n[ \t]*+\n"),
    LINES: re.compile(rb"(?s).*\n"),
    FILES: re.compile(rb"(?!)"),
}


class LineReader(Reader):
    """A batch's content is UTF-8 with Unix line ends."""

    whole_documents = re.compile(rb"(?s).*\n")
    """It matches up to the last place where a document ends."""
    can_split_documents = True

    def cut(self, source: Source) -> Iterator[Batch]:
        text = b""
        line = 1
        # Never more than a byte past the limit, so that no longer document gets through whole.
        while block := source.read(min(self.batch_bytes, table.MAX_ROW_BYTES + 1 - len(text))):
            if block.endswith(b"\r") and source.peek(1).startswith(b"\n"):
                block += source.read(1)
            text += unix_newlines(block)
            if len(text) < min(self.batch_bytes, table.MAX_ROW_BYTES):
                continue
            if whole := self.whole_documents.match(text):
                end = whole.end()
            elif len(text) > table.MAX_ROW_BYTES:
                end = self._end_of_part(text, f"The document at line {line:,} of {source.name}")
            else:
                continue
            yield Batch(self, source.name, text[:end], end, line)
            line += text.count(b"\n", 0, end)
            text = text[end:]
        yield Batch(self, source.name, text, len(text), line)

    def _end_of_part(self, text: bytes, document: str) -> int:
        """Where to cut a document that is too long to hold."""
        too_long = f"{document} is over {table.MAX_ROW_BYTES >> 20} MB"
        half = len(text) // 2
        end = text.rfind(b"\n", half) + 1 or text.rfind(b" ", half) + 1 or _unspaced_end(text)
        if not self.can_split_documents:
            raise UserError(f"{too_long} on one line. Split it into shorter documents.")
        warn(f"{too_long}, so it counts as several.")
        return end


def _unspaced_end(text: bytes) -> int:
    """After a late full stop of Chinese or Japanese, or else before the last character."""
    if (stop := text.rfind(_IDEOGRAPHIC_STOP, len(text) // 2)) >= 0:
        return stop + len(_IDEOGRAPHIC_STOP)
    return len(text) - 5 + len(text[-4:].rstrip(_LATER_BYTES))


@lru_cache(maxsize=1)  # Each reader asks in turn, and a corpus may have millions of files.
def text_head(source: Source) -> bytes:
    """The first megabyte, less the white space at its start. What is not text is refused."""
    head = unix_newlines(source.peek(CHUNK_BYTES)[:CHUNK_BYTES]).lstrip()
    refuse_binary(source.name, head)
    refuse_pointers(source.name, head)
    return head


def decoded(batch: Batch) -> str:
    try:
        return batch.content.decode()
    except UnicodeDecodeError as error:
        line = batch.first_line + batch.content.count(b"\n", 0, error.start)
        raise not_utf8(batch.source, line, error) from None


def numbered_lines(batch: Batch) -> Iterator[tuple[int, str]]:
    # Files joined by `cat` have byte-order marks in the middle.
    lines = (line.lstrip("\ufeff").strip() for line in decoded(batch).split("\n"))
    return enumerate(lines, batch.first_line)


def unix_newlines(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


class TextReader(LineReader):
    """A document ends at a blank line, at every line, or with the file."""

    def __init__(self, convention: str) -> None:
        self.convention = convention
        self.description = _DESCRIPTIONS[convention]
        self.whole_documents = _WHOLE_DOCUMENTS[convention]

    @classmethod
    def recognize(cls, source: Source, convention: str) -> Self:
        head = text_head(source)
        if convention != AUTO:
            return cls(convention)
        return cls(BLANK_LINES if _BLANK_LINE_AMID_TEXT.search(head) else LINES)

    def cut(self, source: Source) -> Iterator[Batch]:
        if not self.options.keeps_non_prose:
            head = text_head(source).decode(errors="replace").rstrip()
            refuse_non_prose(source.name, head, by_lines=self.convention == LINES)
        return super().cut(source)

    def parse(self, batch: Batch) -> Iterator[Document]:
        """A document's id is the number of its first line, or the name of a whole file."""
        paragraphs: list[str] = []
        first = 0
        for number, line in numbered_lines(batch):
            if line:
                first = first if paragraphs else number
                paragraphs.append(line)
            ends = self.convention == LINES or (self.convention == BLANK_LINES and not line)
            if paragraphs and ends:
                yield Document(str(first), "", "\n".join(paragraphs))
                paragraphs = []
        if paragraphs:
            yield Document(
                batch.source if self.convention == FILES else str(first), "", "\n".join(paragraphs)
            )
