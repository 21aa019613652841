"""What pretraining reads. The planner takes only a dataset's counts, and the loader its rows."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from data_prep import summary
from data_prep.common.errors import UserError
from data_prep.manifest import HELD_OUT, TRAIN, Manifest
from data_prep.vocab import Vocabulary
from data_prep.vocab.vocabulary import CONTROL_TOKENS
from electra.config.plan import SourcePlan
from electra.config.schema import Config
from electra.data.shuffle import Part, Rows, ShuffledRows
from electra.data.unchanged import ShardFiles, UnchangedRows

DEFAULT_VOCAB_SIZE = 30_522


@dataclass(frozen=True)
class RowCounts:
    rows: int
    tokens: int
    """Those that are not padding."""
    held_out_rows: int = 0


@dataclass(frozen=True)
class CorpusStats:
    source: str
    vocab_size: int
    by_length: dict[int, RowCounts]
    sources: tuple[SourcePlan, ...] = ()
    """Those of a mixture."""
    caveat: str = ""
    """Where the counts are estimates, what they come from."""


@dataclass(frozen=True)
class Location:
    """What `--data` and `--weights` name."""

    folders: tuple[Path, ...] = ()
    weights: tuple[float, ...] = ()


class Source(NamedTuple):
    name: str
    share: float
    """Of the tokens seen."""
    dataset: "Dataset"


class RowStream(Protocol):
    def read(self, start: int, count: int) -> np.ndarray:
        """From an endless sequence of rows. The same arguments always give the same rows."""

    def read_part(self, start: int, count: int, part: slice) -> Part:
        """One worker's rows of that stretch. Parts that cover `count` hold each row once."""


class Dataset(ABC):
    name: str
    """For messages."""
    location: Location
    """What `open_dataset` takes, on any host."""
    fingerprint: str

    @abstractmethod
    def stats(self) -> CorpusStats: ...

    @abstractmethod
    def vocabulary(self) -> Vocabulary: ...

    @abstractmethod
    def token_counts(self) -> np.ndarray:
        """How often each id occurs in the training text."""

    @abstractmethod
    def train_rows(self, seq_len: int, key: np.ndarray) -> RowStream:
        """In the order that `key` seeds."""

    def sources(self) -> list[Source]:
        """The parts that are scored separately."""
        return [Source("", 1.0, self)]

    def held_out_rows(self, seq_len: int) -> Rows | None:
        return None

    def summary(self) -> dict[str, Any] | None:
        """For a run's corpus.json."""
        return None


class ShardDataset(Dataset):
    def __init__(self, shards: Manifest) -> None:
        self.shards, self.fingerprint = shards, shards.fingerprint
        self._files = ShardFiles(shards)
        self._vocabulary: Vocabulary | None = None
        self.name, self.location = str(shards.folder), Location((shards.folder.resolve(),))

    def stats(self) -> CorpusStats:
        sets = self.shards.sets
        held_out = {each.seq_len: each.rows for each in sets if each.split == HELD_OUT}
        by_length = {
            each.seq_len: RowCounts(each.rows, each.tokens, held_out.get(each.seq_len, 0))
            for each in sets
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
        row_set = self.shards.row_set(seq_len, HELD_OUT)
        return UnchangedRows(self.shards, row_set, self._files) if row_set else None

    def summary(self) -> dict[str, Any]:
        return summary.as_json(self.shards)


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
        return Vocabulary(CONTROL_TOKENS, cased=False)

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
