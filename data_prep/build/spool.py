"""The tokenized corpus on disk, between reading the sources and packing the rows.

It is what a killed build resumes from, and it lets duplicates and the held-out split be settled
over the whole corpus, in a few bytes of memory a document.
"""

import hashlib
import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import numpy as np

from data_prep.common.console import say
from data_prep.common.errors import UserError
from data_prep.common.files import read_versioned_json, write_json
from data_prep.corpus import Corpus
from data_prep.readers.base import Batch
from data_prep.readers.stats import Stats
from data_prep.records.packed import id_type
from data_prep.tokenizer import LIBRARIES, Tokenizer, WordPiece, tokenizers_wordpiece
from data_prep.vocab import Vocabulary

FORMAT_VERSION = 1
CHECKPOINT_FILE = "checkpoint.json"
SECONDS_BETWEEN_CHECKPOINTS = 5.0
CHUNK_TOKENS = 1 << 19
ENTRY = np.dtype([("hash", "<u8"), ("tokens", "<u4")])
"""One for each document: a hash of its text, and its length without the [SEP] that follows it."""


class Spool:
    def __init__(self, folder: Path, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._id_type = id_type(len(vocabulary))
        self._ids = folder / "ids.bin"
        self._entries = folder / "documents.bin"
        self._checkpoint = folder / CHECKPOINT_FILE

    def fill(self, corpus: Corpus, library: str) -> Stats:
        """Tokenize what is not here yet. TensorFlow runs only in workers, never in this process."""
        with self._ids.open("ab") as ids_file, self._entries.open("ab") as entries_file:
            files: list[BinaryIO] = [ids_file, entries_file]
            done, stats, is_finished = self._resume(files)
            if is_finished:
                return stats
            results = corpus.map(
                "Tokenizing",
                _Encoder(self._vocabulary, tokenizers_wordpiece),
                skip=done,
                in_workers=_Encoder(self._vocabulary, LIBRARIES[library]),
            )
            saved = time.monotonic()
            with closing(results):
                for (ids, entries), batch_stats in results:
                    ids_file.write(ids.tobytes())
                    entries_file.write(entries.tobytes())
                    stats.add(batch_stats)
                    done += 1
                    if stats.documents and time.monotonic() - saved > SECONDS_BETWEEN_CHECKPOINTS:
                        self._save(files, done, stats, is_finished=False)
                        saved = time.monotonic()
            self._save(files, done, stats, is_finished=True)
        return stats

    def entries(self) -> np.ndarray:
        return np.fromfile(self._entries, ENTRY)

    def stream(self, tokens: np.ndarray, chosen: np.ndarray) -> Iterator[np.ndarray]:
        """The `chosen` documents, each with its [SEP], in chunks. `tokens` has every length."""
        edges = np.concatenate([[0], np.cumsum(tokens + 1, dtype=np.int64)])
        runs = edges[np.flatnonzero(np.diff(chosen, prepend=False, append=False))].reshape(-1, 2)
        with self._ids.open("rb") as file:
            chunk = bytearray()
            full = CHUNK_TOKENS * self._id_type.itemsize
            for start, end in runs * self._id_type.itemsize:
                file.seek(start)
                for position in range(start, end, full):
                    chunk += file.read(min(full, end - position))
                    if len(chunk) >= full:
                        yield np.frombuffer(chunk, self._id_type)
                        chunk = bytearray()
            yield np.frombuffer(chunk, self._id_type)

    def _save(self, files: list[BinaryIO], batches: int, stats: Stats, is_finished: bool) -> None:
        for file in files:
            file.flush()
            os.fsync(file.fileno())
        state = {"batches": batches, "is_finished": is_finished, "tally": stats.to_json()}
        sizes = [file.tell() for file in files]
        write_json(self._checkpoint, {"format_version": FORMAT_VERSION, "sizes": sizes, **state})

    def _resume(self, files: list[BinaryIO]) -> tuple[int, Stats, bool]:
        """Cut the files back to the last checkpoint, or to nothing if there is no sound one."""
        sizes, resumed = [0, 0], (0, Stats(), False)
        with suppress(FileNotFoundError, UserError):
            state = read_versioned_json(self._checkpoint, FORMAT_VERSION, "")
            if all(file.tell() >= size for file, size in zip(files, state["sizes"], strict=True)):
                sizes = state["sizes"]
                resumed = state["batches"], Stats.from_json(state["tally"]), state["is_finished"]
                say(f"Resuming an unfinished build after {resumed[1].documents:,} documents.")
        for file, size in zip(files, sizes, strict=True):
            file.truncate(size)
            file.seek(size)
        return resumed


class _Encoder:
    """A batch in; its ids and its entries out. The tokenizer is made where it is first used."""

    def __init__(self, vocabulary: Vocabulary, backend: Callable[[Vocabulary], WordPiece]) -> None:
        self._vocabulary = vocabulary
        self._backend = backend

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        return Tokenizer(self._vocabulary, self._backend(self._vocabulary))

    def __call__(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        texts = batch.texts()
        ids, lengths = self._tokenizer.encode(texts, batch.stats.lost_characters)
        entries = np.empty(len(texts), ENTRY)
        hashes = (int.from_bytes(hashlib.sha256(text).digest()[:8], "little") for text in texts)
        entries["hash"] = np.fromiter(hashes, np.uint64)
        entries["tokens"] = lengths
        return np.insert(ids, np.cumsum(lengths), self._vocabulary.sep_id), entries
