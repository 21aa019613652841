"""One Transformer layer, as a function of its input and its weights."""

from typing import Any

import tensorflow as tf

from electra.model import float8, kernels
from electra.model.fusion import recomputed, repeated
from electra.model.layout import Weights
from electra.model.tactics import IN_FORCE

ATTENTION_PARTS = ("attention.self.query", "attention.self.key", "attention.self.value")
PARTS = (
    *ATTENTION_PARTS,
    "attention.output.dense",
    "attention.output.LayerNorm",
    "intermediate.dense",
    "output.dense",
    "output.LayerNorm",
)
WEIGHT_NAMES = tuple(f"{part}.{kind}" for part in PARTS for kind in ("weight", "bias"))


def run_layer(
    hidden: tf.Tensor,
    weights: Weights,
    name: str,
    heads: int,
    padding: tf.Tensor,
    keys: tf.Tensor,
    rate: float,
) -> tf.Tensor:
    """`padding` is added to the attention scores, and `[3, rows]` keys seed the three dropouts."""
    tactics = IN_FORCE.get()
    return (_recomputing if tactics.recompute else _keeping)(
        hidden,
        *(weights[f"{name}.{each}"] for each in WEIGHT_NAMES),
        heads=heads,
        padding=padding,
        keys=keys,
        rate=rate,
        in_float8=tactics.float8,
    )


def dimensions(values: tf.Tensor) -> list[Any]:
    """Numbers where they are known, as in training. A SavedModel takes any shape."""
    return [size or tf.shape(values)[axis] for axis, size in enumerate(values.shape)]


def _layer(
    hidden: tf.Tensor,
    *tensors: tf.Tensor,
    heads: int,
    padding: tf.Tensor,
    keys: tf.Tensor,
    rate: float,
    in_float8: bool,
) -> tf.Tensor:
    weights = dict(zip(WEIGHT_NAMES, tensors, strict=True))

    def product(inputs: tf.Tensor, *parts: str) -> tf.Tensor:
        matrix, *others = (tf.cast(weights[f"{part}.weight"], inputs.dtype) for part in parts)
        if others:
            matrix = kernels.stacked(matrix, *others)
        if in_float8:
            return float8.product(inputs, matrix)
        return tf.matmul(inputs, matrix, transpose_b=True)

    def add(part: str, inputs: tf.Tensor, residual: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
        return kernels.dropout_add_norm(
            product(inputs, f"{part}.dense"),
            weights[f"{part}.dense.bias"],
            residual,
            weights[f"{part}.LayerNorm.weight"],
            weights[f"{part}.LayerNorm.bias"],
            keys=keys,
            rate=rate,
        )

    # Unused keys would only make XLA compile anew for each number of rows.
    attention_keys, first_keys, second_keys = tf.unstack(keys) if rate else [None] * 3
    length = dimensions(padding)[-1]
    query, key, value = kernels.split_heads(
        product(hidden, *ATTENTION_PARTS),
        *(weights[f"{part}.bias"] for part in ATTENTION_PARTS),
        length=length,
        heads=heads,
    )
    attention = kernels.softmax_dropout(
        tf.matmul(query, key, transpose_b=True),
        scale=query.shape[-1] ** -0.5,
        padding=padding,
        keys=attention_keys,
        rate=rate,
    )
    context = kernels.join_heads(tf.matmul(attention, value), length=length)
    hidden = add("attention.output", context, hidden, first_keys)
    inner = product(hidden, "intermediate.dense")
    inner = kernels.bias_gelu(inner, weights["intermediate.dense.bias"])
    return add("output", inner, hidden, second_keys)


_keeping, _recomputing = repeated(_layer), recomputed(_layer)
