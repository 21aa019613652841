"""Trying cuDNN's attention beside the plain layer's, before a run relies on it."""

from __future__ import annotations

import timeit
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from data_prep.common.console import warn
from electra.config.hardware import Hardware
from electra.config.plan import Plan
from electra.distributed.process_group import SINGLE_PROCESS, ProcessGroup
from electra.model.encoder import PADDING_SCORE
from electra.model.fusion import compiled
from electra.model.layer import cudnn_attention, plain_attention
from electra.model.layout import ATTENTION_PARTS
from electra.planning import costs
from electra.runtime.cuda import first_line
from electra.runtime.loading import tf
from electra.runtime.startup import DTYPES
from electra.tasks.registry import task_of
from electra.training.attention_cases import Shape, agree, random_inputs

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
            rows, phase.seq_len, each.heads, each.width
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
        is_real = tf.range(shape.seq_len, dtype=tf.float32) < given["lengths"][:, None]
        padding = tf.where(is_real, 0.0, PADDING_SCORE)[:, None, None]
        sources = [given["hidden"], *(given[f"{part}.weight"] for part in ATTENTION_PARTS)]
        with tf.GradientTape() as tape:
            tape.watch(sources)
            outputs = attention(given["hidden"], given, shape.heads, padding)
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
