"""MinHash signatures of one byte a value, and the pairs of them that are alike."""

import struct
from collections.abc import Iterator, Sequence
from itertools import starmap

import numpy as np
from rensa import RMinHash

from data_prep.build.shingles import shingles_of, words_of

SHINGLE_WORDS = 5
SIGNATURE_BYTES = 128
_SEED = 1
_ROWS_AT_ONCE = 64
"""The library returns lists of Python numbers, which are cheap only while they fit the cache."""
_PAIRS_AT_ONCE = 4096
_ROW = struct.Struct(f"<{SIGNATURE_BYTES}I")


def signatures_of(texts: Sequence[str], fallbacks: np.ndarray) -> bytes:
    """A text too short for a shingle is known by its fallback, a 64-bit hash."""
    shingles, _ = shingles_of(words_of(texts), SHINGLE_WORDS)
    counts = np.diff(shingles.edges)
    short = np.flatnonzero(counts == 0)
    hashes = np.insert(shingles.hashes, shingles.edges[short], fallbacks[short])
    edges = np.concatenate([[0], np.cumsum(np.maximum(counts, 1))]).astype(np.uint64)
    parts = []
    for start in range(0, len(texts), _ROWS_AT_ONCE):
        own = edges[start : start + _ROWS_AT_ONCE + 1]
        rows = RMinHash.digest_matrix_from_flat_token_hashes(
            hashes[own[0] : own[-1]], own - own[0], SIGNATURE_BYTES, _SEED
        ).to_rows()
        # Unequal values share their low byte once in 256 times, which hardly moves an estimate.
        values = np.frombuffer(b"".join(starmap(_ROW.pack, rows)), "<u4")
        parts.append(values.astype(np.uint8).tobytes())
    return b"".join(parts)


def similar_pairs(
    signatures: np.ndarray, among: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Earlier and later documents that share a band, with their estimated Jaccard index.

    `among` is a mask. A pair with an index of 0.7 shares one of 32 bands of 4 values, but for
    once in 6,000. In a band, a document is set beside the first with its key and the one before
    it, which keeps the work linear where thousands share a form letter's text.
    """
    numbers = np.flatnonzero(among).astype(np.uint32)
    for band in signatures.view("<u4").T:
        for earlier, later in _pairs_with_one_key(band, numbers):
            same = (signatures[earlier] == signatures[later]).sum(axis=1, dtype=np.uint8)
            yield earlier, later, same / SIGNATURE_BYTES


def _pairs_with_one_key(
    keys: np.ndarray, numbers: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    # With its number in the low half, a key needs only a plain sort.
    order = keys[numbers].astype(np.uint64) << np.uint64(32)
    order |= numbers
    order.sort()
    repeats = np.flatnonzero((order[1:] ^ order[:-1]) < 1 << 32)
    for start in range(0, len(repeats), _PAIRS_AT_ONCE):
        places = repeats[start : start + _PAIRS_AT_ONCE] + 1
        firsts = np.searchsorted(order, order[places] >> np.uint64(32) << np.uint64(32))
        apart = firsts < places - 1
        for one, other in (firsts[apart], places[apart]), (places - 1, places):
            yield order[one].astype(np.uint32), order[other].astype(np.uint32)
