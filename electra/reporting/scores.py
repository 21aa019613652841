"""Pretraining's held-out scores: their noise, their baselines and their tables."""

import math
from collections.abc import Mapping

from electra.planning.law import CHANCE_AUC

Scores = Mapping[str, float]

MASK_PROB = 0.15
"""This share of the held-out tokens is masked, whatever share training masks."""
SHORT_LENGTHS = 16, 32
"""Users' texts are short, so `quality` cuts two of every three sequences to these lengths."""
LOSS_SPREAD = 3.0
"""One masked token's loss, or a change in it, is assumed to deviate by this many nats."""
PAIRED_SHARE = 0.5
"""Two models find mostly the same replacements hard, so a gap in `quality` on one sample has less
than this share of `auc_noise`. A bootstrap of the sequences gave a third for `mini` and `small`."""
PLATEAU_GAIN = 0.15
"""A generator that beats the unigram loss by less than this has learnt only token frequencies."""
OVERFIT_GAP = 1.0
"""A gap this wide is overfitting. Held-out text that is merely harder explains half of it."""
TRAINING_LOSS = "training_text_loss"
"""This names the generator's loss on training text that is masked as the held-out text is."""


def loss_noise(tokens: float) -> float:
    """Return two standard errors of a gap between two generator losses on so many tokens."""
    return 2 * LOSS_SPREAD / math.sqrt(max(1.0, MASK_PROB * tokens))


def auc_noise(first: float, second: float, tokens: float) -> float:
    """Return two standard errors of a gap between two AUCs, such as `quality`, on so many tokens.

    An AUC varies no more than a proportion of its rarer class does, which is the replaced tokens.
    """
    variance = sum(auc * (1 - auc) for auc in (first, second)) / max(1.0, MASK_PROB * tokens)
    return 2 * math.sqrt(variance)


def beats_always_original(scores: Scores, tokens: float) -> bool:
    """Whether the discriminator's right alarms outnumber its false ones beyond the noise."""
    hits = scores["disc_recall"] * tokens * (1 - scores["always_original_accuracy"] / 100)
    alarms = hits / scores["disc_precision"] if hits else 0.0
    return hits - (alarms - hits) > 2 * math.sqrt(alarms)


def on_plateau(scores: Scores) -> bool:
    """Whether the run has learnt only token frequencies.

    A run that knows its training text by heart scores as badly, so that case is ruled out.
    """
    gain = scores["unigram_loss"] - scores["masked_lm_loss"]
    has_learnt_nothing = gain < PLATEAU_GAIN and scores["probe_auc"] < CHANCE_AUC
    return has_learnt_nothing and training_gap(scores) <= OVERFIT_GAP


def training_gap(scores: Scores) -> float:
    """Return how far the held-out loss lies above that on training text, or 0 if unknown."""
    return scores["masked_lm_loss"] - scores[TRAINING_LOSS] if TRAINING_LOSS in scores else 0.0


def one_line(scores: Scores) -> str:
    quality = f"quality {scores['quality']:.3f}  " if "quality" in scores else ""
    return quality + (
        f"generator {scores['masked_lm_loss']:.2f} (unigram {scores['unigram_loss']:.2f})  "
        f"discriminator {scores['disc_loss']:.3f}  probe AUC {scores['probe_auc']:.2f}"
    )


def beside_baselines(scores: Scores) -> list[list[str]]:
    """Tabulate each score beside what a model that knows nothing would get."""
    always = "always original"
    rows = [
        ("quality", "quality", "0.500", "chance"),
        ("probe AUC", "probe_auc", "0.500", "chance"),
        ("pair probe", "pair_probe", "0.500", "chance"),
        ("generator loss", "masked_lm_loss", f"{scores['unigram_loss']:.3f}", "unigram"),
        ("discriminator loss", "disc_loss", f"{scores['base_rate_loss']:.3f}", "base rate"),
        ("accuracy, %", "disc_accuracy", f"{scores['always_original_accuracy']:.3f}", always),
        ("precision", "disc_precision", "0.000", always),
        ("recall", "disc_recall", "0.000", always),
        ("AUC", "disc_auc", "0.500", "chance"),
    ]
    return [["", "held-out", "baseline", ""]] + [
        [label, f"{scores[key]:.3f}", *baseline] for label, key, *baseline in rows if key in scores
    ]


def by_source(scores: Scores) -> list[list[str]]:
    """Tabulate the scores of a mixture's sources. The table is empty for any other run."""
    columns = {
        "quality": "quality",
        "masked_lm_loss": "generator loss",
        "unigram_loss": "unigram loss",
        "disc_loss": "discriminator loss",
        "probe_auc": "probe AUC",
    }
    columns = {key: label for key, label in columns.items() if key in scores}
    sources = [key.removesuffix("/probe_auc") for key in scores if key.endswith("/probe_auc")]
    rows = [[name, *(f"{scores[f'{name}/{key}']:.3f}" for key in columns)] for name in sources]
    return [["source", *columns.values()], *rows] if rows else []
