from functools import partial

import numpy as np
import pytest

from electra.data.bigrams import Bigrams
from electra.pretraining.probes import (
    at_several_lengths,
    foreign_pairs,
    pair_accuracy,
)
from tests.electra.support import VOCABULARY, random_rows


def test_a_swap_takes_another_rows_second_segment_and_keeps_all_else():
    cuts = np.array([6, 9, 2, 12, 7])[:, None]
    places = np.arange(20)
    ids = 100 * np.arange(1, 6)[:, None] + places
    is_text, kinds = (places > 0) & (places != cuts) & (places < 19), 1 * (places > cuts)
    foreign, halves = foreign_pairs(ids, kinds, is_text)
    assert halves.tolist() == [1, 1, 0, 2, 2]
    assert ((foreign != ids) == (is_text & (kinds > 0) & (halves > 0)[:, None])).all()
    assert foreign[0, 7:19].tolist() == [*range(210, 219), *range(201, 204)]


@pytest.mark.parametrize("seed", range(3))
def test_noise_scores_chance_and_a_common_direction_does_not(seed):
    noise = np.random.default_rng(seed).standard_normal((2000, 16), np.float32)
    halves = np.arange(2000) % 2 + 1
    assert pair_accuracy(noise, halves) == pytest.approx(0.5, abs=0.07)
    # One deviation along one axis is on the right side for 84% of the rows.
    assert pair_accuracy(noise + np.eye(16)[3], halves) == pytest.approx(0.84, abs=0.03)


@pytest.mark.parametrize("shifts", [np.zeros((0, 4)), np.ones((1, 4)), np.zeros((9, 4))])
def test_no_evidence_is_chance(shifts):
    assert pair_accuracy(shifts, np.arange(len(shifts)) % 2 + 1) == 0.5


@pytest.mark.filterwarnings("error")
def test_states_that_overflow_score_chance_and_raise_no_warning():
    assert pair_accuracy(np.full((4, 8), 1e30, np.float32), np.array([1, 1, 2, 2])) == 0.5


def test_replacements_follow_the_bigram_model_between_both_neighbours():
    left, right, other, true = 10, 11, 12, 13
    # 20 and 21 lead from left to right, 3 to 1. 22 follows left most often, but leads elsewhere.
    text = np.repeat([[left, 20, right], [left, 21, right], [left, 22, other]], [300, 100, 400], 0)
    ids = np.tile([left, true, right], (4000, 1))
    keys = np.arange(len(ids), dtype=np.uint64)
    drawn = Bigrams(text, VOCABULARY).replaced(ids, ids == true, keys, 16, may_keep=False)
    assert (drawn[:, [0, 2]] == ids[:, [0, 2]]).all()
    shares = np.bincount(drawn[:, 1], minlength=23)[20:] / len(ids)
    np.testing.assert_allclose(shares, [0.75, 0.25, 0], atol=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_a_replacement_is_another_word_and_depends_on_its_own_sequence_alone(seed):
    ids, text = random_rows(20, 16, seed), random_rows(3000, 16, seed + 1)
    chosen = (ids > 5) & (np.random.default_rng(seed).random(ids.shape) < 0.3)
    keys = np.arange(len(ids), dtype=np.uint64)
    replaced = partial(Bigrams(text, VOCABULARY).replaced, candidates=16, may_keep=False)
    drawn = replaced(ids, chosen, keys)
    assert ((drawn != ids) == chosen).all() and (drawn[chosen] > 5).all()
    assert (replaced(ids[:7], chosen[:7], keys[:7]) == drawn[:7]).all()


def test_cut_sequences_keep_their_start_and_end_with_a_separator():
    ids = random_rows(12, 48)
    cut = at_several_lengths(ids, VOCABULARY)
    for whole, part, limit in zip(ids, cut, [16, 32, 48] * 4, strict=True):
        length = min(limit, (whole != VOCABULARY.pad_id).sum())
        padding = [VOCABULARY.pad_id] * (48 - length)
        assert part.tolist() == [*whole[: length - 1], VOCABULARY.sep_id, *padding]
