"""How many cores this process may use."""

import os

import psutil

BYTES_PER_WORKER = 1 << 30


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def all_cores() -> int:
    """One worker for each core that this process may use, as far as memory allows."""
    return max(1, min(usable_cores(), psutil.virtual_memory().available // BYTES_PER_WORKER))
