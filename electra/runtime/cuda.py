"""NVIDIA's driver and pip's CUDA libraries: what is here, and the cure when a GPU fails."""

import ctypes
import functools
import os
import re
import shlex
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, distribution, distributions, version
from pathlib import Path
from typing import NamedTuple

OLDEST_DRIVER = "525.60.13"
OLDEST_DRIVER_OF_NEW_TENSORFLOW = "530"
"""Later TensorFlows ask the driver about multicast as they open a card, which 525 refuses."""
TENSORFLOW_FOR_OLD_DRIVERS = "tensorflow==2.20.0", "tensorflow-text==2.20.1"
OLDEST_PTXAS = "12.6.85"
"""Earlier ones miscompile some clamps for an H100."""
FIRST_CUDNN_WITHOUT_VOLTA, CUDNN_WITH_VOLTA = "9.11", "nvidia-cudnn-cu12==9.10.2.21"
ANSWER_SECONDS = 20


class Driver(NamedTuple):
    version: str
    cards: list[str]
    """Their names, in nvidia-smi's order."""


@functools.cache
def driver() -> Driver | None:
    query = ["nvidia-smi", "--query-gpu=driver_version,name", "--format=csv,noheader"]
    rows = re.findall(r"(?m)^([\d.]+), (.*)", _output_of(query))
    return Driver(rows[0][0], [name for _, name in rows]) if rows else None


def release(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)))


def installed(package: str) -> str | None:
    with suppress(PackageNotFoundError):
        return version(package)
    return None


def is_older_than(tensorflow: tuple[int, int]) -> bool:
    """Whether the installed TensorFlow is. One under another name, such as a nightly, is not."""
    return release(installed("tensorflow") or "99") < tensorflow


def pip_install(*requirements: str) -> str:
    """The command for this very environment, which need not be the one on the user's PATH."""
    return f"`{shlex.join([sys.executable, '-m', 'pip', 'install', *requirements])}`"


def toolkit() -> Path | None:
    """pip's folder of ptxas and libdevice. Unless told of it, XLA prefers the host's toolkit."""
    return _in_wheel("nvidia-cuda-nvcc-cu12", "nvidia/cuda_nvcc")


def ptxas_version() -> str | None:
    folder = toolkit()
    said = _output_of([str(folder / "bin/ptxas") if folder else "ptxas", "--version"])
    return found[1] if (found := re.search(r", V([\d.]+)", said)) else None


def library_versions() -> list[str]:
    """Of the CUDA wheels, from their folders' names, which is much faster than reading each."""
    wheel = next(iter(distributions(name="tensorflow")), None)
    return (
        sorted(p.name for p in Path(str(wheel.locate_file(""))).glob("nvidia_*")) if wheel else []
    )


def load_nvrtc() -> None:
    """cuDNN compiles its attention with it, and TensorFlow's search path leaves its wheel out."""
    if path := _in_wheel("nvidia-cuda-nvrtc-cu12", "nvidia/cuda_nvrtc/lib/libnvrtc.so.12"):
        with suppress(OSError):  # Then cuDNN fails, and attention falls back.
            ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL)


def driver_problem() -> str | None:
    """With its cure, if the driver is too old for the installed TensorFlow."""
    if not (found := driver()):
        return None
    if release(found.version) < release(OLDEST_DRIVER):
        return (
            f"NVIDIA's driver is {found.version}, and CUDA 12 needs {OLDEST_DRIVER} or later. "
            "Upgrade the driver."
        )
    is_old = release(found.version) < release(OLDEST_DRIVER_OF_NEW_TENSORFLOW)
    if is_old and not is_older_than((2, 21)):
        return (
            f"NVIDIA's driver is {found.version}, and TensorFlow {installed('tensorflow')} needs "
            f"{OLDEST_DRIVER_OF_NEW_TENSORFLOW} or later. Install the TensorFlow that works with "
            f"this driver: {pip_install(*TENSORFLOW_FOR_OLD_DRIVERS)}"
        )
    return None


def explain(error: Exception) -> str:
    """One message for an error that TensorFlow raised on a GPU."""
    if problem := driver_problem():
        return problem
    said = str(error).lower()
    if re.search(r"out.of.memory|\boom\b|alloc_failed|failed to allocate", said):
        cure = (
            "Free the card's memory, which nvidia-smi shows, choose another with --devices, or "
            "lower --set micro_batch."
        )
    elif re.search("ptxas|libdevice|nvlink|ptx compil", said):
        cure = f"Install CUDA's compiler: {pip_install(f'nvidia-cuda-nvcc-cu12>={OLDEST_PTXAS}')}"
    elif "autotun" in said and not _autotuning_is_off():
        cure = "Run the command again with XLA_FLAGS=--xla_gpu_autotune_level=0 before it."
    elif re.search("cudnn|dnn library", said) and _cudnn_lacks_a_card():
        cure = f"This cuDNN has dropped the V100. Install an older: {pip_install(CUDNN_WITH_VOLTA)}"
    else:
        cure = (
            "Fix what `electra doctor` says of the driver and CUDA. If those are in order, train "
            "with --set fused_attention=false, and ELECTRA_COMPILE_CACHE=off before the command."
        )
    return f"TensorFlow failed on the GPU: {first_line(error).rstrip('.')}. {cure}"


def first_line(error: Exception) -> str:
    """An error from inside a graph starts with the Python frames that traced it."""
    lines = (line.strip() for line in str(error).splitlines() if not line.startswith(" "))
    causes = (re.sub(r"\{\{.*?\}\}|\[Op:.*", "", line).strip() for line in lines)
    preamble = ("Graph execution error", "Detected at node", "<stack traces")
    cause = next((each for each in causes if each and not each.startswith(preamble)), "")
    return cause[:300] or type(error).__name__


def _autotuning_is_off() -> bool:
    return re.findall(r"autotune_level=(\d)", os.environ.get("XLA_FLAGS", ""))[-1:] == ["0"]


def _cudnn_lacks_a_card() -> bool:
    found, cudnn = driver(), installed("nvidia-cudnn-cu12") or "0"
    has_volta = bool(found and any("V100" in card for card in found.cards))
    return has_volta and release(cudnn) >= release(FIRST_CUDNN_WITHOUT_VOLTA)


def _in_wheel(package: str, path: str) -> Path | None:
    with suppress(PackageNotFoundError):
        return Path(str(distribution(package).locate_file(path)))
    return None


def _output_of(command: list[str]) -> str:
    try:
        done = subprocess.run(command, capture_output=True, check=True, timeout=ANSWER_SECONDS)
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stdout.decode(errors="replace")
