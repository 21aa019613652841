"""The rows of a Parquet or an Arrow file, as `datasets` and pandas write them."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from data_prep.common.errors import UserError
from data_prep.readers.arrow import ArrowReader
from data_prep.readers.parquet import ParquetReader
from data_prep.sources import Source
from electra.task_files.lines import check_size


@dataclass(frozen=True)
class ArrowRows:
    name: str
    columns: tuple[str, ...]
    rows: list[tuple[Any, ...]]
    class_names: dict[str, tuple[str, ...]]


def read_arrow(source: Source) -> ArrowRows | None:
    """None for a file of another format."""
    reader = ParquetReader.recognize(source, "") or ArrowReader.recognize(source, "")
    if not reader:
        if source.suffix == ".parquet":
            raise UserError(
                f"{source.name} is not Parquet, or is only a pointer of Git LFS. Get a whole copy."
            )
        return None
    rows: list[tuple[Any, ...]] = []
    size, schema = 0, None
    for batch in reader.whole_batches(source):
        size, schema = size + batch.nbytes, batch.schema
        check_size(source.name, size)
        rows += zip(*(column.to_pylist() for column in batch.columns), strict=True)
    if not schema:
        return ArrowRows(source.name, (), [], {})
    return ArrowRows(source.name, tuple(schema.names), rows, _class_names(schema.metadata or {}))


def _class_names(metadata: dict[bytes, bytes]) -> dict[str, tuple[str, ...]]:
    """`datasets` stores a `ClassLabel` as ids, and notes their names, also inside a list."""
    found = {}
    with suppress(KeyError, ValueError, TypeError, AttributeError, IndexError, RecursionError):
        for column, feature in json.loads(metadata[b"huggingface"])["info"]["features"].items():
            item = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
            if isinstance(item, dict) and item.get("_type") == "ClassLabel":
                found[column] = tuple(map(str, item["names"]))
    return found
