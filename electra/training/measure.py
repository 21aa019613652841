"""Timing a plan on this machine without training it."""

import time
from dataclasses import replace

import numpy as np

from data_prep.manifest import Manifest
from electra.config.plan import Plan
from electra.model.init import initial_weights
from electra.planning.estimate import Estimate
from electra.training.engine import engine_for_shards, prepare_engine
from electra.training.stand_in import RandomRows as RandomRows
from electra.training.stand_in import loader_for


def measure(plan: Plan, expected: Estimate, shards: Manifest | None, started: float) -> Estimate:
    """Go through a run's whole start-up, so that its length is measured too."""
    counts = shards.token_counts() if shards else np.ones(plan.vocab_size)
    weights = initial_weights(plan.model, plan.recipe_settings, counts, plan.seed)
    if shards:
        measured = engine_for_shards(plan, expected, weights, shards).measured
    else:
        loader = loader_for(plan, None, expected.hardware.count)
        measured = prepare_engine(plan, expected, weights, loader, None).measured
    return replace(measured, start_up_seconds=time.monotonic() - started)
