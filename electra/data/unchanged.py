"""Rows that are known to come from the shards that a run was planned for."""

from collections.abc import Sequence

import numpy as np

from data_prep.common.errors import UserError
from data_prep.manifest import Manifest, RowSet
from data_prep.manifest.schema import file_sha256
from data_prep.records import RowReader


class ShardsChanged(UserError):
    pass


class ShardFiles:
    """The files as they were when the manifest was read. A rebuild keeps their names."""

    def __init__(self, manifest: Manifest) -> None:
        self._folder = manifest.folder
        self._stamps = {file.path: self._stamp(file.path) for file in manifest.stored_files()}

    def check(self, row_set: RowSet) -> None:
        for shard in row_set.shards:
            if (stamp := self._stamp(shard.path)) == self._stamps[shard.path]:
                continue
            # The same bytes may only have been copied or built again.
            if not stamp or file_sha256(self._folder / shard.path) != shard.sha256:
                raise ShardsChanged(
                    f"{self._folder / shard.path} was replaced or removed while it was in use. Put "
                    "the earlier shards back, or build them again as they were. The same command "
                    "then resumes."
                )
            self._stamps[shard.path] = stamp

    def _stamp(self, name: str) -> tuple[int, ...] | None:
        try:
            status = (self._folder / name).stat()
        except FileNotFoundError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns


class UnchangedRows(RowReader):
    def __init__(self, manifest: Manifest, row_set: RowSet, files: ShardFiles) -> None:
        super().__init__(manifest, row_set)
        self._files = files

    def read_spans(self, spans: Sequence[tuple[int, int]]) -> np.ndarray:
        try:
            return super().read_spans(spans)
        finally:  # Afterwards, so that no change can come between the check and the reading.
            self._files.check(self._set)
