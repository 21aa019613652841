"""What `scripts/setup.sh` and the image install, by the driver."""

import os
import shutil
import subprocess
from importlib.metadata import requires
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from electra.runtime import cuda
from tests.conftest import ROOT


def as_dict(constraints):
    pairs = [line.split("==") for line in constraints.splitlines() if not line.startswith("#")]
    assert len(dict(pairs)) == len({tuple(pair) for pair in pairs})
    return dict(pairs)


def pins(driver):
    return as_dict(subprocess.check_output(["bash", ROOT / "scripts/pins.sh", driver], text=True))


@pytest.mark.parametrize(
    ("answer", "tensorflow", "target"),
    [
        ("echo 525.105.17; echo 525.105.17", "2.20.0", ".[cuda]"),
        ("echo 530.30.02", "2.22.0", ".[cuda]"),
        ("echo NVIDIA-SMI has failed; exit 9", "2.22.0", "."),
    ],
)
def test_setup_chooses_tensorflow_by_the_driver(answer, tensorflow, target, monkeypatch):
    for folder in ("scripts", "docker"):
        shutil.copytree(ROOT / folder, folder)
    shutil.copy(ROOT / "constraints.txt", ".")
    programs = Path(".venv/bin").resolve()
    programs.mkdir(parents=True)
    for name, body in (("nvidia-smi", answer), ("pip", 'cp "$3" given; echo "$5" >target')):
        (programs / name).write_text(f"#!/bin/sh\n{body}\n")
        (programs / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{programs}{os.pathsep}{os.environ['PATH']}")
    subprocess.run(["bash", "scripts/setup.sh"], check=True)
    given = as_dict(Path("given").read_text())
    assert (given["tensorflow"], Path("target").read_text().strip()) == (tensorflow, target)
    assert ("nvidia-cudnn-cu12" in given) == ("cuda" in target)


def test_the_cures_that_messages_name_are_the_pinned_versions():
    named = [*cuda.TENSORFLOW_FOR_OLD_DRIVERS, cuda.CUDNN_WITH_VOLTA]
    assert as_dict("\n".join(named)).items() <= pins("525").items()
    for compiler in ("cuda-nvcc", "cuda-nvrtc", "nvjitlink"):
        assert cuda.release(pins("550")[f"nvidia-{compiler}-cu12"]) >= cuda.release(
            cuda.OLDEST_PTXAS
        )


@pytest.mark.skipif(cuda.is_older_than((2, 20)), reason="no script installs it")
def test_every_cuda_library_that_tensorflow_wants_is_pinned_to_a_version_that_it_accepts():
    wanted = [each for each in map(Requirement, requires("tensorflow")) if "nvidia" in each.name]
    pinned = pins("550")
    assert (
        wanted and [each.name for each in wanted if pinned[each.name] not in each.specifier] == []
    )
