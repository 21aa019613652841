"""The commands of `data_prep`. Each is also a function of the Python API."""

import os
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import takewhile
from json import dumps
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from data_prep import subsetting
from data_prep.build import pipeline, summary
from data_prep.build.current import current_shards
from data_prep.build.selection import read_dropped
from data_prep.build.settings import MAX_SHARDS, Settings
from data_prep.build.vocabularies import write_vocabulary
from data_prep.cleaning import Cleaning
from data_prep.cleaning.filters import Filter, Function
from data_prep.common import program
from data_prep.common.console import say, warn
from data_prep.common.cores import MAX_WORKERS
from data_prep.common.errors import UsageError, UserError
from data_prep.common.files import check_output_file
from data_prep.common.options import (
    REPEATED,
    SEVERAL,
    File,
    Folder,
    Header,
    Json,
    Location,
    Locations,
    Name,
    Names,
    OnProgress,
    Parser,
    Quiet,
    Quotes,
    RowsKey,
    SkipRows,
    as_path,
    as_text,
    command,
    each_of,
    made_from,
    number,
    one_of,
    optional_path,
    section,
    up_to,
)
from data_prep.corpus import Corpus
from data_prep.corpus import extract as extract_corpus
from data_prep.in_memory import AnySource, as_files
from data_prep.manifest import STAGING_FOLDER, open_shards, verify_shards
from data_prep.reading_options import (
    READING,
    AllowTruncated,
    Documents,
    Ignore,
    Include,
    Namespaces,
    NonProse,
)
from data_prep.tables import TableOptions
from data_prep.tokenization.tokenizer import DEFAULT_LIBRARY, LIBRARIES
from data_prep.tokenization.training import MAX_SIZE, MIN_SIZE
from data_prep.wiki.wikimedia import WIKIMEDIA

CLEANING = section("Cleaning")
WHICH = section("Which articles")
STREAMED = section("What to stream, in place of a source")


def _as_filter(value: object, flag: str) -> object:
    if not (isinstance(value, str) or callable(value)):
        raise UsageError(f"{flag} takes a function or MODULE:FUNCTION, not {value!r:.40}.")
    return value


Sources = Annotated[
    AnySource,
    REPEATED,
    "A wiki dump, text, Markdown, HTML, WARC, WET, JSON, CSV, TSV, Parquet or Arrow, compressed or "
    "not; a folder, glob, tar or zip of them; an http(s), hf, s3 or gs URL; or - for standard "
    "input. Python may also give a list of paths, of texts or of dictionaries, or a table.",
]
Output = Annotated[Location, Parser(as_path, "FILE"), "Where to write."]
FileName = Annotated[Location | None, Parser(as_text, "FILE")]
Size = Annotated[int | None, Parser(up_to(10**15), "N")]
TextKey = Annotated[
    Names,
    READING,
    "The keys or columns that hold the text, joined as paragraphs. Default: text, else the only "
    "column of long text.",
]
Workers = Annotated[
    int | None, Parser(up_to(MAX_WORKERS), "N"), READING, "Worker processes. Default: one a core."
]
Boilerplate = Annotated[
    Literal["drop", "keep"],
    CLEANING,
    "What becomes of lines that recur in 10 or more distinct documents, such as footers.",
]
Redact = Annotated[bool, CLEANING, "Replace e-mail addresses, phone numbers and card numbers."]
UserFilter = Annotated[
    str | Function | None,
    Parser(_as_filter, "MODULE:FUNCTION"),
    CLEANING,
    "A function that takes a document's text, and returns the text to keep or None. Python may "
    "give the function itself.",
]
HeldOut = Annotated[
    float,
    Parser(number(float), "SHARE"),
    "The share of the text to keep for evaluation, up to a million tokens.",
]
Accents = Annotated[
    Literal["auto", "keep", "strip"],
    "Whether a trained vocabulary keeps accents and marks. With auto it keeps them with --cased, "
    "or where the text's words need them.",
]


