"""The law, and what a plan says that it and its alternatives are worth."""

import json
from dataclasses import asdict

import numpy as np
import pytest

from benchmarks import law as fitting
from electra.planning.law import WORTH_POINTS, Point, shipped_law
from tests.electra.planning.test_first_look import planned

LAW = shipped_law()


def test_the_shipped_law_is_the_fit_to_the_stored_runs():
    again = fitting.fitted([run for run in fitting.stored_runs() if run["use"] != "trial"])
    assert asdict(again.constants) == pytest.approx(asdict(LAW.constants), rel=0.02, abs=1e-4)
    assert again.runs == LAW.runs and again.spread == pytest.approx(LAW.spread, abs=0.001)


def test_the_fit_finds_a_known_law_again():
    known, random = fitting.Constants(0.15, 0.2, 5e5, 0.7, 6, 0.02, 0.03), np.random.default_rng(0)
    points = [Point(*10 ** random.uniform([5.5, 3.5, 5, 5], [7, 4.5, 8, 8])) for _ in range(40)]
    runs = [asdict(each) | {"quality": known.quality(each)} for each in points]
    assert asdict(fitting.fitted_constants(runs)) == pytest.approx(asdict(known), rel=0.02)


@pytest.mark.parametrize("seed", range(20))
def test_more_is_never_worse_and_a_repeat_is_worth_less_than_new_text(seed):
    weights, corpus, tokens = 10 ** np.random.default_rng(seed).uniform([3, 2, 2], [9, 10, 11])
    run = Point(weights, 8192, corpus, tokens)
    value, low, high = LAW.predict(run)
    assert 0.5 <= low <= value <= high <= 1
    fresh = Point(weights, 8192, max(corpus, 2 * tokens), 2 * tokens)
    assert 0 <= LAW.points_gained(run, run.longer(2)) <= LAW.points_gained(run, fresh)


@pytest.mark.parametrize("words", ["mini --tokens 4e6", "auto --gpu cpu", "auto --gpu a100"])
def test_typing_an_alternative_gives_its_eta_and_its_quality(electra, words):
    plan = planned(electra, f"{words} --corpus-tokens 2e7")
    preset = words.removesuffix(" --tokens 4e6")
    assert len(plan["alternatives"]) == 3
    for each in plan["alternatives"]:
        corpus = "--corpus-tokens 2e7" * ("--corpus-tokens" not in each["options"])
        other = planned(electra, f"{preset} {corpus} {each['options']}")
        assert other["seconds"] == pytest.approx(each["seconds"], rel=0.1)
        assert other["predicted_quality"] == pytest.approx(each["predicted_quality"], abs=0.01)


@pytest.mark.parametrize(("corpus", "better"), [("2e5", "text"), ("1e8", "time")])
def test_the_plan_tells_whether_text_or_time_is_the_better_buy(electra, corpus, better):
    time, text, _ = planned(electra, f"mini --corpus-tokens {corpus} --tokens 8e6")["alternatives"]
    assert max(time, text, key=lambda each: each["points"])["change"] == f"Twice the {better}"


def test_a_run_ends_where_doubling_it_stops_paying_unless_its_budget_is_given(electra):
    plan = planned(electra, "tiny --corpus-tokens 1e9")
    tokens = sum(phase["tokens"] for phase in plan["phases"])
    run = Point(LAW.runs[0].weights, 8192, 1e9, tokens)
    half = run.longer(0.5)
    assert LAW.points_gained(run, run.longer(2)) < WORTH_POINTS < LAW.points_gained(half, run)
    assert "would gain at most" in plan["budget_reasons"][0] and plan["ends_when_level"]
    given = planned(electra, "tiny --corpus-tokens 1e9 --epochs 1")
    assert given["phases"][0]["tokens"] > 5 * tokens and not given["ends_when_level"]


def test_a_size_that_was_never_scored_keeps_its_epochs_and_says_so(electra):
    plan = planned(electra, "dgxa100_1gpu_amp --pages 10000")
    assert plan["phases"][0]["passes"] == pytest.approx(20, rel=0.01)
    assert "are not cut" in json.dumps(plan["reasons"])
