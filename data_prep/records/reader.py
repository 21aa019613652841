"""Random access to the rows of a set."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate
from typing import TYPE_CHECKING

import numpy as np

from data_prep.common.errors import UserError
from data_prep.records import nvidia
from data_prep.records.framing import DamagedRecord
from data_prep.records.packed import PackedFormat

if TYPE_CHECKING:
    from data_prep.manifest import Manifest, RowSet, Shard


class RowReader:
    """Reads rows by number and checks their checksums. It holds no file open between reads."""

    def __init__(self, manifest: "Manifest", row_set: "RowSet") -> None:
        self._folder = manifest.folder
        self._set = row_set
        self._first_rows = [0, *accumulate(shard.rows for shard in row_set.shards)]
        self._packed = (
            PackedFormat(row_set.seq_len, manifest.vocab_size)
            if manifest.record_format == "packed"
            else None
        )

    def __len__(self) -> int:
        return self._set.rows

    def read(self, start: int, count: int) -> np.ndarray:
        """Rows `start` to `start + count`, as int32 `[count, seq_len]`."""
        return self.read_spans([(start, count)])

    def read_spans(self, spans: Sequence[tuple[int, int]]) -> np.ndarray:
        """The rows of each start and count, one below the other. Each shard is opened once."""
        wanted: dict[int, list[tuple[int, int]]] = defaultdict(list)
        places: dict[int, list[int]] = defaultdict(list)
        done = 0
        for start, count in spans:
            end = start + count
            if not 0 <= start <= end <= len(self):
                raise IndexError(f"rows {start} to {end} of a set of {len(self)}")
            while start < end:
                index = bisect_right(self._first_rows, start) - 1
                taken = min(end, self._first_rows[index + 1]) - start
                wanted[index].append((start - self._first_rows[index], taken))
                places[index].extend(range(done, done + taken))
                start, done = start + taken, done + taken
        rows = np.empty((done, self._set.seq_len), np.int32)
        for index, own in wanted.items():
            rows[places[index]] = self._read_shard(self._set.shards[index], own)
        return rows

    def _read_shard(self, shard: "Shard", spans: Sequence[tuple[int, int]]) -> np.ndarray:
        path = self._folder / shard.path
        try:
            with path.open("rb") as file:
                if self._packed:
                    return self._packed.read_spans(file, spans)
                return np.concatenate([nvidia.read(file, shard.offsets, *span) for span in spans])
        except DamagedRecord as damage:
            raise UserError(
                f"The shard {path} is damaged: {damage}. Rebuild it with `data_prep build`."
            ) from None
