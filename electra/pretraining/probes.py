"""Tests of a discriminator that need no labels, and that do not depend on the run's generator."""

from collections.abc import Callable

import numpy as np

from data_prep.tokenization.vocabulary import Vocabulary
from electra.reporting.scores import SHORT_LENGTHS

COUNTED_TOKENS = 1_000_000
"""The bigram model behind `quality` reads this much training text."""
CANDIDATES = 16
SHORTEST_SEGMENT = 4


def at_several_lengths(ids: np.ndarray, vocabulary: Vocabulary) -> np.ndarray:
    """The sequences in turn at each of `SHORT_LENGTHS` and whole, padded to their old length."""
    lengths = np.resize([*SHORT_LENGTHS, ids.shape[1]], len(ids))[:, None]
    past_end = np.arange(ids.shape[1]) - (lengths - 1)
    ended = np.where((past_end == 0) & (ids != vocabulary.pad_id), vocabulary.sep_id, ids)
    return np.where(past_end > 0, vocabulary.pad_id, ended).astype(ids.dtype)


def foreign_pairs(
    ids: np.ndarray, token_type_ids: np.ndarray, is_text: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The pair probe asks whether [CLS] shows that two segments belong together.

    It reads each sequence as it is, and again with another's text as its second segment. This
    returns the swapped sequences, and the half, 1 or 2, that each belongs to.

    Rows swap within their half. One that has no two segments is in neither, and has 0.
    """
    is_second = is_text & (token_type_ids > 0)
    shorter = np.minimum(is_second.sum(axis=1), (is_text & ~is_second).sum(axis=1))
    pairs = np.flatnonzero(shorter >= SHORTEST_SEGMENT)
    foreign, halves = ids.copy(), np.zeros(len(ids), np.int32)
    for half, rows in enumerate(np.array_split(pairs, 2), start=1):
        halves[rows] = half
        for row, donor in zip(rows, np.roll(rows, len(rows) // 2), strict=True):
            # From the start of a segment, or a broken sentence would give the swap away.
            text = np.roll(ids[donor, is_text[donor]], is_second[donor].sum())
            foreign[row, is_second[row]] = np.resize(text, is_second[row].sum())
    return foreign, halves


@np.errstate(all="ignore")  # A diverged model's states overflow, and the run reports that itself.
def pair_accuracy(
    shifts: np.ndarray,
    halves: np.ndarray,
    all_reduce: Callable[[np.ndarray], np.ndarray] = lambda own: own,
) -> float:
    """The share of rows whose swap shifts [CLS] the way that the other half's swaps do.

    The arguments have this rank's rows. Chance is 0.5, and a tie counts half.
    """
    lengths = np.linalg.norm(shifts, axis=1, keepdims=True)
    directions = np.divide(shifts, lengths, out=np.zeros_like(shifts), where=lengths > 0)
    first, second = directions[halves == 1], directions[halves == 2]
    sums = all_reduce(np.stack([first.sum(axis=0), second.sum(axis=0)]))
    agreements = np.sign(np.concatenate([first @ sums[1], second @ sums[0]]))
    lead, rows = all_reduce(np.array([agreements.sum(), len(agreements)], np.float32))
    return float(1 + lead / max(1, rows)) / 2
