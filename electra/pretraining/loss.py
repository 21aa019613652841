"""Replaced-token detection: the generator fills in masks, and the discriminator finds its work."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from electra.config.schema import Model, Recipe
from electra.data.masking import Batch
from electra.model import layout, noise
from electra.model.encoder import Encoder
from electra.model.init import Arrays, lr_scales
from electra.model.layout import GENERATOR_WORD_EMBEDDINGS, Weights
from electra.model.log_probs import predict_tokens, tied
from electra.model.options import PLAIN, EncoderOptions
from electra.pretraining.text_losses import Seen, Texts, match_loss, summary_loss
from electra.runtime.loading import tf


class ElectraOutput(NamedTuple):
    loss: tf.Tensor
    metric_sums: dict[str, tf.Tensor]
    """Sums that add up over micro-batches and steps. See `training_metrics`."""
    corrupted: tf.Tensor
    """The ids that the discriminator saw."""
    logits: tf.Tensor = None
    """What it made of them."""


@dataclass(frozen=True)
class ElectraLoss:
    model: Model
    recipe: Recipe
    dtype: tf.DType | str = "float32"
    options: EncoderOptions = PLAIN

    def __call__(self, stored: Weights, batch: Batch, corrupted: tf.Tensor = None) -> ElectraOutput:
        """This batch's part of the loss: its weights sum to one over a whole global batch.

        The discriminator judges the `corrupted` ids if there are any, in place of the recipe's.
        """
        to_look_up, to_score = tied(stored[GENERATOR_WORD_EMBEDDINGS], dtype=self.dtype)
        generator, discriminator = self.encoders({**stored, GENERATOR_WORD_EMBEDDINGS: to_look_up})
        generator_keys, sample_keys, discriminator_keys = (
            noise.fork(batch.keys, stream) for stream in range(3)
        )
        texts, position_weights = Texts(batch), _flat(batch.position_weights)
        originals = _flat(tf.gather(batch.ids, batch.positions, batch_dims=1))
        indices = texts.flat_indices(batch.positions)

        hidden = texts.encode(generator, batch.masked_ids, generator_keys)
        prediction = predict_tokens(
            token_states(generator, tf.gather(hidden, indices)),
            to_score,
            generator.weights[layout.VOCABULARY_BIAS],
            originals,
            sample_keys,
            self.options.chunk_logits,
        )

        weights = batch.token_weights
        if corrupted is None and self.recipe.is_one_pass:
            corrupted = batch.masked_ids
            weights = tf.where(corrupted == batch.mask_id[:, None], 0.0, weights)
            weights /= 1 - self.recipe.mask_prob * self.recipe.hide_prob
        else:
            if corrupted is None:
                samples = tf.where(position_weights > 0, prediction.sample, originals)
                corrupted = tf.tensor_scatter_nd_update(_flat(batch.ids), indices[:, None], samples)
                corrupted = tf.reshape(corrupted, weights.shape)
            hidden = texts.encode(discriminator, corrupted, discriminator_keys)
        # A sample that happens to be right counts as original.
        replaced = corrupted != batch.ids
        logits = tf.cast(detector_logits(discriminator, hidden), tf.float32)
        logits = tf.reshape(logits, corrupted.shape)
        errors = tf.nn.sigmoid_cross_entropy_with_logits(tf.cast(replaced, tf.float32), logits)

        masked_lm_loss = -_weighted(prediction.log_prob, position_weights)
        disc_loss = _weighted(errors, weights)
        loss = masked_lm_loss + self.recipe.disc_weight * disc_loss
        # NVIDIA's total, whatever else the recipe adds.
        metric_sums = {"total_loss": loss}
        # An output bias that starts at the tokens' log frequencies stays close to them.
        bias = generator.weights[layout.VOCABULARY_BIAS]
        log_counts = tf.stop_gradient(discriminator.weights.get(layout.LOG_FREQUENCIES, bias))
        seen = Seen(texts, corrupted, weights, hidden, log_counts)
        if weight := self.recipe.match_weight:
            temperature = self.recipe.match_temperature
            metric_sums["match_loss"] = match_loss(discriminator, seen, temperature)
            loss += weight * metric_sums["match_loss"]
        if weight := self.recipe.summary_weight:
            table = tf.stop_gradient(stored[GENERATOR_WORD_EMBEDDINGS])
            metric_sums["summary_loss"] = summary_loss(discriminator, seen, table)
            loss += weight * metric_sums["summary_loss"]
        metric_sums |= {
            "masked_lm_loss": masked_lm_loss,
            "disc_loss": disc_loss,
            "best_is_right": _weighted(
                prediction.log_prob >= prediction.best_log_prob, position_weights
            ),
            "sample_is_right": _weighted(prediction.sample == originals, position_weights),
            "detections": detection_histogram(logits, replaced, weights),
        }
        return ElectraOutput(loss, metric_sums, corrupted, logits)

    def metric_shapes(self) -> dict[str, tuple[int, ...]]:
        sums = ["total_loss", "masked_lm_loss", "disc_loss", "best_is_right", "sample_is_right"]
        sums += ["match_loss"] if self.recipe.match_weight else []
        sums += ["summary_loss"] if self.recipe.summary_weight else []
        return {**dict.fromkeys(sums, ()), "detections": (2, DETECTION_BINS)}

    def lr_scales(self) -> Arrays:
        return lr_scales(self.model, self.recipe)

    def encoders(self, stored: Weights) -> tuple[Encoder, Encoder]:
        weights = layout.split_by_network(stored, detach=tf.stop_gradient)
        vocab_size = weights["generator"][layout.WORD_EMBEDDINGS].shape[0]
        generator, discriminator = (
            Encoder(network, weights[role], self.dtype, self.recipe.dropouts, self.options)
            for role, network in layout.networks(self.model, vocab_size).items()
        )
        return generator, discriminator


def token_states(generator: Encoder, hidden: tf.Tensor) -> tf.Tensor:
    """The generator's head up to its product with the word table."""
    projected = generator.dense_gelu("generator_predictions.dense", hidden)
    return generator.norm("generator_predictions.LayerNorm", projected)


