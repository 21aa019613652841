"""Probabilities from logits on the host. SciPy has both, but is slow to import."""

import numpy as np


def softmax(logits: np.ndarray) -> np.ndarray:
    """Over the last axis, which may be empty."""
    odds = np.exp(logits - logits.max(-1, keepdims=True, initial=-np.inf), dtype=np.float64)
    return odds / odds.sum(-1, keepdims=True)


def sigmoid(logits: np.ndarray | float) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))
