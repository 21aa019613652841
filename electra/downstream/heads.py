"""What fine-tuning puts on the encoder: each head's loss, and its predictions."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from electra.config.plan import FinetuneConfig
from electra.config.schema import Recipe
from electra.data.packing import Packed
from electra.model import layout, noise
from electra.model.encoder import Encoder
from electra.model.layout import Network, Weights

RULED_OUT = -1e9
NO_ANSWER_WEIGHT = 0.5
_ENCODER, _BEFORE_HEAD, _WITHIN_HEAD = range(3)


class LossOutput(NamedTuple):
    loss: tf.Tensor
    metric_sums: dict[str, tf.Tensor]


@dataclass(frozen=True)
class FinetuneLoss:
    network: Network
    task: FinetuneConfig
    recipe: Recipe
    dtype: tf.DType = tf.float32

    def __call__(self, stored: Weights, batch: Packed) -> LossOutput:
        encoder = Encoder(self.network, stored, self.dtype, self.recipe.dropout)
        losses = _HEADS[self.task.head](encoder, self.task, batch).losses()
        loss = tf.reduce_sum(losses * batch.weights)
        return LossOutput(loss, {"total_loss": loss, "examples": tf.reduce_sum(batch.weights)})

    @staticmethod
    def metric_shapes() -> dict[str, tuple[int, ...]]:
        return {"total_loss": (), "examples": ()}

    def lr_scales(self) -> dict[str, np.ndarray]:
        """As in ELECTRA's own code, the embeddings are at depth 0 and the head at layers + 2."""
        scales = {}
        for name in layout.encoder_shapes(self.network):
            layer = re.search(r"\.layer\.(\d+)\.", name)
            depth = int(layer[1]) + 1 if layer else 0
            scale = self.task.layer_decay ** (self.network.layers + 2 - depth)
            scales[name] = np.array(scale, np.float32)
        scales[layout.WORD_EMBEDDINGS] *= np.float32(self.recipe.word_rate_gain)
        return scales


def predictions(encoder: Encoder, task: FinetuneConfig, batch: Packed) -> tf.Tensor:
    """`[rows, slots, numbers]`: logits, or the no-answer score and the best spans.

    Of the spans come first all the scores, then the first positions, then the last ones.
    """
    return _HEADS[task.head](encoder, task, batch).predictions()


