import numpy as np
import pytest

from electra.data.bigrams import is_text
from electra.data.masking import mask_rows
from electra.data.splitting import most_texts, split_rows
from tests.electra.support import VOCABULARY, random_rows

CLS, SEP, PAD = VOCABULARY.cls_id, VOCABULARY.sep_id, VOCABULARY.pad_id
KEYS = np.arange(300, dtype=np.uint64)


@pytest.mark.parametrize("seq_len", [8, 16, 128])
def test_a_row_becomes_whole_texts_with_its_own_words_in_order(seq_len):
    ids = random_rows(len(KEYS), seq_len)
    split = split_rows(ids, KEYS, VOCABULARY, 1.0)
    batch = mask_rows(split, KEYS, VOCABULARY, 0.15, 1.0, most_texts(seq_len, 1.0))
    for before, row, starts, segments in zip(
        ids, split, batch.starts, batch.token_type_ids, strict=True
    ):
        words = row[is_text(row, VOCABULARY)].tolist()
        assert words == before[is_text(before, VOCABULARY)][: len(words)].tolist()
        assert starts[starts < seq_len].tolist() == np.flatnonzero(row == CLS).tolist()
        for places in np.split(np.flatnonzero(row != PAD), starts[starts < seq_len][1:]):
            text = row[places].tolist()
            assert text[0] == CLS and text[-1] == SEP and len(text) > 2
            first = text.index(SEP) + 1
            assert segments[places].tolist() == [0] * first + [1] * (len(text) - first)


def test_the_share_of_rows_is_split_each_by_its_own_key():
    ids = random_rows(len(KEYS), 128)
    some, every = (split_rows(ids, KEYS, VOCABULARY, share) for share in (0.5, 1.0))
    is_split = (every != ids).any(axis=1)
    assert (some != ids).any(axis=1)[is_split].mean() == pytest.approx(0.5, abs=0.1)
    assert (split_rows(ids[9:], KEYS[9:], VOCABULARY, 0.5) == some[9:]).all()
