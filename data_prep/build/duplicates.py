"""Which documents copy an earlier one, exactly or nearly."""

import hashlib
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from data_prep.build.minhash import similar_pairs
from data_prep.build.shingles import words_of

EXACT, NEAR, NONE = DEDUP_MODES = "exact", "near", "none"
NEAR_JACCARD = 0.7
RELATED_JACCARD = 0.5
"""Five standard errors below `NEAR_JACCARD`: a pair estimated under this is surely not near."""


def hash_of(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8], "little")


def content_hashes(
    texts: Sequence[str], ids: np.ndarray, lengths: np.ndarray, unk_id: int
) -> np.ndarray:
    """Equal where the tokenizer's normalising makes texts equal, which is where their ids are.

    [UNK] hides a word, so a text that has one is known by its words as well.
    """
    edges = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
    content = ids.tobytes()
    spans = pairwise((edges * ids.itemsize).tolist())
    hashes = np.fromiter((hash_of(content[start:end]) for start, end in spans), np.uint64)
    unsure = np.unique(np.searchsorted(edges, np.flatnonzero(ids == unk_id), "right") - 1)
    words = words_of([texts[number] for number in unsure])
    parts = (words.hashes[start:end].tobytes() for start, end in pairwise(words.edges.tolist()))
    hashes[unsure] ^= np.fromiter(map(hash_of, parts), np.uint64)
    return hashes


def first_copies(hashes: np.ndarray) -> np.ndarray:
    """For each document, the number of the first that has its hash."""
    order = np.argsort(hashes, kind="stable").astype(np.uint32)
    in_order = hashes[order]
    starts = np.arange(len(order), dtype=np.uint32)
    starts[1:][in_order[1:] == in_order[:-1]] = 0
    firsts = np.empty_like(order)
    firsts[order] = order[np.maximum.accumulate(starts)]
    return firsts


def near_copies(signatures: np.ndarray, among: np.ndarray) -> np.ndarray:
    """For each document, the number of an earlier one that it nearly copies, else its own."""
    originals = np.arange(len(signatures), dtype=np.uint32)
    for earlier, later, jaccard in similar_pairs(signatures, among):
        is_near = jaccard >= NEAR_JACCARD
        np.minimum.at(originals, later[is_near], earlier[is_near])
    return originals


def closeness_of(signatures: np.ndarray, among: np.ndarray) -> np.ndarray:
    """For each document, its Jaccard index with the one most like it, or 0 if none is related."""
    closeness = np.zeros(len(signatures), np.float32)
    for earlier, later, jaccard in similar_pairs(signatures, among):
        is_related = jaccard >= RELATED_JACCARD
        for side in earlier, later:
            np.maximum.at(closeness, side[is_related], jaccard[is_related].astype(np.float32))
    return closeness
