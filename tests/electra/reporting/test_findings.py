"""What the verdict claims, and above all what it does not claim within the noise."""

import math

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from electra.reporting.findings import (
    FORGET,
    LEARN,
    OVERFIT,
    RISING,
    before_and_after,
    findings,
    next_steps,
)
from electra.reporting.scores import MASK_PROB, auc_noise
from electra.reporting.snapshot import Snapshot, points_noise
from electra.runs.folder import Run
from tests.electra.reporting.conftest import LEARNT, PLATEAU, TRAINING_SCORE
from tests.electra.support import ROOT


def verdict(writer):
    now = Snapshot.of(writer.run)
    found = findings(now)
    return {each.question: each for each in found}, " ".join(next_steps(now, found))


def curve(writer, *evaluations, at_start=None):
    writer.launch()
    if at_start:
        writer.evaluate(LEARNT | at_start)
    for number, changes in enumerate(evaluations, 1):
        writer.train(100 * number // len(evaluations)).evaluate(LEARNT | changes)
    return verdict(writer.finish())


@pytest.mark.parametrize(
    ("changes", "answer", "said"),
    [
        ({}, "Yes", "beats the unigram loss by 2.00"),
        (PLATEAU, "No", "on the plateau"),
        # Three alarms, of which two are right, put the accuracy 0.006 above the baseline.
        ({"disc_precision": 0.67, "disc_recall": 0.001}, "Partly", "has not beaten the always"),
        ({"masked_lm_loss": 5.95}, "Partly", "has not clearly beaten the unigram"),
        ({"pair_probe": 0.84}, "Yes", "tells related texts"),
        ({"pair_probe": 0.6}, "Yes", "weak at comparing"),
        ({"probe_auc": 0.52}, "Partly", "only against its own generator"),
    ],
)
def test_whether_it_learnt(new_run, changes, answer, said):
    learnt = curve(new_run(), changes)[0][LEARN]
    assert learnt.answer == answer and said in learnt.evidence


def test_a_few_tokens_show_nothing(new_run):
    close = {"masked_lm_loss": 5.5, "probe_auc": 0.65, "pair_probe": 0.8}
    assert curve(new_run("many"), close)[0][LEARN].answer == "Yes"
    few = new_run("few").replan(evaluation_rows=8)
    found, _ = curve(few, close | {"masked_lm_loss": 5.0}, close)
    assert (found[LEARN].answer, found[OVERFIT].answer) == ("No", "No")


def test_a_run_from_a_trained_model_is_judged_against_its_start(new_run):
    start = {"masked_lm_loss": 4.5, "training_text_loss": 2.5}
    for name, changes, answers in [
        ("better", {"training_text_loss": 2.0}, ("Yes", "No")),
        ("by heart", {"training_text_loss": 0.5}, ("Yes", "Yes")),
        ("worse", {"masked_lm_loss": 5.0}, ("No", "No")),
    ]:
        found, _ = curve(new_run(name), changes, at_start=start)
        assert (found[LEARN].answer, found[OVERFIT].answer) == answers


@pytest.fixture
def expected(monkeypatch):
    """What the law expects of twice the tokens. Of models as small as these, it is nothing."""
    points = [0.7]
    monkeypatch.setattr("electra.planning.outlook.points_from_doubling", lambda _: points[0])
    return points


@pytest.mark.parametrize(("score", "near"), [("probe_auc", 0.89), ("quality", 0.896)])
def test_only_a_gain_beyond_the_noise_brings_advice_to_train_longer(new_run, score, near, expected):
    found, advice = curve(new_run("flat"), {score: near}, {score: 0.9}, at_start={score: 0.5})
    assert found[RISING].answer == "Not clearly"
    assert "longer" not in advice and "extend" not in advice
    assert "longer" not in curve(new_run("once"), {score: 0.9})[1]
    _, advice = curve(new_run("rising"), {score: 0.8}, {score: 0.9})
    assert "should gain 0.7 points" in advice and "electra extend rising" in advice
    _, advice = curve(new_run("overfits"), {score: 0.8}, {score: 0.9, "masked_lm_loss": 4.5})
    assert "longer" not in advice and "fewer epochs" in advice
    expected[0] = 0.1
    found, advice = curve(new_run("not worth it"), {score: 0.8}, {score: 0.9})
    assert found[RISING].answer == "Barely" and "longer" not in advice


@pytest.mark.parametrize(("after", "answer"), [(5.03, "Yes"), (4.08, "No"), (3.0, "No")])
def test_forgetting_is_part_of_the_verdict(new_run, after, answer, expected):
    writer = new_run().replan(eval_sets=[{"name": "wiki", "folder": "/wiki", "fingerprint": ""}])
    key = "wiki/masked_lm_loss"
    found, advice = curve(writer, {"probe_auc": 0.7, key: 4.0}, {key: after}, at_start={key: 4.0})
    assert found[FORGET].answer == answer and ("longer" in advice) == (answer == "No")


def adapted(writer, own, wiki=(4.0, 4.0), new_heads=("discriminator",), **result):
    """The generator's losses go from step 0 on, while a new detector's scores rise."""
    writer.replan(
        adaptation={"score": "masked_lm_loss", "new_heads": new_heads},
        eval_sets=[{"name": "wiki", "folder": "/wiki", "fingerprint": ""}],
    )
    record = writer.run.record()
    record["request"]["init_from"] = "org/bert"
    writer.run.write("run.json", **record)
    writer.launch()
    for number, loss in enumerate(own):
        scores = {"masked_lm_loss": loss, "wiki/masked_lm_loss": wiki[number > 0]}
        scores["quality"] = 0.5 + number / 10
        writer.train(100 * number // (len(own) - 1)).evaluate(LEARNT | scores)
    return verdict(writer.finish(**result))


@pytest.mark.parametrize(
    ("own", "wiki", "answer"),
    [
        ((5.0, 4.0), (4.0, 4.0), "Yes"),
        ((5.0, 4.95), (4.0, 4.0), "Not clearly"),
        ((5.4, 4.0), (4.0, 5.03), "At a cost"),
        ((4.5, 4.0), (4.0, 5.03), "Less than it forgot"),
    ],
)
def test_an_adaptation_is_weighed_against_its_start_and_what_it_forgot(new_run, own, wiki, answer):
    assert adapted(new_run(), own, wiki)[0][LEARN].answer == answer


def test_a_run_that_did_harm_says_that_it_exports_the_first_weights(new_run):
    learnt = adapted(new_run(), (4.0, 4.6), best_step=0)[0][LEARN]
    assert learnt.answer == "No" and "from 4.000 to 4.600. So the export has" in learnt.evidence


def test_a_new_head_earns_no_credit(new_run):
    assert "longer" not in adapted(new_run("detector"), (5.0, 4.0, 4.0))[1]
    assert "gain up to 0.500 again" in adapted(new_run("own"), (5.0, 4.5, 4.0))[1]
    writer = new_run("both")
    found, advice = adapted(writer, (7.0, 5.0, 4.0), (7.0, 5.0), ("generator", "discriminator"))
    assert found[LEARN].answer == "Unknown" and FORGET not in found and "longer" not in advice
    assert not before_and_after(Snapshot.of(writer.run))


def test_of_epochs_that_tie_the_verdict_names_the_one_that_was_kept(new_run):
    run = new_run().fine_tune(80, 70, 80, 60, 60, keeps_best=True).run
    run.finish(**run.result() | {"best_step": 60, "scores": {"accuracy": 80.0}})
    evidence = findings(Snapshot.of(run))[1].evidence
    assert evidence.endswith("its best, at step 60. The model is that of step 60.")


def test_a_run_that_lost_its_best_weights_does_not_claim_their_score(new_run):
    run = new_run().fine_tune(80, 60, keeps_best=True).run
    run.finish(**run.result(), best_step=100)
    now = Snapshot.of(run)
    assert (
        now.scores["accuracy"] == 60 and "step 50's weights were lost" in findings(now)[1].evidence
    )


def test_a_fall_of_a_few_examples_is_no_overfitting(new_run):
    assert verdict(new_run().fine_tune(80, 75, examples=40))[0][OVERFIT].answer == "Not clearly"


def test_the_margins_hold_for_equal_models():
    """Two standard errors should cover 95% of the gaps, and the bound on an AUC more."""
    random, tokens = np.random.default_rng(0), 1_000
    pairs = random.binomial(120, 0.75, (2_000, 2)) / 1.2
    assert 0.93 < np.mean([abs(a - b) <= points_noise(a, b, 120) for a, b in pairs]) < 0.98
    replaced = np.arange(tokens) < MASK_PROB * tokens
    aucs = [roc_auc_score(replaced, replaced + random.normal(size=tokens)) for _ in range(100)]
    margin = auc_noise(np.mean(aucs), np.mean(aucs), tokens)
    assert 1 < margin / (2 * math.sqrt(2) * np.std(aucs)) < 2.5


@pytest.mark.parametrize(("accuracy", "answer"), [(88, "Hardly"), (91, "Hardly"), (96, "Yes")])
def test_chance_is_the_share_of_the_commonest_class(new_run, accuracy, answer):
    writer = new_run().fine_tune(accuracy)
    writer.run.write("classes.json", sets={"dev": {"classes": [{"support": n} for n in (360, 40)]}})
    assert verdict(writer)[0][LEARN].answer == answer


def test_a_training_score_shows_no_learning(new_run):
    writer = new_run().fine_tune(99)
    writer.run.finish(**writer.run.result(), score_labels={"dev": TRAINING_SCORE})
    assert verdict(writer)[0][LEARN].answer == "In training"


def test_an_old_run_says_that_its_score_chose_its_weights():
    now = Snapshot.of(Run(ROOT / "tests/fixtures/5503102/best"))
    assert now.headline.label == "the development set, which chose the weights"
