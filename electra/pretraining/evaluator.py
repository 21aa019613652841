"""Scoring both networks on held-out text.

The rows, the masks and the probe come from one fixed seed, so the scores of any two runs on the
same shards can be compared. The exception is `disc_auc`, which depends on the run's own generator.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from data_prep.common.console import warn
from data_prep.common.errors import UserError
from electra.config.plan import TRAINING_ROWS_SCORED, Plan
from electra.data.bigrams import Bigrams, is_text
from electra.data.dataset import Dataset, Source
from electra.data.masking import Batch, mask_rows, split_batch, take_rows, worker_rows
from electra.data.mixture import open_eval_set
from electra.data.shuffle import ShuffledRows, hash_together, uniform
from electra.distributed.process_group import ProcessGroup
from electra.model.encoder import Encoder
from electra.model.fusion import call_each, with_weights
from electra.model.init import logit, unigram_distribution
from electra.model.layout import DETECTOR_BIAS, Weights
from electra.planning.tasks import EvalContext
from electra.pretraining import probes
from electra.pretraining.loss import (
    ElectraLoss,
    area_under_curve,
    detection_histogram,
    detector_logits,
    training_metrics,
)
from electra.reporting.scores import MASK_PROB, TRAINING_LOSS
from electra.runtime.loading import tf

TOKENS_AT_ONCE = 2_048
SAMPLE_ROWS = 4
SAMPLES_VERSION = 1
SOURCE_SCORES = ("masked_lm_loss", "unigram_loss", "disc_loss", "disc_auc", "probe_auc", "quality")
"""Each source of a mixture, and each evaluation set, has these too, as `SOURCE/SCORE`."""
_ORDER, _MASKS, _PROBE, _QUALITY = range(4)


class Probe(NamedTuple):
    ids: Any
    token_weights: Any
    foreign_ids: Any
    halves: Any
    """These two are for the pair probe."""
    plausible_ids: Any
    plausible_weights: Any
    """These two are for `quality`."""
    whole_plausible_ids: Any
    """These stand in for a generator's samples, where a recipe has no generator of its own."""


class HeldOut:
    """Masked sequences, and the same ones with the masked tokens drawn from count models."""

    def __init__(
        self, source: Source, seq_len: int, most_rows: int | None = None, of_training: bool = False
    ) -> None:
        """`of_training` takes training rows instead, which show how much was learnt by heart."""
        self.name, self.share, dataset = source
        self.source, self.of_training = source, of_training
        self.vocabulary = vocabulary = dataset.vocabulary()
        if not (rows := dataset.held_out_rows(seq_len)):
            raise UserError(
                f"{dataset.name} has no held-out text at length {seq_len}. Build shards from at "
                f"least two documents with `data_prep build --seq-len {seq_len}`."
            )
        count = min(most_rows or len(rows), len(rows))
        key = hash_together(_ORDER)
        order = dataset.train_rows(seq_len, key) if of_training else ShuffledRows(rows, key)
        ids = order.read(0, count)
        self.rows, self.seq_len = ids.shape
        keys = hash_together(_MASKS, np.arange(len(ids)))
        # Every chosen position is hidden, or copying would beat the unigram loss.
        self.batch = mask_rows(ids, keys, vocabulary, MASK_PROB, hide_prob=1.0)

        masked = self.batch.masked_ids != ids
        unigram = unigram_distribution(dataset.token_counts())
        self.unigram_loss = float(-np.log(unigram[ids[masked]]).mean())
        draws = unigram.cumsum()[:-1].searchsorted(
            uniform(keys[:, None], _PROBE, np.arange(seq_len))
        )
        probe_ids = np.where(masked, draws, ids).astype(np.int32)
        is_word = is_text(ids, vocabulary)
        foreign_ids, halves = probes.foreign_pairs(probe_ids, self.batch.token_type_ids, is_word)
        plausible = ids
        if not of_training:
            text = dataset.train_rows(seq_len, key).read(0, _rows_to_count(dataset, seq_len))
            keys = hash_together(keys, _QUALITY)
            bigrams = Bigrams(text, vocabulary)
            plausible = bigrams.replaced(ids, masked, keys, probes.CANDIDATES, may_keep=False)
        whole, plausible = plausible, probes.at_several_lengths(plausible, vocabulary)
        self.probe = Probe(
            probe_ids,
            is_word.astype(np.float32),
            foreign_ids,
            halves,
            plausible,
            is_text(plausible, vocabulary).astype(np.float32),
            whole,
        )


