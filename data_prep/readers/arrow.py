"""Arrow's files and streams, as `datasets` and Feather write them. pyarrow is slow to import."""

import errno
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count, repeat
from typing import IO, Any, Self

from data_prep.common.errors import UserError
from data_prep.readers.columns import SAMPLE_ROWS, choose_columns, find, listing
from data_prep.readers.table import Row, TableReader
from data_prep.sources import Source

ROWS_AT_A_TIME = 256

Scan = Callable[[list[str]], Iterator[Any]]
"""Record batches that have at least these columns, from the file's start."""

_FILE, _STREAM = b"ARROW1\0\0", b"\xff\xff\xff\xff"


class ArrowReader(TableReader):
    description = "Arrow"

    @classmethod
    def recognize(cls, source: Source, convention: str) -> Self | None:
        return cls() if source.magic.startswith((_FILE, _STREAM)) else None

    def open(self, file: IO[bytes], source: Source) -> tuple[Any, Scan]:
        """The schema, and a way to read the rows."""
        from pyarrow import ipc

        def opened() -> Any:
            file.seek(0)
            is_stream = source.magic.startswith(_STREAM)
            options = ipc.IpcReadOptions(use_threads=False)
            return (ipc.open_stream if is_stream else ipc.open_file)(file, options=options)

        def scan(columns: list[str]) -> Iterator[Any]:
            batches = reader = opened()
            if isinstance(reader, ipc.RecordBatchFileReader):
                batches = map(reader.get_batch, range(reader.num_record_batches))
            for batch in batches:
                batch.validate(full=True)  # Offsets in a damaged file could point anywhere.
                for start in range(0, len(batch), ROWS_AT_A_TIME):
                    yield batch.slice(start, ROWS_AT_A_TIME)

        return opened().schema, scan

    def rows(self, source: Source) -> Iterator[Row]:
        with source.open_binary() as file, _faults(source.name, self.description):
            schema, scan = self.open(file, source)
            if not any(map(len, scan(schema.names[:1]))):
                return  # Spark writes parts with no rows, in which no column can be told for text.
            self._choose(source.name, _leaves(schema), scan)
            text, labels = self.columns.text, [self.columns.id, self.columns.title]
            number = 1
            for batch in scan(list(dict.fromkeys([*text, *filter(None, labels)]))):
                ids, titles = (_values(batch, name) if name else repeat(None) for name in labels)
                values = zip(*(_undecoded(_column(batch, name)) for name in text), strict=True)
                yield from zip(count(number), ids, titles, values)
                number += len(batch)
                source.consumed = max(source.consumed, file.tell())

    def whole_rows(self, source: Source) -> Iterator[list[dict[str, Any]]]:
        """Some rows at a time, with every column."""
        yield from (batch.to_pylist() for batch in self.whole_batches(source))

    def whole_batches(self, source: Source) -> Iterator[Any]:
        with source.open_binary() as file, _faults(source.name, self.description):
            schema, scan = self.open(file, source)
            for batch in scan(schema.names):
                batch.validate(full=True)
                yield batch.replace_schema_metadata(schema.metadata)

    def _choose(self, name: str, types: dict[str, Any], scan: Scan) -> None:
        sample: list[dict[str, Any]] = []
        strings = [column for column, kind in types.items() if _is_string(kind)]
        if strings and not any(find(key, types) for key in self.text_keys or ["text"]):
            for batch in scan(strings):
                rows = zip(*(_values(batch, column) for column in strings), strict=True)
                sample += (dict(zip(strings, row, strict=True)) for row in rows)
                if len(sample) >= SAMPLE_ROWS:
                    break
        self.use(choose_columns(name, types, sample[:SAMPLE_ROWS], self.text_keys))
        for column in self.columns.text:
            if str(types[column]) != "null" and not _is_string(types[column], in_lists=True):
                raise UserError(
                    f"The column {listing([column])} of {name} holds {types[column]}, not text. "
                    f"Give --text-key one that holds text: {listing(strings) or 'it has none'}."
                )


def _leaves(fields: Any, prefix: str = "") -> dict[str, Any]:
    """Each column's type, with `a.b` for the field b of a struct a."""
    from pyarrow import types

    leaves = {}
    for field in fields:
        if types.is_struct(field.type):
            leaves.update(_leaves(field.type, f"{prefix}{field.name}."))
        else:
            leaves.setdefault(prefix + field.name, field.type)
    return leaves


def _is_string(kind: Any, in_lists: bool = False) -> bool:
    if str(kind).startswith("dictionary") or (in_lists and "list<" in str(kind)):
        kind = getattr(kind, "value_type", kind)
    return str(kind).removeprefix("large_").removesuffix("_view") in ("string", "binary")


def _values(batch: Any, column: str) -> list[Any]:
    return _column(batch, column).to_pylist()


def _undecoded(column: Any) -> list[Any]:
    """Strings as bytes, so that only the worker that gets them decodes them."""
    if str(column.type) in ("string", "large_string"):
        column = column.cast(str(column.type).replace("string", "binary"))
    return column.to_pylist()


def _column(batch: Any, column: str) -> Any:
    if column in batch.schema.names:
        return batch.column(batch.schema.names.index(column))
    from pyarrow import Table

    table = Table.from_batches([batch])
    while column not in table.schema.names and (flat := table.flatten()).schema != table.schema:
        table = flat
    return table.column(column)


@contextmanager
def _faults(name: str, kind: str) -> Iterator[None]:
    from pyarrow import ArrowException

    try:
        yield
    except UnicodeDecodeError:
        raise UserError(f"{name} has text that is not UTF-8. Get an intact copy.") from None
    except (ArrowException, OSError, KeyError, MemoryError) as error:
        if getattr(error, "errno", None) not in (None, errno.EINVAL):
            raise
        cause = "".join(filter(str.isprintable, str(error).partition("\n")[0][:200])).rstrip(". ")
        cause = cause or type(error).__name__
        raise UserError(
            f"{name} is cut short or damaged, and cannot be read as {kind} ({cause}). "
            "Get a whole copy."
        ) from None
