"""Each step's batch, made on a thread while the step before it runs."""

import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from data_prep.common.errors import UserError
from data_prep.manifest import TRAIN, Manifest
from data_prep.records import RowReader
from data_prep.vocab import Vocabulary
from electra.config.plan import PhasePlan, Plan
from electra.data.hashing import hash_together
from electra.data.masking import Batch, mask_rows, take_rows, worker_rows
from electra.data.shuffle import Rows, ShuffledRows

_ORDER, _MASKS = range(2)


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
    """Pretraining's masked rows."""

    def __init__(
        self,
        plan: Plan,
        rows: Mapping[int, Rows],
        vocabulary: Vocabulary,
        rank: int = 0,
        workers: int = 1,
    ) -> None:
        """`rows` are the training rows, by length."""
        super().__init__()
        self._rank, self._workers = rank, workers
        self._seed, self._vocab_size = plan.seed, plan.vocab_size
        self._recipe = plan.recipe_settings
        self._vocabulary = vocabulary
        self._rows = {
            phase.number: ShuffledRows(
                rows[phase.seq_len], hash_together(plan.seed, phase.number, _ORDER)
            )
            for phase in plan.phases
        }

    @classmethod
    def of_shards(
        cls, plan: Plan, shards: Manifest, rank: int = 0, workers: int = 1
    ) -> "PretrainLoader":
        rows = {
            each.seq_len: RowReader(shards, each) for each in shards.sets if each.split == TRAIN
        }
        return cls(plan, rows, shards.vocabulary(), rank, workers)

    def _make(self, phase: PhasePlan, step: int) -> Batch:
        start = step * phase.global_batch
        ids = self._rows[phase.number].read(start, phase.global_batch)
        if ids.max() >= self._vocab_size:
            raise UserError(
                f"A row holds the id {ids.max()}, but the vocabulary has {self._vocab_size}. "
                "Find the damaged shard with `data_prep inspect --verify`, and rebuild."
            )
        keys = hash_together(self._seed, phase.number, _MASKS, start + np.arange(len(ids)))
        recipe, own = self._recipe, worker_rows(len(ids), self._rank, self._workers)
        batch = mask_rows(ids, keys, self._vocabulary, recipe.mask_prob, recipe.hide_prob, own)
        return take_rows(batch, 0, own.stop - own.start)
