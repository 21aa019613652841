"""Cutting a stream of documents into full sequences, a row each, and writing them to shards.

The stream is each document's ids and then a [SEP]. A row is [CLS], the next stretch of the stream,
and a closing [SEP]. Nine in ten rows that lie inside one document get another [SEP] at the end of a
sentence, so that training sees the two segments that fine-tuning uses.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import accumulate, groupby
from operator import call, itemgetter
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from data_prep import records
from data_prep.common.cores import map_in_threads
from data_prep.common.files import sync
from data_prep.records import PackedFormat, RowSet, Shard
from data_prep.tokenization.vocabulary import Vocabulary

MIN_SEQ_LEN, MAX_SEQ_LEN = 8, 1 << 16
UNDIVIDED_ROW_EVERY = 10

# How good a place the gap before a token is for a [SEP].
_BESIDE_SEPARATOR, _INSIDE_WORD, _BETWEEN_WORDS, _AFTER_STOP, _BETWEEN_SENTENCES = range(5)
_GOLDEN_RATIO = (5**0.5 - 1) / 2

Block = tuple[np.ndarray, np.ndarray]
"""A block is some rows, and the positions in the stream where they start."""


class Packer:
    def __init__(self, vocabulary: Vocabulary, seq_len: int) -> None:
        self._vocabulary = vocabulary
        self._body = seq_len - 2
        self._is_stop = vocabulary.sentence_marks[0]

    def pack(self, chunks: Iterable[np.ndarray]) -> Iterator[Block]:
        """The rows do not depend on how the stream is cut into `chunks`."""
        return map_in_threads(call, self._planned(chunks))

    def _planned(self, chunks: Iterable[np.ndarray]) -> Iterator[Callable[[], Block]]:
        """A row starts where the last one ended, so only the filling can be done side by side."""
        stream = np.zeros(0, np.uint16)
        rows_done = position = 0
        for chunk in chunks:
            stream = np.concatenate([stream, chunk])
            starts, divided, end = self._plan(stream, rows_done)
            if len(starts):
                yield partial(self._fill, stream, starts, divided, rows_done, position)
            rows_done += len(starts)
            position += end
            stream = stream[end:]
        if len(stream):
            last = np.full((1, self._body + 2), self._vocabulary.pad_id, stream.dtype)
            last[0, : len(stream) + 1] = [self._vocabulary.cls_id, *stream]
            yield lambda: (last, np.array([position]))

    def _plan(self, stream: np.ndarray, first_row: int) -> tuple[np.ndarray, np.ndarray, int]:
        """Where each whole row starts, whether it gets an extra [SEP], and where the last ends."""
        body = self._body
        is_border = (stream == self._vocabulary.sep_id).tobytes()
        starts: list[int] = []
        divided: list[bool] = []
        start = 0
        while start + body < len(is_border):
            end = start + body
            if is_border[end - 1]:
                # A document ends one place short. An extra [SEP] moves its own to the row's end.
                divide = b"\0\0" in is_border[start:end]
            else:
                is_due = (first_row + len(starts) + 1) % UNDIVIDED_ROW_EVERY > 0
                divide = is_due and is_border.find(1, start, end + 1) < 0
                end += is_border[end] - divide
            starts.append(start)
            divided.append(divide)
            start = end
        return np.array(starts, np.int64), np.array(divided, bool), start

    def _fill(
        self,
        stream: np.ndarray,
        starts: np.ndarray,
        divided: np.ndarray,
        first_row: int,
        at: int,
    ) -> Block:
        """`at` is the position of `stream` in the whole."""
        separator = self._vocabulary.sep_id
        bodies = sliding_window_view(stream, self._body)[starts]
        which = np.flatnonzero(divided)
        texts = bodies[which]
        cuts = self._choose_cuts(texts, first_row + which)
        np.copyto(
            texts[:, 1:], texts[:, :-1].copy(), where=np.arange(1, self._body) > cuts[:, None]
        )
        texts[np.arange(len(cuts)), cuts] = separator
        bodies[which] = texts

        rows = np.empty((len(starts), self._body + 2), stream.dtype)
        rows[:, 0] = self._vocabulary.cls_id
        rows[:, 1:-1] = bodies
        # Only a row of one-token documents can end a place short and have no room for a [SEP].
        rows[:, -1] = np.where(bodies[:, -1] == separator, self._vocabulary.pad_id, separator)
        return rows, at + starts

    def _choose_cuts(self, texts: np.ndarray, row_numbers: np.ndarray) -> np.ndarray:
        """For each row, the best gap nearest to a target that moves evenly from row to row."""
        ids = texts[:, :-1].astype(np.intp)  # The last makes way for the [SEP].
        between_words = ~self._vocabulary.continues_word[ids[:, 1:]]
        after_stop = self._is_stop[ids[:, :-1]] & between_words
        quality = np.int8(_INSIDE_WORD) + between_words + after_stop
        row, gap = np.nonzero(after_stop)
        sure = self._vocabulary.ends_sentence(*(ids[row, gap + n] for n in (-1, 0, 1)))
        quality[row[sure], gap[sure]] = _BETWEEN_SENTENCES
        is_separator = texts[:, :-1] == self._vocabulary.sep_id
        quality[is_separator[:, 1:] | is_separator[:, :-1]] = _BESIDE_SEPARATOR

        gaps = quality.shape[1]
        targets = (row_numbers * _GOLDEN_RATIO % 1 * gaps).astype(np.int32)
        distance = np.abs(np.arange(gaps, dtype=np.int32) - targets[:, None])
        return (quality.astype(np.int32) * gaps - distance).argmax(axis=1) + 1


TOKENS_PER_SHARD = 128_000_000
MIN_NVIDIA_SHARDS = 16
"""NVIDIA's trainer deals out whole files, to as many as 16 GPUs in a machine."""


