"""Random numbers on the host, as pure functions of whole numbers.

Nothing here has state or depends on a library's generator, so a run resumes on the same rows and
masks after any upgrade.
"""

import numpy as np
from numpy.typing import ArrayLike

FEISTEL_ROUNDS = 4


def hash_together(*parts: ArrayLike) -> np.ndarray:
    """Uniform uint64 values, one for each element of `parts` broadcast against each other."""
    state = np.zeros(1, np.uint64)
    for part in parts:
        # SplitMix64's increment and output function.
        state = (state ^ np.asarray(part, np.uint64)) + np.uint64(0x9E3779B97F4A7C15)
        state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        state ^= state >> np.uint64(31)
    return state


def uniform(*parts: ArrayLike) -> np.ndarray:
    """As `hash_together`, but in [0, 1)."""
    return (hash_together(*parts) >> np.uint64(11)) / 2.0**53


def permute(indices: np.ndarray, size: int, key: ArrayLike) -> np.ndarray:
    """Where a random permutation of `range(size)` sends `indices`, without building it."""
    half = np.uint64((size.bit_length() + 1) // 2)
    low_bits = np.uint64(2 ** int(half) - 1)
    result = indices.astype(np.uint64)
    # A Feistel network permutes the next power of four. Applied again to whatever lands outside
    # the range, it permutes the range.
    outside = np.ones(len(result), bool)
    while outside.any():
        left, right = result[outside] >> half, result[outside] & low_bits
        for turn in range(FEISTEL_ROUNDS):
            left, right = right, left ^ (hash_together(key, turn, right) & low_bits)
        result[outside] = left << half | right
        outside = result >= size
    return result.astype(np.int64)
