"""Vectors for texts."""

import os
from collections.abc import Iterable

import numpy as np

from data_prep.common.console import OnProgress, reporting
from data_prep.common.errors import UserError
from electra.api.arguments import Location, number
from electra.downstream.embedding import Embedder, Pooling
from electra.hub.pretrained import open_model


def embed(
    model: Location,
    texts: Iterable[str],
    *,
    layer: int = -1,
    pooling: Pooling = "mean",
    normalize: bool = False,
    quiet: bool = False,
    on_progress: OnProgress | None = None,
) -> np.ndarray:
    """A float32 array with a row for each text, as `electra embed` gives."""
    if isinstance(texts, str):
        raise TypeError("Give a list of texts, even for one.")
    given = list(texts)
    for index, text in enumerate(given):
        if not isinstance(text, str) or text != text.encode(errors="replace").decode():
            raise UserError(f"texts[{index}] is {text!r:.60}, which is not valid text. Mend it.")
    with reporting(quiet, on_progress):
        opened = open_model(os.fspath(model))
        return Embedder(opened, number(int, layer, "--layer"), pooling, normalize)(given)
