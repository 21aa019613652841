"""Counting the rows and tokens of records in NVIDIA's format, and remembering the result."""

import json
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from data_prep.common.console import progress
from data_prep.common.cores import all_cores
from data_prep.common.errors import UserError
from data_prep.common.files import atomic_write, cache_home
from data_prep.common.pool import map_in_workers
from data_prep.manifest.schema import MANIFEST_FILE, TRAIN, Shard, StoredFile, fingerprint_of
from data_prep.records import framing, nvidia, packed

CACHE_VERSION = 1
LARGE_BYTES = 32 << 20
"""Less than this is scanned in about a second, with no workers and no cache."""


@dataclass
class Scan:
    shards: list[Shard] = field(default_factory=list)
    counts: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    """Occurrences of each id outside the padding, up to the highest that occurs."""

    def add_counts(self, counts: np.ndarray) -> None:
        self.counts = np.pad(self.counts, (0, max(0, len(counts) - len(self.counts))))
        self.counts[: len(counts)] += counts


Scans = dict[tuple[int, str], Scan]
"""By length and split."""


def scan_records(folder: Path, splits: Mapping[Path, str]) -> Scans:
    """Scan the files that are the keys of `splits`, leaving out the empty ones."""
    stats = {file: stat for file in splits if (stat := file.stat()).st_size}
    total = sum(stat.st_size for stat in stats.values())
    large = total >= LARGE_BYTES
    stamps = [(str(file.absolute()), s.st_size, s.st_mtime_ns) for file, s in stats.items()]
    cache = _cache_folder() / f"{fingerprint_of(CACHE_VERSION, str(folder), stamps)}.npz"
    if large:
        with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
            return _load(cache)

    scans: Scans = {}
    results = map_in_workers(partial(_scan_file, folder), stats, all_cores() if large else 0)
    with closing(results), progress("Counting records", "B", total) as advance:
        for file, (seq_len, scan) in zip(stats, results, strict=True):
            merged = scans.setdefault((seq_len, splits[file]), Scan())
            merged.shards += scan.shards
            merged.add_counts(scan.counts)
            advance(stats[file].st_size)
    scans = dict(sorted(scans.items(), key=lambda item: (item[0][0], item[0][1] != TRAIN)))
    if large:
        with suppress(OSError):
            _save(scans, cache)
    return scans


def _scan_file(folder: Path, path: Path) -> tuple[int, Scan]:
    scan = Scan()
    rows = seq_len = 0
    offsets = []
    try:
        for offset, contents in _blocks(path):
            if framing.feature(contents[0], packed.FEATURE, framing.BYTES_LIST):
                raise UserError(
                    f"{path} is a packed shard, and there is no {MANIFEST_FILE} in {folder}. Give "
                    "the folder that has it, or rebuild the shards with `data_prep build`."
                )
            ids = nvidia.decode(contents, b"input_ids")
            mask = nvidia.decode(contents, b"input_mask")
            seq_len = seq_len or ids.shape[1]
            if not seq_len == ids.shape[1] == mask.shape[1]:
                raise framing.DamagedRecord("its rows differ in length")
            scan.add_counts(np.bincount(ids[mask > 0]))
            offsets.append(offset)
            rows += len(ids)
    except framing.DamagedRecord as damage:
        raise UserError(
            f"{path} is damaged, or is not an uncompressed file of NVIDIA's or Google's "
            f"pretraining records: {damage}. Rebuild it."
        ) from None
    stored = asdict(StoredFile.of(path, folder))
    scan.shards = [Shard(**stored, rows=rows, tokens=int(scan.counts.sum()), offsets=(*offsets,))]
    return seq_len, scan


def _blocks(path: Path) -> Iterator[tuple[int, list[bytes]]]:
    with path.open("rb") as file:
        records = framing.read_records(file)
        offset = 0
        while contents := list(islice(records, nvidia.INDEX_STRIDE)):
            yield offset, contents
            offset = file.tell()


def _cache_folder() -> Path:
    """Not beside the records: those may be read-only, and NVIDIA's trainer reads all it finds."""
    return cache_home() / "data_prep" / "scans"


def _save(scans: Scans, path: Path) -> None:
    index = [[*key, [asdict(shard) for shard in scan.shards]] for key, scan in scans.items()]
    with atomic_write(path) as file:
        np.savez(file, *(scan.counts for scan in scans.values()), index=json.dumps(index).encode())


def _load(path: Path) -> Scans:
    with np.load(path) as saved:
        return {
            (seq_len, split): Scan(
                [Shard(**{**shard, "offsets": tuple(shard["offsets"])}) for shard in shards],
                saved[f"arr_{number}"],
            )
            for number, (seq_len, split, shards) in enumerate(json.loads(saved["index"].item()))
        }
