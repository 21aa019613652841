"""What the formats with columns share: a document is a row."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

from data_prep.common.errors import UserError
from data_prep.readers import lines
from data_prep.readers.base import Batch, Document, Reader
from data_prep.readers.columns import BadRow, Columns
from data_prep.sources import Source

Row = tuple[int, Any, Any, Sequence[Any]]
"""Its number in messages, its id, its title, and the values of the text's columns."""

_ROW_BYTES = 32
"""What a row costs besides its text, so that a batch of empty rows also ends."""


class TableReader(Reader):
    """A batch's content is a list of rows."""

    unit = "Row"
    columns: Columns

    @abstractmethod
    def rows(self, source: Source) -> Iterator[Row]:
        """It calls `use` before the first row."""

    def use(self, columns: Columns) -> None:
        self.columns = columns
        self.missing_keys = columns.missing
        self.description = f"{self.description}, {columns}"

    def cut(self, source: Source) -> Iterator[Batch]:
        rows, size = [], 0
        for row in self.rows(source):
            length = sum(map(_length, row[3]))
            if length > lines.MAX_DOCUMENT_BYTES:
                raise self.too_long(source.name, row[0])
            rows.append(row)
            size += length + _ROW_BYTES
            if size >= self.batch_bytes:
                yield Batch(self, source.name, rows, size)
                rows, size = [], 0
        yield Batch(self, source.name, rows, size)

    def parse(self, batch: Batch) -> Iterator[Document]:
        for number, name, title, values in batch.content:
            try:
                text = self.columns.join(values)
            except BadRow as fault:
                raise self.error(batch.source, number, *fault.args) from None
            yield Document(str(number if name in (None, "") else name), str(title or ""), text)

    def error(self, name: str, number: int, problem: str, fix: str) -> UserError:
        return UserError(f"{self.unit} {number:,} of {name} {problem}. {fix}")

    def too_long(self, name: str, number: int) -> UserError:
        problem = f"is over {lines.MAX_DOCUMENT_BYTES >> 20} MB"
        return self.error(name, number, problem, "Split it into shorter documents.")


def _length(value: Any) -> int:
    if isinstance(value, str | bytes):
        return len(value)
    if isinstance(value, list):
        return sum(len(each) for each in value if isinstance(each, str))
    return 0