@dataclass(frozen=True)
class Shards(os.PathLike[str]):
    """A set of shards. It serves as the path of its folder."""

    folder: Path
    documents: int | None
    text_tokens: int
    vocab_size: int

    def __fspath__(self) -> str:
        return str(self.folder)


@command
def subset(
    *sources: Annotated[
        Locations,
        Parser(each_of(as_text), "SOURCE"),
        REPEATED,
        "A dump: a path, a URL, or - for standard input.",
    ],
    pages: Annotated[
        int | Literal["all"] | None,
        Parser(subsetting.page_count, "N"),
        "How many articles, or `all`, which resumes.",
    ] = None,
    out: Annotated[File, "Where to write. Default: corpus.xml in the data folder."] = None,
    sample: Annotated[Literal["first", "random"], WHICH, "How to choose them."] = "first",
    seed: Annotated[
        int | None, Parser(number(int), "N"), WHICH, "The sample's seed. Default: 0."
    ] = None,
    titles: Annotated[FileName, WHICH, "Only these articles, with a title on each line."] = None,
    category: Annotated[
        str | Iterable[str] | None,
        Parser(each_of(as_text), "NAME"),
        REPEATED,
        WHICH,
        "Only articles that name this category. Repeat it for any of several.",
    ] = None,
    index: Annotated[FileName, WHICH, "The multistream index. Default: beside the dump."] = None,
    no_index: Annotated[bool, WHICH, "Read the whole dump, even if it has an index."] = False,
    wiki: Annotated[
        Name,
        Parser(subsetting.wiki_name, "NAME"),
        STREAMED,
        "The wiki, such as dewiki. Default: enwiki.",
    ] = None,
    mirror: Annotated[Name, STREAMED, f"The address of the dumps. Default: {WIKIMEDIA}"] = None,
    date: Annotated[
        Name,
        Parser(subsetting.dump_date, "YYYYMMDD"),
        STREAMED,
        "The dump's date. Default: the latest.",
    ] = None,
    namespaces: Namespaces = (),
    allow_truncated: AllowTruncated = False,
    quiet: Quiet = False,
    on_progress: OnProgress = None,
) -> Path:
    """Take some of a wiki's articles into a small dump of their own.

    An article is a page of wikitext in namespace 0 that is not a redirect. With no source, this
    reads the dump in the data folder's download/, or streams from Wikimedia until it has enough.
    """
    return subsetting.subset(made_from(subsetting.SubsetRequest, locals()))


@command
def extract(
    *sources: Sources,
    out: Output,
    text_key: TextKey = (),
    include: Include = (),
    ignore: Ignore = (),
    documents: Documents = "auto",
    namespaces: Namespaces = (),
    allow_truncated: AllowTruncated = False,
    workers: Workers = None,
    header: Header = None,
    skip_rows: SkipRows = None,
    quotes: Quotes = None,
    rows_key: RowsKey = None,
    non_prose: NonProse = "drop",
    boilerplate: Boilerplate = "drop",
    redact: Redact = False,
    filter: UserFilter = None,
    quiet: Quiet = False,
    on_progress: OnProgress = None,
) -> Path:
    """Write clean text as JSON lines, with id, title and text."""
    with _corpus(locals()) as corpus:
        extract_corpus(corpus, Path(out))
    return Path(out)


