"""How the recipe, the batch size, the learning rate, the masks and the decays follow the budget.

`docs/results.md` has the trials behind the constants.
"""

import math
from dataclasses import replace
from typing import Any

from electra.config.plan import PhasePlan
from electra.config.schema import Config, Model, Phase, Recipe

BATCH_EXPONENT = 0.8
SMALLEST_BATCH_TOKENS = 2_048
RATE_EXPONENT = 0.25
LARGEST_RATE_GAIN = 2.0
REFERENCE_RECIPE_FROM = 0.5
"""From this share of the reference budget on, the published recipe is the default."""
BLENDED_FROM = 0.02
"""From this share on, the reduced recipe's settings move towards the published ones."""
MOST_MASKS_UP_TO = 2e6
COUNTED_PER_TOKEN_SEEN = 16
"""At this ratio, counting co-occurrences takes up to a tenth of a short run's time."""
EPOCHS_REMEMBERED = 10
"""Weight decay shrinks a weight e-fold over this many epochs, which stops learning by heart."""
LARGEST_WEIGHT_DECAY = 3.0
LATER_PHASE_RATE = 0.25
"""Of phase 1's. Phase 2 is too short to win back what a higher rate would undo."""
NVIDIAS_WIDTH = 768
WORD_RATE = 3.6e-3
"""The word table's learning rate, in one pass. Unlike a layer's, it suits any width."""

# A small network learns more from filling in masks itself than from a smaller generator's samples.
ONE_PASS = {
    "replacements": "bigram",
    "shared_encoder": True,
    "embeddings": "shared",
    "mask_prob": 0.28,
    "hide_prob": 0.75,
    "disc_weight": 5.0,
    "match_weight": 10.0,
    "summary_weight": 2.0,
    "decay_share": 0.5,
}
GENERATOR_KEYS = {"generator_hidden_size", "generator_heads", "embeddings", "shared_encoder"}
GENERATOR_KEYS |= {"init", "hide_prob", "disc_weight", "init_from"}
"""Whoever sets one of these has a generator of its own in mind."""


def reference_batch_tokens(phase: Phase) -> int:
    return phase.reference_batch * phase.reference_seq_len


def reference_tokens(phase: Phase) -> int:
    return phase.reference_steps * reference_batch_tokens(phase)


def full_batch(phase: Phase, seq_len: int) -> int:
    return max(1, round(reference_batch_tokens(phase) / seq_len))


def global_batch(phase: Phase, seq_len: int, rows: float) -> int:
    """Return the batch size for a phase that trains on `rows` sequences in all."""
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
    """Return the peak learning rate.

    LAMB's is scaled down from NVIDIA's batch. AdamW's and Muon's grow from the smallest batch.
    """
    if recipe.optimizer == "lamb":
        gain = min(1.0, batch_tokens / reference_batch_tokens(phase)) ** RATE_EXPONENT
        rate = phase.reference_learning_rate * gain
    else:
        later_phase = 1.0 if phase is first else LATER_PHASE_RATE
        own = model.muon_rate if recipe.optimizer == "muon" else model.adamw_rate
        rate = own * rate_gain(batch_tokens) * later_phase
    return float(f"{rate:.2g}")


def rate_gain(batch_tokens: int) -> float:
    return min(LARGEST_RATE_GAIN, (batch_tokens / SMALLEST_BATCH_TOKENS) ** RATE_EXPONENT)


def fine_tuning_rate(width: int) -> float:
    """Follow a curve through ELECTRA's values for small, base and large: 3e-4, 1e-4 and 5e-5."""
    return float(f"{1e-4 * (768 / width) ** (1 if width <= 768 else 2.4):.1g}")


def mask_prob(reduced: Recipe, reference: Recipe, tokens: float, full_tokens: float) -> float:
    """Move from the reduced recipe's share to NVIDIA's, evenly in the budget's logarithm."""
    span = math.log(max(2, REFERENCE_RECIPE_FROM * full_tokens / MOST_MASKS_UP_TO))
    way = min(1, math.log(max(1, tokens / MOST_MASKS_UP_TO)) / span)
    return round(reduced.mask_prob + way * (reference.mask_prob - reduced.mask_prob), 2)


def weight_decay(recipe: Recipe, rate: float, steps_per_epoch: float, way: float) -> float:
    """Raise the decay for a small corpus. As `way` nears 1, it falls to the recipe's own."""
    least = recipe.weight_decay
    wanted = min(LARGEST_WEIGHT_DECAY, 1 / (rate * steps_per_epoch * EPOCHS_REMEMBERED))
    return max(least, float(f"{wanted ** (1 - way) * least**way:.2g}"))