def detector_logits(discriminator: Encoder, hidden: tf.Tensor) -> tf.Tensor:
    """The discriminator's head, with one column."""
    hidden = discriminator.dense_gelu("discriminator_predictions.dense", hidden)
    return discriminator.dense("discriminator_predictions.dense_prediction", hidden)


def detection_histogram(logits: tf.Tensor, replaced: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """The weight of original tokens (row 0) and of replaced ones (row 1) in each bin of logits."""
    scaled = (tf.stop_gradient(logits) / DETECTION_LIMIT + 1) * (DETECTION_BINS / 2)
    bins = tf.clip_by_value(tf.cast(scaled, tf.int32), 0, DETECTION_BINS - 1)
    cells = bins + DETECTION_BINS * tf.cast(replaced, tf.int32)
    return tf.reshape(tf.math.unsorted_segment_sum(weights, cells, 2 * DETECTION_BINS), [2, -1])


def _weighted(values: Any, weights: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.cast(values, tf.float32) * weights)


def _flat(values: tf.Tensor) -> tf.Tensor:
    return tf.reshape(values, [-1])


# The discriminator's logits are counted in bins between -DETECTION_LIMIT and +DETECTION_LIMIT.
DETECTION_BINS = 2048
DETECTION_LIMIT = 8.0


def training_metrics(metric_sums: Mapping[str, np.ndarray], batches: int) -> dict[str, float]:
    """Means over `batches` global batches. Accuracies are percentages."""
    mean = {name: float(np.sum(total)) / batches for name, total in metric_sums.items()}
    return {
        "total_loss": mean["total_loss"],
        "masked_lm_accuracy": 100 * mean["best_is_right"],
        "masked_lm_loss": mean["masked_lm_loss"],
        "sampled_masked_lm_accuracy": 100 * mean["sample_is_right"],
        "disc_loss": mean["disc_loss"],
        **{name: mean[name] for name in ("match_loss", "summary_loss") if name in mean},
        **detection_scores(metric_sums["detections"]),
    }


def detection_scores(histogram: np.ndarray) -> dict[str, float]:
    originals, replaced = np.asarray(histogram, np.float64)
    (right_passes, false_alarms), (misses, hits) = (
        counts.reshape(2, -1).sum(axis=1) for counts in (originals, replaced)
    )
    return {
        "disc_auc": area_under_curve(histogram),
        "disc_accuracy": 100 * _share(hits + right_passes, misses + false_alarms),
        "disc_precision": _share(hits, false_alarms),
        "disc_recall": _share(hits, misses),
    }


def area_under_curve(histogram: np.ndarray) -> float:
    """The chance that a replaced token scores above an original one, with ties counting half."""
    originals, replaced = np.asarray(histogram, np.float64)
    pairs = originals.sum() * replaced.sum()
    if not pairs:
        return 0.5
    return float(replaced @ (originals.cumsum() - originals / 2) / pairs)


def _share(part: float, rest: float) -> float:
    return float(part / (part + rest)) if part else 0.0
