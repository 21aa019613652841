import numpy as np

from benchmarks.coordinates import coordinates, plan_for
from electra.data.dataset import ShardDataset


def test_updates_attention_and_token_cosines_are_alike_at_three_times_the_width(shards):
    data = ShardDataset(shards)
    narrow, wide = (
        coordinates(plan_for(width, data, layers=2, global_batch=8), data) for width in (128, 384)
    )
    np.testing.assert_allclose(narrow.update, wide.update, rtol=0.5)
    np.testing.assert_allclose(narrow.logit, wide.logit, rtol=0.25)
    assert max(narrow.cosine, wide.cosine) < 0.6
