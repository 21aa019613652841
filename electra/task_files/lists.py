"""A cell that holds a list, as JSON has it or as a program printed it into a CSV."""

import ast
import re
from typing import Any

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""


def as_list(cell: Any) -> list[Any] | None:
    """From a list, or from `['a', 'b']`, `[a, b]` or NumPy's `['a' 'b']` and `[1 2]`."""
    if isinstance(cell, list):
        return cell
    if not (isinstance(cell, str) and (text := cell.strip())[:1] + text[-1:] == "[]"):
        return None
    inside = text[1:-1].strip()
    if re.fullmatch(rf"(?:(?:{_QUOTED})[\s,]*+)*+", inside):
        try:
            return [ast.literal_eval(item) for item in re.findall(_QUOTED, inside)]
        except (SyntaxError, ValueError):
            return None
    if re.fullmatch(r"[-\d.\s]+", inside):
        return inside.split()
    # A single word in brackets, such as [deleted], is more likely a text than a list.
    return inside.split(",") if "," in inside else None
