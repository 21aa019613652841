"""A stretch of a source that holds whole documents, and how each kind is parsed."""

import html
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from data_prep.documents.stats import Stats
from data_prep.errors import UserError
from data_prep.wiki.cutting import RawPage
from data_prep.wiki.dump import parse_page
from data_prep.wiki.markup import clean

DUMP, JSON_LINES, WIKIEXTRACTOR = "dump", "json-lines", "wikiextractor"
CONVENTIONS = AUTO, BLANK_LINES, LINES, FILES = "auto", "blank-lines", "lines", "files"
"""What ends a document in plain text."""

_ATTRIBUTE = re.compile(r' (id|title)="(.*?)"(?= \w+="|>$)')


class Document(NamedTuple):
    id: str
    title: str
    text: str
    """One paragraph a line."""


@dataclass
class Batch:
    source: str
    kind: str
    pages: list[RawPage] = field(default_factory=list)
    text: bytes = b""
    first_line: int = 1
    stats: Stats = field(default_factory=Stats)
    """Filled in by `documents`."""

    def documents(self) -> Iterator[Document]:
        parse = {DUMP: _articles, JSON_LINES: _json_lines, WIKIEXTRACTOR: _wikiextractor}
        for document in parse.get(self.kind, _plain_text)(self):
            self.stats.documents += 1
            self.stats.characters += len(document.text)
            yield document

    def texts(self) -> list[bytes]:
        """The documents' texts in UTF-8. JSON can spell half a character, which is left out."""
        return [document.text.encode(errors="ignore") for document in self.documents()]

    def numbered_lines(self) -> Iterator[tuple[int, str]]:
        try:
            text = self.text.decode()
        except UnicodeDecodeError as error:
            line = self.first_line + self.text.count(b"\n", 0, error.start)
            raise self.error(line, "is not UTF-8", "Save the file as UTF-8.") from None
        # Files joined by `cat` have byte-order marks in the middle.
        lines = (line.lstrip("\ufeff").strip() for line in text.split("\n"))
        return enumerate(lines, self.first_line)

    def error(self, line: int, problem: str, fix: str) -> UserError:
        return UserError(f"Line {line:,} of {self.source} {problem}. {fix}")


def _articles(batch: Batch) -> Iterator[Document]:
    for article in map(parse_page, batch.pages):
        if isinstance(article, str):
            batch.stats.skipped_pages[article] += 1
        else:
            dropped = batch.stats.dropped_characters
            text = clean(article.wikitext, article.site, dropped, title=article.title)
            yield Document(article.id, article.title, text)


def _plain_text(batch: Batch) -> Iterator[Document]:
    """A document's id is the number of its first line."""
    paragraphs: list[str] = []
    first = 0
    for number, line in batch.numbered_lines():
        if line:
            first = first if paragraphs else number
            paragraphs.append(line)
        if paragraphs and (batch.kind == LINES or (batch.kind == BLANK_LINES and not line)):
            yield Document(str(first), "", "\n".join(paragraphs))
            paragraphs = []
    if paragraphs:
        yield Document(str(first), "", "\n".join(paragraphs))


def _json_lines(batch: Batch) -> Iterator[Document]:
    fix = 'Each line must be an object such as {"text": "..."}; for prose, give --documents.'
    for number, line in batch.numbered_lines():
        if not line:
            continue
        try:
            fields = json.loads(line, strict=False)
        except (ValueError, RecursionError):
            raise batch.error(number, "is not valid JSON", fix) from None
        if not isinstance(fields, dict):
            raise batch.error(number, "is not a JSON object", fix)
        fields = {key.strip().lower(): value for key, value in fields.items()} | fields
        if "text" not in fields:
            keys = ", ".join(list(json.loads(line, strict=False))[:10])
            raise batch.error(number, f'has no "text" key (it has: {keys})', fix)
        text = "" if fields["text"] is None else fields["text"]
        if not isinstance(text, str):
            raise batch.error(number, 'has a "text" that is not a string', fix)
        paragraphs = filter(None, map(str.strip, text.replace("\r", "\n").split("\n")))
        name = number if fields.get("id") is None else fields["id"]
        yield Document(str(name), str(fields.get("title") or ""), "\n".join(paragraphs))


def _wikiextractor(batch: Batch) -> Iterator[Document]:
    """`<doc …>`, the title again, paragraphs, `</doc>`. Text outside those tags is kept too."""
    attributes: dict[str, str] = {}
    paragraphs: list[str] = []

    def finished() -> Iterator[Document]:
        title = html.unescape(attributes.get("title", ""))
        if paragraphs and html.unescape(paragraphs[0]) == title:
            batch.stats.dropped_characters["titles"] += len(paragraphs.pop(0))
        if attributes or paragraphs:
            yield Document(attributes.get("id", ""), title, "\n".join(paragraphs))

    for _, line in batch.numbered_lines():
        if line == "</doc>" or (line.startswith("<doc ") and line.endswith(">")):
            yield from finished()
            attributes, paragraphs = dict(_ATTRIBUTE.findall(line[:4096])), []
        elif line:
            paragraphs.append(line)
    yield from finished()
