"""Whether a command holds a run's lock, found out without taking it.

Even a shared lock, held for an instant, would turn away a run that started in that instant.
"""

import errno
import os
import re
from contextlib import suppress
from pathlib import Path

from electra.runs.folder import Run


def is_held(run: Run) -> bool:
    try:
        with (run.folder / ".lock").open("rb") as lock:
            return _is_listed(os.fstat(lock.fileno()).st_ino) or _is_taken(lock.fileno())
    except OSError:
        return False


def is_starting(run: Run) -> bool:
    return not run.has_plan and is_held(run)


def _is_listed(inode: int) -> bool:
    """Linux's table of locks. Its device numbers are not `stat`'s on Btrfs or an overlay."""
    with suppress(OSError):
        table = Path("/proc/locks").read_text()
        return bool(re.search(rf"FLOCK +\w+ +WRITE +\S+ +\w+:\w+:{inode} ", table))
    return False


def _is_taken(descriptor: int) -> bool:
    """On NFS and macOS an `flock` is a record lock, which can be asked about, from any host."""
    try:
        os.lockf(descriptor, os.F_TEST, 0)
    except OSError as error:
        return error.errno in (errno.EACCES, errno.EAGAIN)
    return False
