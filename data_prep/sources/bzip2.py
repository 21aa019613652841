"""bzip2 on every core.

A bzip2 file is a row of independent blocks, each opening with a 48-bit mark at any bit offset.
Each block is lifted out, wrapped as a stream of its own, and given to the standard library,
which releases the GIL. indexed_bzip2 is about as fast, but passes over a stream whose mark is
damaged without an error. Here every bit is accounted for, and checked before it is handed on.
"""

import bz2
import re
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import NamedTuple

from data_prep.common.cores import usable_cores
from data_prep.sources.chunks import Chunks, Damage

_BLOCK_MARK = 0x314159265359
_END_MARK = 0x177245385090
_MARK_BITS = 48
_CRC_BITS = 32
_MAX_BLOCK_BYTES = 4 << 20  # 900,000 symbols of at most 20 bits, with room to spare.
_NEXT_STREAM = re.compile(rb"\0*BZh[1-9]")
_START_OF_STREAM = re.compile(rb"\0*(?:B|BZ|BZh|BZh[1-9].{,5})", re.DOTALL)

_CUT_SHORT = "cut short (its bzip2 data ends early)"
_CORRUPT = "damaged (its bzip2 data is corrupt)"


class _Span(NamedTuple):
    """The bits from one mark up to the next."""

    bits: int
    length: int
    is_last: bool

    def field(self, start: int, length: int) -> int:
        shift = self.length - start - length
        return (self.bits >> shift if shift >= 0 else self.bits << -shift) & ((1 << length) - 1)

    @property
    def mark(self) -> int:
        return self.field(0, _MARK_BITS)

    @property
    def crc(self) -> int:
        return self.field(_MARK_BITS, _CRC_BITS)

    def joined(self, other: "_Span") -> "_Span":
        bits = self.bits << other.length | other.bits
        return _Span(bits, self.length + other.length, other.is_last)


def unpack_bzip2(chunks: Iterator[bytes]) -> Chunks:
    stream_crc = 0
    with closing(_unpack_ahead(_split_at_marks(chunks))) as spans:
        for span, text in spans:
            if span.mark == _END_MARK:
                _check_stream_end(span, stream_crc)
                stream_crc = 0
                continue
            if text is None and span.is_last:
                text = _unpack_before_cut_mark(span)
            elif text is None and (following := next(spans, None)):
                # A mark also turns up by chance inside a block, about once in 17 terabytes.
                text = _unpack_block(span.joined(following[0]))
            if text is None:
                raise Damage(_CUT_SHORT if span.is_last else _CORRUPT)
            stream_crc = ((stream_crc << 1 | stream_crc >> 31) & 0xFFFFFFFF) ^ span.crc
            yield text
    if span.mark != _END_MARK:
        raise Damage(_CUT_SHORT)


def _check_stream_end(span: _Span, stream_crc: int) -> None:
    """After a stream's checksum comes the next stream's header, or the end of the file."""
    spare_bits = span.length - _MARK_BITS - _CRC_BITS
    if spare_bits < 0:
        raise Damage(_CUT_SHORT)
    rest = (span.bits & ((1 << spare_bits // 8 * 8) - 1)).to_bytes(spare_bits // 8)
    if span.is_last and _START_OF_STREAM.fullmatch(rest):
        raise Damage(_CUT_SHORT)
    in_order = not rest.strip(b"\0") if span.is_last else _NEXT_STREAM.fullmatch(rest)
    if span.crc != stream_crc or not in_order:
        raise Damage(_CORRUPT)


def _unpack_ahead(spans: Iterator[_Span]) -> Generator[tuple[_Span, bytes | None], None, None]:
    cores = usable_cores()
    pending: deque[tuple[_Span, Future[bytes | None]]] = deque()
    pool = ThreadPoolExecutor(cores)
    try:
        for span in spans:
            pending.append((span, pool.submit(_unpack_block, span)))
            if len(pending) > 2 * cores:
                span, future = pending.popleft()
                yield span, future.result()
        for span, future in pending:
            yield span, future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _unpack_block(span: _Span) -> bytes | None:
    """The block's text, or None if the span is not one whole, sound block."""
    if span.mark != _BLOCK_MARK:
        return None
    padding = -span.length % 8
    # The checksum of a stream of one block is that block's.
    bits = (span.bits << _MARK_BITS + _CRC_BITS | _END_MARK << _CRC_BITS | span.crc) << padding
    length = span.length + _MARK_BITS + _CRC_BITS + padding
    stream = bz2.BZ2Decompressor()
    try:
        text = stream.decompress(b"BZh9" + bits.to_bytes(length // 8))
    except OSError:
        return None
    return text if stream.eof and not stream.unused_data else None


def _unpack_before_cut_mark(span: _Span) -> bytes | None:
    """A file cut inside a mark still has all of the block before it."""
    for cut in range(1, min(_MARK_BITS, span.length)):
        starts = (_BLOCK_MARK >> _MARK_BITS - cut, _END_MARK >> _MARK_BITS - cut)
        if span.field(span.length - cut, cut) in starts and (
            text := _unpack_block(_Span(span.bits >> cut, span.length - cut, is_last=True))
        ):
            return text
    return None


def _split_at_marks(chunks: Iterator[bytes]) -> Iterator[_Span]:
    data = b""
    start = 32  # In bits. The first mark follows the file's header, `BZh9`.
    for chunk in chunks:
        searched = max(0, len(data) - 7)
        data += chunk
        for mark in _find_marks(data, searched):
            if mark > start:
                yield _lift(data, start, mark, is_last=False)
                start = mark
        used = min(start // 8, len(data))
        data, start = data[used:], start - 8 * used
        if len(data) > _MAX_BLOCK_BYTES:
            yield _lift(data, start, 8 * len(data), is_last=False)
            raise Damage(_CORRUPT)
    yield _lift(data, start, 8 * len(data), is_last=True)


def _find_marks(data: bytes, first_byte: int) -> list[int]:
    """The bit offsets of both kinds of mark, in order."""
    found = []
    for mark in (_BLOCK_MARK, _END_MARK):
        for shift in range(8):
            # Whatever its shift, a mark fills the five bytes after its first.
            middle = (mark << 8 - shift).to_bytes(7)[1:6]
            at = first_byte
            while (at := data.find(middle, at + 1)) > 0:
                start = 8 * (at - 1) + shift
                stop = start + _MARK_BITS
                if stop <= 8 * len(data) and _lift(data, start, stop, is_last=False).bits == mark:
                    found.append(start)
    return sorted(found)


def _lift(data: bytes, start: int, stop: int, *, is_last: bool) -> _Span:
    bits = int.from_bytes(data[start // 8 : (stop + 7) // 8]) >> -stop % 8
    return _Span(bits & ((1 << stop - start) - 1), stop - start, is_last)
