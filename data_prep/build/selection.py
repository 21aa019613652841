"""What becomes of each document: dropped for a reason, trained on, or held out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from data_prep.build import duplicates
from data_prep.build.settings import Settings
from data_prep.build.split import Split, split_documents

REASONS = "kept", "duplicate", "near duplicate", "excluded", "no text"
KEPT, DUPLICATE, NEAR_DUPLICATE, EXCLUDED, NO_TEXT = range(len(REASONS))


@dataclass(frozen=True)
class Selection:
    reasons: np.ndarray
    """For each document, a place in `REASONS`."""
    originals: np.ndarray
    """For each duplicate, near or exact, the number of the earlier document."""
    split: Split
    dropped: dict[str, int]


def select_documents(
    entries: np.ndarray, load_signatures: Callable[[], np.ndarray], settings: Settings
) -> Selection:
    """`entries` are the spool's."""
    tokens = entries["tokens"]
    reasons = np.zeros(len(entries), np.uint8)
    originals = duplicates.first_copies(entries["content"])
    if settings.dedup != duplicates.NONE:
        reasons[_is_copy(originals)] = DUPLICATE
    reasons[tokens == 0] = NO_TEXT
    reasons[entries["excluded"]] = EXCLUDED

    closeness = None
    if settings.dedup == duplicates.NEAR:
        closeness = _drop_near_copies(load_signatures(), reasons, originals)
    if settings.dedup == duplicates.NONE:
        # The first of some copies stands for them all, so that they stay on one side.
        together = np.bincount(originals, tokens, len(entries)).astype(np.int64)
        firsts = split_documents(entries["hash"], together, settings.held_out)
        split = Split(firsts.train[originals], firsts.held_out[originals])
    else:
        kept_tokens = tokens * (reasons == KEPT)
        split = split_documents(entries["hash"], kept_tokens, settings.held_out, closeness)

    applies = {NEAR_DUPLICATE: closeness is not None, EXCLUDED: settings.exclude, KEPT: False}
    dropped = {
        name: int(np.count_nonzero(reasons == reason))
        for reason, name in enumerate(REASONS)
        if applies.get(reason, True)
    }
    return Selection(reasons, originals, split, dropped)


def count_by_file(entries: np.ndarray, split: Split, files: int) -> Iterator[dict[str, int]]:
    kept = split.train | split.held_out
    weights = {
        "documents": kept,
        "dropped_documents": ~kept,
        "text_tokens": entries["tokens"] * kept,
        "held_out_tokens": entries["tokens"] * split.held_out,
    }
    sums = {name: np.bincount(entries["file"], each, files) for name, each in weights.items()}
    for number in range(files):
        yield {name: int(each[number]) for name, each in sums.items()}


def _drop_near_copies(
    signatures: np.ndarray, reasons: np.ndarray, originals: np.ndarray
) -> np.ndarray:
    """Enter them in `reasons` and `originals`, and return the closeness of what is left."""
    near = duplicates.near_copies(signatures, reasons == KEPT)
    is_near = _is_copy(near)
    reasons[is_near] = NEAR_DUPLICATE
    np.copyto(originals, near, where=is_near)
    return duplicates.closeness_of(signatures, reasons == KEPT)


def _is_copy(originals: np.ndarray) -> np.ndarray:
    return originals != np.arange(len(originals), dtype=np.uint32)
