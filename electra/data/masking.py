"""Dynamic masking: from rows of ids to everything that the objective needs."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from data_prep.tokenization.vocabulary import Vocabulary
from electra.data.bigrams import Bigrams
from electra.data.shuffle import hash_together, uniform

_CHOOSE, _HIDE, _DEVICE, _REPLACE = range(4)
CANDIDATES = 8
"""For each replacement. More would suit the right neighbour a little better, and cost time."""

Arrays = TypeVar("Arrays", bound=NamedTuple)


class Batch(NamedTuple):
    """Arrays or tensors, each with the rows first. A row of zeros weighs nothing."""

    ids: Any
    masked_ids: Any
    token_type_ids: Any
    token_weights: Any
    """Equal on real tokens, zero on padding."""
    positions: Any
    """`[rows, slots]`, distinct within a row."""
    position_weights: Any
    """Equal on the slots in use, zero on the others."""
    keys: Any
    """`[rows]`, the seeds of dropout and sampling."""
    starts: Any
    """`[rows, texts]`, where each text's [CLS] stands. An unused slot has the row's length."""
    mask_id: Any
    """`[rows]`, which tells hidden tokens from replaced ones."""


def mask_slots(seq_len: int, mask_prob: float) -> int:
    """The most positions that one row can have masked."""
    return max(1, math.floor(mask_prob * seq_len + 0.5))


def mask_rows(
    ids: np.ndarray,
    row_keys: np.ndarray,
    vocabulary: Vocabulary,
    mask_prob: float,
    hide_prob: float,
    texts: int = 1,
    bigrams: Bigrams | None = None,
) -> Batch:
    """A row has up to so many `texts`, and its masks depend on its ids and its key alone.

    The chosen tokens that are not hidden stay as they are, or are drawn again from `bigrams`.
    """
    seq_len = ids.shape[1]
    slots = np.arange(mask_slots(seq_len, mask_prob))
    attention_mask = ids != vocabulary.pad_id
    is_separator = ids == vocabulary.sep_id
    text = attention_mask & ~is_separator & (ids != vocabulary.cls_id) & (ids != vocabulary.mask_id)
    wanted = np.maximum(np.floor(mask_prob * attention_mask.sum(axis=1) + 0.5), 1)
    in_use = slots < np.minimum(wanted, text.sum(axis=1))[:, None]

    # The positions with the lowest draws are a sample without repeats; control tokens sort last.
    draws = uniform(row_keys[:, None], _CHOOSE, np.arange(seq_len)) + ~text
    positions = np.argsort(draws, axis=1, kind="stable")[:, : len(slots)]
    hides = uniform(row_keys[:, None], _HIDE, slots) < hide_prob
    is_hidden, is_shown = np.zeros((2, *ids.shape), bool)
    np.put_along_axis(is_hidden, positions, in_use & hides, axis=1)
    np.put_along_axis(is_shown, positions, in_use & ~hides, axis=1)
    shown = ids
    if bigrams:
        keys = hash_together(row_keys, _REPLACE)
        shown = bigrams.replaced(ids, is_shown, keys, CANDIDATES, may_keep=True)

    places = np.arange(seq_len, dtype=np.int32)
    is_start = (places == 0) | ((ids == vocabulary.cls_id) & (texts > 1))
    separators = is_separator.cumsum(axis=1) - is_separator
    after_first_separator = separators > np.maximum.accumulate(separators * is_start, axis=1)
    return Batch(
        ids=ids,
        masked_ids=np.where(is_hidden, vocabulary.mask_id, shown).astype(ids.dtype),
        token_type_ids=(after_first_separator & attention_mask).astype(np.int32),
        token_weights=_weights(attention_mask, attention_mask.sum()),
        positions=positions.astype(np.int32),
        position_weights=_weights(in_use, in_use.sum()),
        keys=hash_together(row_keys, _DEVICE).astype(np.uint32),
        starts=np.sort(np.where(is_start, places, np.int32(seq_len)), axis=1)[:, :texts],
        mask_id=np.full(len(ids), vocabulary.mask_id, np.int32),
    )


def in_global_batch(batch: Batch, all_reduce: Callable[[np.ndarray], np.ndarray]) -> Batch:
    """One worker's rows, weighed by their share of all the workers' tokens and masks."""
    is_token, is_mask = batch.token_weights > 0, batch.position_weights > 0
    tokens, masks = all_reduce(np.array([is_token.sum(), is_mask.sum()], np.float64))
    return batch._replace(
        token_weights=_weights(is_token, tokens), position_weights=_weights(is_mask, masks)
    )


def _weights(counts: np.ndarray, total: float) -> np.ndarray:
    return counts * np.float32(1 / max(1, total))


def worker_rows(rows: int, rank: int, workers: int) -> slice:
    """Equal parts, of which the last ones may reach past the end."""
    each = math.ceil(rows / workers)
    return slice(rank * each, (rank + 1) * each)


def take_rows(batch: Arrays, start: int, stop: int) -> Arrays:
    """Past the batch's end come rows that weigh nothing."""

    def cut(part: np.ndarray) -> np.ndarray:
        rows = part[start:stop]
        spare = stop - start - len(rows)
        return np.pad(rows, [(0, spare)] + [(0, 0)] * (rows.ndim - 1)) if spare else rows

    return batch._make(map(cut, batch))


def split_batch(batch: Arrays, micro_batch: int) -> list[Arrays]:
    """Cut into micro-batches of one shape."""
    starts = range(0, len(batch[0]), micro_batch)
    return [take_rows(batch, start, start + micro_batch) for start in starts]
