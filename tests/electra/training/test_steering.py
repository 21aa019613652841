"""A run ends when its quality is level, and exports the weights of its peak."""

from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import load_file

from electra.config.presets import load_config
from electra.planning.planner import plan_budget
from electra.pretraining.evaluator import ElectraEvaluator
from electra.pretraining.request import PretrainRequest
from electra.runs.folder import Run
from electra.training import steering
from electra.training.steering import ending_where_level
from tests.electra.support import corpus_of

PLAN = replace(plan_budget(load_config("small"), corpus_of(33_000_000)), ends_when_level=True)
ONE_PASS_PRESET = """
extends = "tiny"
layers = 1
hidden_size = 32
heads = 2
embedding_size = 24
max_positions = 32
global_batch = 8
precision = "fp32"
"""


def curve_of(*qualities):
    return {n * PLAN.steps // 10: quality for n, quality in enumerate((0.5, *qualities))}


@pytest.mark.parametrize(
    "qualities",
    [
        (0.7, 0.72, 0.73, 0.735, 0.74, 0.745),
        (0.7, 0.72, 0.71, 0.74, 0.72, 0.75),  # One unlucky point is no plateau.
        (0.7, 0.7, 0.7),
        (0.52, 0.52, 0.52, 0.52),  # It has yet to leave the plateau at the start.
    ],
)
def test_a_run_that_may_still_be_rising_goes_on(qualities):
    assert ending_where_level(PLAN, curve_of(*qualities)) == PLAN


def test_a_level_run_decays_keeps_its_share_of_phase_2_and_never_moves_its_end_again():
    level, later = curve_of(0.7, 0.72, 0.721, 0.715), curve_of(0.7, 0.72, 0.721, 0.715, 0.8)
    short = ending_where_level(PLAN, level)
    shares = [new.steps / old.steps for new, old in zip(short.phases, PLAN.phases, strict=True)]
    assert max(level) < short.phases[0].steps <= 1.1 * max(level) + 1
    assert shares[1] == pytest.approx(shares[0], abs=0.01)
    assert "stopped rising" in short.reasons[-1]
    assert ending_where_level(short, later) == ending_where_level(PLAN, later) == short
    assert ending_where_level(given := replace(PLAN, ends_when_level=False), level) == given


def test_a_slight_dip_in_phase_2_does_not_cost_the_export_its_long_sequences():
    end, dip = PLAN.phases[0].steps, 0.004
    assert steering.margin_of_peak(PLAN, end) > dip > steering.margin_of_peak(PLAN, end + 1)
    assert steering.margin_of_peak(PLAN.with_steps([end, 0]), end // 2) < dip


def test_a_run_whose_quality_falls_ends_early_exports_its_peak_and_resumes_exactly(
    electra, shards, workdir, monkeypatch
):
    planned = PretrainRequest.plan

    def with_a_point_every_ten_steps(request, hardware):
        plan = planned(request, hardware)
        assert plan.ends_when_level and plan.recipe_settings.is_one_pass
        phase = replace(plan.phases[0], steps=100, warmup_steps=2)
        return replace(plan, phases=(phase,), evaluations=1, curve_points=10)

    monkeypatch.setattr(PretrainRequest, "plan", with_a_point_every_ten_steps)
    monkeypatch.setattr(steering, "FEWEST_TOKENS_SCORED", 0)
    qualities = iter([0.9, 0.95, 0.9, 0.85])
    (workdir / "micro.toml").write_text(ONE_PASS_PRESET)
    words = "pretrain", "micro.toml", "--data", shards.folder, "--out"
    monkeypatch.setattr(ElectraEvaluator, "quality", lambda _: next(qualities, 0.8))
    status, out, _ = electra(*words, "whole")
    assert status == 0 and "stopped rising" in out and "Step 20 had a higher quality" in out
    qualities = iter([0.9, 0.95, 0.9, 0.85])
    assert electra(*words, "parts", "--stop-after=42")[0] == electra("resume", "parts")[0] == 0

    whole, parts = Run(workdir / "whole"), Run(workdir / "parts")
    assert whole.result()["steps"] == whole.plan().steps == parts.result()["steps"] == 44
    assert whole.result()["best_step"] == whole.trained().progress.step == 20
    assert "masked_lm_loss" in whole.result()["scores"]
    np.testing.assert_equal(*(each.newest_checkpoint().weights for each in (whole, parts)))
    name = "electra.encoder.layer.0.intermediate.dense.weight"
    exported = load_file(parts.export / "discriminator/model.safetensors")[name]
    assert (exported == whole.trained().weights[f"generator.{name}"]).all()
    assert (exported != whole.newest_checkpoint().weights[f"generator.{name}"]).any()
