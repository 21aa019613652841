"""How many cores, and how much memory, this process may use."""

import math
import os

import psutil

from data_prep.common import cgroups

BYTES_PER_WORKER = 1 << 30
MAX_WORKERS = 1024


def usable_cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min([allowed or 1, *cgroups.cpu_limits()]))


def usable_memory() -> int:
    """In bytes, whether or not it is free."""
    return int(min([psutil.virtual_memory().total, *cgroups.memory_limits()]))


def all_cores() -> int:
    """One worker for each core that this process may use, as far as memory allows."""
    memory = min(psutil.virtual_memory().available, usable_memory())
    return max(1, min(usable_cores(), memory // BYTES_PER_WORKER))
