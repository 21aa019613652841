"""Embeddings at the scale that fine-tuning recipes expect, with the same outputs.

Adam's steps have one size, so at an ordinary learning rate a large word table would hardly move.
"""

import numpy as np

from electra.model import layout
from electra.model.init import Arrays

LARGE_DEVIATION = 0.1
"""The reduced recipe's word table is well past this."""
ORDINARY_DEVIATION = 0.06
"""That of BERT-Tiny's word table."""

_TABLES = layout.WORD_EMBEDDINGS, layout.POSITIONS, layout.SEGMENT_TABLE
_BEFORE_TIED_TABLE = "generator_predictions.LayerNorm."


def at_ordinary_scale(weights: Arrays) -> Arrays:
    """The three tables are summed and then normalised, so one factor on all changes nothing.

    A generator also scores tokens with its word table, so its head takes the inverse.
    """
    deviation = weights[layout.WORD_EMBEDDINGS].std()
    if not deviation > LARGE_DEVIATION:
        return weights
    factor = np.float32(ORDINARY_DEVIATION / deviation)
    head = [name for name in weights if name.startswith(_BEFORE_TIED_TABLE)]
    scaled = {name: weights[name] * factor for name in _TABLES}
    return weights | scaled | {name: weights[name] / factor for name in head}
