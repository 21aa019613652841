"""Which documents are trained on, and which are held out."""

from dataclasses import dataclass

import numpy as np

from data_prep.manifest import HELD_OUT, TRAIN

MAX_HELD_OUT_TOKENS = 1_000_000
TOLERANCE = 0.1
"""How far the held-out set may run over its share, since documents are whole."""


@dataclass(frozen=True)
class Split:
    train: np.ndarray
    """For each document, whether it is in this set."""
    held_out: np.ndarray

    @property
    def sides(self) -> dict[str, np.ndarray]:
        return {TRAIN: self.train, HELD_OUT: self.held_out}


def split_documents(
    hashes: np.ndarray, tokens: np.ndarray, share: float, closeness: np.ndarray | None = None
) -> Split:
    """Hold out the documents with the lowest hashes that fit the share. Some have no tokens.

    A hash is as good as a random draw from the whole corpus, and is the same in every build.
    Documents with some `closeness` to another come last, the closest last of all.
    """
    order = np.argsort(hashes, kind="stable").astype(np.uint32)
    order = order[tokens[order] > 0]
    if closeness is not None:
        order = order[np.argsort(closeness[order], kind="stable")]
    held_out = np.zeros(len(tokens), bool)
    if share and len(order) >= 2:
        goal = min(share * int(tokens.sum()), MAX_HELD_OUT_TOKENS)
        held_out[order[_fill(tokens[order], goal)]] = True
    return Split((tokens > 0) & ~held_out, held_out)


def _fill(lengths: np.ndarray, goal: float) -> list[int]:
    """The first documents that add up to about `goal`: at least one, and never all."""
    limit = min(goal * (1 + TOLERANCE), MAX_HELD_OUT_TOKENS)
    taken: list[int] = []
    total = 0
    for index, length in enumerate(map(int, lengths)):
        if total >= goal * (1 - TOLERANCE / 10) or len(taken) == len(lengths) - 1:
            break
        if total + length <= limit:
            taken.append(index)
            total += length
    return taken or [int(lengths.argmin())]
