"""What `plan` says before there are shards, what it says first, and the preset `auto`."""

import json
import re
from itertools import pairwise

import pytest

from data_prep.build import estimating
from data_prep.build.pipeline import build
from data_prep.common.errors import UserError
from data_prep.corpus import Corpus
from data_prep.sample import SAMPLE_DUMP
from electra.config.hardware import Device, Hardware
from electra.config.plan import Budget
from electra.config.presets import load_config
from electra.planning.unbuilt import Unbuilt
from electra.pretraining.request import PretrainRequest


def planned(electra, words):
    status, out, err = electra("plan", *words.split(), "--json")
    assert status == 0, err
    return json.loads(out)


def test_a_plan_starts_with_its_eta_and_advice_and_fits_a_screen(electra):
    lines = electra("plan", "dgxa100_1gpu_amp", "--pages", "10000")[1].splitlines()
    assert lines[0].startswith("ETA 1h") and len(lines) <= 28 and max(map(len, lines)) <= 100
    assert re.search(r"`medium`\s+suits it better", " ".join(lines[:4]))
    assert "is an estimate" in " ".join(lines[:8]) and "÷" not in " ".join(lines)


@pytest.mark.parametrize("budget", [[], ["--steps=500"], ["--time=1h"], ["--tokens=3e10"]])
def test_the_formulas_give_the_plans_numbers(electra, budget):
    plan = planned(electra, " ".join(["base --corpus-tokens 5e7", *budget]))
    shown = " ".join(
        electra("plan", "base", "--corpus-tokens=5e7", "--explain", *budget)[1].split()
    )
    formulas = [line for line in plan["working"] if re.match(r"Phase \d: [sbl].* = .* = ", line)]
    for line in formulas:
        sum_, result = re.split(" [=≈] ", line.removesuffix(".").split(", rounded")[0])[-2:]
        sum_ = re.sub(r"(?<=\d),(?=\d)", "", sum_).translate(str.maketrans("×÷", "*/"))
        value = eval(sum_.replace("^", "**").replace("M", "e6").replace("B", "e9"))
        assert value == pytest.approx(float(result.replace(",", "")), rel=0.05) and line in shown
    assert len(formulas) >= 4


@pytest.mark.parametrize("words", ["7500 --time 1.5h", "10000 --time 2h", "1000 --time 8h"])
def test_the_warning_on_epochs_has_the_plans_number_and_the_text_that_would_do(electra, words):
    plan = planned(electra, f"auto --gpu a100 --pages {words}")
    (warning,) = (line for line in plan["advice"] if "overfit" in line)
    epochs, pages = re.fullmatch(
        r"(\S+) epochs .* as in (\S+) English articles\.", warning
    ).groups()
    assert f"or {epochs} epochs over this corpus" in " ".join(plan["reasons"])

    tokens = sum(phase["tokens"] for phase in plan["phases"])
    fuller = planned(electra, f"auto --gpu a100 --pages {pages} --tokens {tokens}")
    assert sum(phase["passes"] for phase in fuller["phases"]) == pytest.approx(40, rel=0.01)
    assert "overfit" not in " ".join(fuller["advice"])


def test_a_first_look_needs_no_preset(electra):
    assert planned(electra, "--pages 10000") == planned(electra, "auto --pages 10000")


def test_more_pages_have_more_tokens_but_fewer_each():
    counts = [estimating.tokens_in_pages(10**power) for power in range(4, 8)]
    assert all(4 < later / earlier < 10 for earlier, later in pairwise(counts))


def test_a_dump_is_planned_near_its_true_size(electra):
    plan = planned(electra, f"tiny --data {SAMPLE_DUMP}")
    true = build([str(SAMPLE_DUMP)], vocab="train:8192", seq_lens=(128,)).row_set(128, "train")
    assert plan["phases"][0]["corpus_tokens"] == pytest.approx(true.tokens, rel=0.15)
    assert "is an estimate" in " ".join(plan["advice"])


def test_a_large_file_is_judged_by_its_start(tmp_path, monkeypatch):
    monkeypatch.setattr(estimating, "SAMPLE_BYTES", 6 << 20)
    (tmp_path / "text.txt").write_text(
        "Antidisestablishmentarianism notwithstanding.\n\n" * 400_000
    )
    tokens = estimating.tokens_in_files(Corpus([str(tmp_path / "text.txt")]))
    assert tokens == pytest.approx(3 * 400_000 * estimating.PIECES_PER_WORD, rel=0.25)


