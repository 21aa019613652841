"""Plain text: a document ends at a blank line, at every line, or with the file."""

import re
from collections.abc import Iterator
from typing import Self

from data_prep.readers.base import AUTO, Batch, Document
from data_prep.readers.lines import LineReader, numbered_lines, refuse_markup, text_head
from data_prep.sources import Source

BLANK_LINES, LINES, FILES = "blank-lines", "lines", "files"
CONVENTIONS = AUTO, BLANK_LINES, LINES, FILES
"""What ends a document."""

_BLANK_LINE_AMID_TEXT = re.compile(rb"\n[ \t]*+\n\s*+\S")
_DESCRIPTIONS = {
    BLANK_LINES: "text with blank lines between documents (see --documents)",
    LINES: "text with one document a line (see --documents)",
    FILES: "text with one document a file (see --documents)",
}
_WHOLE_DOCUMENTS = {BLANK_LINES: rb"(?s).*\n[ \t]*+\n", LINES: rb"(?s).*\n", FILES: rb"(?!)"}


class TextReader(LineReader):
    def __init__(self, convention: str) -> None:
        self.convention = convention
        self.description = _DESCRIPTIONS[convention]
        self.whole_documents = re.compile(_WHOLE_DOCUMENTS[convention])

    @classmethod
    def recognize(cls, source: Source, convention: str) -> Self:
        head = text_head(source)
        if convention != AUTO:
            return cls(convention)
        refuse_markup(source, head)
        return cls(BLANK_LINES if _BLANK_LINE_AMID_TEXT.search(head) else LINES)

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
