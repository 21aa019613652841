"""Whether [CLS] shows that two segments belong together. This needs no labels and no head.

Each held-out row is read twice: as it is, and with another row's text as its second segment.
"""

from collections.abc import Callable

import numpy as np

SHORTEST_SEGMENT = 4


def foreign_pairs(
    ids: np.ndarray, token_type_ids: np.ndarray, is_text: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The rows with their second segments swapped, and which of them had two segments."""
    is_second = is_text & (token_type_ids > 0)
    shorter = np.minimum(is_second.sum(axis=1), (is_text & ~is_second).sum(axis=1))
    is_pair = shorter >= SHORTEST_SEGMENT
    pairs, foreign = np.flatnonzero(is_pair), ids.copy()
    for row, donor in zip(pairs, np.roll(pairs, len(pairs) // 2), strict=True):
        # From the start of a segment, or a broken sentence would give the swap away.
        text = np.roll(ids[donor, is_text[donor]], is_second[donor].sum())
        foreign[row, is_second[row]] = np.resize(text, is_second[row].sum())
    return foreign, is_pair


def pair_accuracy(
    shifts: np.ndarray, all_reduce: Callable[[np.ndarray], np.ndarray] = lambda own: own
) -> float:
    """The share of rows whose swap moves [CLS] the way that the other rows' swaps do.

    `shifts` has this rank's rows. Chance is 0.5, and a tie counts half.
    """
    lengths = np.linalg.norm(shifts, axis=1, keepdims=True)
    directions = np.divide(shifts, lengths, out=np.zeros_like(shifts), where=lengths > 0)
    agreement = (directions * (all_reduce(directions.sum(axis=0)) - directions)).sum(axis=1)
    lead, rows = all_reduce(np.array([np.sign(agreement).sum(), len(shifts)], np.float32))
    return float(1 + lead / max(1, rows)) / 2
