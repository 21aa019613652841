"""Splitting stored rows into short texts, since users' texts are mostly a sentence or two.

A model that has only seen full rows gets worse on short ones the longer it trains. The texts of a
row stay side by side in it, so they cost no padding, and attention keeps them apart.
"""

import numpy as np

from data_prep.tokenization.vocabulary import Vocabulary
from electra.data.shuffle import uniform

SENTENCE_TOKENS = 32
TOKENS_PER_TEXT = 12
"""A row has room for as many texts as would have this length."""
WORDS_PER_PHRASE = 64
"""Now and then a cut falls inside a sentence, which also serves text that has no full stops."""
PAIR_SHARE = 0.5
_ROW, _DENSITY, _CUT, _PAIR = range(10, 14)


def most_texts(seq_len: int, short_share: float) -> int:
    return max(2, seq_len // TOKENS_PER_TEXT) if short_share else 1


def split_rows(
    ids: np.ndarray, row_keys: np.ndarray, vocabulary: Vocabulary, short_share: float
) -> np.ndarray:
    """That share of the rows becomes `[CLS] text [SEP]`, or a pair of texts, several times over.

    The words keep their order. Those that the new control tokens push past the end are left out.
    """
    (count, seq_len), keys = ids.shape, row_keys[:, None]
    cls, sep, pad = vocabulary.cls_id, vocabulary.sep_id, vocabulary.pad_id
    places, following = np.arange(seq_len), np.roll(ids, -1, axis=1)
    is_kept = (ids != pad) & (ids != sep) & (ids != cls)
    is_last = is_kept & (is_kept.cumsum(axis=1) == is_kept.sum(axis=1, keepdims=True))

    # Most rows are cut at nearly every sentence, and some only once or twice.
    density = min(1, SENTENCE_TOKENS / seq_len) ** uniform(keys, _DENSITY) ** 2
    ends_sentence = vocabulary.ends_sentence(np.roll(ids, 1, axis=1), ids, following)
    odds = np.where(ends_sentence, 1, ~vocabulary.continues_word[following] / WORDS_PER_PHRASE)
    is_cut = is_kept & ((uniform(keys, _CUT, places) < density * odds) | (following == sep))
    # Only every second cut may join a pair, so that no text gets three segments.
    joins = (is_cut.cumsum(axis=1) % 2 == 1) & (uniform(keys, _PAIR, places) < PAIR_SHARE)
    opens = is_cut & ~joins & ~is_last
    opens &= opens.cumsum(axis=1) < most_texts(seq_len, short_share)

    split, end = np.full((count, 3 * seq_len), pad, ids.dtype), np.zeros_like(ids)
    split[:, 0] = cls
    parts = (is_kept, ids), (is_cut | is_last, sep), (opens, cls)
    widths = np.sum([where for where, _ in parts], axis=0)
    end += widths.cumsum(axis=1) - widths
    for where, tokens in parts:
        end += where
        split[np.nonzero(where)[0], end[where]] = np.broadcast_to(tokens, ids.shape)[where]

    split = split[:, :seq_len]
    split[split[:, -2] == cls, -2] = pad
    split[:, -1] = np.where(np.isin(split[:, -2], (sep, pad)), pad, sep)
    return np.where(uniform(keys, _ROW) < short_share, split, ids)
