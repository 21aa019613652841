"""Using a trained model."""

import os
from typing import Any

from electra.api.arguments import Location
from electra.downstream import predictor
from electra.downstream.predictor import Predictor
from electra.model import log_probs


def load(model: Location) -> Predictor:
    """Open a run, a Hugging Face folder, or a name on the Hub."""
    return predictor.load(os.fspath(model))


def token_log_probs(hidden: Any, table: Any, tokens: Any, bias: Any = None) -> Any:
    """`log_softmax(hidden @ tableᵀ + bias)` at `tokens`: a float32 tensor, with a gradient.

    `hidden` is `[..., width]`, `table` is `[vocabulary, width]` and `tokens` is `[...]`, all of
    known shapes. Only some of the positions have their logits in memory at any time.
    """
    return log_probs.token_log_probs(hidden, table, tokens, bias)
