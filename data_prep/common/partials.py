"""The hidden file that becomes an output, and its removal however its writer ends."""

import fcntl
import glob
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from data_prep.common.locks import lock

_ENDING_SIGNALS = signal.SIGTERM, signal.SIGHUP
_being_written: set[Path] = set()


@contextmanager
def partial_file(path: Path) -> Iterator[Path]:
    """A name beside `path`. Its lock tells other commands that its writer is alive."""
    _remove_abandoned(path)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with _removed_on_signal(partial), lock(partial, f"Waiting to write {path}.", wait=True):
            try:
                yield partial
            finally:
                partial.unlink(missing_ok=True)
    except OSError as error:
        if str(error.filename) == str(partial):  # The user has never heard of that name.
            error.filename = str(path)
        raise


def _remove_abandoned(path: Path) -> None:
    prefix = f".{path.name}."
    for partial in path.parent.glob(f"{glob.escape(prefix)}*.partial"):
        if partial.stem.removeprefix(prefix).isdecimal() and partial.is_file():
            with suppress(OSError), partial.open("r+b") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                partial.unlink()


@contextmanager
def _removed_on_signal(partial: Path) -> Iterator[None]:
    """A signal that already has a handler, as in training, keeps it."""
    is_main = threading.current_thread() is threading.main_thread()
    taken = [n for n in _ENDING_SIGNALS if is_main and signal.getsignal(n) == signal.SIG_DFL]
    _being_written.add(partial)
    for number in taken:
        signal.signal(number, _remove_and_end)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
        _being_written.discard(partial)


def _remove_and_end(number: int, _frame: object) -> None:
    for partial in list(_being_written):
        with suppress(OSError):
            partial.unlink()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # A container's first process outlives a signal that it does not handle.
