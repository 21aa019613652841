from dataclasses import asdict
from itertools import pairwise

import numpy as np
import pytest

from electra.config.plan import Budget
from electra.config.presets import load_config
from electra.planning.planner import plan_budget
from tests.electra.support import corpus_of

BASE = load_config("base")


def settings_for(tokens, config=BASE, budget=None):
    return plan_budget(config, corpus_of(int(tokens)), budget).recipe_settings


def test_no_setting_jumps_on_the_way_to_the_published_recipe():
    plans = [plan_budget(BASE, corpus_of(int(n))) for n in np.geomspace(3e7, 5e9, 120)]
    rows = [
        asdict(plan.recipe_settings) | {"warmup_share": plan.phases[0].warmup_share}
        for plan in plans
    ]
    numbers = [key for key, value in rows[0].items() if isinstance(value, float)]
    for key in numbers:
        values = [row[key] for row in rows]
        jump = max(abs(a - b) for a, b in pairwise(values))
        # The weight decay follows the batch size, whose rounding moves it by up to a quarter.
        share = 0.25 if key == "weight_decay" else 0.11
        assert jump <= share * (max(values) - min(values)), key
    assert len(numbers) > 10 and (plans[0].recipe, plans[-1].recipe) == ("reduced", "reference")


def test_the_optimizer_does_not_change_together_with_the_recipe():
    optimizers = [settings_for(tokens).optimizer for tokens in (3e8, 6e8, 2.1e9, 2.2e9)]
    assert optimizers == ["muon", "lamb", "lamb", "lamb"]


def test_what_the_user_set_does_not_move():
    mine = {"optimizer": "adamw", "dropout": 0.03, "match_weight": 7, "weight_decay": 0.2}
    assert asdict(settings_for(1e9, load_config("base", mine))).items() >= mine.items()
    whole = settings_for(1e9, load_config("base", {"recipe": "reduced"}))
    assert (whole.optimizer, whole.dropout, whole.hide_prob) == ("muon", 0, 1)


def test_counting_is_limited_by_the_budget():
    plan = plan_budget(load_config("tiny"), corpus_of(10**8), Budget("tokens", 1e5))
    assert plan.recipe_settings.counted_tokens == 16 * plan.tokens
    assert settings_for(1e8).counted_tokens == BASE.recipes["reduced"].counted_tokens > 0


@pytest.mark.parametrize("setting", [{"init": "published"}, {"init_from": "a run"}])
def test_nothing_is_counted_for_weights_that_start_otherwise(setting):
    assert settings_for(1e7, load_config("tiny", setting)).counted_tokens == 0
