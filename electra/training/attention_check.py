"""Trying cuDNN's attention beside the plain layer's, before a run relies on it."""

from __future__ import annotations

import timeit
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from data_prep.common.console import warn
from electra.config.hardware import Hardware
from electra.config.plan import Plan
from electra.distributed.process_group import SINGLE_PROCESS, ProcessGroup
from electra.model.fusion import compiled
from electra.model.layout import ATTENTION_PARTS
from electra.model.ops import cudnn_attention, packing_bias, padding_bias, plain_attention
from electra.planning import costs
from electra.planning.tasks import task_of
from electra.runtime.cuda import first_line
from electra.runtime.loading import tf
from electra.runtime.startup import DTYPES

COMPARED_ROWS = 4_096
"""Of each result. The matrices' gradients have fewer, and are sums over all the tokens."""
TIMED_RUNS = 6
"""A fixed number, since the compilation cache's keys count the tensors made before a trace."""


def use_fused_attention(
    plan: Plan,
    hardware: Hardware,
    micro_batches: Sequence[int],
    group: ProcessGroup = SINGLE_PROCESS,
) -> bool:
    """Where it can serve this plan, and the user insists or it proves right and faster."""
    problem, is_possible = None, costs.fuses_attention(plan, hardware)
    if group.any(not is_possible):
        return False
    if not hardware.fused_attention:
        problem = compare(shapes_of(plan, micro_batches), tf.as_dtype(DTYPES[hardware.precision]))
    if fails := group.any(bool(problem)):
        problem = problem or "failed its check on another worker"
        warn(f"cuDNN's fused attention {problem}, so this run uses plain attention.")
    return not fails


def shapes_of(plan: Plan, micro_batches: Sequence[int]) -> list[Shape]:
    """cuDNN picks its kernel by the length and the head's size. Each pair of them is tried."""
    shapes = {
        (phase.seq_len, each.width // each.heads): Shape(
            rows, phase.seq_len, each.heads, each.width, not task_of(plan).has_one_text_a_row
        )
        for phase, rows in zip(plan.phases, micro_batches, strict=True)
        for each in task_of(plan).networks().values()
    }
    return list(shapes.values())


def compare(shapes: Sequence[Shape], dtype: tf.DType) -> str | None:
    """What speaks against fused attention, if anything does."""
    on_host = random_inputs(shapes, dtype.as_numpy_dtype)
    try:
        inputs = tf.nest.map_structure(tf.constant, on_host)
        fused, fused_seconds = _run(cudnn_attention, shapes, inputs)
        plain, plain_seconds = _run(plain_attention, shapes, inputs)
    except tf.errors.OpError as error:
        return f"could not be checked ({first_line(error)})"
    if not agree(shapes, on_host, fused, plain):
        return "does not give the plain layer's values and gradients"
    slowdown = fused_seconds / plain_seconds - 1
    return f"is {slowdown:.0%} slower" if slowdown > 0 else None


def values_and_gradients(
    attention: Any, shapes: Sequence[Shape], inputs: Sequence[dict[str, tf.Tensor]]
) -> list[tf.Tensor]:
    """For each shape: the output, and the gradients of the input and of the three matrices."""
    results = []
    for shape, given in zip(shapes, inputs, strict=True):
        places, lengths = tf.range(shape.seq_len, dtype=tf.float32), given["lengths"][:, None]
        is_real = (places < lengths) | shape.is_packed
        texts = places // tf.maximum(lengths, 1.0)
        bias = packing_bias(texts) if shape.is_packed else padding_bias(is_real)
        sources = [given["hidden"], *(given[f"{part}.weight"] for part in ATTENTION_PARTS)]
        with tf.GradientTape() as tape:
            tape.watch(sources)
            outputs = attention(given["hidden"], given, shape.heads, bias)
        # As in a loss, padding weighs nothing, though it must be finite.
        weight = tf.cast(tf.reshape(is_real, [-1, 1]), given["hidden"].dtype)
        upstream = [weight * given["upstream"], tf.zeros_like(outputs[1])]
        results += [weight * outputs[0], *tape.gradient(outputs, sources, upstream)]
    return results


def _run(attention: Any, shapes: Sequence[Shape], inputs: Any) -> tuple[list[np.ndarray], float]:
    """The results are a later run's, when memory that cuDNN left unwritten is no longer zero."""
    program = compiled(partial(values_and_gradients, attention, shapes))
    seconds = min(timeit.repeat(lambda: program(inputs)[-1].numpy(), repeat=TIMED_RUNS, number=1))
    return [each[:COMPARED_ROWS].numpy() for each in program(inputs)], seconds


TOLERANCE = 0.03
"""Of an array's norm. Rounding to bfloat16 accounts for about a quarter of that."""
DISTINCT_VALUES = 1_000_003
"""Drawing every value would take seconds. A prime, so that no two rows are alike."""


class Shape(NamedTuple):
    rows: int
    seq_len: int
    heads: int
    width: int
    is_packed: bool = False
    """Whether a row's first text is followed by more of its length, in place of padding."""


def random_inputs(shapes: Sequence[Shape], dtype: Any) -> list[dict[str, np.ndarray]]:
    """Rows are full, padded to any length, or empty, as the spare rows of a micro-batch are."""
    random = np.random.default_rng(0)

    def normal(*shape: int, deviation: float = 1.0, dtype: Any = dtype) -> np.ndarray:
        values = random.normal(0, deviation, min(DISTINCT_VALUES, int(np.prod(shape))))
        return np.resize(values.astype(dtype), shape)

    inputs = []
    for rows, seq_len, _, width, _ in shapes:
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
    """What attention should give for the first row's first text, by NumPy alone."""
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
