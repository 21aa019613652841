"""Word vectors from co-occurrence counts (Levy, Goldberg and Dagan, 2015).

A short run meets most words too seldom to learn what they mean. Counting is about 200 times
cheaper than training, so it can read far more of the corpus.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:  # The functions import it, since `plan` and `status` have no use for it.
    import scipy

COUNTING_VERSION = 1
"""Raise it with any change to the vectors, since they are cached."""
WINDOW = 5
WINDOW_WEIGHT = 0.7
"""Of the words nearby, which tell meaning, against the two adjacent ones, which tell grammar."""
CONTEXT_POWER = 0.75
"""Flattens the contexts' frequencies, or chance meetings with rare ones would count most."""
CAPITAL_MARKS = -0.7, 2.0
SPARE_DIRECTIONS = 10
POWER_ITERATIONS = 2


def word_vectors(
    rows: np.ndarray, vocab_size: int, size: int, seed: int, tokens: Sequence[str] = ()
) -> np.ndarray:
    """`[vocab_size, size]`, each with a root mean square of 1, or 0 if `rows` say nothing of it.

    Given the `tokens` of a cased vocabulary, a word's spellings share what they mean. Otherwise
    "Bank" would be a rare word, and a headline would have nothing in common with its story.
    """
    import scipy

    words = _first_spellings(tokens) if tokens else np.arange(vocab_size, dtype=np.int32)
    adjacent, folded = pair_counts(rows, vocab_size, 1), words[rows]
    nearest = pair_counts(folded, vocab_size, 1) if tokens else adjacent
    nearby = sum((pair_counts(folded, vocab_size, gap) for gap in range(2, WINDOW + 1)), nearest)
    contexts = scipy.sparse.hstack(
        [ppmi(adjacent), ppmi(adjacent.T), WINDOW_WEIGHT * ppmi(nearby + nearby.T)[words]], "csr"
    )
    is_known = contexts.sum(axis=1)[:, None] > 0
    # The first direction is the words' frequency, which the generator's bias holds already.
    vectors = _normalised(_leading_directions(contexts, size + 1, seed)[:, 1:] * is_known)
    if not tokens:
        return vectors
    shared = np.zeros_like(vectors)
    np.add.at(shared, words, vectors * np.sqrt(adjacent.sum(axis=1))[:, None])
    vectors = _normalised(vectors + _normalised(shared)[words])
    # One channel says only whether there is a capital. The very last may be the segments'.
    vectors[:, max(0, size - 2)] = [CAPITAL_MARKS[token != token.lower()] for token in tokens]
    return _normalised(vectors * is_known)


def _first_spellings(tokens: Sequence[str]) -> np.ndarray:
    """For each id, the first that differs from it at most in case."""
    firsts: dict[str, int] = {}
    return np.array([firsts.setdefault(x.lower(), n) for n, x in enumerate(tokens)], np.int32)


def _normalised(vectors: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.mean(vectors**2, axis=1, keepdims=True))
    return np.divide(vectors, lengths, out=np.zeros_like(vectors), where=lengths > 0)


def pair_counts(rows: np.ndarray, vocab_size: int, gap: int) -> scipy.sparse.csr_array:
    """How often the column's token stands `gap` places after the row's."""
    import scipy

    pairs = rows[:, :-gap].astype(np.min_scalar_type(vocab_size**2)) * vocab_size
    pairs += rows[:, gap:].astype(pairs.dtype)
    pairs, counts = np.unique(pairs, return_counts=True)
    cells = tuple(part.astype(np.int32) for part in np.divmod(pairs, vocab_size))
    return scipy.sparse.csr_array((counts.astype(np.float32), cells), (vocab_size, vocab_size))


def ppmi(counts: scipy.sparse.sparray) -> scipy.sparse.csr_array:
    """Positive pointwise mutual information: max(0, log P(context | word) / P(context))."""
    import scipy

    scores = scipy.sparse.csr_array(counts, copy=True)
    contexts = scores.sum(axis=0) ** CONTEXT_POWER
    expected = np.repeat(scores.sum(axis=1) / contexts.sum(), np.diff(scores.indptr))
    scores.data = np.log(np.maximum(scores.data / expected / contexts[scores.indices], 1))
    scores.eliminate_zeros()
    return scores


def _leading_directions(matrix: scipy.sparse.csr_array, count: int, seed: int) -> np.ndarray:
    """U √S of a randomised SVD (Halko, Martinsson and Tropp, 2011), padded with zeros."""
    import scipy

    shape = matrix.shape[1], count + SPARE_DIRECTIONS
    basis = matrix @ np.random.default_rng(seed).standard_normal(shape, np.float32)
    for _ in range(POWER_ITERATIONS):
        basis = matrix @ (matrix.T @ scipy.linalg.qr(basis, mode="economic")[0])
    basis = scipy.linalg.qr(basis, mode="economic")[0]
    _, values, rotation = scipy.linalg.svd(matrix.T @ basis, full_matrices=False)
    directions = (basis @ rotation.T * np.sqrt(values))[:, :count]
    return np.pad(directions, [(0, 0), (0, count - directions.shape[1])])