def default_shards(tokens: int, record_format: str) -> int:
    return max(-(-tokens // TOKENS_PER_SHARD), MIN_NVIDIA_SHARDS * (record_format == "nvidia"))


def set_folder(seq_len: int, split: str) -> str:
    return f"seq_len_{seq_len}/{split}"


class SetWriter:
    def __init__(
        self, folder: Path, vocabulary: Vocabulary, record_format: str, seq_len: int, split: str
    ) -> None:
        self._folder = folder
        self._vocabulary = vocabulary
        self._packed = PackedFormat(seq_len, len(vocabulary)) if record_format == "packed" else None
        self._seq_len = seq_len
        self._split = split

    def write(self, stream: Iterable[np.ndarray], length: int, shards: int) -> RowSet:
        """Pack a stream of `length` ids into even files, fewer than `shards` if rows are few."""
        shards = max(1, min(shards, length // self._seq_len))
        blocks = Packer(self._vocabulary, self._seq_len).pack(stream)
        written = [
            self._write_shard(self._name(number, shards), (rows for _, rows in group))
            for number, group in groupby(_deal(blocks, length, shards), itemgetter(0))
        ]
        return RowSet.of(self._seq_len, self._split, written)

    def _name(self, number: int, shards: int) -> str:
        name = (
            f"{number:05}-of-{shards:05}.tfrecord"
            if self._packed
            else f"pretrain_data.tfrecord-{number}-of-{shards}"
        )
        return f"{set_folder(self._seq_len, self._split)}/{name}"

    def _write_shard(self, name: str, blocks: Iterable[np.ndarray]) -> Shard:
        path = self._folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        pad_id = self._vocabulary.pad_id
        digest = hashlib.sha256()
        rows = tokens = 0
        offsets: list[int] = []
        with path.open("wb") as file:
            for block in blocks:
                if self._packed:
                    content = self._packed.encode(block)
                else:
                    encoded = records.encode_nvidia(block, pad_id, self._vocabulary.sep_id)
                    starts = list(accumulate(map(len, encoded[:-1]), initial=file.tell()))
                    offsets += starts[-rows % records.INDEX_STRIDE :: records.INDEX_STRIDE]
                    content = b"".join(encoded)
                file.write(content)
                digest.update(content)
                rows += len(block)
                tokens += int(np.count_nonzero(block != pad_id))
            sync(file)
            return Shard(name, file.tell(), digest.hexdigest(), rows, tokens, tuple(offsets))


def _deal(blocks: Iterable[Block], length: int, shards: int) -> Iterator[tuple[int, np.ndarray]]:
    """Rows with their shard's number, which goes by where in the stream they start."""
    for rows, positions in blocks:
        numbers, firsts = np.unique(positions * shards // length, return_index=True)
        yield from zip(numbers.tolist(), np.split(rows, firsts[1:]), strict=True)
