"""A folder where TensorFlow keeps what XLA has compiled, from one command to the next."""

import hashlib
import os
import re
import shutil
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError

from data_prep.common.files import cache_home
from data_prep.common.tensorflow_import import EVERYTHING, LEVEL, WARNINGS
from electra.runtime import cuda

VARIABLE = "ELECTRA_COMPILE_CACHE"
FLAG = "--tf_xla_persistent_cache_directory"
OLDEST_TENSORFLOW = (2, 20)
"""The first release that the cache was tested with."""
MOST_BYTES, BYTES_PER_CARD = 2e8, 5e7
"""Each card has entries of its own."""
LEAST_FREE_BYTES = 1e9


def cache_flags() -> str:
    """What to add to `TF_XLA_FLAGS`. Empty where a cache is not wanted, or could end a run:
    TensorFlow treats an entry that it cannot read or write as an error."""
    chosen = os.environ.get(VARIABLE, "")
    if chosen.lower() == "off" or FLAG in os.environ.get("TF_XLA_FLAGS", ""):
        return ""
    with suppress(OSError, RuntimeError, PackageNotFoundError):
        # Before 2.22, reading an entry prints a false error, which a run keeps to its log.
        is_training = os.environ.get(LEVEL) in (WARNINGS, EVERYTHING)
        if cuda.is_older_than(OLDEST_TENSORFLOW if is_training else (2, 22)):
            return ""
        release = version("tensorflow")
        folder = Path(chosen or cache_home() / "electra").expanduser().resolve() / _machine(release)
        folder.mkdir(parents=True, exist_ok=True)
        _prune(folder)
        is_usable = os.access(folder, os.W_OK) and shutil.disk_usage(folder).free > LEAST_FREE_BYTES
        if is_usable and "'" not in str(folder):
            return f"{FLAG}='{folder}'"
    return ""


def _machine(release: str) -> str:
    """An entry is machine code, and its name says nothing of the compiler or the processor."""
    traits = {release, os.environ.get("XLA_FLAGS", "")}
    about_cpu = Path("/proc/cpuinfo").read_text()
    traits.update(re.findall(r"(?m)^(?:flags|Features|model name|Model)\b.*", about_cpu))
    if driver := cuda.driver():
        # An entry's name does depend on the card's number, which these turn into a card.
        numbering = [os.environ.get(f"CUDA_{name}") for name in ("VISIBLE_DEVICES", "DEVICE_ORDER")]
        traits.update([f"{driver} {numbering}", *cuda.library_versions()])
    return "xla-" + hashlib.sha256("\n".join(sorted(traits)).encode()).hexdigest()[:16]


def _prune(folder: Path) -> None:
    """Drop the oldest entries beyond the limit, and any that a power loss cut short."""
    driver = cuda.driver()
    total, most = 0, MOST_BYTES + BYTES_PER_CARD * (len(driver.cards) if driver else 0)
    for entry in sorted(folder.glob("*.pb"), key=lambda path: -path.stat().st_mtime):
        content = entry.read_bytes()
        total += len(content)
        if total > most or not _is_whole(content):
            entry.unlink(missing_ok=True)


def _is_whole(content: bytes) -> bool:
    try:
        Empty.FromString(content)
    except DecodeError:
        return False
    return bool(content)
