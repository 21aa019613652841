"""The project as pip installs it, in a new environment and away from the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tests.electra.models import write_reviews

pytestmark = pytest.mark.slow


def run(*command):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(params=["wheel", "git"])
def commands(request, workdir):
    """The folder of the installed commands.

    A git URL gives the last commit, and gets the lowest TensorFlow that the project allows.
    """
    run(sys.executable, "-m", "venv", "env")
    folder = workdir / "env/bin"
    if request.param == "wheel":
        run(folder / "pip", "wheel", "--no-deps", "--wheel-dir", "dist", ROOT)
        sources = list(Path("dist").glob("*.whl"))
    else:
        lowest = re.search(r'"tensorflow>=([\d.]+)', (ROOT / "pyproject.toml").read_text())[1]
        sources = [f"git+{ROOT.as_uri()}", f"tensorflow=={lowest}.*"]
    run(folder / "pip", "install", "--no-compile", *sources)
    yield folder
    shutil.rmtree(workdir / "env")


def test_the_demo_and_the_three_steps_run(commands, workdir):
    electra, data_prep, python = (commands / name for name in ("electra", "data_prep", "python"))
    assert "Ready to train" in run(electra, "doctor")
    assert os.access(commands / "electra-install-horovod", os.X_OK)
    listed = run(electra, "presets")
    assert all(preset.stem in listed for preset in ROOT.glob("configs/presets/*.toml"))
    run(electra, "pretrain", "demo", "--out", "demo")

    dump = run(python, "-c", "from data_prep.sample import SAMPLE_DUMP as d; print(d, end='')")
    assert Path(dump).is_relative_to(workdir) and any(workdir.glob("env/**/electra/py.typed"))
    run(data_prep, "subset", dump, "--pages", "10")
    run(data_prep, "build", "--vocab", "train:500", "--seq-len", "32")
    run(electra, "pretrain", "tiny", "--steps", "4", "--out", "steps", "--stop-after", "2")
    assert "Resuming from step 2" in run(electra, "resume", "steps")
    write_reviews("reviews.csv", 32)
    options = "--train", "reviews.csv", "--init-from", "steps", "--steps", "2", "--out", "tuned"
    run(electra, "finetune", "classify", *options)
    assert Path("tuned/export/model.safetensors").exists()

    for name in ("demo", "steps"):
        assert json.loads(run(electra, "status", name, "--json"))["state"] == "finished"
        assert "Did it learn?" in Path(name, "report.html").read_text()
    assert run(electra, "predict", "demo", "The [MASK] flows.").strip()
