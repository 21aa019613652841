"""A source's bytes as they are stored, before any decompression."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, BinaryIO, Protocol, cast

from data_prep.common.errors import writing_to
from data_prep.sources.chunks import CHUNK_BYTES, Chunks


class Stored(Protocol):
    name: str
    size: int | None
    consumed: int

    def chunks(self, start: int = 0, stop: int | None = None) -> Chunks:
        """The bytes from `start` up to `stop`, as they arrive."""


class LocalFile:
    """A file or a pipe."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self.file = file
        self.name = name
        self.size: int | None = None
        self.consumed = 0
        if file.seekable() and file.tell() == 0:
            self.size = file.seek(0, 2)

    def chunks(self, start: int = 0, stop: int | None = None) -> Chunks:
        if self.size is not None:
            self.file.seek(start)
        while stop is None or start < stop:
            wanted = CHUNK_BYTES if stop is None else min(CHUNK_BYTES, stop - start)
            if not (chunk := cast(Any, self.file).read1(wanted)):
                return
            start += len(chunk)
            self.consumed += len(chunk)
            yield chunk


@contextmanager
def open_seekable(stored: Stored | None, chunks: Iterator[bytes]) -> Iterator[IO[bytes]]:
    """For a format with its table of contents at the end. A pipe or a download lands on disk."""
    if isinstance(stored, LocalFile) and stored.size is not None:
        stored.file.seek(0)
        yield stored.file
        return
    with writing_to(Path(tempfile.gettempdir())), tempfile.TemporaryFile() as copy:
        copy.writelines(chunks)
        copy.seek(0)
        yield copy