@pytest.mark.parametrize(
    ("words", "size", "why"),
    [
        ("--corpus-tokens 2e6", "tiny", "too little text"),
        ("--corpus-tokens 3e7", "medium", "too little text"),
        ("--corpus-tokens 3e7 --tokens 1e7", "small", "too little training"),
        ("--corpus-tokens 3e7 --tokens 2e8", "small", "too little training"),
        ("--corpus-tokens 3e8", "base", "the largest"),
        ("--corpus-tokens 3e8 --time 1h", "medium", "too little training"),
        ("--corpus-tokens 3e9", "base", "the largest"),
        ("--corpus-tokens 3e9 --gpus 8", "base", "the largest"),
    ],
)
def test_auto_follows_the_corpus_the_budget_and_the_machine(electra, words, size, why):
    plan = planned(electra, f"auto --gpu a100 {words}")
    reason = plan["budget_reasons"][0]
    assert plan["model"] == planned(electra, f"{size} {words} --gpu a100")["model"]
    assert f"chose `{size}`" in reason and why in reason
    assert "suits it better" not in " ".join(plan["advice"])


@pytest.mark.parametrize(
    ("cards", "device"),
    [
        ([], "this CPU"),
        ([("Tesla V100-PCIE-16GB", (7, 0), 17.2), ("NVIDIA A100-PCIE-40GB", (8, 0), 42.9)], "A100"),
        ([("NVIDIA H100 80GB HBM3", (9, 0), 85.5)], "H100"),
    ],
)
def test_auto_is_planned_for_this_machine(electra, monkeypatch, cards, device):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr("electra.runtime.cuda.cards", lambda: cards)
    assert device in planned(electra, "auto --pages 10000")["device"]


def test_on_a_cpu_auto_plans_an_hour_at_most_unless_it_is_given_a_budget(electra, monkeypatch):
    two_cores = Device(name="a CPU", memory_gb=16, tflops={"fp32": 0.16}, cores=2)
    monkeypatch.setattr("electra.config.hardware.this_cpu", lambda: two_cores)

    def seconds(words):
        return planned(electra, f"auto --gpu cpu {words}")["seconds"]

    assert 1200 < seconds("--pages 10000") < 3700
    assert seconds("--pages 10000 --set model=small") > 3700
    assert seconds("--corpus-tokens 1e5") < 1800
    assert seconds("--pages 10000 --epochs 20") > 3600 < seconds("--pages 10000 --set epochs=20")


@pytest.mark.parametrize(
    ("settings", "budget", "is_refused"),
    [
        ({}, None, True),
        ({"machine": "cpu", "gpus": 1}, None, False),
        ({}, Budget("epochs", 23), False),
        ({"layers": 1, "phase1.steps": 10}, None, False),
    ],
)
def test_a_gpus_preset_starts_no_run_of_days_on_a_cpu_unasked(settings, budget, is_refused):
    config = load_config("dgxa100_8gpu_amp", settings)
    request = PretrainRequest(config=config, budget=budget, unbuilt=Unbuilt(33_000_000))
    request.data = request.dataset()
    cpu = Hardware.of(Device("a CPU", 24, {"fp32": 0.16}, cores=2), 1, "amp", None)
    if is_refused:
        with pytest.raises(UserError, match=r"(?s)auto.* in \d+[hm].*--time.*--gpu cpu"):
            request.plan(cpu)
    else:
        assert request.plan(cpu).steps


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("--pages 0", "--pages"),
        ("--pages 1e30", "--pages"),
        ("--wiki dewiki", "--pages 10000"),
        ("--wiki dewiki --pages all", "--data"),
        ("--pages 5 --corpus-tokens 5", "Give only one"),
        ("--pages 5 --data shards", "Give only one"),
    ],
)
def test_nonsense_gets_one_message(electra, words, named):
    status, out, err = electra("plan", "tiny", *words.split())
    assert (status, out, len(err.splitlines())) == (1, "", 1) and named in err


def test_on_a_gpu_more_text_never_gets_auto_a_smaller_model_and_two_days_are_the_most(electra):
    plans = [planned(electra, f"auto --gpu a100 --corpus-tokens {n}") for n in (3e8, 1e9, 4e9)]
    assert all("`auto` chose `base`" in plan["reasons"][0] for plan in plans)
    assert plans[-1]["seconds"] == pytest.approx(48 * 3600, rel=0.01)


def test_leaving_a_phase_out_is_no_budget(electra):
    assert planned(electra, "auto --gpu cpu --pages 10000 --set phase2.passes=0")["seconds"] < 3700


@pytest.mark.parametrize(
    "words", ["dgxa100_1gpu_amp --pages 10000", "medium --pages 10000 --gpu cpu --time 1h"]
)
def test_a_size_that_is_said_to_suit_better_is_not_shown_as_a_loss(electra, words):
    plan = planned(electra, words)
    assert "suits it better" in plan["advice"][0]
    assert plan["alternatives"][-1]["points"] >= 0


def test_the_options_of_the_alternatives_give_what_they_promise(electra):
    plan = planned(electra, "tiny --gpu cpu --pages 3000 --set vocab_size=20000 --tokens 2e6")
    text = plan["alternatives"][1]
    typed = planned(electra, f"tiny --gpu cpu {text['options']}")["predicted_quality"]
    assert typed == pytest.approx(text["predicted_quality"], abs=0.002)
    timed = planned(electra, "auto --gpu cpu --pages 10000 --time 30m")["alternatives"]
    assert [each["options"].split()[-1] for each in timed] == ["1h", "30m", "30m"]
