"""The operations that the encoder is made of, in TensorFlow.

States are `[rows × length, width]`, so that every dense layer is one matrix product. The products
run in the compute type; layer norm and softmax run in float32.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from electra.model import float8, kernels, layout
from electra.model.cudnn_attention import attend
from electra.model.layout import ATTENTION_PARTS, Weights
from electra.runtime.loading import tf

PADDING_SCORE = -1e9

bias_gelu = kernels.bias_gelu
norm_dropout = kernels.norm_dropout
dropout_add_norm = kernels.dropout_add_norm


def padding_bias(attention_mask: tf.Tensor) -> tf.Tensor:
    """What to add to the attention scores, so that no token sees padding."""
    return tf.where(attention_mask[:, None, :], 0.0, PADDING_SCORE)[:, None]


def packing_bias(example_ids: tf.Tensor) -> tf.Tensor:
    """The same, so that a token sees only its own example."""
    return tf.where(example_ids[:, None] == example_ids[:, :, None], 0.0, PADDING_SCORE)[:, None]


def embedding_sum(
    weights: Weights, ids: tf.Tensor, token_type_ids: tf.Tensor, positions: tf.Tensor | None
) -> tf.Tensor:
    """Without `positions`, each row counts from 0."""
    table = weights[layout.POSITIONS]
    by_position = table[: dimensions(ids)[1]] if positions is None else tf.gather(table, positions)
    # A gather's gradient would have all of a GPU's threads add to the same two rows.
    first, second = tf.unstack(weights[layout.SEGMENT_TABLE])
    # Flat, since XLA would transpose the rows that a gather in two dimensions gives.
    by_segment = tf.where(tf.reshape(token_type_ids, [-1, 1]) > 0, second, first)
    words = tf.gather(weights[layout.WORD_EMBEDDINGS], tf.reshape(ids, [-1]))
    size = table.shape[1]
    by_position = tf.reshape(tf.broadcast_to(by_position, [*dimensions(ids), size]), [-1, size])
    return words + by_segment + by_position


def dense(inputs: tf.Tensor, weights: Weights, name: str, dtype: tf.DType | str) -> tf.Tensor:
    product = linear(tf.cast(inputs, dtype), weights, [name])
    return tf.nn.bias_add(product, tf.cast(weights[f"{name}.bias"], dtype))


def tanh(inputs: tf.Tensor) -> tf.Tensor:
    return tf.tanh(inputs)


def linear(
    inputs: tf.Tensor, weights: Weights, parts: Sequence[str], in_float8: bool = False
) -> tf.Tensor:
    matrix, *others = (tf.cast(weights[f"{part}.weight"], inputs.dtype) for part in parts)
    if others:
        matrix = kernels.stacked(matrix, *others)
    if in_float8:
        return float8.product(inputs, matrix)
    return tf.matmul(inputs, matrix, transpose_b=True)


def dimensions(values: tf.Tensor) -> list[Any]:
    """Numbers where they are known, as in training. A SavedModel takes any shape."""
    return [size or tf.shape(values)[axis] for axis, size in enumerate(values.shape)]


def plain_attention(
    hidden: tf.Tensor,
    weights: Weights,
    heads: int,
    attention_bias: tf.Tensor,
    keys: tf.Tensor = None,
    dropout: float = 0.0,
    in_float8: bool = False,
) -> tuple[tf.Tensor, tf.Tensor]:
    """The heads' outputs side by side, and `hidden` for the residual connection."""
    length = dimensions(attention_bias)[-1]
    query, key, value = kernels.split_heads(
        linear(hidden, weights, ATTENTION_PARTS, in_float8),
        *(weights[f"{part}.bias"] for part in ATTENTION_PARTS),
        length=length,
        heads=heads,
    )
    attention = kernels.softmax_dropout(
        tf.matmul(query, key, transpose_b=True),
        scale=query.shape[-1] ** -0.5,
        attention_bias=attention_bias,
        keys=keys,
        dropout_rate=dropout,
    )
    return kernels.join_heads(tf.matmul(attention, value), length=length), hidden


def cudnn_attention(
    hidden: tf.Tensor,
    weights: Weights,
    heads: int,
    attention_bias: tf.Tensor,
    in_float8: bool = False,
) -> tuple[tf.Tensor, tf.Tensor]:
    """The same without dropout. A row holds several texts, or one that ends in padding.

    Two biases are left out, which saves passes over memory. The key's adds the same to all of a
    query's scores, and changes nothing. The value's is for the caller to add to the result.
    """
    residual, *inputs = kernels.shared(hidden, users=1 + len(ATTENTION_PARTS))
    # Three products, since cuDNN takes three whole arrays, and cutting one apart would copy it.
    query, key, value = (
        linear(each, weights, [part], in_float8)
        for each, part in zip(inputs, ATTENTION_PARTS, strict=True)
    )
    query = kernels.add_bias(query, weights["attention.self.query.bias"])
    return attend(query, key, value, attention_bias=attention_bias, heads=heads), residual