def label_logits(encoder: Encoder, first_states: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
    hidden = noise.dropout(first_states, noise.fork(keys, _BEFORE_HEAD), encoder.dropout)
    hidden = encoder.dense_gelu("classifier.dense", hidden)
    hidden = noise.dropout(hidden, noise.fork(keys, _WITHIN_HEAD), encoder.dropout)
    return tf.cast(encoder.dense("classifier.out_proj", hidden), tf.float32)


class _Head:
    def __init__(self, encoder: Encoder, task: FinetuneConfig, batch: Packed) -> None:
        self.encoder, self.task, self.batch = encoder, task, batch
        self.rows, self.length = batch.ids.shape
        self.slots = batch.cls_positions.shape[1]
        keys = noise.fork(batch.keys, _ENCODER)
        self.hidden = encoder.packed(
            batch.ids, batch.token_type_ids, batch.positions, batch.example_ids, keys
        )

    def states_at(self, places: tf.Tensor) -> tf.Tensor:
        """From `[rows, n]` places to `[rows × n, width]`."""
        flat = tf.reshape(places + self.length * tf.range(self.rows)[:, None], [-1])
        return tf.gather(self.hidden, flat)

    def losses(self) -> tf.Tensor:
        raise NotImplementedError

    def predictions(self) -> tf.Tensor:
        raise NotImplementedError


class _Labels(_Head):
    def losses(self) -> tf.Tensor:
        logits, targets = self.predictions(), self.batch.targets[..., 0]
        if self.task.labels:
            return _cross_entropy(logits, tf.cast(targets, tf.int32))
        return tf.square(logits[..., 0] - targets)

    def predictions(self) -> tf.Tensor:
        logits = label_logits(
            self.encoder, self.states_at(self.batch.cls_positions), self.batch.keys
        )
        return tf.reshape(logits, [self.rows, self.slots, -1])


class _Span(_Head):
    """`ElectraForQuestionAnswering`: a start and an end logit for each token."""

    def __init__(self, encoder: Encoder, task: FinetuneConfig, batch: Packed) -> None:
        super().__init__(encoder, task, batch)
        self.own = batch.example_ids[:, None] == tf.range(1, self.slots + 1)[:, None]
        """`[rows, slots, length]`, as is `in_passage`."""
        is_last = batch.example_ids != tf.pad(batch.example_ids[:, 1:], [(0, 0), (0, 1)])
        self.in_passage = self.own & ((batch.token_type_ids > 0) & ~is_last)[:, None]
        self.answers = tf.unstack(
            tf.cast(batch.targets, tf.int32) + batch.cls_positions[..., None], axis=2
        )

    def losses(self) -> tf.Tensor:
        pairs = zip(self._logits(), self.answers, strict=True)
        return sum(_cross_entropy(_only(self.own, logits), place) for logits, place in pairs) / 2

    def predictions(self) -> tf.Tensor:
        starts, ends = self._logits()
        null = tf.gather((starts + ends)[:, 0], self.batch.cls_positions, batch_dims=1)
        best = self.best_starts(starts, self.task.answering.n_best)
        return self.best_spans(null, *best, ends[:, :, None])

    def best_starts(self, scores: tf.Tensor, count: int) -> tuple[tf.Tensor, tf.Tensor]:
        return tf.math.top_k(_only(self.in_passage, scores), min(count, self.length))

    def best_spans(
        self, null: tf.Tensor, start_scores: tf.Tensor, starts: tf.Tensor, end_scores: tf.Tensor
    ) -> tf.Tensor:
        """`end_scores` is `[rows, slots, starts, length]`, or broadcasts to it."""
        settings = self.task.answering
        extent = tf.range(self.length) - starts[..., None]
        is_span = (
            self.in_passage[:, :, None] & (extent >= 0) & (extent < settings.max_answer_length)
        )
        sums = _only(is_span, start_scores[..., None] + end_scores)
        sums = tf.reshape(sums, [self.rows, self.slots, -1])
        scores, chosen = tf.math.top_k(sums, min(settings.n_best, sums.shape[-1]))
        places = tf.gather(starts, chosen // self.length, batch_dims=2), chosen % self.length
        positions = (
            tf.cast(each - self.batch.cls_positions[..., None], tf.float32) for each in places
        )
        return tf.concat([null[..., None], scores, *positions], axis=2)

    def token_scores(self, name: str, hidden: tf.Tensor) -> list[tf.Tensor]:
        """For each output of that layer, `[rows, 1, length]`."""
        scores = tf.cast(self.encoder.dense(name, hidden), tf.float32)
        return tf.unstack(tf.reshape(scores, [self.rows, 1, self.length, -1]), axis=3)

    def _logits(self) -> list[tf.Tensor]:
        return self.token_scores("qa_outputs", self.hidden)


class _JointSpan(_Span):
    """NVIDIA's head, after XLNet's: the end depends on the start, and no answer has a logit."""

    def losses(self) -> tf.Tensor:
        first, last = self.answers
        starts = self._starts()
        span = _cross_entropy(starts, first) + _cross_entropy(self._ends_after(first), last)
        is_empty = tf.cast(first == self.batch.cls_positions, tf.float32)
        no_answer = tf.nn.sigmoid_cross_entropy_with_logits(is_empty, self._no_answer(starts))
        return span / 2 + NO_ANSWER_WEIGHT * self.task.answering.may_abstain * no_answer

    def predictions(self) -> tf.Tensor:
        starts = self._starts()
        scores, places = self.best_starts(starts, self.task.answering.beam)
        ends = tf.stack([self._ends_after(each) for each in tf.unstack(places, axis=2)], axis=2)
        return self.best_spans(self._no_answer(starts), scores, places, ends)

    def _starts(self) -> tf.Tensor:
        return self._log_probs("joint_head.start", self.hidden)

    def _ends_after(self, starts: tf.Tensor) -> tf.Tensor:
        each_tokens = tf.gather(starts, tf.maximum(self.batch.example_ids - 1, 0), batch_dims=1)
        joined = tf.concat([self.hidden, self.states_at(each_tokens)], axis=1)
        hidden = tf.tanh(self.encoder.dense("joint_head.end.dense", joined))
        hidden = self.encoder.norm("joint_head.end.LayerNorm", hidden)
        return self._log_probs("joint_head.end.out_proj", hidden)

    def _no_answer(self, starts: tf.Tensor) -> tf.Tensor:
        by_row = tf.reshape(self.hidden, [self.rows, self.length, -1])
        expected = tf.matmul(tf.cast(tf.exp(starts), by_row.dtype), by_row)
        expected = tf.reshape(expected, [self.rows * self.slots, -1])
        joined = tf.concat([expected, self.states_at(self.batch.cls_positions)], axis=1)
        hidden = tf.tanh(self.encoder.dense("joint_head.no_answer.dense", joined))
        logits = self.encoder.dense("joint_head.no_answer.out_proj", hidden)
        return tf.reshape(tf.cast(logits, tf.float32), [self.rows, self.slots])

    def _log_probs(self, name: str, hidden: tf.Tensor) -> tf.Tensor:
        allowed = self.in_passage | (self.own & (self.batch.positions == 0)[:, None])
        return tf.nn.log_softmax(_only(allowed, self.token_scores(name, hidden)[0]))


_HEADS: dict[str, type[_Head]] = {"labels": _Labels, "span": _Span, "joint_span": _JointSpan}


def _only(allowed: tf.Tensor, scores: tf.Tensor) -> tf.Tensor:
    return tf.where(allowed, scores, RULED_OUT)


def _cross_entropy(logits: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
    return -tf.gather(tf.nn.log_softmax(logits), right, batch_dims=2)
