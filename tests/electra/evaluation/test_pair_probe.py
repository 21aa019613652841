import numpy as np
import pytest

from electra.tasks.pretraining.pair_probe import foreign_pairs, pair_accuracy


def test_a_swap_takes_another_rows_second_segment_and_keeps_all_else():
    cuts = np.array([6, 9, 2, 12, 7])[:, None]
    places = np.arange(20)
    ids = 100 * np.arange(1, 6)[:, None] + places
    is_text, kinds = (places > 0) & (places != cuts) & (places < 19), 1 * (places > cuts)
    foreign, is_pair = foreign_pairs(ids, kinds, is_text)
    assert is_pair.tolist() == [True, True, False, True, True]
    assert ((foreign != ids) == (is_text & (kinds > 0) & is_pair[:, None])).all()
    assert foreign[0, 7:19].tolist() == [*range(413, 419), *range(401, 407)]


@pytest.mark.parametrize("seed", range(3))
def test_noise_scores_chance_and_a_common_direction_does_not(seed):
    noise = np.random.default_rng(seed).standard_normal((2000, 16), np.float32)
    assert pair_accuracy(noise) == pytest.approx(0.5, abs=0.07)
    # One deviation along one axis is on the right side for 84% of the rows.
    assert pair_accuracy(noise + np.eye(16)[3]) == pytest.approx(0.84, abs=0.03)


@pytest.mark.parametrize("shifts", [np.zeros((0, 4)), np.ones((1, 4)), np.zeros((9, 4))])
def test_no_evidence_is_chance(shifts):
    assert pair_accuracy(shifts) == 0.5
