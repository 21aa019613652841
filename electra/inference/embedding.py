"""`electra embed`: a vector for each text or passage, and the files that hold the vectors."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, compress, groupby, islice
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, Literal

import numpy as np

from data_prep.common.console import progress, say
from data_prep.common.errors import UserError
from data_prep.common.files import atomic_write, check_output_file
from data_prep.corpus import Corpus
from data_prep.in_memory import as_files
from data_prep.readers import find_reader
from data_prep.readers.base import AUTO, Parsed
from data_prep.readers.tables import JsonLinesReader, TableReader
from data_prep.readers.text import TextReader
from data_prep.sources import archives, open_source
from data_prep.tables import NO_OPTIONS, TableOptions
from data_prep.tokenization.vocabulary import SENTENCE_ENDS
from electra.config.units import counted
from electra.data.examples import TextWindows, is_mostly_unknown, locating_tokenizer
from electra.hub.runner import States
from electra.hub.sentence_modules import POOLINGS, SentenceModules, unit_length
from electra.inference.inputs import Columns, Input, given_texts, in_batches, read_texts
from electra.inference.predictions import BINARY_SUFFIXES, text_output
from electra.inference.predictor import Doubts, Predictor

Pooling = Literal["mean", "cls", "max"]
Record = dict[str, Any]
"""What is written beside a vector: its text, and which input or passage that is."""
Write = Callable[[Sequence[Record], np.ndarray], None]


@dataclass(frozen=True)
class Embedder:
    """It makes vectors. An option that is unset follows the model's own library."""

    predictor: Predictor
    layer: int = -1
    """An index into Transformers' `hidden_states`, where 0 is the embeddings' output."""
    pooling: Pooling | None = None
    """This replaces all the modules of a sentence-transformers model."""
    normalize: bool | None = None
    truncate: bool = False

    def __post_init__(self) -> None:
        model = self.predictor.model
        if not -model.network.layers - 1 <= self.layer <= model.network.layers:
            raise UserError(
                f"{model.name} has no layer {self.layer}. Give --layer from 0, for the "
                f"embeddings, to {model.network.layers}, or from -1 to count from the last."
            )

    @cached_property
    def _modules(self) -> SentenceModules:
        return SentenceModules((self.pooling,)) if self.pooling else self.predictor.sentence_modules

    @cached_property
    def _max_length(self) -> int:
        model, stated = self.predictor.model, self._modules.max_length
        return model.fitting_length(stated) if stated else model.max_length

    def __call__(self, texts: Sequence[str]) -> tuple[np.ndarray, list[bool]]:
        """The texts' float32 vectors in their order, and whether each text is mostly [UNK]."""
        model, modules = self.predictor.model, self._modules
        if not texts:
            return self._finished(np.zeros((0, len(modules.poolings), model.network.width))), []
        case = str.lower if modules.lowers else str
        ids = self.predictor.tokenize([(case(text),) for text in texts])
        unknown = [
            is_mostly_unknown([x], own, model.vocabulary) for x, own in zip(texts, ids, strict=True)
        ]
        if modules.prompt:
            ids = [[each] for each in model.tokenize(case(modules.prompt + x) for x in texts)]
        if not self.truncate:
            Doubts.note(
                f"are over the model's {self._max_length} tokens, so each gets the average of "
                "windows that cover it. --passages gives a vector for each part, and --truncate "
                "reads only the start, as sentence-transformers does.",
                compress(texts, (len(each) + 2 > self._max_length for (each,) in ids)),
            )
        windows = TextWindows.of(ids, self._max_length, model.vocabulary, self.truncate)
        return self._finished(self._pooled(windows)), unknown

    def _pooled(self, windows: TextWindows) -> np.ndarray:
        """Pool each text's windows, which have equal lengths, into `[texts, poolings, width]`."""
        network, names = self.predictor.model.network, self._modules.poolings
        pooled = np.zeros((len(windows.owners), len(names), network.width), np.float32)
        states = States(self.layer % (network.layers + 1))
        for number, own in self.predictor.runner.by_token(states, windows.examples):
            pooled[number] = [POOLINGS[name](own) for name in names]
        if len(pooled) == windows.owners[-1] + 1:
            return pooled
        is_max = np.array([[name == "max"] for name in names])
        return np.array([np.where(is_max, x.max(0), x.mean(0)) for x in windows.by_input(pooled)])

    def _finished(self, pooled: np.ndarray) -> np.ndarray:
        vectors = pooled.reshape(len(pooled), pooled.shape[1] * pooled.shape[2])
        for step in self._modules.steps:
            if step is not unit_length or self.normalize is not False:
                vectors = step(vectors)
        return (unit_length(vectors) if self.normalize else vectors).astype(np.float32)

    def passages(self, text: str, tokens: int | None = None) -> Iterator[tuple[int, int]]:
        """Yield the offsets of parts that fit the model, and together hold every token of `text`.

        A part ends with a paragraph if it can, or else with a sentence, or else with a word.
        """
        model = self.predictor.model
        ids, starts, stops = locating_tokenizer(model.vocabulary)(text)
        fitting = max(1, self._max_length - 2 - len(model.tokenize([self._modules.prompt])[0]))
        room, first = min(tokens or fitting, fitting), 0

        def fitness(cut: int) -> tuple[bool, bool, bool, int]:
            gap, last = text[stops[cut - 1] : starts[cut]], text[stops[cut - 1] - 1]
            ends_sentence = last in SENTENCE_ENDS and bool(gap or not last.isascii())
            return "\n" in gap, ends_sentence, not model.vocabulary.continues_word[ids[cut]], cut

        while len(ids) - first > room:
            # The last two parts share what is left, so that neither is a scrap.
            most = min(room, -(-3 * (len(ids) - first) // 4))
            cut = max(range(first + 1 + most // 2, first + most + 1), key=fitness)
            yield int(starts[first]), int(stops[cut - 1])
            first = cut
        yield (int(starts[first]), int(stops[-1])) if len(ids) else (0, 0)


@dataclass(frozen=True)
class EmbedRequest:
    texts: Any = None
    """Texts, or anything else that `build` takes from a program."""
    files: Sequence[str] = ()
    text_columns: Sequence[str] = ()
    id_column: str | None = None
    table: TableOptions = NO_OPTIONS
    corpus: Mapping[str, Any] = field(default_factory=dict)
    """Those of `Corpus`'s options that the user gave."""
    passages: bool = False
    passage_tokens: int | None = None
    out: Path | None = None
    as_json: bool = False

    def __post_init__(self) -> None:
        if (self.texts is None) == (not self.files):
            raise UserError("Give either texts or --file.")
        if self.passage_tokens and not self.passages:
            raise UserError("--passage-tokens is the size of --passages. Give that too.")
        if not self.out:
            return
        check_output_file(self.out)
        if any(self.out.resolve() == Path(name).resolve() for name in self.files):
            raise UserError(f"{self.out} holds the texts. Give another file with --out.")
        if self._suffix in (*BINARY_SUFFIXES, ".csv", ".tsv"):
            raise UserError(
                f"Vectors cannot be written as {self.out}. Name a .npy, .parquet, .jsonl or "
                ".txt file."
            )
        if self.as_json and self._suffix in (".npy", ".parquet"):
            raise UserError(f"{self.out} is not for JSON. Leave out --json, or name a .jsonl file.")
        if self.passages and self._suffix == ".npy":
            raise UserError(
                f"{self.out} has no place for the passages' documents and offsets. Name a .parquet "
                "or a .jsonl file."
            )

    @property
    def _suffix(self) -> str:
        return self.out.suffix.lower() if self.out else ""

    def run(self, embedder: Embedder, prints: bool) -> np.ndarray:
        """Write the vectors as they come. Unless the caller `prints` them, return them as well."""
        empty, _ = embedder([])
        kept, kept_records, done, written = [empty], [], 0, 0
        total = len(self.texts) if isinstance(self.texts, list | tuple) else None
        with (
            self._output(empty, prints) as write,
            Doubts.counted(),
            progress("Embedding", "text", total) as advance,
        ):
            for batch in in_batches(self._inputs()):
                records = list(self._records(embedder, batch, done))
                vectors, unknown = embedder([each["text"] for each in records])
                for index in np.flatnonzero(unknown):
                    records[index]["mostly_unknown"] = True
                write(records, vectors)
                if not prints:
                    kept.append(vectors)
                    kept_records += records if self.passages else []
                done, written = done + len(batch), written + len(records)
                advance(len(batch))
        if self.out:
            say(f"Wrote {counted(written, 'vector')} to {self.out}.")
        vectors = np.concatenate(kept)
        return _with_places(kept_records, vectors) if self.passages else vectors

    def _records(self, embedder: Embedder, batch: Sequence[Input], done: int) -> Iterator[Record]:
        for number, each in enumerate(batch, done + 1):
            text = "\n".join(each.texts)
            if not self.passages:
                yield {"text": text} if each.id is None else {"id": each.id, "text": text}
                continue
            document = number if each.id is None else each.id
            for start, end in embedder.passages(text, self.passage_tokens):
                yield {"document": document, "start": start, "end": end, "text": text[start:end]}

    def _inputs(self) -> Iterator[Input]:
        if (texts := self.texts) is None:
            yield from self._read(self.files)
            return
        is_source = hasattr(texts, "columns")  # It is a table, as of pandas or pyarrow.
        if not (is_source or isinstance(texts, str | Mapping)):
            first = list(islice(texts := iter(texts), 1))
            is_source = any(
                isinstance(x, Mapping | PathLike) or hasattr(x, "columns") for x in first
            )
            texts = chain(first, texts)
        if is_source:
            with as_files([texts], self.text_columns) as copied:
                yield from self._read(copied.names)
        else:
            yield from map(Input, given_texts(texts, "a text", (1,)))

    def _read(self, names: Sequence[str]) -> Iterator[Input]:
        """A table or a text file gives an input for each row. Anything else is read as a corpus."""
        columns = Columns(self.text_columns, self.id_column, (), self.table, self.passages)
        for by_rows, group in groupby(
            names, lambda x: "convention" not in self.corpus and _has_rows(x)
        ):
            if not by_rows:
                yield from self._read_corpus(list(group))
                continue
            for name in group:
                rows = read_texts(Path(name), columns, None if self.text_columns else False)
                for number, each in enumerate(rows, 1):
                    own = f"{name}#{number if each.id is None else each.id}"
                    yield each._replace(id=own) if len(names) > 1 else each

    def _read_corpus(self, names: Sequence[str]) -> Iterator[Input]:
        if self.id_column:
            raise UserError("--id-column is for tables. In a corpus, a column `id` has the ids.")
        corpus = Corpus(
            names, text_keys=self.text_columns, output=self.out, table=self.table, **self.corpus
        )
        return chain.from_iterable(found for found, _ in corpus.map("Reading", _documents))

    @contextmanager
    def _output(self, empty: np.ndarray, prints: bool) -> Iterator[Write]:
        if self.out and self._suffix in (".npy", ".parquet"):
            writer = _array_writer if self._suffix == ".npy" else _parquet_writer
            with atomic_write(self.out) as file, writer(file, empty.shape[1]) as write:
                yield write
            return
        as_json = self.as_json or self.passages or self._suffix in (".json", ".jsonl")
        with text_output(self.out, prints) as write_texts:
            yield lambda records, vectors: write_texts(_lines(records, vectors, as_json))


def _has_rows(name: str) -> bool:
    path = Path(name)
    if not path.is_file():  # A pipe can be read only once, so it is not looked at here.
        return name == "-" or (path.exists() and not path.is_dir())
    # What `build` refuses as not prose may still be a file of texts, such as logs or sequences.
    with suppress(UserError), open_source(name) as source:
        if archives.is_archive(source):
            return False
        reader = find_reader(source, AUTO)
        return isinstance(reader, TableReader | TextReader) or type(reader) is JsonLinesReader
    return True


def _documents(batch: Parsed) -> list[Input]:
    """A document's own id is unique only in its file, so the file's name goes before it."""
    return [
        Input((each.text,), source if each.id == source else f"{source}#{each.id}")
        for source, each in zip(batch.sources, batch.documents, strict=True)
    ]


def _with_places(records: Sequence[Record], vectors: np.ndarray) -> np.ndarray:
    kinds = {"document": object, "start": np.int64, "end": np.int64, "text": object}
    found = np.zeros(len(records), [*kinds.items(), ("embedding", np.float32, vectors.shape[1:])])
    for key in kinds:
        found[key] = [each[key] for each in records]
    found["embedding"] = vectors
    return found


def _lines(records: Iterable[Record], vectors: np.ndarray, as_json: bool) -> Iterator[str]:
    for record, vector in zip(records, vectors, strict=True):
        numbers = vector.astype(str).tolist()  # The fewest digits that give the same float32.
        line = json.dumps(record | {"embedding": [*map(float, numbers)]}) if as_json else ""
        yield f"{line or ' '.join(numbers)}\n"


@contextmanager
def _array_writer(file: BinaryIO, width: int) -> Iterator[Write]:
    """NumPy pads its header, so that the number of rows can be filled in at the end."""

    def write_header(rows: int) -> None:
        header = {"descr": "<f4", "fortran_order": False, "shape": (rows, width)}
        np.lib.format.write_array_header_1_0(file, header)

    def write(_: Sequence[Record], vectors: np.ndarray) -> None:
        file.write(vectors.tobytes())

    write_header(0)
    start = file.tell()
    yield write
    rows = (file.tell() - start) // (4 * width)
    file.seek(0)
    write_header(rows)


@contextmanager
def _parquet_writer(file: BinaryIO, width: int) -> Iterator[Write]:
    """Ids are written as strings, since a file may mix numbers with names."""
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    writers: list[ParquetWriter] = []

    def write(records: Sequence[Record], vectors: np.ndarray) -> None:
        columns: dict[str, Any] = {
            key: [str(each[key]) if key in ("id", "document") else each[key] for each in records]
            for key in records[0]
            if key != "mostly_unknown"
        }
        columns["mostly_unknown"] = ["mostly_unknown" in each for each in records]
        columns["embedding"] = pa.FixedSizeListArray.from_arrays(vectors.ravel(), width)
        table = pa.table(columns)
        if not writers:
            writers.append(ParquetWriter(file, table.schema))
        writers[0].write_table(table)

    try:
        yield write
        if not writers:
            raise UserError("There are no texts to write as Parquet. Give at least one.")
    finally:
        for writer in writers:
            writer.close()
