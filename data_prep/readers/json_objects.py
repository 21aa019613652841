"""JSON objects as the rows of a table, though each may have keys of its own."""

from collections.abc import Sequence
from typing import Any

from data_prep.readers.columns import BadRow, Columns, choose_columns, flatten, fold, listing


def choose_keys(name: str, sample: Sequence[dict[str, Any]], wanted: Sequence[str]) -> Columns:
    rows = list(map(flatten, sample))
    keys = dict.fromkeys(key for row in rows for key in row)
    return choose_columns(name, keys, rows, wanted, "key")


def pick(given: dict[str, Any], columns: Columns, wanted: Sequence[str]) -> tuple[Any, Any, list]:
    """An object's id, its title, and the values that make its text."""
    keys = wanted or columns.text
    flat = flatten(given) if any("." in key for key in keys) else given
    fields = {fold(key): value for key, value in flat.items()} | flat
    found = [key if key in fields else fold(key) for key in keys]
    if not (values := [fields[key] for key in dict.fromkeys(found) if key in fields]):
        raise BadRow(
            f"has no {listing(keys, ' or ')} key (it has: {listing(given, quote='')})",
            "Give --text-key every key that holds text in this file, or delete the object.",
        )
    return fields.get("id"), fields.get("title"), values
