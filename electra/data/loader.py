"""Data loaders. Each step's batch is made on a thread while the step before it runs."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from data_prep.common.errors import UserError
from electra.config.plan import PhasePlan, Plan
from electra.data.bigrams import Bigrams
from electra.data.dataset import Dataset
from electra.data.examples import Examples
from electra.data.masking import Batch, in_global_batch, mask_rows, take_rows, worker_rows
from electra.data.packing import Packed, Packing
from electra.data.shuffle import Part, ShuffledRows, hash_together
from electra.data.splitting import most_texts, split_rows

_ORDER, _MASKS, _DROPOUT, _BIGRAMS = 0, 1, 1, 2
BIGRAM_TOKENS = 4_000_000


class Loader(ABC):
    """A batch is a function of the seed, the phase and the step, so there is no state to save."""

    def __init__(self) -> None:
        self.waited_seconds = 0.0
        self._thread = ThreadPoolExecutor(1, "loader")
        self._next: dict[tuple[int, int], Future[Any]] = {}

    def batch(self, phase: PhasePlan, step: int) -> Any:
        """This worker's rows of the global batch of a phase's `step`, counted from 0."""
        started = time.monotonic()
        ready = self._next.get((phase.number, step)) or self._thread.submit(self._make, phase, step)
        self._next = {(phase.number, step + 1): self._thread.submit(self._make, phase, step + 1)}
        batch = ready.result()
        self.waited_seconds += time.monotonic() - started
        return batch

    @abstractmethod
    def _make(self, phase: PhasePlan, step: int) -> Any: ...


class PretrainLoader(Loader):
    """Pretraining's masked rows. Each worker reads only its own."""

    def __init__(
        self,
        plan: Plan,
        dataset: Dataset,
        rank: int = 0,
        world_size: int = 1,
        all_reduce: Callable[[np.ndarray], np.ndarray] = np.asarray,
    ) -> None:
        super().__init__()
        self._rank, self._world_size, self._all_reduce = rank, world_size, all_reduce
        self._first_row = plan.first_row
        self._seed, self._vocab_size = plan.seed, plan.vocab_size
        self._recipe, self._vocabulary = plan.recipe_settings, dataset.vocabulary()
        self._rows = {
            phase.number: dataset.train_rows(
                phase.seq_len, hash_together(plan.seed, phase.number, _ORDER)
            )
            for phase in plan.phases
        }
        self._bigrams = None
        if self._recipe.replacements == "bigram":
            first = plan.phases[0]
            text = dataset.train_rows(first.seq_len, hash_together(plan.seed, _BIGRAMS))
            count = min(BIGRAM_TOKENS // first.seq_len, first.corpus_rows)
            self._bigrams = Bigrams(self._checked(text.read(0, count)), self._vocabulary)

    def batch(self, phase: PhasePlan, step: int) -> Batch:
        batch = super().batch(phase, step)
        # Not on the loader's thread, since the workers must make their sums in one order.
        return in_global_batch(batch, self._all_reduce) if self._world_size > 1 else batch

    def _make(self, phase: PhasePlan, step: int) -> Batch:
        rows, count = self._rows[phase.number], phase.global_batch
        start = self._first_row(phase.number) + step * count
        own = worker_rows(count, self._rank, self._world_size)
        first = min(own.start, count - 1)  # A worker with no row pads one to the batch's shape.
        if self._world_size > 1:
            places, ids = rows.read_part(start, count, slice(first, own.stop))
        else:
            places, ids = Part(np.arange(count), rows.read(start, count))
        keys = hash_together(self._seed, phase.number, _MASKS, start + places)
        ids, recipe, vocabulary = self._checked(ids), self._recipe, self._vocabulary
        if recipe.short_share:
            ids = split_rows(ids, keys, vocabulary, recipe.short_share)
        texts = most_texts(phase.seq_len, recipe.short_share)
        batch = mask_rows(
            ids, keys, vocabulary, recipe.mask_prob, recipe.hide_prob, texts, self._bigrams
        )
        return take_rows(batch, own.start - first, own.stop - first)

    def _checked(self, ids: np.ndarray) -> np.ndarray:
        if ids.max() >= self._vocab_size:
            raise UserError(
                f"A row holds the id {ids.max()}, but the vocabulary has {self._vocab_size}. "
                "Find the damaged shard with `data_prep inspect --verify`, and rebuild."
            )
        return ids


class FinetuneLoader(Loader):
    """Each step takes whole rows, as many as hold the plan's batch of examples on average."""

    def __init__(self, plan: Plan, examples: Examples, rank: int = 0, world_size: int = 1) -> None:
        super().__init__()
        self._seed, self._rank, self._world_size = plan.seed, rank, world_size
        self._packing = Packing(examples, plan.phases[0].global_batch, plan.seed)
        self._rows = ShuffledRows(self._packing, hash_together(plan.seed, _ORDER))

    def _make(self, phase: PhasePlan, step: int) -> Packed:
        start, stop = (
            n * phase.global_batch * len(self._packing) // phase.corpus_rows
            for n in (step, step + 1)
        )
        keys = hash_together(self._seed, _DROPOUT, np.arange(start, stop))
        numbers = self._rows.read(start, stop - start)
        batch = self._packing.fill(numbers, keys, 1 / phase.global_batch)
        own = worker_rows(phase.rows, self._rank, self._world_size)
        return take_rows(batch, own.start, own.stop)
