"""The manifest, and its form on disk."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import InstanceOf, TypeAdapter, ValidationError

from data_prep.common.errors import UserError
from data_prep.common.files import read_versioned_json, write_json
from data_prep.vocab import DEFAULT_VOCABULARY, Vocabulary, load_vocabulary
from data_prep.words import BERT_RULES, Rules

FORMAT_VERSION = 1
MANIFEST_FILE = "manifest.json"
COUNTS_FILE = "token_counts.npy"
DROPPED_FILE = "dropped.jsonl"
STAGING_FOLDER = ".building"
TRAIN, HELD_OUT = "train", "held_out"
REBUILD = "Rebuild the shards with `data_prep build`."


@dataclass(frozen=True)
class StoredFile:
    path: str
    """Relative to the manifest's folder."""
    size: int
    sha256: str

    @staticmethod
    def of(path: Path, folder: Path) -> "StoredFile":
        name = path.relative_to(folder).as_posix()
        return StoredFile(name, path.stat().st_size, file_sha256(path))


@dataclass(frozen=True)
class Shard(StoredFile):
    rows: int
    tokens: int
    offsets: tuple[int, ...] = ()
    """Where rows start, for records whose size varies: see `records.nvidia`."""


@dataclass(frozen=True)
class RowSet:
    """The rows of one length and one split."""

    seq_len: int
    split: str
    rows: int
    tokens: int
    """All that is not padding, [CLS] and [SEP] included."""
    files: tuple[str, ...]
    shards: tuple[Shard, ...] = field(repr=False)

    @classmethod
    def of(cls, seq_len: int, split: str, shards: Sequence[Shard]) -> "RowSet":
        rows = sum(shard.rows for shard in shards)
        tokens = sum(shard.tokens for shard in shards)
        files = tuple(shard.path for shard in shards)
        return cls(seq_len, split, rows, tokens, files, tuple(shards))

    @property
    def padding_share(self) -> float:
        return 1 - self.tokens / (self.rows * self.seq_len)


@dataclass(frozen=True)
class Manifest:
    folder: Path
    fingerprint: str
    documents: int | None
    """None for another program's records, which do not mark where documents end."""
    text_tokens: int
    """Word pieces in both splits, without control tokens."""
    sets: tuple[RowSet, ...]
    vocab_size: int
    cased: bool = False
    tokenizer_rules: Rules = BERT_RULES
    record_format: str = "packed"
    vocab_file: str | None = None
    """Relative to `folder`. None stands for the default vocabulary."""
    vocab_sha256: str | None = None
    other_files: tuple[StoredFile, ...] = ()
    """What the build wrote beside the shards."""
    sources: list[dict[str, Any]] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    counts: dict[str, Any] = field(default_factory=dict)
    """The way from pages to tokens, with what was dropped, by reason."""
    scanned_counts: InstanceOf[np.ndarray] | None = field(default=None, compare=False, repr=False)
    """Takes the place of the counts file, for records that came with no manifest."""

    def row_set(self, seq_len: int, split: str) -> RowSet | None:
        return next((s for s in self.sets if (s.seq_len, s.split) == (seq_len, split)), None)

    def stored_files(self) -> list[StoredFile]:
        return [*(shard for each in self.sets for shard in each.shards), *self.other_files]

    def vocabulary(self) -> Vocabulary:
        if self.vocab_file is None:
            vocabulary = load_vocabulary(DEFAULT_VOCABULARY)
            return Vocabulary(vocabulary.tokens, self.cased)
        path = self.folder / self.vocab_file
        vocabulary = Vocabulary.read(path, self.cased, self.tokenizer_rules)
        if self.vocab_sha256 not in (None, vocabulary.sha256):
            raise UserError(f"{path} has changed since the shards were built. {REBUILD}")
        return vocabulary

    def token_counts(self) -> np.ndarray:
        """How often each id occurs in the training text; zero for [PAD], [CLS], [SEP], [MASK]."""
        if self.scanned_counts is not None:
            return self.scanned_counts.copy()
        path = self.folder / COUNTS_FILE
        recorded = {file.sha256 for file in self.other_files if file.path == COUNTS_FILE}
        with suppress(ValueError, EOFError):
            if recorded <= {file_sha256(path)}:
                return np.load(path)
        raise UserError(f"{path} is damaged, or has changed since it was built. {REBUILD}")

    def write(self, path: Path) -> None:
        content = asdict(self)
        del content["folder"], content["scanned_counts"]
        write_json(path, {"format_version": FORMAT_VERSION, **content})

    @classmethod
    def read(cls, folder: Path, fix: str = REBUILD) -> "Manifest":
        path = folder / MANIFEST_FILE
        content = read_versioned_json(path, FORMAT_VERSION, fix)
        try:
            # Unknown keys are passed over, so that a later release may add some.
            manifest = TypeAdapter(cls).validate_python({**content, "folder": folder})
        except ValidationError:
            raise UserError(f"{path} is damaged, or another program wrote it. {fix}") from None
        # A rebuild deletes the files that the manifest lists.
        names = [Path(file.path) for file in manifest.stored_files()]
        if any(name.is_absolute() or ".." in name.parts for name in names):
            raise UserError(f"{path} is damaged: it lists files outside its folder. {fix}")
        sets = (RowSet.of(each.seq_len, each.split, each.shards) for each in manifest.sets)
        return replace(manifest, sets=tuple(sets))


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fingerprint_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:12]
