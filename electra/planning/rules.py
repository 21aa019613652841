"""How the batch, the rate, the warm-up, the masks and the weight decay follow the token budget.

`docs/recipes.md` has the trials behind the constants.
"""

import math

from electra.config.schema import Model, Phase, Recipe

BATCH_EXPONENT = 0.8
SMALLEST_BATCH_TOKENS = 2_048
RATE_EXPONENT = 0.25
LARGEST_RATE_GAIN = 2.0
REFERENCE_RECIPE_FROM = 0.5
"""The share of the reference budget from which the published recipe is the default."""
BLENDED_FROM = 0.02
"""The share from which the reduced recipe's settings move towards the published ones."""
LARGEST_TESTED_TOKENS = 10e6
MOST_MASKS_UP_TO = 2e6
COUNTED_PER_TOKEN_SEEN = 16
"""Counting so many takes up to a tenth of a short run's time."""
PASSES_REMEMBERED = 10
"""Weight decay shrinks a weight e-fold over this many passes, which stops learning by heart."""
LARGEST_WEIGHT_DECAY = 3.0


def reference_batch_tokens(phase: Phase) -> int:
    return phase.reference_batch * phase.reference_seq_len


def reference_tokens(phase: Phase) -> int:
    return phase.reference_steps * reference_batch_tokens(phase)


def full_batch(phase: Phase, seq_len: int) -> int:
    return max(1, round(reference_batch_tokens(phase) / seq_len))


def global_batch(phase: Phase, seq_len: int, rows: float) -> int:
    """The batch for a phase that trains on `rows` rows in all."""
    full = full_batch(phase, seq_len)
    share = rows * seq_len / reference_tokens(phase)
    if share >= 1:
        return full
    wanted = max(full * share**BATCH_EXPONENT, SMALLEST_BATCH_TOKENS / seq_len, 1)
    # Three significant bits leave a number that splits evenly over devices and micro-batches.
    unit = 2 ** max(0, math.floor(math.log2(wanted)) - 2)
    return min(full, unit * round(wanted / unit))


def learning_rate(
    phase: Phase, first: Phase, batch_tokens: int, model: Model, recipe: Recipe
) -> float:
    """LAMB's rate falls from the reference batch, and the others' rise from the smallest."""
    if recipe.optimizer == "lamb":
        gain = min(1.0, batch_tokens / reference_batch_tokens(phase)) ** RATE_EXPONENT
        rate = phase.reference_learning_rate * gain
    else:
        later_phase = phase.reference_learning_rate / first.reference_learning_rate
        own = model.muon_rate if recipe.optimizer == "muon" else model.adamw_rate
        rate = own * rate_gain(batch_tokens) * later_phase
    return float(f"{rate:.2g}")


def rate_gain(batch_tokens: int) -> float:
    return min(LARGEST_RATE_GAIN, (batch_tokens / SMALLEST_BATCH_TOKENS) ** RATE_EXPONENT)


def fine_tuning_rate(width: int) -> float:
    """Through the rates that suit ELECTRA's small, base and large: 3e-4, 1e-4 and 5e-5."""
    return float(f"{1e-4 * (768 / width) ** (1 if width <= 768 else 2.4):.1g}")


def mask_prob(reduced: Recipe, reference: Recipe, tokens: float, full_tokens: float) -> float:
    """From the share that won in trials to the published one, evenly in the budget's logarithm."""
    span = math.log(max(2, REFERENCE_RECIPE_FROM * full_tokens / MOST_MASKS_UP_TO))
    way = min(1, math.log(max(1, tokens / MOST_MASKS_UP_TO)) / span)
    return round(reduced.mask_prob + way * (reference.mask_prob - reduced.mask_prob), 2)


def weight_decay(recipe: Recipe, rate: float, steps_per_pass: float, way: float) -> float:
    """The recipe's own value is the least, and is reached at the end of the `way`."""
    least = recipe.weight_decay
    wanted = min(LARGEST_WEIGHT_DECAY, 1 / (rate * steps_per_pass * PASSES_REMEMBERED))
    return max(least, float(f"{wanted ** (1 - way) * least**way:.2g}"))


def way_to_reference(full_share: float) -> float:
    """From 0 to 1, evenly in the logarithm of the budget's share of NVIDIA's."""
    way = math.log(full_share / BLENDED_FROM) / math.log(REFERENCE_RECIPE_FROM / BLENDED_FROM)
    return min(1, max(0, way))


def warmup_share(phase: Phase, recipe: Recipe) -> float:
    if recipe.warmup_share is None:
        return phase.reference_warmup_steps / phase.reference_steps
    return recipe.warmup_share


def warmup_steps(share: float, steps: int) -> int:
    return min(round(share * steps), steps - 1)
