"""JSON lines: a document is the `text` of one object."""

import json
import re
from collections.abc import Iterator
from typing import Self

from data_prep.readers.base import AUTO, Batch, Document
from data_prep.readers.lines import (
    LineReader,
    line_error,
    numbered_lines,
    refuse_other_formats,
    text_head,
)
from data_prep.sources import Source

_OBJECT_ON_A_LINE = re.compile(rb'\{[ \t]*"[^"\n]*"[ \t]*:[^\n]*(?:\}[ \t]*\n|\Z)')
_SUFFIX = re.compile(r"(?i)\.(jsonl|ndjson)(\.\w+)?$")
_FIX = 'Each line must be an object such as {"text": "..."}; for prose, give --documents.'


class JsonLinesReader(LineReader):
    description = "JSON lines"
    can_split_documents = False

    @classmethod
    def recognize(cls, source: Source, convention: str) -> Self | None:
        head = text_head(source)
        if _OBJECT_ON_A_LINE.match(head):
            return cls()
        # A broken first line is then an error, and not taken for prose.
        if convention == AUTO and (head.startswith(b'{"') or _SUFFIX.search(source.name)):
            refuse_other_formats(source.name, head)
            return cls()
        return None

    def parse(self, batch: Batch) -> Iterator[Document]:
        for number, line in numbered_lines(batch):
            if not line:
                continue
            try:
                given = json.loads(line, strict=False)
            except (ValueError, RecursionError):
                raise line_error(batch, number, "is not valid JSON", _FIX) from None
            if not isinstance(given, dict):
                raise line_error(batch, number, "is not a JSON object", _FIX)
            fields = {key.strip().lower(): value for key, value in given.items()} | given
            if "text" not in fields:
                keys = ", ".join(list(given)[:10])
                raise line_error(batch, number, f'has no "text" key (it has: {keys})', _FIX)
            text = "" if fields["text"] is None else fields["text"]
            if not isinstance(text, str):
                raise line_error(batch, number, 'has a "text" that is not a string', _FIX)
            paragraphs = filter(None, map(str.strip, text.replace("\r", "\n").split("\n")))
            name = number if fields.get("id") is None else fields["id"]
            yield Document(str(name), str(fields.get("title") or ""), "\n".join(paragraphs))
