"""The inputs on which two kinds of attention are compared, and what counts as the same result."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from electra.model.layout import ATTENTION_PARTS

TOLERANCE = 0.03
"""Of an array's norm. Rounding to bfloat16 accounts for about a quarter of that."""
DISTINCT_VALUES = 1_000_003
"""Drawing every value would take seconds. A prime, so that no two rows are alike."""


class Shape(NamedTuple):
    rows: int
    seq_len: int
    heads: int
    width: int


def random_inputs(shapes: Sequence[Shape], dtype: Any) -> list[dict[str, np.ndarray]]:
    """Rows are full, padded to any length, or empty, as the spare rows of a micro-batch are."""
    random = np.random.default_rng(0)

    def normal(*shape: int, deviation: float = 1.0, dtype: Any = dtype) -> np.ndarray:
        values = random.normal(0, deviation, min(DISTINCT_VALUES, int(np.prod(shape))))
        return np.resize(values.astype(dtype), shape)

    inputs = []
    for rows, seq_len, _, width in shapes:
        lengths = [seq_len // 2, seq_len, 0, *random.integers(1, seq_len, rows)][:rows]
        each = {"lengths": np.array(lengths, np.float32)}
        each |= {name: normal(rows * seq_len, width) for name in ("hidden", "upstream")}
        for part in ATTENTION_PARTS:
            each[f"{part}.weight"] = normal(width, width, deviation=width**-0.5)
            each[f"{part}.bias"] = normal(width, deviation=0.1, dtype=np.float32)
        each["attention.self.value.bias"][:] = 0  # Fused attention leaves it to the layer.
        inputs.append(each)
    return inputs


def first_output(shape: Shape, given: Mapping[str, np.ndarray]) -> np.ndarray:
    """What attention should give for the first row's real tokens, by NumPy alone."""
    length, size = int(given["lengths"][0]), shape.width // shape.heads
    hidden = given["hidden"][:length].astype(np.float32)
    query, key, value = (
        (hidden @ given[f"{part}.weight"].astype(np.float32).T + given[f"{part}.bias"])
        .reshape(length, shape.heads, size)
        .swapaxes(0, 1)
        for part in ATTENTION_PARTS
    )
    odds = np.exp(query @ key.swapaxes(1, 2) / size**0.5)
    return (odds / odds.sum(-1, keepdims=True) @ value).swapaxes(0, 1).reshape(length, -1)


def agree(
    shapes: Sequence[Shape], inputs: Sequence[Any], fused: Sequence[Any], plain: Sequence[Any]
) -> bool:
    """Whether the results match each other, and NumPy's too, as two failures alike would not."""
    expected = map(first_output, shapes, inputs)
    outputs = zip(fused[:: len(fused) // len(shapes)], expected, strict=True)
    return all(map(is_close, fused, plain)) and all(is_close(a[: len(b)], b) for a, b in outputs)


def is_close(found: np.ndarray, expected: np.ndarray) -> bool:
    """Never so for arrays that are not finite, or all zero."""
    found, expected = found.astype(np.float32), expected.astype(np.float32)
    with np.errstate(all="ignore"):
        return bool(np.linalg.norm(found - expected) / np.linalg.norm(expected) < TOLERANCE)
