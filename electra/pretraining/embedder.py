"""Adapting a sentence embedder, whose vectors the masked-LM loss would spoil in a few steps.

Search by vectors gains from search by words, above all where the words are new to the model. So
each text's target is the vector that a frozen copy of the first weights, the anchor, gives it, plus
a little of the words that are rare in this corpus. The targets never move, so a longer run only
comes closer to them. Passages stand for documents, and short crops of them for queries.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from data_prep.tokenization.vocabulary import Vocabulary
from electra.config.plan import PhasePlan
from electra.config.schema import NO_DROPOUT, Dropout, Recipe
from electra.data.dataset import Dataset
from electra.data.loader import PretrainLoader
from electra.data.masking import Batch
from electra.data.shuffle import uniform
from electra.distributed.process_group import ProcessGroup
from electra.model import layout
from electra.model.encoder import Encoder
from electra.model.fusion import call_each, with_weights
from electra.model.init import Arrays, log_frequencies
from electra.model.layout import Weights
from electra.model.options import PLAIN, EncoderOptions
from electra.planning.tasks import EvalContext, Export, Scores
from electra.pretraining.evaluator import HeldOut, mixed, own_micro_batches
from electra.pretraining.task import PretrainTask
from electra.pretraining.text_losses import summed_words
from electra.runtime.loading import tf

TRAINED, ANCHOR = "discriminator", "anchor"
"""The trained encoder has the name, and the folder, that any pretraining gives its model."""
LOG_FREQUENCIES = f"{ANCHOR}.log_frequencies"
CROP_TOKENS, TOKENS_PER_CROP = 12, 32


class Crops(NamedTuple):
    """Arrays or tensors, each with the rows first. Every text has its own [CLS] and [SEP]."""

    ids: Any
    """One passage of each sequence."""
    lengths: Any
    crop_ids: Any
    """`[rows, crops, length]`"""
    crop_lengths: Any
    weights: Any
    """For each row. They sum to one over a global batch."""
    keys: Any


def crops_of(batch: Batch, vocabulary: Vocabulary) -> Crops:
    """A passage is the text between two [SEP]s, so that it never joins two documents."""
    seq_len = batch.ids.shape[1]
    places = np.arange(seq_len)
    is_border = (batch.token_weights == 0) | (batch.ids == vocabulary.sep_id) | (places == 0)
    # A masked position is a random token of the text, so longer passages are drawn more often.
    inside = batch.positions[:, :1]
    starts = np.where(is_border & (places <= inside), places, 0).max(1, keepdims=True) + 1
    ends = np.where(is_border & (places > inside), places, seq_len - 1).min(1, keepdims=True)
    sizes = ends - starts

    crop_sizes = np.minimum(CROP_TOKENS, (sizes + 1) // 2)
    draws = uniform(batch.keys[:, None], np.arange(max(1, seq_len // TOKENS_PER_CROP)))
    crop_starts = starts + (draws * (sizes - crop_sizes + 1)).astype(int)

    def texts(starts: np.ndarray, sizes: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
        offsets, end = np.arange(-1, length - 1), sizes[..., None]
        taken = (starts[..., None] + offsets).clip(0, seq_len - 1)
        text = np.take_along_axis(batch.ids[:, None], taken, axis=2)
        ids = np.select(
            [offsets < 0, offsets < end, offsets == end],
            [vocabulary.cls_id, text, vocabulary.sep_id],
            vocabulary.pad_id,
        )
        return ids.astype(np.int32), np.broadcast_to(sizes + 2, starts.shape).astype(np.int32)

    ids, lengths = texts(starts, sizes, seq_len)
    crops = texts(crop_starts, crop_sizes, min(seq_len, CROP_TOKENS + 2))
    return Crops(ids[:, 0], lengths[:, 0], *crops, batch.token_weights.sum(axis=1), batch.keys)


class CropLoader(PretrainLoader):
    def batch(self, phase: PhasePlan, step: int) -> Any:
        return crops_of(super().batch(phase, step), self._vocabulary)


class EmbeddingOutput(NamedTuple):
    loss: tf.Tensor
    metric_sums: dict[str, tf.Tensor]


@dataclass(frozen=True)
class EmbeddingLoss:
    network: layout.Network
    recipe: Recipe
    dtype: tf.DType | str = "float32"
    options: EncoderOptions = PLAIN

    def __call__(self, stored: Weights, batch: Crops) -> EmbeddingOutput:
        """Passages and crops weigh the same."""
        crops = batch.crop_ids.shape[1]
        of_passages = self._distances(stored, batch.ids, batch.lengths, batch.keys)
        of_crops = self._distances(
            stored,
            tf.reshape(batch.crop_ids, [-1, batch.crop_ids.shape[2]]),
            tf.reshape(batch.crop_lengths, [-1]),
            tf.repeat(batch.keys, crops),
        )
        by_row = (of_passages + tf.reduce_mean(tf.reshape(of_crops, [2, -1, crops]), 2)) / 2
        loss, drift = tf.unstack(tf.reduce_sum(by_row * batch.weights, 1))
        return EmbeddingOutput(loss, {"total_loss": loss, "drift": drift})

    def _distances(
        self, stored: Weights, ids: tf.Tensor, lengths: tf.Tensor, keys: tf.Tensor
    ) -> tf.Tensor:
        """100 × (1 - the cosine) of each text's vector with its target, and with the anchor's."""
        anchor = tf.nest.map_structure(tf.stop_gradient, _network_weights(stored, ANCHOR))
        places = tf.range(ids.shape[1])
        is_token = places < lengths[:, None]
        is_pooled = is_token & (places == 0) if self.recipe.pooling == "cls" else is_token

        def vectors(weights: Weights, dropout: Dropout) -> tf.Tensor:
            encoder = Encoder(self.network, weights, self.dtype, dropout, self.options)
            hidden = encoder(ids, tf.zeros_like(ids), is_token, keys)
            states = tf.reshape(tf.cast(hidden, tf.float32), [*ids.shape, -1])
            return _unit(tf.reduce_sum(tf.where(is_pooled[..., None], states, 0.0), 1))

        # A word that is repeated counts as the root of its number.
        repeats = tf.reduce_sum(tf.cast(ids[:, :, None] == ids[:, None], tf.float32), 2)
        is_word = (places > 0) & (places < lengths[:, None] - 1)
        words = summed_words(
            anchor[layout.WORD_EMBEDDINGS],
            ids,
            tf.where(is_word, repeats**-0.5, 0.0)[:, None],
            tf.stop_gradient(stored[LOG_FREQUENCIES]),
        )[:, 0]
        if (projection := anchor.get(f"{layout.PROJECTION}.weight")) is not None:
            words = tf.matmul(words, projection, transpose_b=True)
        first = vectors(anchor, NO_DROPOUT)
        target = _unit(first + self.recipe.lexical_weight * _unit(words))
        own = vectors(_network_weights(stored, TRAINED), self.recipe.dropouts)
        return 100 * (1 - tf.reduce_sum(own * tf.stack([target, first]), -1))

    def metric_shapes(self) -> layout.Shapes:
        return {"total_loss": (), "drift": ()}

    def lr_scales(self) -> Arrays:
        """Without this, weight decay would shrink the anchor."""
        frozen = (f"{ANCHOR}.{name}" for name in layout.encoder_shapes(self.network))
        return dict.fromkeys(frozen, np.zeros((), np.float32))


def _unit(vectors: tf.Tensor) -> tf.Tensor:
    return tf.math.l2_normalize(vectors, -1)


def _network_weights(stored: Weights, role: str) -> dict[str, Any]:
    prefix = f"{role}."
    return {n.removeprefix(prefix): w for n, w in stored.items() if n.startswith(prefix)}


def _scores(sums: Mapping[str, np.ndarray]) -> dict[str, float]:
    return {"embedding_loss": float(sums["total_loss"]), "drift": float(sums["drift"])}


class EmbeddingEvaluator:
    def __init__(
        self, loss: EmbeddingLoss, held_out: Sequence[HeldOut], model: EvalContext
    ) -> None:
        self._group = model.group
        self._sets = {
            each: own_micro_batches(model, crops_of(each.batch, each.vocabulary))
            for each in held_out
            if not each.of_training
        }
        self.micro_batches = [part for parts in self._sets.values() for part in parts]
        self.forward = with_weights(
            lambda stored, batch: loss(stored, batch).metric_sums, model.read_weights, model.xla
        )

    def __call__(self) -> dict[str, float]:
        totals = {each: self._totals(each) for each in self._sets}
        return _scores(mixed(totals)) | {
            f"{each.name}/{name}": score
            for each, sums in totals.items()
            for name, score in _scores(sums).items()
            if each.name
        }

    def _totals(self, held_out: HeldOut) -> dict[str, np.ndarray]:
        parts = call_each(self.forward, self._sets[held_out])
        return {
            name: self._group.all_reduce_on_host(np.sum([part[name] for part in parts]))
            for name in sorted(parts[0])
        }

    def files(self, step: int) -> dict[str, Any]:
        return {}


class Embedding(PretrainTask):
    export_folders = (TRAINED,)
    progress_formats: ClassVar = {"total_loss": "loss {:.3f}", "drift": "drift {:.3f}"}
    description = "adapted as a sentence embedder, with no labels"
    may_fuse_attention = False  # Its crops are shorter than the length that is checked.

    @property
    def _network(self) -> layout.Network:
        return super().networks()["discriminator"]

    def networks(self) -> dict[str, layout.Network]:
        """The anchor and the crops together cost about as much as a second network."""
        return dict.fromkeys((ANCHOR, TRAINED), self._network)

    def weight_shapes(self) -> layout.Shapes:
        frequencies = {LOG_FREQUENCIES: (self.plan.vocab_size,)}
        return _twice(layout.encoder_shapes(self._network)) | frequencies

    def weights_from(self, model: Arrays, data: Dataset) -> Arrays:
        """Every stored weight, from a published model's."""
        encoder = {name: model[name] for name in layout.encoder_shapes(self._network)}
        frequencies = log_frequencies(data.token_counts()).astype(np.float32)
        return _twice(encoder) | {LOG_FREQUENCIES: frequencies}

    def loader(self, data: Dataset, group: ProcessGroup) -> CropLoader:
        return CropLoader(self.plan, data, group.rank, group.world_size, group.all_reduce_on_host)

    def loss_fn(self, dtype: tf.DType | str, options: EncoderOptions) -> EmbeddingLoss:
        return EmbeddingLoss(self._network, self.plan.recipe_settings, dtype, options)

    def training_metrics(self, sums: Mapping[str, np.ndarray], updates: int) -> dict[str, float]:
        return {name: float(sums[name]) / updates for name in ("total_loss", "drift")}

    def evaluator_on(self, held_out: Sequence[HeldOut], model: EvalContext) -> EmbeddingEvaluator:
        recipe = replace(self.plan.recipe_settings, dropout=0.0, attention_dropout=None)
        loss = EmbeddingLoss(self._network, recipe, model.dtype, model.options)
        return EmbeddingEvaluator(loss, held_out, model)

    def exports(self, weights: Mapping[str, np.ndarray]) -> dict[str, Export]:
        own = _network_weights(weights, TRAINED)
        return {TRAINED: Export("ElectraModel", self._network, own, {})}

    @staticmethod
    def scores_table(scores: Scores) -> list[list[str]]:
        return [
            ["", "held-out"],
            *([name, f"{scores[name]:.3f}"] for name in ("embedding_loss", "drift")),
        ]


def _twice(encoder: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{role}.{n}": each for role in (TRAINED, ANCHOR) for n, each in encoder.items()}
