"""Streams as generators of byte strings, which is how the stages of reading are joined."""

import io
from collections.abc import Generator, Iterator
from typing import Any, TypeAlias

CHUNK_BYTES = 1 << 20

Chunks: TypeAlias = Generator[bytes, None, None]


class Damage(Exception):
    """A fault in the bytes. The message completes the sentence "The file is ..."."""


def take_head(chunks: Iterator[bytes], size: int) -> tuple[bytes, Chunks]:
    """Look at the first `size` bytes or more, and get the whole stream back.

    An error met on the way waits until the stream reaches it, so no sound byte is lost.
    """
    head = bytearray()
    failure = None
    try:
        while len(head) < size and (chunk := next(chunks, None)) is not None:
            head += chunk
    except Exception as error:
        if not head and not isinstance(error, Damage):
            raise
        failure = error

    def whole() -> Chunks:
        yield bytes(head)
        if failure:
            raise failure
        yield from chunks

    return bytes(head), whole()


class ChunkReader(io.RawIOBase):
    """Chunks as a raw file."""

    def __init__(self, chunks: Iterator[bytes], name: str = "") -> None:
        self.name = name
        self._chunks = chunks
        self._unread = memoryview(b"")
        self._started = False

    def readable(self) -> bool:
        return True

    def gather(self, size: int) -> None:
        """Make the first read give `size` bytes, however small the chunks are."""
        if not self._started:
            _, self._chunks = take_head(self._chunks, size)

    def readinto(self, buffer: Any) -> int:
        self._started = True
        while not self._unread:
            if (chunk := next(self._chunks, None)) is None:
                return 0
            self._unread = memoryview(chunk)
        count = min(len(buffer), len(self._unread))
        buffer[:count] = self._unread[:count]
        self._unread = self._unread[count:]
        return count
