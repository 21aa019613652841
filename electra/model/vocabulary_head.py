"""From hidden states to the vocabulary: the true token's log-probability, and a sample."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from electra.model import noise
from electra.model.fusion import kernel, with_gradient
from electra.model.log_probs import BLOCK, logits_at, read_logits
from electra.model.options import CPU_CHUNK_LOGITS
from electra.runtime.loading import tf


class Prediction(NamedTuple):
    log_prob: tf.Tensor
    """Of the true token. The only field with a gradient."""
    best_log_prob: tf.Tensor
    sample: tf.Tensor


@with_gradient
def tied(table: tf.Tensor, *, dtype: tf.DType) -> Any:
    """The word table twice: for looking up rows, and in `dtype` for the logits.

    The rows' gradients are added into the logits'. TensorFlow would first make a whole table of
    each lookup's.
    """

    def gradient(of_rows: tf.IndexedSlices, of_logits: tf.Tensor) -> tf.Tensor:
        return _add_rows(of_logits, of_rows.indices, of_rows.values)

    return (table, tf.cast(table, dtype)), gradient


@kernel
def _add_rows(table: tf.Tensor, ids: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    return tf.tensor_scatter_nd_add(tf.cast(table, rows.dtype), ids[:, None], rows)


def predict_tokens(
    hidden: tf.Tensor,
    table: tf.Tensor,
    bias: tf.Tensor,
    tokens: tf.Tensor,
    keys: tf.Tensor,
    chunk_logits: int = CPU_CHUNK_LOGITS,
) -> Prediction:
    """`token_log_probs` of `[positions, width]` states, and a sample from the same logits."""
    vocab_size = table.shape[0]
    draws = _draws(keys, hidden.shape[0], math.ceil(vocab_size / BLOCK))
    log_prob, best_log_prob, sample = read_logits(
        _read_and_sample, hidden, table, bias, [tokens, *draws], chunk_logits
    )
    # Logits that have overflowed can pick the padding, which no embedding table holds.
    return Prediction(log_prob, best_log_prob, tf.minimum(sample, vocab_size - 1))


@kernel
def _draws(keys: tf.Tensor, positions: int, blocks: int) -> list[tf.Tensor]:
    """Drawing a block and then a token in it is exact, and needs far less noise than one draw."""
    return [
        noise.gumbel(noise.fork(keys, stream), [positions, choices])
        for stream, choices in enumerate((blocks, BLOCK))
    ]


@kernel
def _read_and_sample(
    products: tf.Tensor,
    bias: tf.Tensor,
    tokens: tf.Tensor,
    block_noise: tf.Tensor,
    token_noise: tf.Tensor,
) -> tuple[tf.Tensor, ...]:
    logits = tf.cast(products, tf.float32) + bias
    best = tf.reduce_max(logits, -1)
    odds = tf.exp(logits - best[:, None])
    block_odds = tf.reduce_sum(tf.reshape(odds, [odds.shape[0], -1, BLOCK]), -1)
    normaliser = best + tf.math.log(tf.reduce_sum(block_odds, -1))

    first = BLOCK * tf.argmax(tf.math.log(block_odds) + block_noise, -1, tf.int32)
    candidates = logits_at(products, bias, first[:, None] + tf.range(BLOCK))
    sample = first + tf.argmax(candidates + token_noise, -1, tf.int32)
    return normaliser, logits_at(products, bias, tokens) - normaliser, best - normaliser, sample
