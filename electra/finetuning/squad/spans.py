"""The search for a window's best spans, among a head's scores for each token."""

from typing import NamedTuple

import numpy as np

from electra.config.plan import FinetuneConfig


class Spans(NamedTuple):
    no_answer: float
    best: list[tuple[float, int, int]]
    """The score, the first position and the last one of each, from the best down."""


def best_spans(outputs: np.ndarray, passage: range, task: FinetuneConfig) -> Spans:
    """`outputs` are a head's for one window, whose passage has these positions."""
    settings = task.answering
    if task.head == "span":
        starts, ends = outputs.reshape(-1, 2).T
        no_answer, count = starts[0] + ends[0], settings.n_best
        ends = np.broadcast_to(ends, (count, len(ends)))
    else:
        channels = outputs.reshape(-1, 2 + settings.beam).T
        starts, no_answer, ends, count = channels[0], channels[1, 0], channels[2:], settings.beam
    firsts = passage.start + _largest(starts[passage.start : passage.stop], count)
    lasts = firsts[:, None] + np.arange(min(settings.max_answer_length, len(passage)))
    is_inside = lasts < passage.stop
    ranks, lasts = is_inside.nonzero()[0], lasts[is_inside]
    scores = starts[firsts[ranks]] + ends[ranks, lasts]
    chosen = _largest(scores, settings.n_best)
    columns = (each[chosen].tolist() for each in (scores, firsts[ranks], lasts))
    return Spans(float(no_answer), list(zip(*columns, strict=True)))


def _largest(scores: np.ndarray, count: int) -> np.ndarray:
    """Ties go to the earlier place, as they do where the joint head chooses its starts."""
    return np.argsort(-scores, kind="stable")[:count]
