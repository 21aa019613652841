"""All that an update needs from the host, in one array.

A copy to a GPU waits for the work that is queued there. With one copy an update, the host can queue
every micro-batch at once, and the card does not idle between them.
"""

import math
from typing import Any

import numpy as np

from electra.data.masking import take_rows

HEADER_WORDS = 2
"""The learning rate, and whether the update is kept."""


def pack_input(batch: Any, micro_batch: int, lr: float, keep: bool) -> np.ndarray:
    """32-bit words, with a row for each micro-batch: the header, then each of `batch`'s arrays."""
    count = math.ceil(len(batch[0]) / micro_batch)
    header = np.tile(np.array([lr, keep], np.float32), (count, 1))
    arrays = header, *take_rows(batch, 0, count * micro_batch)
    assert all(each.itemsize == 4 for each in arrays)
    return np.concatenate([each.view(np.uint32).reshape(count, -1) for each in arrays], axis=1)
