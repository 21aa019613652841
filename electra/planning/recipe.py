"""The recipe for a budget: the reduced one, NVIDIA's, or one on the way between them."""

from dataclasses import replace
from typing import Any

from electra.config.plan import PhasePlan
from electra.config.schema import Config, Recipe
from electra.planning import rules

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


def recipe_for(config: Config, full_share: float) -> tuple[str, Recipe]:
    """Its name and settings. Both recipes hold the user's values, so those never move."""
    if config.job.recipe != "auto":
        return config.job.recipe, config.recipes[config.job.recipe]
    reduced, reference = config.recipes["reduced"], config.recipes["reference"]
    if full_share >= rules.REFERENCE_RECIPE_FROM:
        return "reference", reference
    way = rules.way_to_reference(full_share)
    goal = replace(reference, warmup_share=rules.warmup_share(config.phases[0], reference))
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
    """The reduced recipe with the values that follow the budget, unless the user set them."""
    first, tokens = phases[0], sum(phase.tokens for phase in phases)
    way = rules.way_to_reference(full_share) if config.job.recipe == "auto" else 0.0
    fitted: dict[str, Any] = {
        "mask_prob": rules.mask_prob(recipe, config.recipes["reference"], tokens, full_tokens),
        "counted_tokens": min(recipe.counted_tokens, rules.COUNTED_PER_TOKEN_SEEN * tokens),
    }
    if config.recipes["reduced"].optimizer != "lamb":  # It rescales its decay.
        unblended = replace(recipe, optimizer=config.recipes["reduced"].optimizer)
        settings, batch_tokens = config.phases[0], first.global_batch * first.seq_len
        rate = settings.learning_rate or rules.learning_rate(
            settings, settings, batch_tokens, config.model, unblended
        )
        fitted["weight_decay"] = rules.weight_decay(recipe, rate, first.steps / first.passes, way)
    recipe = replace(recipe, **{key: fitted[key] for key in fitted.keys() - config.asked.keys()})
    starts_afresh = recipe.init == "neighbours" and not config.job.init_from
    return recipe if starts_afresh else replace(recipe, counted_tokens=0)
