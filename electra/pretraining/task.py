"""Pretraining as a task: a generator and a discriminator, trained together on a `Dataset`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from data_prep.common.cache import cached_arrays
from data_prep.common.errors import UserError
from data_prep.manifest import fingerprint_of
from electra.config.hardware import Hardware
from electra.config.plan import Plan
from electra.data.dataset import Dataset, Location
from electra.data.loader import PretrainLoader
from electra.data.masking import mask_slots
from electra.data.mixture import open_dataset
from electra.data.shuffle import hash_together
from electra.distributed.process_group import SINGLE_PROCESS, ProcessGroup
from electra.model import layout
from electra.model.init import (
    Arrays,
    counted_channels,
    initial_weights,
    random_weights,
    with_word_vectors,
)
from electra.model.options import PLAIN, EncoderOptions
from electra.model.word_vectors import COUNTING_VERSION, word_vectors
from electra.planning.tasks import EvalContext, Evaluator, Export, Scores, Task, task_of_kind
from electra.pretraining import loss
from electra.pretraining.evaluator import (
    TOKENS_AT_ONCE,
    ElectraEvaluator,
    HeldOut,
    held_out_sets,
    planned_eval_sets,
    training_samples,
)
from electra.pretraining.loss import ElectraLoss
from electra.reporting.scores import beside_baselines, on_plateau, one_line
from electra.runtime.loading import tf


class PretrainTask(Task):
    """What every pretraining objective shares: masked sequences from a `Dataset`."""

    may_fuse_attention = True

    @property
    def has_one_text_a_row(self) -> bool:
        return not self.plan.recipe_settings.short_share

    def initial_weights(self, data: Dataset) -> Arrays:
        return random_weights(self.weight_shapes(), self.plan.seed)

    def share(self, data: Dataset | None, group: ProcessGroup) -> Dataset:
        own = (data.location, data.fingerprint) if data else (Location(), "")
        location, fingerprint = group.broadcast_object(own, tuple[Location, str])
        data = data or open_dataset(location)
        if data.fingerprint != fingerprint:
            raise UserError(f"{data.name} holds other shards here than on worker 0. Copy those.")
        return data

    def loader(self, data: Dataset, group: ProcessGroup) -> PretrainLoader:
        return PretrainLoader(
            self.plan, data, group.rank, group.world_size, group.all_reduce_on_host
        )

    def evaluator(self, data: Dataset, model: EvalContext) -> Evaluator | None:
        if not any(each.dataset.held_out_rows(self.plan.scored_seq_len) for each in data.sources()):
            return None  # The sets of a stored mixture may train on all of each other's.
        held_out = held_out_sets(data, self.plan.scored_seq_len, self.plan.evaluation_rows)
        held_out += training_samples(held_out)
        held_out += planned_eval_sets(self.plan, data, model.group)
        return self.evaluator_on(held_out, model)

    def evaluator_on(self, held_out: Sequence[HeldOut], model: EvalContext) -> Evaluator:
        raise UserError(f"The objective {self.plan.task} has no held-out scores.")


CACHED_FROM_TOKENS = 2_000_000
"""Fewer tokens are counted in a second or two."""
ARCHITECTURES = {"generator": "ElectraForMaskedLM", "discriminator": "ElectraForPreTraining"}


class Pretraining(PretrainTask):
    export_folders = tuple(ARCHITECTURES)
    progress_formats: ClassVar = {
        "masked_lm_loss": "generator {:.2f}",
        "disc_loss": "discriminator {:.3f}",
    }
    description = "pretrained by replaced-token detection"

    def weight_shapes(self) -> layout.Shapes:
        return layout.stored_shapes(
            self.plan.model, self.plan.vocab_size, self.plan.recipe_settings
        )

    def initial_weights(self, data: Dataset) -> Arrays:
        return fresh_weights(self.plan, data)

    def networks(self) -> dict[str, layout.Network]:
        both = super().networks()
        is_one_pass = self.plan.recipe_settings.is_one_pass
        return {"discriminator": both["discriminator"]} if is_one_pass else both

    def head_flops(self, seq_len: int) -> float:
        generator, discriminator = super().networks().values()
        per_mask = 6 * generator.embedding_size * (generator.width + generator.vocab_size)
        return seq_len * 6 * discriminator.width**2 + self._predictions(seq_len) * per_mask

    def vocabulary_logits(self, seq_len: int) -> int:
        return self._predictions(seq_len) * self.plan.vocab_size

    def _predictions(self, seq_len: int) -> int:
        return mask_slots(seq_len, self.plan.recipe_settings.mask_prob)

    def loss_fn(self, dtype: tf.DType | str, options: EncoderOptions) -> ElectraLoss:
        return ElectraLoss(self.plan.model, self.plan.recipe_settings, dtype, options)

    def training_metrics(self, sums: Mapping[str, np.ndarray], updates: int) -> dict[str, float]:
        return loss.training_metrics(sums, updates)

    def evaluator_on(self, held_out: Sequence[HeldOut], model: EvalContext) -> ElectraEvaluator:
        return ElectraEvaluator(self.plan, held_out, model)

    def has_learnt_nothing(self, scores: Scores) -> bool:
        return on_plateau(scores)

    def exports(self, weights: Mapping[str, np.ndarray]) -> dict[str, Export]:
        kept = {name: values for name, values in weights.items() if layout.is_exported(name)}
        by_role = layout.split_by_network(kept)
        return {
            role: Export(ARCHITECTURES[role], network, by_role[role], {})
            for role, network in super().networks().items()
        }

    scores_line = staticmethod(one_line)
    scores_table = staticmethod(beside_baselines)


def fresh_weights(plan: Plan, data: Dataset) -> Arrays:
    weights = initial_weights(plan.model, plan.recipe_settings, data.token_counts(), plan.seed)
    seq_len, size = plan.phases[0].seq_len, counted_channels(plan.model)
    count = min(plan.recipe_settings.counted_tokens // seq_len, plan.phases[0].corpus_rows)
    if not count:
        return weights
    vocabulary = data.vocabulary()
    spellings = vocabulary.tokens * (vocabulary.cased and plan.recipe_settings.init_version > 2)

    def counted() -> Arrays:
        rows = data.train_rows(seq_len, hash_together(plan.seed)).read(0, count)
        # A damaged shard is the loader's to report.
        rows = rows.clip(max=plan.vocab_size - 1)
        return {"vectors": word_vectors(rows, plan.vocab_size, size, plan.seed, spellings)}

    settings = plan.vocab_size, seq_len, count, size, plan.seed, bool(spellings)
    name = f"electra/word-vectors/{fingerprint_of(COUNTING_VERSION, data.fingerprint, settings)}"
    is_slow = count * seq_len >= CACHED_FROM_TOKENS
    vectors = (cached_arrays(name, counted) if is_slow else counted())["vectors"]
    return with_word_vectors(weights, vectors, plan.recipe_settings.init_version)


def pretrain_task_of(plan: Plan) -> PretrainTask:
    return task_of_kind(PretrainTask, plan.task, "objective")(plan)  # type: ignore[type-abstract]


def evaluate_weights(
    plan: Plan, weights: Mapping[str, np.ndarray], held_out: Sequence[HeldOut], hardware: Hardware
) -> dict[str, float]:
    """Score stored weights in float32, so that any machine gives the same figures."""
    if (seq_len := held_out[0].seq_len) > plan.model.max_positions:
        raise UserError(
            f"The sequences have length {seq_len}, but the model has "
            f"{plan.model.max_positions} positions. Give a shorter --seq-len."
        )
    variables = {name: tf.Variable(values) for name, values in weights.items()}
    micro_batch = max(1, TOKENS_AT_ONCE // seq_len)
    model = EvalContext(
        lambda: variables, "float32", PLAIN, micro_batch, hardware.xla, SINGLE_PROCESS
    )
    return pretrain_task_of(plan).evaluator_on(held_out, model)()
