"""WikiExtractor's files: `<doc …>`, the title again, paragraphs, `</doc>`."""

import html
import re
from collections.abc import Iterator
from typing import Self

from data_prep.readers.base import Batch, Document
from data_prep.readers.lines import LineReader, numbered_lines, text_head
from data_prep.sources import Source

_ATTRIBUTE = re.compile(r' (id|title)="(.*?)"(?= \w+="|>$)')
# It escapes these alone. `html.unescape` would also turn "&copy=1" into a sign.
_ESCAPED = re.compile(r"&(?:amp|lt|gt|quot);")


class WikiExtractorReader(LineReader):
    description = "WikiExtractor's output"
    whole_documents = re.compile(rb"(?s).*\n(?=<doc )")

    @classmethod
    def recognize(cls, source: Source, convention: str) -> Self | None:
        return cls() if text_head(source).startswith(b"<doc ") else None

    def parse(self, batch: Batch) -> Iterator[Document]:
        """Text outside the tags is kept too."""
        attributes: dict[str, str] = {}
        paragraphs: list[str] = []

        def finished() -> Iterator[Document]:
            title = html.unescape(attributes.get("title", ""))
            if paragraphs and html.unescape(paragraphs[0]) == title:
                batch.stats.dropped_characters["titles"] += len(paragraphs.pop(0))
            if attributes or paragraphs:
                text = _ESCAPED.sub(lambda found: html.unescape(found[0]), "\n".join(paragraphs))
                yield Document(attributes.get("id", ""), title, text)

        for _, line in numbered_lines(batch):
            if line == "</doc>" or (line.startswith("<doc ") and line.endswith(">")):
                yield from finished()
                attributes, paragraphs = dict(_ATTRIBUTE.findall(line[:4096])), []
            elif line:
                paragraphs.append(line)
        yield from finished()
