"""Any file, pipe or URL as a stream of UTF-8, however it was compressed or encoded."""

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from pathlib import Path
from typing import IO

from data_prep.common.console import progress, warn
from data_prep.common.errors import UserError
from data_prep.sources.chunks import CHUNK_BYTES, ChunkReader, Chunks, Damage, take_head
from data_prep.sources.compression import decompress
from data_prep.sources.encoding import to_utf8
from data_prep.sources.remote import RemoteFile
from data_prep.sources.stored import LocalFile, Stored, open_seekable

_MAGIC_BYTES = 16


class DamagedSource(UserError):
    """A source that cannot be read to its end. `extent` says how much of it was read."""

    def __init__(self, name: str, fault: str, extent: str) -> None:
        super().__init__(name, fault, extent)
        self.name, self.fault, self.extent = name, fault, extent

    def __str__(self) -> str:
        return (
            f"{self.name} is {self.fault}: {self.extent} read. Get a whole copy, "
            "or pass --allow-truncated to use what comes before the fault."
        )


class Source(io.BufferedReader):
    """A binary reader that also knows how far it is through the stored, compressed bytes."""

    def __init__(self, stored: Stored, magic: bytes, packed: Chunks, text: Chunks) -> None:
        self.magic = magic
        """The first bytes as they are stored, which tell a binary format."""
        self._stored = stored
        self._packed = packed
        self._chunks = ChunkReader(text, stored.name)
        super().__init__(self._chunks, CHUNK_BYTES)

    @property
    def size(self) -> int | None:
        return self._stored.size

    @property
    def consumed(self) -> int:
        return self._stored.consumed

    def peek(self, size: int = 1, /) -> bytes:
        """At the start, at least `size` bytes (up to a megabyte) where the source has them."""
        self._chunks.gather(size)
        return super().peek(size)

    def open_binary(self) -> AbstractContextManager[IO[bytes]]:
        """The stored bytes as a seekable file, in place of reading or peeking at the text."""
        return open_seekable(self._stored, self._packed)

    @contextmanager
    def progress(self, label: str) -> Iterator[Callable[[], None]]:
        """Yield a function that shows how much of the source has been read by now."""
        shown = 0
        with progress(label, "B", self.size) as advance:

            def show() -> None:
                nonlocal shown
                if self.consumed > shown:
                    advance(self.consumed - shown)
                    shown = self.consumed

            yield show


def is_url(name: str) -> bool:
    return name.lower().startswith(("http://", "https://"))


@contextmanager
def open_source(name: str, *, allow_truncated: bool = False) -> Iterator[Source]:
    """Open a path, `-` for standard input, or an http(s) URL."""
    with ExitStack() as stack:
        stored = stack.enter_context(open_stored(name))
        head, packed = take_head(stored.chunks(), _MAGIC_BYTES)
        unpacked = stack.enter_context(closing(decompress(stored, head, packed)))
        text = _report_damage(to_utf8(unpacked), stored.name, allow_truncated)
        yield stack.enter_context(Source(stored, head[:_MAGIC_BYTES], packed, text))


@contextmanager
def open_stored(name: str) -> Iterator[Stored]:
    """Open a source's bytes as they are stored."""
    if name == "-":
        if sys.stdin.isatty():
            raise UserError("Standard input is a terminal. Pipe a file in, or give its path.")
        yield LocalFile(sys.stdin.buffer, "standard input")
    elif is_url(name):
        with RemoteFile(name) as remote:
            yield remote
    elif not Path(name).exists():
        raise UserError(f"{name} does not exist. Check the path.")
    elif Path(name).is_dir():
        raise UserError(f"{name} is a folder. Name the files in it.")
    else:
        with Path(name).open("rb") as file:
            yield LocalFile(file, name)


def _report_damage(chunks: Chunks, name: str, allow_truncated: bool) -> Chunks:
    length = 0
    try:
        for chunk in chunks:
            length += len(chunk)
            yield chunk
    except Damage as damage:
        if not allow_truncated:
            extent = f"{length:,} bytes of text" if length else "0 pages or lines"
            raise DamagedSource(name, str(damage), extent) from None
        warn(f"{name} is {damage}. Using the {length:,} bytes of text before the fault.")
