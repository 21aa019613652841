"""The summary loss. Neither masks nor detection train [CLS], which is what a classifier reads."""

from __future__ import annotations

import numpy as np

from electra.data.masking import Batch
from electra.model import layout
from electra.runtime.loading import tf

HEAD_RATE_GAINS = {
    f"generator.{layout.SUMMARY_HEAD}.{part}": np.array(4, np.float32)
    for part in ("weight", "bias")
}
"""The head is new. It must learn quickly, or the trained encoder would bend to fit it."""


def summary_loss(states: tf.Tensor, table: tf.Tensor, bias: tf.Tensor, batch: Batch) -> tf.Tensor:
    """The `states` of each row's [CLS] predict the tokens of its first text, in any order."""
    logits = tf.cast(tf.matmul(states, table, transpose_b=True), tf.float32) + bias
    log_probs = tf.gather(tf.nn.log_softmax(logits), batch.ids[:, 1:], batch_dims=1)
    is_first = tf.cast(batch.token_type_ids[:, 1:] == 0, tf.float32) * batch.token_weights[:, 1:]
    means = tf.math.divide_no_nan(
        tf.reduce_sum(log_probs * is_first, 1), tf.reduce_sum(is_first, 1)
    )
    return -tf.reduce_sum(means * tf.reduce_sum(batch.token_weights, 1))
