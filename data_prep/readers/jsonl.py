"""JSON lines: a document is the text of one object."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, Self

from data_prep.readers.base import AUTO, Batch, Document
from data_prep.readers.columns import SAMPLE_ROWS, BadRow, Columns
from data_prep.readers.json_objects import choose_keys, pick
from data_prep.readers.lines import LineReader, line_error, numbered_lines, text_head
from data_prep.readers.text import FILES
from data_prep.sources import Source

_OBJECT_ON_A_LINE = re.compile(rb'\{[ \t]*"[^"\n]*"[ \t]*:[^\n]*(?:\}[ \t]*\n|\Z)')
_FIX = 'Each line must be an object such as {"text": "..."}. Fix the line, or delete it.'


class JsonLinesReader(LineReader):
    description = "JSON lines"
    can_split_documents = False
    columns: Columns | None = None

    @classmethod
    def recognize(cls, source: Source, convention: str) -> Self | None:
        head = text_head(source)
        if _OBJECT_ON_A_LINE.match(head):
            return cls()
        # A broken first line is then an error, and not taken for prose.
        is_named = source.suffix in (".jsonl", ".ndjson", ".json") and convention in (AUTO, FILES)
        return cls() if is_named or (convention == AUTO and head.startswith(b'{"')) else None

    def cut(self, source: Source) -> Iterator[Batch]:
        for batch in super().cut(source):
            if not self.columns:
                self._choose_keys(batch)
            elif self.missing_keys:  # A rare key may first come after the sample.
                unseen = (key for key in self.missing_keys if not _has_key(batch.content, key))
                self.missing_keys = list(unseen)
            yield batch

    def parse(self, batch: Batch) -> Iterator[Document]:
        for number, given in self.objects(batch):
            assert self.columns
            try:
                name, title, values = pick(given, self.columns, self.text_keys)
                text = self.columns.join(values)
            except BadRow as fault:
                raise line_error(batch, number, *fault.args) from None
            yield Document(str(number if name is None else name), str(title or ""), text)

    def objects(self, batch: Batch) -> Iterator[tuple[int, dict[str, Any]]]:
        for number, line in numbered_lines(batch):
            if not line:
                continue
            try:
                given = json.loads(line, strict=False)
            except (ValueError, RecursionError):
                prose = " If the file is prose, give --documents lines." * (number == 1)
                raise line_error(batch, number, "is not valid JSON", _FIX + prose) from None
            if not isinstance(given, dict):
                raise line_error(batch, number, "is not a JSON object", _FIX)
            yield number, given

    def _choose_keys(self, batch: Batch) -> None:
        scratch = Batch(self, batch.source, batch.content, batch.size, batch.first_line)
        if sample := [given for _, given in islice(self.objects(scratch), SAMPLE_ROWS)]:
            self.columns = choose_keys(batch.source, sample, self.text_keys)
            self.description = f"{self.description}, {self.columns}"
            unseen = self.columns.missing
            self.missing_keys = [key for key in unseen if not _has_key(batch.content, key)]


def _has_key(content: bytes, key: str) -> bool:
    spellings = {json.dumps(key, ensure_ascii=escaped) for escaped in (True, False)}
    return any(f"{each}:".encode(errors="replace") in content for each in spellings)
