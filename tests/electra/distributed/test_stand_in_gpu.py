"""TensorFlow's real GPU path, on a stand-in driver that runs no kernel."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import stand_in
from electra.runs.folder import Run
from electra.runtime import cuda
from tests.conftest import ROOT, skip_outside_ci
from tests.electra.support import MICRO_PRESET

OLDER_PYTHON = Path(
    os.environ.get("ELECTRA_TEST_OLDER_PYTHON", ROOT / ".venv/driver-525/bin/python")
)
# One phase, since each costs a compilation.
PRESET = f"""{MICRO_PRESET}machine = "a100"
micro_batch = 4
phase1.steps = 2
phase2.passes = 0
""".replace("embedding_size = 24", "embedding_size = 32")

pytestmark = pytest.mark.skipif(cuda.is_older_than((2, 22)), reason="these need both pinned ones")


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    """Runs Python with the TensorFlow that the scripts install for the driver, unless `newest`."""
    built = {}

    def run(cards, driver, *words, newest=False, within=(), **variables):
        python = Path(sys.executable) if newest or driver >= 530 else OLDER_PYTHON
        if not python.exists():
            skip_outside_ci(f"no {python}; .ci/run shows how to make it")
        if python not in built:
            built[python] = stand_in.build(python, tmp_path_factory.mktemp("driver"))
        # Without what importing TensorFlow has set in this process.
        own = {k: v for k, v in os.environ.items() if not k.startswith(("TF_", "XLA_", "CUDA_"))}
        own |= built[python] | stand_in.host(cards, driver)
        own["ELECTRA_COMPILE_CACHE"] = str(Path("cache").resolve())
        own["PATH"] = os.pathsep.join([str(Path("bin").resolve()), own["PATH"]])
        done = subprocess.run(
            [*within, python, *map(str, words)], env=own | variables, capture_output=True, text=True
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture
def pretrain(shards):
    Path("micro.toml").write_text(PRESET)
    return "-m", "electra", "pretrain", "micro.toml", "--data", shards.folder, "--out", "run"


def exported(done):
    assert done.returncode == 0, done.stderr + Path("run/tensorflow.log").read_text()[-2000:]
    assert Path("run/export/discriminator/model.safetensors").exists()
    assert all(line.startswith("warning: ") for line in done.stderr.splitlines()), done.stderr
    return json.loads(Path("run/plan.json").read_text())


def test_driver_525_with_a_v100_and_an_a100_trains_and_resumes_from_the_cache(machine, pretrain):
    Path("bin").mkdir()
    Path("bin/ptxas").write_text("#!/bin/sh\ntouch used-the-hosts-ptxas; exit 1\n")
    Path("bin/ptxas").chmod(0o755)
    first = machine("va", 525, *pretrain, "--stop-after", 1)
    assert first.returncode == 0, first.stderr
    assert re.findall("context on (.*)", first.stdout) == ["1: NVIDIA A100-PCIE-40GB"]
    assert first.stderr.count("so this run uses plain attention") == 1
    compiled = set(Path("cache").rglob("*.pb"))
    assert len(compiled) >= 5

    assert exported(machine("va", 525, *pretrain))["precision"] == "bf16"
    assert set(Path("cache").rglob("*.pb")) == compiled
    assert not Path("used-the-hosts-ptxas").exists()


@pytest.mark.slow
def test_a_v100_chosen_by_its_number_trains_in_fp16(machine, pretrain):
    done = machine("av", 535, *pretrain, "--devices", 1)
    plan = exported(done)
    assert (plan["device"], plan["precision"]) == ("V100 16 GB", "fp16")
    assert "attention" not in done.stderr


@pytest.mark.slow
def test_an_h100_trains_in_fp8_with_fused_attention_under_an_a100s_preset(machine, pretrain):
    dump = "--xla_dump_to=hlo --xla_dump_hlo_as_text --xla_dump_hlo_module_re=forward_backward"
    options = "--precision", "fp8", "--set", "fused_attention=true"
    assert exported(machine("h", 550, *pretrain, *options, XLA_FLAGS=dump))["precision"] == "fp8"
    (program,) = (each.read_text() for each in Path("hlo").glob("*after_optimizations.txt"))
    calls = re.findall(r'custom_call_target="(\S+)"', program)
    # Two networks, six products in a layer, and each with two more for its gradient.
    assert calls.count("__cublas$lt$matmul$f8") == 36
    packed = "__cudnn$fmhaScaleBiasSoftmax"
    assert calls.count(packed) == calls.count(f"{packed}Backward") == 2
    log = Path("run/tensorflow.log").read_text()
    assert re.search(r"(?m)^[WE]\d{4} ", log) and "miscompile" not in log


@pytest.mark.slow
def test_fine_tuning_tries_fused_attention_and_its_repeats_have_its_recipe(machine, pretrain):
    exported(machine("a", 550, *pretrain, "--set", "dropout=0.1"))
    Path("a.csv").write_text(
        "text,label\n" + "".join(f"a {'a ' * n},c{n % 2}\n" for n in range(12))
    )
    files = "--init-from", "run", "--train", "a.csv", "--dev-share", 0.25, "--out", "tuned"
    done = machine("a", 550, "-m", "electra", "finetune", "classify", *files, "--seeds", 2)
    assert done.returncode == 0 and "so this run uses plain attention" in done.stderr, done.stderr
    runs = [Run(path.parent) for path in Path("tuned").rglob("plan.json")]
    assert [run.plan().recipe_settings.dropouts for run in runs] == [(0.1, 0)] * 2
    assert "--set attention_dropout=0" in runs[0].record()["command"]


def test_fp8_is_refused_for_the_card_that_is_there(machine, pretrain):
    done = machine("v", 550, *pretrain, "--precision", "fp8", "--gpu", "h100")
    assert done.returncode == 1 and "error: V100 16 GB has no float8" in done.stderr


def test_the_newest_tensorflow_on_driver_525_names_the_cure(machine, pretrain):
    doctor = machine("va", 525, "-m", "electra", "doctor", "--json", newest=True)
    findings = json.loads(doctor.stdout[doctor.stdout.index("{") :].partition("\n}")[0] + "}")
    cure = findings["device"]["fix"]
    assert "525.105.17" in cure and f"{sys.executable} -m pip install tensorflow==2.20.0" in cure
    assert findings["ptxas"]["state"] == "ok" and doctor.returncode == 1

    done = machine("a", 525, *pretrain, newest=True)
    assert (done.returncode, done.stderr) == (1, f"error: {cure}\n")


def test_a_compiler_that_fails_gets_one_message(machine, pretrain):
    Path("toolkit/bin").mkdir(parents=True)
    Path("toolkit/bin/ptxas").write_text(
        "#!/bin/sh\necho 'Cuda compilation tools, release 12.6, V12.6.85'; [ $1 = --version ]\n"
    )
    Path("toolkit/bin/ptxas").chmod(0o755)
    done = machine("a", 550, *pretrain, XLA_FLAGS="--xla_gpu_cuda_data_dir=toolkit")
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and "pip install 'nvidia-cuda-nvcc-cu12>=12.6.85'" in line


@pytest.mark.parametrize("nccl_sums", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_two_workers_take_a_card_each_and_check_nccl(machine, pretrain, host, nccl_sums):
    """The stand-in's own NCCL sums nothing, so the workers must notice and do without it."""
    variables = {}
    if nccl_sums:
        source, library = Path(__file__).with_name("nccl.c"), Path("libnccl.so.2").resolve()
        options = "-shared", "-fPIC", f"-Wl,-soname,{library.name}"
        subprocess.run(["gcc", *options, source, "-o", library], check=True)
        variables["LD_PRELOAD"] = str(library)
    options = "--workers", 2, "--set", "fused_attention=false"
    done = machine("aa", 550, *pretrain, *options, within=host.enter, **variables)
    assert exported(done)["devices"] == 2 and ("with NCCL" in done.stdout) == nccl_sums
    assert ("a trial sum was wrong" in done.stderr) != nccl_sums
    assert sorted(re.findall(r"context on (\d)", done.stdout)) == ["0", "1"]
    if nccl_sums:
        joined = sorted(re.findall(r"\[nccl\] rank (.*)", done.stdout))
        assert joined == [f"{rank} of 2, id xx, on =lo, RAS 0" for rank in range(2)]
        assert max(map(int, re.findall(r"summed (\d+)", done.stdout))) > 10_000
