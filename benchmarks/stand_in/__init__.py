"""An environment in which TensorFlow takes its GPU path on a stand-in for NVIDIA's driver.

The stand-in describes cards, hands out memory and counts calls. It runs no kernel, so values and
speeds under it mean nothing. Its source comes with the test data, in `tools/stand-in-gpu`.
"""

import os
import subprocess
from pathlib import Path

CUDA_OF_DRIVER = {525: 12000, 530: 12010, 535: 12020, 550: 12040, 570: 12080}


def build(data: Path, python: str | Path, out: Path) -> dict[str, str]:
    """Build it for the TensorFlow of `python`, and return the variables that put it in place."""
    source = data.resolve() / "tools/stand-in-gpu"
    subprocess.run([python, source / "build.py", out], check=True)
    command = ["gcc", "-shared", "-fPIC", Path(__file__).with_name("additions.c")]
    command += ["-Wl,--no-as-needed", out / "libmock.so", "-o", out / "libadditions.so"]
    subprocess.run(command, check=True)
    for name in ("libcuda.so.1", "libcudnn.so.9", "libnccl.so.2"):
        (out / name).unlink(missing_ok=True)
        (out / name).symlink_to("libadditions.so")
    paths = Path(python).parent, source / "bin", os.environ["PATH"]
    return {"LD_LIBRARY_PATH": str(out), "PATH": os.pathsep.join(map(str, paths))}


def host(cards: str, driver: int) -> dict[str, str]:
    """`cards` has a letter for each: `a` for an A100, `v` for a V100 and `h` for an H100."""
    return {"MOCK_CARDS": cards, "MOCK_DRIVER": str(CUDA_OF_DRIVER[driver])}
