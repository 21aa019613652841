"""The texts in a batch's rows, and the two losses that teach [CLS] about its whole text."""

from __future__ import annotations

from typing import NamedTuple

from electra.data.masking import Batch
from electra.model import layout
from electra.model.encoder import Encoder
from electra.runtime.loading import tf

USUAL_SHARE_LOGIT = -1.7
HALF_WEIGHT_FREQUENCY = 1e-3
"""A token this frequent counts half as much as a rare one (Arora, Liang and Ma, 2017)."""


class Texts:
    """Which of its row's texts each token is in. Padding goes with the last one."""

    def __init__(self, batch: Batch) -> None:
        self.batch, (rows, length) = batch, batch.ids.shape
        self._row_starts, places = length * tf.range(rows)[:, None], tf.range(length)
        has_begun = batch.starts[:, :, None] <= places
        self.numbers = tf.reduce_sum(tf.cast(has_begun, tf.int32), 1) - 1
        self.places = places - tf.gather(batch.starts, self.numbers, batch_dims=1)
        self.members = tf.one_hot(self.numbers, batch.starts.shape[1], axis=1)
        """`[rows, texts, length]`"""
        self.cls_indices = self.flat_indices(tf.minimum(batch.starts, length - 1))

    def flat_indices(self, positions: tf.Tensor) -> tf.Tensor:
        """Where each row's `positions` are among the encoder's states."""
        return tf.reshape(positions + self._row_starts, [-1])

    def encode(self, encoder: Encoder, ids: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
        """Each text gets the states that it would have alone."""
        segments, is_real = self.batch.token_type_ids, self.batch.token_weights > 0
        if self.batch.starts.shape[1] == 1:
            return encoder(ids, segments, is_real, keys)
        return encoder.packed(ids, segments, self.places, tf.where(is_real, self.numbers, -1), keys)

    def sums(self, values: tf.Tensor) -> tf.Tensor:
        """From `[rows, length]` to `[rows, texts]`."""
        return tf.reduce_sum(self.members * values[:, None], 2)


class Seen(NamedTuple):
    """What the discriminator read, and made of it."""

    texts: Texts
    ids: tf.Tensor
    weights: tf.Tensor
    """Zero on padding and on hidden tokens."""
    states: tf.Tensor
    log_counts: tf.Tensor
    """Of the vocabulary's tokens in the corpus."""

    @property
    def word_weights(self) -> tf.Tensor:
        """Zero on [CLS] too."""
        return tf.where(self.texts.places > 0, self.weights, 0.0)


def match_loss(discriminator: Encoder, seen: Seen, temperature: float) -> tf.Tensor:
    """Each token says whether the other segment has it too, and [CLS] says what share does.

    Detection alone never asks a model to compare two texts, as tasks on pairs do.
    """
    texts, weights = seen.texts, seen.word_weights
    # One number for each token, text and segment, so that one comparison finds the matches.
    own = 2 * (seen.ids * texts.members.shape[1] + texts.numbers)
    segments = texts.batch.token_type_ids
    offered = tf.where(seen.weights > 0, own + 1 - segments, -1)
    matched = tf.reduce_any((own + segments)[:, :, None] == offered[:, None], -1)
    matched = tf.cast(matched, tf.float32)
    # Rare words say more about what two texts have in common.
    surprisal = tf.gather(-tf.nn.log_softmax(seen.log_counts), seen.ids) * weights
    shares = tf.math.divide_no_nan(texts.sums(matched * surprisal), texts.sums(surprisal))

    logits = tf.cast(discriminator.dense(layout.MATCH_HEAD, seen.states), tf.float32)
    # Shares vary little. Divided like this, they have to move [CLS] far enough to be read.
    of_shares = tf.reshape(tf.gather(logits, texts.cls_indices), shares.shape)
    of_shares = USUAL_SHARE_LOGIT + (of_shares - USUAL_SHARE_LOGIT) / temperature
    error = tf.nn.sigmoid_cross_entropy_with_logits
    by_text = texts.sums(error(matched, tf.reshape(logits, matched.shape)) * weights)
    # [CLS] weighs as much as all the rest of its text.
    by_text += error(shares, of_shares) * texts.sums(weights)
    if shares.shape[1] > 1:  # Most short texts are single, and their answer is known already.
        by_text *= tf.sign(texts.sums(tf.cast(segments, tf.float32)))
    return tf.reduce_sum(by_text)


def summed_words(
    table: tf.Tensor, ids: tf.Tensor, weights: tf.Tensor, log_counts: tf.Tensor
) -> tf.Tensor:
    """Sums of word embeddings, by `[rows, texts, length]` weights. Rare words count most."""
    frequencies = tf.nn.softmax(log_counts)
    importance = HALF_WEIGHT_FREQUENCY / (HALF_WEIGHT_FREQUENCY + frequencies)
    # Without the corpus's mean taken off, one constant vector would do for all texts.
    of_corpus = frequencies * importance
    usual = tf.matmul(of_corpus[None] / tf.reduce_sum(of_corpus), table)
    return tf.matmul(tf.gather(importance, ids)[:, None] * weights, tf.gather(table, ids) - usual)


def summary_loss(discriminator: Encoder, seen: Seen, table: tf.Tensor) -> tf.Tensor:
    """1 - the cosine of each text's summary and the mean embedding of its tokens.

    Neither masks nor detection train [CLS], which is what a classifier reads.
    """
    texts = seen.texts
    words = texts.members * tf.sign(seen.word_weights)[:, None]
    targets = summed_words(table, seen.ids, words, seen.log_counts)
    summaries = discriminator.dense(layout.SUMMARY_HEAD, tf.gather(seen.states, texts.cls_indices))
    summaries = tf.reshape(tf.cast(summaries, tf.float32), targets.shape)
    cosines = tf.reduce_sum(
        tf.math.l2_normalize(summaries, 2) * tf.math.l2_normalize(targets, 2), 2
    )
    return tf.reduce_sum((1 - cosines) * texts.sums(seen.weights))
