"""The objects in JSON lines or in a JSON array, each with its place in the file."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

from data_prep.common.errors import UserError
from electra.task_files.lines import Lines, shown

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")

_OPENING = re.compile(r'\s*(\[\s*)?\{\s*"')
_NEXT_VALUE = re.compile(r"[^\s,]")


def is_json(file: Lines) -> bool:
    head = "".join(islice(filter(str.strip, file.lines), 3))
    return file.suffix in JSON_SUFFIXES or bool(_OPENING.match(head))


def read_objects(file: Lines) -> list[tuple[int, int | None, dict[str, Any]]]:
    """Each object's line, its number in the array if the line does not find it, and itself."""
    values = list(_values(file))
    # SQuAD and Hugging Face's examples wrap the array in an object.
    only = values[0][1] if len(values) == 1 else None
    if isinstance(only, dict) and isinstance(only.get("data"), list):
        values = [(values[0][0], each) for each in only["data"]]
    share_lines = len({line for line, _ in values}) < len(values)
    objects = []
    for number, (line, value) in enumerate(values, start=1):
        item = number if share_lines else None
        if not isinstance(value, dict):
            raise UserError(
                f"{place(file.name, line, item)} is {shown(value)}, not a JSON object. "
                'Write each example as {"name": value, ...}.'
            )
        objects.append((line, item, value))
    return objects


def place(name: str, line: int, item: int | None) -> str:
    if item is None:
        return f"Line {line} of {name}"
    return f"Item {item} of the array at line {line} of {name}"


def _values(file: Lines) -> Iterator[tuple[int, Any]]:
    """One value at a time, since a parsed array no longer knows its lines."""
    text = "\n".join(file.lines)
    # Not strict: a tab typed inside a string can only mean a tab.
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats, strict=False)
    in_array, line, counted, at = False, 1, 0, 0
    while found := _NEXT_VALUE.search(text, at):
        at = found.start()
        if text[at] == ("]" if in_array else "["):
            in_array, at = not in_array, at + 1
            continue
        line, counted = line + text.count("\n", counted, at), at
        try:
            value, at = decoder.raw_decode(text, at)
        except json.JSONDecodeError as error:
            raise _syntax_error(file, line, error) from None
        except RecursionError:
            raise UserError(
                f"Line {line} of {file.name} starts JSON that is nested too deeply. "
                "Give flat objects, or SQuAD's layout."
            ) from None
        except ValueError as error:
            raise UserError(
                f"Line {line} of {file.name} starts JSON that cannot be read: "
                f"{str(error).partition(';')[0]}. Fix it."
            ) from None
        yield line, value
    if in_array:
        raise UserError(
            f"{file.name} ends at line {len(file.lines)} with its JSON array open. "
            "Get a whole copy, or add the closing ]."
        )


def _syntax_error(file: Lines, start: int, error: json.JSONDecodeError) -> UserError:
    # A line that breaks off is only noticed on the next, so both are named.
    begun = f", in the value that starts on line {start}" if start != error.lineno else ""
    return UserError(
        f"Line {error.lineno} of {file.name} is not valid JSON at column {error.colno}{begun}: "
        f"{error.msg.removesuffix(' at')}. Fix it, or get a whole copy if it was cut short."
    )


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"an object has the key {shown(key)} twice")
    return members