def way_to_reference(full_share: float) -> float:
    """This rises from 0 to 1, evenly in the logarithm of the budget's share of NVIDIA's."""
    way = math.log(full_share / BLENDED_FROM) / math.log(REFERENCE_RECIPE_FROM / BLENDED_FROM)
    return min(1, max(0, way))


def warmup_share(phase: Phase, recipe: Recipe) -> float:
    if recipe.warmup_share is None:
        return phase.reference_warmup_steps / phase.reference_steps
    return recipe.warmup_share


def warmup_steps(share: float, steps: int) -> int:
    return min(round(share * steps), steps - 1)


BLENDED = (
    "beta1",
    "beta2",
    "word_rate_gain",
    "hide_prob",
    "decay_share",
    "decay_power",
    "warmup_share",
    "match_weight",
    "match_temperature",
    "summary_weight",
)


def suited_to_size(config: Config, full_share: float) -> Config:
    """`config` with the form of the reduced recipe that suits its model and its budget.

    NVIDIA's sizes keep their generators and their whole rows. So does a budget that is large enough
    to move towards NVIDIA's recipe.
    """
    model, asked, recipe = config.model, config.asked, config.job.recipe
    is_reduced = recipe == "reduced" or (recipe == "auto" and full_share <= BLENDED_FROM)
    is_small = is_reduced and model.hidden_size < NVIDIAS_WIDTH
    usual = "bigram" if is_small and not GENERATOR_KEYS & asked.keys() else "generator"
    values: dict[str, Any] = {} if is_small else {"short_share": 0.0}
    if asked.get("replacements", usual) == "bigram":
        values |= ONE_PASS | {"word_rate_gain": float(f"{WORD_RATE / model.muon_rate:.2g}")}
        sizes: dict[str, Any] = {"hidden_size": model.hidden_size, "heads": model.heads}
        sizes = {f"generator_{k}": n for k, n in sizes.items() if f"generator_{k}" not in asked}
        model = replace(model, **sizes)
    values = {key: value for key, value in values.items() if key not in asked}
    recipes = config.recipes | {"reduced": replace(config.recipes["reduced"], **values)}
    return replace(config, model=model, recipes=recipes)


def recipe_for(config: Config, full_share: float) -> tuple[str, Recipe]:
    """Return the recipe's name and settings. Both recipes hold the user's values, which stay."""
    if config.job.recipe != "auto":
        return config.job.recipe, config.recipes[config.job.recipe]
    reduced, reference = config.recipes["reduced"], config.recipes["reference"]
    if full_share >= REFERENCE_RECIPE_FROM:
        return "reference", reference
    way = way_to_reference(full_share)
    goal = replace(reference, warmup_share=warmup_share(config.phases[0], reference))
    moved: dict[str, Any] = {
        key: round(start + way * (end - start), 4)
        for key in BLENDED
        if (start := getattr(reduced, key)) != (end := getattr(goal, key))
    }
    # The optimizer cannot be blended. By halfway, batches are as large as LAMB was made for.
    if way >= 0.5:
        moved["optimizer"] = reference.optimizer
        # Any dropout at all rules out fused attention, so it comes in late.
        moved["dropout"] = round(
            reference.dropout - 2 * (1 - way) * (reference.dropout - reduced.dropout), 3
        )
    return "reduced", replace(reduced, **moved)


def fitted_to_budget(
    recipe: Recipe,
    config: Config,
    phases: tuple[PhasePlan, ...],
    full_tokens: int,
    full_share: float,
) -> Recipe:
    """Fill in the reduced recipe's values that follow the budget, unless the user set them."""
    first, tokens = phases[0], sum(phase.tokens for phase in phases)
    way = way_to_reference(full_share) if config.job.recipe == "auto" else 0.0
    fitted: dict[str, Any] = {
        "mask_prob": mask_prob(recipe, config.recipes["reference"], tokens, full_tokens),
        "counted_tokens": min(recipe.counted_tokens, COUNTED_PER_TOKEN_SEEN * tokens),
    }
    if config.recipes["reduced"].optimizer != "lamb":  # LAMB rescales the weight decay.
        unblended = replace(recipe, optimizer=config.recipes["reduced"].optimizer)
        settings, batch_tokens = config.phases[0], first.global_batch * first.seq_len
        rate = settings.learning_rate or learning_rate(
            settings, settings, batch_tokens, config.model, unblended
        )
        fitted["weight_decay"] = weight_decay(recipe, rate, first.steps / first.passes, way)
    recipe = replace(recipe, **{key: fitted[key] for key in fitted.keys() - config.asked.keys()})
    starts_afresh = recipe.init == "neighbours" and not config.job.init_from
    return recipe if starts_afresh else replace(recipe, counted_tokens=0)
