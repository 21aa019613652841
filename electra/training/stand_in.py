"""Rows to time a step on, whether or not there are shards."""

from dataclasses import dataclass

import numpy as np

from data_prep.manifest import Manifest
from data_prep.vocab import Vocabulary
from data_prep.vocab.vocabulary import CONTROL_TOKENS
from electra.config.plan import Plan
from electra.data.loader import PretrainLoader


@dataclass(frozen=True)
class RandomRows:
    """Stands in for shards that are not built yet. A step's time does not depend on the text."""

    seq_len: int
    vocab_size: int

    def __len__(self) -> int:
        return 256

    def read(self, start: int, count: int) -> np.ndarray:
        random = np.random.default_rng(start)
        return random.integers(
            len(CONTROL_TOKENS), self.vocab_size, (count, self.seq_len), np.int32
        )


def loader_for(plan: Plan, shards: Manifest | None, workers: int = 1) -> PretrainLoader:
    """The first worker's rows: those of the shards, else random ones."""
    if shards:
        return PretrainLoader.of_shards(plan, shards, workers=workers)
    rows = {phase.seq_len: RandomRows(phase.seq_len, plan.vocab_size) for phase in plan.phases}
    return PretrainLoader(plan, rows, Vocabulary(CONTROL_TOKENS, cased=False), workers=workers)
