import os
import shutil
import subprocess
from pathlib import Path

import pytest

from data_prep.common.errors import UserError
from electra.config.nvidia_squad import translate
from tests.electra.support import ROOT

# What NVIDIA's own dgxa100_8gpu_amp prints.
NVIDIAS = (
    "google/electra-base-discriminator 2 32 512 8e-4 amp 8 1 1.1 "
    "/workspace/electra/data/download/squad/v1.1 results/ "
    "checkpoints/electra_base_qa_v2_False_epoch_2_ckpt"
)
# Batch, inference batch and learning rate.
PRESETS = {
    "32 512 8e-4": ["dgxa100_8gpu_amp", "dgxa100_8gpu_tf32"],
    "32 512 2e-4": ["dgxa100_1gpu_amp", "dgxa100_1gpu_tf32"],
    "32 256 1e-3": ["dgx2_16gpu_amp", "dgx2_16gpu_fp32"],
    "32 256 2e-4": ["dgx2_1gpu_amp", "dgx2_1gpu_fp32"],
    "16 256 4e-4": ["dgx1_8gpu_amp", "dgx1_8gpu_amp_v2"],
    "16 256 1e-4": ["dgx1_1gpu_amp"],
    "8 256 3e-4": ["dgx1_8gpu_fp32"],
    "8 256 1e-4": ["dgx1_1gpu_fp32"],
}


def printed_by(function):
    command = ["bash", "-c", f"source scripts/configs/squad_config.sh && {function}"]
    return subprocess.check_output(command, cwd=ROOT, text=True).split()


def changed(**by_position):
    words = [*NVIDIAS.split(), "", "", "", ""]
    for position, word in by_position.items():
        words[int(position[1:]) - 1] = word
    return translate(words)


@pytest.mark.parametrize(
    ("name", "sizes"), [(name, sizes) for sizes, names in PRESETS.items() for name in names]
)
def test_each_preset_has_nvidias_values(name, sizes):
    _, gpus, precision, *second = name.replace("gpu", "").split("_")
    epochs, version = ("3", "2.0") if second else ("2", "1.1")
    words = printed_by(name)
    assert words[1:9] == [epochs, *sizes.split(), precision, gpus, "1", version]
    assert len(words) == 12
    values = translate([*words, "train_eval"])
    assert values["batch_size"] == str(int(words[2]) * int(gpus))
    assert values["data"] == Path(f"data/download/squad/v{version}")
    assert values["init_from"] == "google/electra-base-discriminator" and "out" not in values


def test_nvidias_own_words_mean_the_same_as_ours():
    assert translate(NVIDIAS.split()) == translate(printed_by("dgxa100_8gpu_amp"))


def test_arguments_that_are_left_out_take_nvidias_defaults():
    assert translate(["my/model", "", "4"]) == {
        "init_from": "my/model",
        "epochs": "2",
        "batch_size": "32",
        "learning_rate": "4e-4",
        "precision": "amp",
        "gpus": "8",
        "squad_version": "1.1",
        "data": Path("data/download/squad/v1.1"),
        "joint_head": True,
        "warmup_share": 0.05,
        "n_best": 20,
        "beam": 5,
        "null_threshold": -5.6,
    }


@pytest.mark.parametrize(
    ("changes", "difference"),
    [
        ({"_4": "8", "_13": "train_eval", "_14": "cluster", "_15": "cache", "_16": "-1"}, {}),
        ({"_6": "FP32", "_8": "0"}, {"precision": "fp32", "seed": "0"}),
        ({"_9": "v2", "_10": "my data"}, {"squad_version": "2.0", "data": Path("my data")}),
        ({"_11": "results/mine"}, {"out": Path("results/mine")}),
        ({"_13": "train"}, {"no_eval": True}),
        ({"_12": "run", "_13": "eval"}, {"init_from": "run", "eval_only": True}),
        ({"_12": "run", "_13": "prediction"}, {"init_from": "run", "eval_only": True}),
    ],
)
def test_each_argument_changes_its_own_option(changes, difference):
    Path("run").mkdir()
    assert changed(**changes) == changed() | difference


def test_max_steps_take_the_place_of_epochs():
    values = changed(_16="200")
    assert values["steps"] == "200" and "epochs" not in values


def test_the_stock_data_folder_follows_the_working_folder(monkeypatch):
    monkeypatch.setenv("DATA_PREP_WORKING_DIR", "elsewhere")
    assert translate(["model"])["data"] == Path("elsewhere/download/squad/v1.1")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"_2": "0"}, r"Argument 2 \(epochs\)"),
        ({"_4": "4e-4", "_5": "amp"}, "leaves out argument 4"),
        ({"_6": "int8"}, "Unknown precision"),
        ({"_7": "1.5"}, r"Argument 7 \(GPUs\)"),
        ({"_8": "-1"}, r"Argument 8 \(seed\)"),
        ({"_9": "3.0"}, "Unknown SQuAD version"),
        ({"_12": "results/typo"}, "results/typo, which does not exist"),
        ({"_13": "evl"}, "Did you mean 'eval'"),
        ({"_14": "slurm"}, "Unknown environment"),
        ({"_16": "many"}, r"Argument 16 \(max steps\)"),
    ],
)
def test_a_bad_word_is_named(changes, cause):
    with pytest.raises(UserError, match=cause):
        changed(**changes)


def test_too_many_words_are_refused():
    with pytest.raises(UserError, match="at most 16 arguments"):
        translate(["1"] * 17)


def test_the_script_hands_on_its_arguments_and_returns_the_status(monkeypatch):
    # A copy has no .venv beside it, so it uses the command on PATH.
    shutil.copytree(ROOT / "scripts", "a copy/scripts")
    fake = Path("bin/electra").absolute()
    fake.parent.mkdir()
    fake.write_text('#!/bin/sh\nprintf "%s\\n" "$@"\nexit 3\n')
    fake.chmod(0o755)
    monkeypatch.setenv("PATH", f"{fake.parent}{os.pathsep}{os.environ['PATH']}")
    words = [*NVIDIAS.split(), "eval", "", "my *cache"]
    command = ["bash", "a copy/scripts/run_squad.sh", *words]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout.splitlines()) == (3, ["finetune", "squad", *words])
