"""7z archives, streamed. py7zr pushes its output, so it runs in a thread behind a queue."""

from collections.abc import Iterator
from contextlib import closing, suppress
from queue import Empty, Queue
from threading import Event, Thread
from typing import IO, Any, BinaryIO, cast

import py7zr
from py7zr.io import NullIO, Py7zIO, WriterFactory

from data_prep.common.errors import UserError
from data_prep.sources.chunks import CHUNK_BYTES, Chunks, Damage
from data_prep.sources.stored import Stored, open_seekable


def unpack_7z(stored: Stored, chunks: Iterator[bytes]) -> Chunks:
    """The archive's files, one after another."""
    with open_seekable(stored, chunks) as file, closing(_extract(file, stored.name)) as unpacked:
        for chunk in unpacked:
            stored.consumed = max(stored.consumed, file.tell())
            yield chunk


class _Handover(NullIO, WriterFactory):
    """Takes the place of every file that py7zr would write."""

    def __init__(self) -> None:
        self.queue: Queue[bytes | Exception | None] = Queue(maxsize=1)
        self.abandoned = Event()

    def create(self, filename: str) -> Py7zIO:
        return self

    def write(self, data: Any) -> int:
        # py7zr writes up to 128 MB at a time, which every later stage would copy.
        for start in range(0, len(data), CHUNK_BYTES):
            if self.abandoned.is_set():
                raise BrokenPipeError
            self.queue.put(bytes(data[start : start + CHUNK_BYTES]))
        return len(data)


def _extract(file: IO[bytes], name: str) -> Chunks:
    handover = _Handover()

    def extract() -> None:
        try:
            with py7zr.SevenZipFile(cast(BinaryIO, file)) as archive:
                archive.extractall(factory=handover)
            handover.queue.put(None)
        except Exception as error:  # py7zr has no one class for a bad archive.
            handover.queue.put(error)

    thread = Thread(target=extract, daemon=True)
    thread.start()
    try:
        while isinstance(item := handover.queue.get(), bytes):
            yield item
    finally:
        handover.abandoned.set()
        while thread.is_alive():
            with suppress(Empty):
                handover.queue.get(timeout=0.01)
    if isinstance(item, py7zr.PasswordRequired | py7zr.UnsupportedCompressionMethodError):
        raise UserError(f"{name} is encrypted, or packed in a rare way. Unpack it with 7z first.")
    if item is not None:
        raise Damage("cut short or damaged (its 7z data is corrupt)")
