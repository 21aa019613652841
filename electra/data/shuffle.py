"""The order of rows: a new shuffle of all of them on each pass, in constant memory.

Rows are cut into blocks and the blocks are permuted. Then each window of consecutive blocks is read
into memory and shuffled row by row. Reads are therefore long, and any position can be reached
directly, so a resume has nothing to replay.
"""

import functools
from typing import Protocol

import numpy as np

from data_prep.records import RowReader
from electra.data.hashing import hash_together, permute

WINDOW_BLOCKS = 1024
MAX_BLOCK_ROWS = 64
# Blocks stay short until there are this many, since a small corpus sits in the page cache anyway.
ENOUGH_BLOCKS = 65_536

_OFFSET, _BLOCKS, _ROWS = range(3)


class Rows(Protocol):
    def __len__(self) -> int: ...
    def read(self, start: int, count: int) -> np.ndarray: ...


class ShuffledRows:
    """An endless sequence, in which every `len(rows)` positions hold each row once."""

    def __init__(self, rows: Rows, key: np.ndarray) -> None:
        self._rows = rows
        self._key = key
        self._block_rows = min(MAX_BLOCK_ROWS, len(rows) // ENOUGH_BLOCKS + 1)
        self._window = functools.lru_cache(maxsize=1)(self._read_window)

    def read(self, start: int, count: int) -> np.ndarray:
        pieces = []
        while count:
            lap, position = divmod(start, len(self._rows))
            window, skip = divmod(position, WINDOW_BLOCKS * self._block_rows)
            pieces.append(self._window(lap, window)[skip : skip + count])
            start += len(pieces[-1])
            count -= len(pieces[-1])
        return np.concatenate(pieces)

    def _read_window(self, lap: int, window: int) -> np.ndarray:
        total, size = len(self._rows), self._block_rows
        whole_blocks, left_over = divmod(total, size)
        first, end = window * WINDOW_BLOCKS, (window + 1) * WINDOW_BLOCKS
        blocks = permute(
            np.arange(first, min(end, whole_blocks)),
            whole_blocks,
            hash_together(self._key, lap, _BLOCKS),
        )
        spans = [(block * size, size) for block in blocks.tolist()]
        if left_over and whole_blocks < end:
            spans.append((whole_blocks * size, left_over))

        # Each pass cuts its blocks at another offset, so that no rows always travel together.
        offset = hash_together(self._key, lap, _OFFSET).item()
        rows = self._read_spans([part for at, n in spans for part in self._wrapped(offset + at, n)])
        order = hash_together(self._key, lap, _ROWS, window, np.arange(len(rows))).argsort()
        return rows[order]

    def _read_spans(self, spans: list[tuple[int, int]]) -> np.ndarray:
        if isinstance(self._rows, RowReader):  # Short blocks are read much faster together.
            return self._rows.read_spans(spans)
        return np.concatenate([self._rows.read(*span) for span in spans])

    def _wrapped(self, start: int, count: int) -> list[tuple[int, int]]:
        start %= len(self._rows)
        before_end = min(count, len(self._rows) - start)
        rest = [(0, count - before_end)] if before_end < count else []
        return [(start, before_end), *rest]
