"""The learning rate over one phase: up, level, and down to zero."""

import math

from electra.config.schema import Recipe


def steps_before_decay(steps: int, warmup_steps: int, recipe: Recipe) -> int | None:
    """None for a schedule that has no level stretch."""
    decay_steps = recipe.decay_share * (steps - warmup_steps)
    return math.floor(steps - decay_steps) if recipe.decay_share < 1 else None


def lr_multiplier(step: int, steps: int, warmup_steps: int, recipe: Recipe) -> float:
    """The share of the peak rate at `step`, counted from 0. No step is wasted on a rate of zero."""
    if step < warmup_steps:
        return (step + 1) / warmup_steps
    decay_steps = recipe.decay_share * (steps - warmup_steps)
    return min(1.0, (steps - step) / decay_steps) ** recipe.decay_power
