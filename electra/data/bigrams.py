"""Replacements from a count model, which cost next to nothing beside a generator's."""

import numpy as np

from data_prep.tokenization.vocabulary import Vocabulary
from electra.data.shuffle import uniform


class Bigrams:
    """Which tokens follow each other in `text`, an array of rows.

    A token drawn by its frequency alone is given away by the words beside it, which a model learns
    in its first minutes. These follow P(token | left) × P(right | token), so finding them takes
    more of the context.
    """

    def __init__(self, text: np.ndarray, vocabulary: Vocabulary) -> None:
        self._vocabulary, self._size = vocabulary, np.int64(len(vocabulary))
        self._pairs = np.sort((text[:, :-1] * self._size + text[:, 1:]).ravel())
        self._firsts = self._pairs.searchsorted(np.arange(self._size + 1) * self._size)
        self._counts, self._tokens = np.bincount(text.ravel(), minlength=self._size), text.size

    def replaced(
        self, ids: np.ndarray, chosen: np.ndarray, keys: np.ndarray, candidates: int, may_keep: bool
    ) -> np.ndarray:
        """`ids` with each `chosen` token drawn again. A row's draws depend on it and its key alone.

        Tokens that follow the left neighbour in the text are the candidates, and one of them is
        drawn by how well it leads to the right neighbour. With `may_keep`, it can be the true one.
        """
        pairs, size, counts = self._pairs, self._size, self._counts
        rows, places = np.nonzero(chosen)
        left, true, right = (np.roll(ids, shift, axis=1)[chosen] for shift in (1, 0, -1))
        first, end = self._firsts[left], self._firsts[left + 1]
        first, end = np.where(first < end, [first, end], [[0], [len(pairs)]])

        turns = np.arange(candidates)[:, None]
        pick, race = (uniform(keys[rows], places, turns, use) for use in range(2))
        found = pairs[first + (pick * (end - first)).astype(np.int64)] % size
        before, after = pairs.searchsorted([found * size + right + n for n in range(2)])
        fit = (after - before + (counts[right] + 1) / self._tokens) / (counts[found] + 1)
        fit *= is_text(found, self._vocabulary) & (may_keep | (found != true))
        # The largest weight over an exponential draw is a sample in proportion to the weights.
        winners = (fit / -np.log1p(-race)).argmax(axis=0)
        replaced = ids.copy()
        replaced[chosen] = np.where(fit.any(axis=0), found[winners, np.arange(len(true))], true)
        return replaced


def is_text(ids: np.ndarray, vocabulary: Vocabulary) -> np.ndarray:
    """Control tokens are never replaced, and would flatter a probe's score."""
    return ~np.isin(ids, (vocabulary.pad_id, vocabulary.cls_id, vocabulary.sep_id))
