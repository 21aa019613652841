"""Decompression, told by a file's first bytes and never by its name."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Protocol

from data_prep.sources.bzip2 import unpack_bzip2
from data_prep.sources.chunks import CHUNK_BYTES, ChunkReader, Chunks, Damage
from data_prep.sources.stored import LocalFile, Stored

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_MAGIC = re.compile(
    rb"""(?P<bzip2> BZh[1-9] (?! [\x20-\x7e]{12} ) )
       | (?P<gzip> \x1f\x8b )
       | (?P<xz> \xfd7zXZ\x00 )
       | (?P<zstd> \x28\xb5\x2f\xfd | [\x50-\x5f]\x2a\x4d\x18 )
       | (?P<seven_zip> 7z\xbc\xaf\x27\x1c )""",
    re.VERBOSE | re.DOTALL,
)


class Decompressor(Protocol):
    @property
    def eof(self) -> bool: ...
    @property
    def unused_data(self) -> bytes: ...
    def decompress(self, data: bytes, max_length: int) -> bytes: ...


def is_compressed(head: bytes) -> bool:
    return bool(_MAGIC.match(head))


def decompress(stored: Stored, head: bytes, chunks: Chunks) -> Chunks:
    """`head` is the start of `chunks`, which are all the stored bytes."""
    magic = _MAGIC.match(head)
    match magic and magic.lastgroup:
        case "bzip2" if isinstance(stored, LocalFile) and stored.size:
            yield from unpack_bzip2(chunks)
        case "bzip2":  # Reading ahead could wait on a pipe or a server for bytes nobody needs.
            yield from unpack_streams(chunks, bz2.BZ2Decompressor, "bzip2")
        case "gzip":
            yield from _gunzip(chunks)
        case "xz":
            yield from unpack_streams(chunks, partial(lzma.LZMADecompressor, lzma.FORMAT_XZ), "xz")
        case "zstd":
            yield from unpack_streams(chunks, _zstd_decompressor, "zstd")
        case "seven_zip":
            from data_prep.sources.seven_zip import unpack_7z  # py7zr is slow to import.

            yield from unpack_7z(stored, chunks)
        case _:
            yield from chunks


def unpack_streams(chunks: Iterator[bytes], new: Callable[[], Decompressor], kind: str) -> Chunks:
    """Decompress one stream after another.

    `bz2.open` and `lzma.open` take a damaged stream after the first for the end of the file,
    and say nothing. That would lose the rest of a multistream dump.
    """
    stream: Decompressor | None = None
    for data in chunks:
        unpacked = b""
        while data or (stream and unpacked):
            if stream is None:
                if not (data := data.lstrip(b"\0")):  # Padding.
                    break
                stream = new()
            try:
                unpacked, data = stream.decompress(data, CHUNK_BYTES), b""
            except (OSError, lzma.LZMAError, zstd.ZstdError):
                raise Damage(f"damaged (its {kind} data is corrupt)") from None
            yield unpacked
            if stream.eof:
                data, stream = stream.unused_data, None
    if stream:
        raise Damage(f"cut short (its {kind} data ends early)")


def _zstd_decompressor() -> Decompressor:
    # Large corpora are often packed with `zstd --long=31`, which the default window refuses.
    return zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: 31})


def _gunzip(chunks: Iterator[bytes]) -> Chunks:
    try:
        with gzip.open(io.BufferedReader(ChunkReader(chunks))) as file:
            while chunk := file.read1(CHUNK_BYTES):
                yield chunk
    except EOFError:
        raise Damage("cut short (its gzip data ends early)") from None
    except (gzip.BadGzipFile, zlib.error):
        raise Damage("damaged (its gzip data is corrupt)") from None
