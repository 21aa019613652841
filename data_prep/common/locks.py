"""Lock files, which keep two commands from writing in one folder."""

import fcntl
import os
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from data_prep.common.console import say
from data_prep.common.errors import UserError

_MOST_MISSES = 100


def lock(path: Path, busy: str, *, wait: bool = False) -> BinaryIO:
    """An open file whose lock is held until it is closed, or the process is killed.

    If another process holds the lock, `busy` is the error, or with `wait` what is said meanwhile.
    """
    misses = 0
    while True:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            file = path.open("ab")
        except FileNotFoundError:
            if (misses := misses + 1) == _MOST_MISSES:
                raise  # As with a link that leads nowhere, no try will do better.
            continue  # The last holder has just deleted the folder.
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if not wait:
                file.close()
                raise UserError(busy) from None
            say(busy)
            fcntl.flock(file, fcntl.LOCK_EX)
        except OSError:
            return file  # Some cluster file systems have no locks.
        # A lock on a file that its last holder deleted keeps nobody out.
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                return file
        file.close()
