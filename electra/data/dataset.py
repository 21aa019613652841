"""What pretraining reads. The planner takes a dataset's counts, and the loader its sequences."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from data_prep.build.overlap import Overlap
from data_prep.common.errors import UserError
from data_prep.manifest import HELD_OUT, TRAIN, Manifest
from data_prep.records import RowReader, RowSet, file_sha256
from data_prep.tokenization.vocabulary import CONTROL_TOKENS, Vocabulary
from electra.config.plan import SourcePlan
from electra.config.schema import Config
from electra.data.shuffle import Part, Rows, ShuffledRows

DEFAULT_VOCAB_SIZE = 30_522


@dataclass(frozen=True)
class RowCounts:
    rows: int
    tokens: int
    """The tokens that are not padding."""
    held_out_rows: int = 0


@dataclass(frozen=True)
class CorpusStats:
    source: str
    vocab_size: int
    by_length: dict[int, RowCounts]
    sources: tuple[SourcePlan, ...] = ()
    """The sources of a mixture."""
    caveat: str = ""
    """Where the counts are estimates, what they come from."""


@dataclass(frozen=True)
class Location:
    """What `--data` and `--weights` name."""

    folders: tuple[Path, ...] = ()
    weights: tuple[float, ...] = ()
    earlier: tuple[Path, ...] = ()
    """The shards that the starting weights were trained on, whose text is not scored either."""


class Source(NamedTuple):
    name: str
    share: float
    """Its share of the tokens seen."""
    dataset: "Dataset"


class RowStream(Protocol):
    def read(self, start: int, count: int) -> np.ndarray:
        """Read from an endless stream. The same arguments always give the same rows."""

    def read_part(self, start: int, count: int, part: slice) -> Part:
        """One worker's rows of that stretch. Parts that cover `count` hold each row once."""


class Dataset(ABC):
    name: str
    """The name that messages give it."""
    location: Location
    """What `open_dataset` takes, on any host."""
    fingerprint: str
    """The name that runs know it by."""
    content_hash: str = ""
    """It is the same for datasets with the same bytes, whichever release built them."""

    @abstractmethod
    def stats(self) -> CorpusStats: ...

    @abstractmethod
    def vocabulary(self) -> Vocabulary: ...

    @abstractmethod
    def token_counts(self) -> np.ndarray:
        """How often each id occurs in the training text."""

    @abstractmethod
    def train_rows(self, seq_len: int, key: np.ndarray) -> RowStream:
        """The training sequences, in the order that `key` seeds."""

    def sources(self) -> list[Source]:
        """The parts that are scored separately."""
        return [Source("", 1.0, self)]

    def held_out_rows(self, seq_len: int) -> Rows | None:
        return None

    def summary(self) -> dict[str, Any] | None:
        """The content of a run's corpus.json."""
        return None


class ShardDataset(Dataset):
    def __init__(self, shards: Manifest, overlap: Overlap | None = None) -> None:
        """`overlap` keeps the held-out text that other sets train on from being scored."""
        self.shards, self._overlap = shards, overlap
        self.fingerprint, self.content_hash = shards.identity, shards.content_hash
        self._files = ShardFiles(shards)
        self._vocabulary: Vocabulary | None = None
        self.name, self.location = str(shards.folder), Location((shards.folder.resolve(),))

    def stats(self) -> CorpusStats:
        by_length = {
            each.seq_len: RowCounts(
                each.rows, each.tokens, len(self.held_out_rows(each.seq_len) or ())
            )
            for each in self.shards.sets
            if each.split == TRAIN and each.tokens
        }
        if not by_length:
            raise UserError(f"{self.name} holds no training text. Give the folder above it.")
        return CorpusStats(f"the shards in {self.name}", self.shards.vocab_size, by_length)

    def vocabulary(self) -> Vocabulary:
        self._vocabulary = self._vocabulary or self.shards.vocabulary()
        return self._vocabulary

    def token_counts(self) -> np.ndarray:
        return self.shards.token_counts()

    def train_rows(self, seq_len: int, key: np.ndarray) -> RowStream:
        if not (row_set := self.shards.row_set(seq_len, TRAIN)):
            raise UserError(f"{self.name} has no sequences of length {seq_len}. Build them again.")
        return ShuffledRows(UnchangedRows(self.shards, row_set, self._files), key)

    def held_out_rows(self, seq_len: int) -> Rows | None:
        if not (row_set := self.shards.row_set(seq_len, HELD_OUT)):
            return None
        rows = UnchangedRows(self.shards, row_set, self._files)
        if not self._overlap:
            return rows
        unseen = self._overlap.unseen_rows(self.shards, row_set)
        return rows if len(unseen) == len(rows) else _SomeRows(rows, unseen) or None

    def summary(self) -> dict[str, Any]:
        return self.shards.summary()


@dataclass(frozen=True)
class _SomeRows:
    rows: RowReader
    numbers: np.ndarray

    def __len__(self) -> int:
        return len(self.numbers)

    def read(self, start: int, count: int) -> np.ndarray:
        return self.rows.read_spans([(n, 1) for n in self.numbers[start : start + count].tolist()])


class SyntheticDataset(Dataset):
    """Random ids, for planning and timing with no shards. A step's time does not depend on them."""

    fingerprint = "the corpus"
    location = Location()

    def __init__(
        self, tokens: int, config: Config, name: str = "the corpus", caveat: str = ""
    ) -> None:
        self.name, self._caveat = name, caveat
        trained_size = config.job.vocab.removeprefix("train:")
        size = int(trained_size) if trained_size.isdigit() else DEFAULT_VOCAB_SIZE
        self._tokens, self._lengths = tokens, config.wanted_lengths
        self._vocab_size = config.job.vocab_size or size

    def stats(self) -> CorpusStats:
        tokens = self._tokens
        by_length = {n: RowCounts(math.ceil(tokens / n), tokens) for n in self._lengths}
        return CorpusStats(self.name, self._vocab_size, by_length, caveat=self._caveat)

    def vocabulary(self) -> Vocabulary:
        # The commonest token is a full stop, so that the rows have sentences to split at.
        words = (f"w{n}" for n in range(len(CONTROL_TOKENS) + 1, self._vocab_size))
        return Vocabulary((*CONTROL_TOKENS, ".", *words), cased=False)

    def token_counts(self) -> np.ndarray:
        return np.ones(self._vocab_size)

    def train_rows(self, seq_len: int, key: np.ndarray) -> RowStream:
        return _RandomRows(seq_len, self._vocab_size)


@dataclass(frozen=True)
class _RandomRows:
    seq_len: int
    vocab_size: int

    def read(self, start: int, count: int) -> np.ndarray:
        random, shape = np.random.default_rng(start), (count, self.seq_len)
        # By Zipf's law, so that counting their pairs takes about as long as with real text.
        ranks = (self.vocab_size - len(CONTROL_TOKENS)) ** random.random(shape, np.float32)
        return np.minimum(len(CONTROL_TOKENS) + ranks.astype(np.int32), self.vocab_size - 1)

    def read_part(self, start: int, count: int, part: slice) -> Part:
        places = np.arange(count)[part]
        return Part(places, self.read(start, len(places)))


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
    """Sequences that are known to come from the shards that a run was planned for."""

    def __init__(self, manifest: Manifest, row_set: RowSet, files: ShardFiles) -> None:
        super().__init__(manifest, row_set)
        self._files = files

    def read_spans(self, spans: Sequence[tuple[int, int]]) -> np.ndarray:
        try:
            return super().read_spans(spans)
        finally:  # Afterwards, so that no change can come between the check and the reading.
            self._files.check(self._set)