def _rows_to_count(dataset: Dataset, seq_len: int) -> int:
    return min(probes.COUNTED_TOKENS // seq_len, dataset.stats().by_length[seq_len].rows)


def held_out_sets(dataset: Dataset, seq_len: int, most_rows: int | None = None) -> list[HeldOut]:
    """One for each source that has held-out rows. They share `most_rows` equally."""
    sources = [each for each in dataset.sources() if each.dataset.held_out_rows(seq_len)]
    rows = most_rows and math.ceil(most_rows / max(1, len(sources)))
    return [HeldOut(source, seq_len, rows) for source in sources or dataset.sources()]


def training_samples(held_out: Sequence[HeldOut]) -> list[HeldOut]:
    """Training rows of the same sources, masked alike."""
    return [
        HeldOut(each.source, each.seq_len, math.ceil(TRAINING_ROWS_SCORED * each.rows), True)
        for each in held_out
    ]


def planned_eval_sets(plan: Plan, trained_on: Dataset, group: ProcessGroup) -> Iterator[HeldOut]:
    """Those that every rank can still open."""
    for planned in plan.eval_sets:
        source = open_eval_set(planned, trained_on)
        if not (group.all_gather(source is not None).all() and source):
            warn(f"{planned.folder} is gone or was rebuilt, so it is no longer scored.")
        elif source.dataset.held_out_rows(plan.scored_seq_len):
            yield HeldOut(source, plan.scored_seq_len, plan.evaluation_rows)


def own_micro_batches(model: EvalContext, *batches: Any) -> list[tuple[Any, ...]]:
    """This rank's rows of batches that go side by side."""
    own = worker_rows(len(batches[0].ids), model.group.rank, model.group.world_size)
    parts = (split_batch(take_rows(b, own.start, own.stop), model.micro_batch) for b in batches)
    return list(zip(*parts, strict=True))


class ElectraEvaluator:
    def __init__(self, plan: Plan, held_out: Sequence[HeldOut], model: EvalContext) -> None:
        self._group, self._vocabulary = model.group, held_out[0].vocabulary
        recipe = replace(plan.recipe_settings, dropout=0.0, attention_dropout=None)
        self._loss = ElectraLoss(plan.model, recipe, model.dtype, model.options)
        self._sets = {each: own_micro_batches(model, each.batch, each.probe) for each in held_out}
        self.micro_batches = [part for parts in self._sets.values() for part in parts]
        self.forward = with_weights(self._forward, model.read_weights, model.xla)
        # Under XLA, compiling a smaller program would take longer than running the whole one.
        only_quality = with_weights(self._forward_quality, model.read_weights, False)
        self._quality = self.forward if model.xla else only_quality

    def __call__(self) -> dict[str, float]:
        """The run's own scores weigh each source by its share."""
        totals = {each: self._totals(each) for each in self._sets}
        training = {each: totals.pop(each) for each in self._sets if each.of_training}
        scores = _scores(mixed(totals))
        if training:
            scores[TRAINING_LOSS] = _scores(mixed(training))["masked_lm_loss"]
        return scores | {
            f"{each.name}/{name}": score
            for each, sums in totals.items()
            for name, score in _scores(sums).items()
            if each.name and name in SOURCE_SCORES
        }

    def quality(self) -> float:
        totals = {}
        for each in (each for each in self._sets if each.share and not each.of_training):
            parts = [part["quality"] for part in call_each(self._quality, self._sets[each])]
            counts = self._group.all_reduce_on_host(np.sum(parts, axis=0))
            totals[each] = {"quality": counts / np.float64(counts.sum() or 1)}
        return area_under_curve(mixed(totals)["quality"])

    def _totals(self, held_out: HeldOut) -> dict[str, np.ndarray]:
        """Each is a mean over the set, whatever its size."""
        parts = call_each(self.forward, self._sets[held_out])
        if held_out is next(iter(self._sets)):
            own = worker_rows(held_out.rows, 0, self._group.world_size)  # Only rank 0 writes.
            self._first_rows = take_rows(held_out.batch, 0, min(own.stop, SAMPLE_ROWS))
            self._seen = [
                np.concatenate([part[name] for part in parts[:SAMPLE_ROWS]])
                for name in ("corrupted", "suspicion")
            ]
        totals = {
            name: self._group.all_reduce_on_host(np.sum([part[name] for part in parts], axis=0))
            for name in (*self._loss.metric_shapes(), "probe", "quality")
        }
        for name in ("probe", "quality"):
            totals[name] = totals[name] / np.float64(totals[name].sum() or 1)
        shifts = np.concatenate([part["shift"] for part in parts])
        halves = np.concatenate([own.halves for _, own in self._sets[held_out]])
        return totals | {
            "pairs": np.array(probes.pair_accuracy(shifts, halves, self._group.all_reduce_on_host)),
            "unigram_loss": np.array(held_out.unigram_loss),
        }

    def files(self, step: int) -> dict[str, Any]:
        """The first rows of the latest evaluation, token by token, for a person to read."""
        batch = self._first_rows
        tokens, (corrupted, suspicion) = self._vocabulary.tokens, self._seen
        # Under a stand-in driver, the ids are whatever was in the memory.
        rows = zip(batch.ids, corrupted % len(tokens), suspicion, batch.token_weights, strict=False)
        samples = [
            [
                {"token": tokens[seen], "original": tokens[true], "suspicion": round(float(p), 3)}
                for true, seen, p, weight in zip(*row, strict=True)
                if weight
            ]
            for row in rows
            if row[-1].any()
        ]
        return {"samples.json": {"format_version": SAMPLES_VERSION, "step": step, "rows": samples}}

    def _calibrated(self, stored: Weights) -> Weights:
        """The discriminator expects the share of replacements that it was trained on."""
        shift = logit(MASK_PROB) - logit(self._loss.recipe.replaced_share)
        return {**stored, DETECTOR_BIAS: stored[DETECTOR_BIAS] + shift}

    def _forward_quality(self, stored: Weights, batch: Batch, probe: Probe) -> dict[str, tf.Tensor]:
        _, discriminator = self._loss.encoders(self._calibrated(stored))
        ids = probe.plausible_ids
        hidden = discriminator(
            ids, batch.token_type_ids, ids != self._vocabulary.pad_id, batch.keys
        )
        return {"quality": _detections(discriminator, batch, hidden, ids, probe.plausible_weights)}

    def _forward(self, stored: Weights, batch: Batch, probe: Probe) -> dict[str, tf.Tensor]:
        weights = self._calibrated(stored)
        _, discriminator = self._loss.encoders(weights)
        # One call for all three probes, so that the layers are compiled once.
        ids = tf.concat([probe.ids, probe.foreign_ids, probe.plausible_ids], 0)
        token_type_ids, keys = (tf.concat([x] * 3, 0) for x in (batch.token_type_ids, batch.keys))
        hidden = discriminator(ids, token_type_ids, ids != self._vocabulary.pad_id, keys)
        own, foreign, plausible = tf.split(hidden, 3)
        detections = partial(_detections, discriminator, batch)
        given = probe.whole_plausible_ids if self._loss.recipe.is_one_pass else None
        outcome = self._loss(weights, batch, given)
        return {
            **outcome.metric_sums,
            "corrupted": outcome.corrupted,
            "suspicion": tf.sigmoid(outcome.logits),
            "probe": detections(own, probe.ids, probe.token_weights),
            "quality": detections(plausible, probe.plausible_ids, probe.plausible_weights),
            "shift": tf.cast((own - foreign)[:: probe.ids.shape[1]], tf.float32),
        }


def _detections(
    discriminator: Encoder, batch: Batch, states: tf.Tensor, shown: tf.Tensor, weights: tf.Tensor
) -> tf.Tensor:
    logits = tf.cast(detector_logits(discriminator, states), tf.float32)
    return detection_histogram(tf.reshape(logits, shown.shape), shown != batch.ids, weights)


def mixed(totals: Mapping[HeldOut, Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
    shares, parts = [each.share for each in totals], list(totals.values())
    return {
        name: np.average([sums[name] for sums in parts], axis=0, weights=shares)
        for name in parts[0]
    }


def _scores(totals: Mapping[str, np.ndarray]) -> dict[str, float]:
    shares = totals["detections"].sum(axis=1) / (totals["detections"].sum() or 1)
    return {
        **training_metrics(totals, batches=1),
        "unigram_loss": float(totals["unigram_loss"]),
        "always_original_accuracy": float(100 * shares[0]),
        "base_rate_loss": float(-sum(share * np.log(share) for share in shares if share)),
        "probe_auc": area_under_curve(totals["probe"]),
        "quality": area_under_curve(totals["quality"]),
        "pair_probe": float(totals["pairs"]),
    }