@command
def vocab(
    *sources: Sources,
    out: Output,
    size: Annotated[Size, f"The tokens wanted, from {MIN_SIZE} to {MAX_SIZE:,}."] = None,
    extend: Annotated[
        Location | None, Parser(as_text, "MODEL"), "Keep this model's tokens and ids, and add more."
    ] = None,
    add: Annotated[Size, "The tokens to add, with --extend."] = None,
    cased: Annotated[bool, "Keep capitals and accents."] = False,
    accents: Accents = "auto",
    held_out: HeldOut = Settings.held_out,
    text_key: TextKey = (),
    include: Include = (),
    ignore: Ignore = (),
    documents: Documents = "auto",
    namespaces: Namespaces = (),
    allow_truncated: AllowTruncated = False,
    workers: Workers = None,
    header: Header = None,
    skip_rows: SkipRows = None,
    quotes: Quotes = None,
    rows_key: RowsKey = None,
    non_prose: NonProse = "drop",
    boilerplate: Boilerplate = "drop",
    redact: Redact = False,
    filter: UserFilter = None,
    quiet: Quiet = False,
    on_progress: OnProgress = None,
) -> Path:
    """Train a WordPiece vocabulary, or add to a model's. The same text gives the same file.

    It does not read the documents that `build` will hold out, given the same --held-out.
    """
    if (size is None) == (extend is None):
        raise UsageError("Give either --size N, or both --extend MODEL and --add N.")
    with _corpus(locals()) as corpus:
        model = None if extend is None else os.fspath(extend)
        write_vocabulary(corpus, Path(out), size, model, add, cased, accents, held_out)
    return Path(out)


@command
def build(
    *sources: Sources,
    out: Annotated[Folder, "Where to write. Default: the data folder, as its current set."] = None,
    vocab: Annotated[
        Location | None,
        Parser(as_text, "VOCAB"),
        "A vocab.txt, a model on the Hugging Face Hub, or train:N. Default: BERT's uncased one, or "
        "a trained one where that would damage the text.",
    ] = Settings.vocab,
    cased: Annotated[bool, "Keep capitals and accents, even if the vocabulary has none."] = False,
    accents: Accents = "auto",
    seq_lens: Annotated[
        Sequence[int],
        Parser(each_of(number(int)), "L"),
        Parameter("--seq-len"),
        SEVERAL,
        "The sequence lengths, in tokens.",
    ] = Settings.seq_lens,
    held_out: HeldOut = Settings.held_out,
    dedup: Annotated[
        Literal["exact", "near", "none"],
        "Which copies of an earlier document to drop: exact ones, or also near ones, whose runs "
        "of 5 words have a Jaccard index of about 0.7 or more.",
    ] = "exact",
    exclude: Annotated[
        Locations,
        Parser(each_of(as_text), "FILE"),
        REPEATED,
        "A test set or corpus whose text is kept out of the shards. Repeat the flag for each.",
    ] = (),
    format: Annotated[
        Literal["packed", "nvidia"], "NVIDIA's and Google's trainers read the nvidia format."
    ] = "packed",
    shards: Annotated[
        int | None, Parser(up_to(MAX_SHARDS), "N"), "Files in a training set. Default: by size."
    ] = None,
    tokenizer: Annotated[
        str,
        Parser(one_of(LIBRARIES), "CHOICE"),
        f"One of {', '.join(LIBRARIES)}. It splits the words, where it is installed and the input "
        "is 16 MB or more. The ids are the same.",
    ] = DEFAULT_LIBRARY,
    text_key: TextKey = (),
    include: Include = (),
    ignore: Ignore = (),
    documents: Documents = "auto",
    namespaces: Namespaces = (),
    allow_truncated: AllowTruncated = False,
    workers: Workers = None,
    header: Header = None,
    skip_rows: SkipRows = None,
    quotes: Quotes = None,
    rows_key: RowsKey = None,
    non_prose: NonProse = "drop",
    boilerplate: Boilerplate = "drop",
    redact: Redact = False,
    filter: UserFilter = None,
    quiet: Quiet = False,
    on_progress: OnProgress = None,
) -> Shards:
    """Tokenize and pack text into shards, with a manifest of exact counts.

    With no source, this reads corpus.xml in the data folder, else a dump there.
    """
    reading = _reading(locals())
    _refuse_unclear_paths(program.typed_words(), sources)
    with as_files(sources, reading["text_keys"]) as files:
        made = pipeline.build(
            files.names,
            has_temporary_sources=files.are_temporary,
            out=optional_path(out),
            tokenizer=tokenizer,
            vocab=vocab,
            seq_lens=seq_lens,
            cased=cased,
            accents=accents,
            held_out=held_out,
            dedup=dedup,
            exclude=exclude,
            record_format=format,
            shards=shards,
            documents=documents,
            boilerplate=boilerplate,
            redact=redact,
            filter=None if filter is None else Filter(filter),
            **reading,
        )
    say(summary.as_text(made))
    return Shards(made.folder, made.documents, made.text_tokens, made.vocab_size)


