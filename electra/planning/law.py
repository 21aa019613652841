"""The law that predicts a run's held-out `quality`. benchmarks/law.py fits it to stored runs."""

import math
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from pydantic import TypeAdapter

from electra.config.library import CONFIGS

LAW_FILE = CONFIGS / "law.json"
CHANCE, CHANCE_AUC = 0.5, 0.6
"""An AUC under the second may still be the first."""
QUALITY_JITTER = 0.003
"""On one sample, `quality` differs by this much between checkpoints that are equally good."""
USUAL_WEIGHTS, USUAL_VOCAB_SIZE, USUAL_CORPUS_TOKENS = 3e6, 28_672, 3e7
"""The terms are scaled to be 1 or 0 at these, so that each constant can be read by itself."""
WORTH_POINTS = 0.2
"""Twice the time must buy this many points of the mean few-shot score to be worth asking for."""
SPREAD_PER_DOUBLING = 0.004
"""The range widens by this for each factor of two between a plan and the nearest scored run."""


@dataclass(frozen=True)
class Point:
    """All that the law knows of a run."""

    weights: float
    """Of the matrices in its layers."""
    vocab_size: int
    corpus_tokens: float
    tokens: float

    def longer(self, factor: float) -> "Point":
        return replace(self, tokens=factor * self.tokens)

    def doublings_from(self, other: "Point") -> float:
        """Text that a run never reads makes no difference, so only the rest counts."""
        ours, theirs = (
            map(math.log2, (each.weights, each.tokens, min(each.tokens, each.corpus_tokens)))
            for each in (self, other)
        )
        weights, tokens, text = (abs(a - b) for a, b in zip(ours, theirs, strict=True))
        return weights + max(tokens, text)


@dataclass(frozen=True)
class ScoredRun(Point):
    size: str
    quality: float
    few_shot: float


class Prediction(NamedTuple):
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Constants:
    floor: float
    """The error, 1 - quality, that endless training on endless text leaves at `USUAL_WEIGHTS`."""
    size_exponent: float
    knee_tokens: float
    token_exponent: float
    useful_repeats: float
    """However often a text is repeated, it is worth at most this many times itself."""
    by_vocab_size: float
    by_corpus_size: float
    """These two change how hard `quality`'s replacements are to find, and not the model."""

    def learnt(self, run: Point) -> float:
        """Quality on the usual ruler. Repeats fade as in Muennighoff and colleagues (2023)."""
        fresh = min(run.tokens, run.corpus_tokens)
        repeats = (run.tokens / fresh - 1) / self.useful_repeats
        worth = fresh * (1 - self.useful_repeats * math.expm1(-repeats))
        floor = min(CHANCE, self.floor * (run.weights / USUAL_WEIGHTS) ** -self.size_exponent)
        unlearnt = math.hypot(1, worth / self.knee_tokens) ** -self.token_exponent
        return CHANCE + (CHANCE - floor) * (1 - unlearnt)

    def merits(self, run: Point) -> tuple[float, float, float]:
        """At equal quality, more weights fine-tune better, and so does more text to count in."""
        text = min(run.corpus_tokens, USUAL_CORPUS_TOKENS)
        return self.learnt(run), -USUAL_WEIGHTS / run.weights, math.log2(text)

    def quality(self, run: Point) -> float:
        ease = self.by_vocab_size * math.log2(run.vocab_size / USUAL_VOCAB_SIZE)
        ease += self.by_corpus_size * math.log2(min(1, run.corpus_tokens / USUAL_CORPUS_TOKENS))
        return min(1.0, CHANCE + (self.learnt(run) - CHANCE) * math.exp(ease))


@dataclass(frozen=True)
class Law:
    constants: Constants
    spread: float
    """Half the range, for a plan that is like a scored run."""
    points_per_merit: tuple[float, ...]
    """The mean few-shot score rises by these for a unit of each of `Constants.merits`."""
    most_weights: float
    """Of any run in the fit."""
    runs: tuple[ScoredRun, ...]

    def predict(self, run: Point) -> Prediction:
        value = self.constants.quality(run)
        spread = self.spread + SPREAD_PER_DOUBLING * run.doublings_from(self.nearest(run))
        return Prediction(value, max(CHANCE, value - spread), min(1.0, value + spread))

    def nearest(self, run: Point) -> ScoredRun:
        def distance(other: ScoredRun) -> float:
            return run.doublings_from(other) + abs(math.log2(run.vocab_size / other.vocab_size)) / 4

        return min(self.runs, key=distance)

    def points_gained(self, run: Point, instead: Point) -> float:
        """In the mean few-shot score."""
        merits = map(self.constants.merits, (run, instead))
        terms = zip(self.points_per_merit, *merits, strict=True)
        return sum(points * (after - before) for points, before, after in terms)

    def has_scored(self, weights: float) -> bool:
        return any(each.weights == weights for each in self.runs)

    def share_worth_training(self, run: Point) -> float:
        """The share of `run`'s tokens after which it no longer pays to double them."""
        share, step = 1.0, 2**-0.125
        # Before the knee the gains are still growing.
        while (shorter := run.longer(share * step)).tokens > self.constants.knee_tokens:
            if self.points_gained(shorter, shorter.longer(2)) >= WORTH_POINTS:
                break
            share *= step
        return share


@cache
def shipped_law() -> Law:
    return TypeAdapter(Law).validate_json(LAW_FILE.read_bytes())