@command
def inspect(
    folder: Annotated[Folder, "The shards. Default: the current set."] = None,
    *,
    verify: Annotated[bool, "Check every byte of every file."] = False,
    show: Annotated[
        int | None, Parser(up_to(10**6), "N"), "Decode each set's first N sequences."
    ] = None,
    dropped: Annotated[bool, "List the documents that were dropped, and why."] = False,
    json: Annotated[Json, "Print one JSON object, or one a line with --dropped."] = False,
    quiet: Quiet = False,
) -> dict[str, Any]:
    """Count the sequences and tokens in a folder of shards, ours or NVIDIA's or Google's.

    Python gets what --json prints, with any dropped documents under the key `dropped_documents`.
    """
    if dropped and show:
        raise UserError("--dropped lists documents, and --show prints sequences. Give only one.")
    manifest = open_shards(Path(folder)) if folder else current_shards()
    if (manifest.folder / STAGING_FOLDER).exists():
        warn(f"{manifest.folder} also holds an unfinished build. These are the shards before it.")
    if verify:
        verify_shards(manifest)
        say(f"Verified {len(manifest.stored_files()):,} files.")
    facts, text = summary.describe(manifest, show or 0, with_other_sets=not folder)
    if not dropped:
        program.show(facts if json else text)
    elif program.in_shell():
        for document in read_dropped(manifest):
            print(dumps(document) if json else summary.dropped_as_text(document))
    else:
        facts["dropped_documents"] = list(read_dropped(manifest))
    return facts


def _reading(given: Mapping[str, Any]) -> dict[str, Any]:
    """The options that `Corpus` and a build both take."""
    names = ("include", "ignore", "namespaces", "allow_truncated", "workers", "non_prose")
    own = {"text_keys": given["text_key"], "table": made_from(TableOptions, given)}
    return own | {name: given[name] for name in names}


@contextmanager
def _corpus(given: Mapping[str, Any]) -> Iterator[Corpus]:
    """The sources of a command that writes the one file `out`."""
    if not given["sources"]:
        raise UsageError("There is no source. Give a path before the options, or the texts.")
    check_output_file(out := given["out"])
    own = None if given["filter"] is None else Filter(given["filter"])
    cleaning = Cleaning(given["boilerplate"] == "drop", given["redact"], own)
    with as_files(given["sources"], given["text_key"]) as files:
        yield Corpus(
            files.names,
            convention=given["documents"],
            output=out,
            cleaning=cleaning,
            **_reading(given),
        )


def _refuse_unclear_paths(words: Sequence[str], sources: Sequence[object]) -> None:
    """A path after the first value of a list may be one more value, or a source."""
    lists = () if sources else ("--text-key", "--namespace", "--include", "--ignore")
    for at, flag in enumerate(words):
        further = list(takewhile(lambda x: x == "-" or not x.startswith("-"), words[at + 1 :]))[1:]
        if flag in lists:
            paths = [word for word in further if Path(word).exists()]
        else:
            paths = further if flag == "--exclude" else []
        if not paths:
            continue
        before, after = words[: at + 2], words[at + 2 + len(further) :]
        others = [word for word in further if word not in paths]
        as_sources = [*before[:2], *paths, *before[2:], *others, *after]
        as_values = [*before, *(part for word in further for part in (flag, word)), *after]
        raise UserError(
            f"{paths[0]} could be a source, or one more value of {flag}. For a source, write "
            f"`{shlex.join(as_sources)}`. For {flag}, write `{shlex.join(as_values)}`."
        )
