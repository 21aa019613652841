"""Exporting a trained model, and using it."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from cyclopts import Parameter

from data_prep.common.errors import UsageError, UserError
from data_prep.common.options import (
    REPEATED,
    File,
    Folder,
    Header,
    Json,
    Locations,
    Name,
    Names,
    OnProgress,
    Parser,
    Quiet,
    Quotes,
    RowsKey,
    SkipRows,
    as_text,
    command,
    each_of,
    made_from,
    number,
    optional_path,
    section,
)
from data_prep.common.program import in_shell
from data_prep.reading_options import (
    AllowTruncated,
    Documents,
    Ignore,
    Include,
    Namespaces,
    NonProse,
)
from data_prep.tables import TableOptions
from electra.commands.options import Count, Model, RunFolder
from electra.config.units import parse_count
from electra.hub.export import SAVED_MODEL, export_run
from electra.hub.pretrained import open_model
from electra.inference import predictor
from electra.inference.embedding import Embedder, EmbedRequest, Pooling
from electra.inference.inputs import given_texts
from electra.inference.predictions import Format, PredictRequest, run_predict
from electra.inference.saved_model import write_saved_model
from electra.runs.folder import Run

INPUT, VECTORS, OUTPUT = section("Input"), section("Vectors"), section("Output")


def _iterable(given: Any, _flag: str) -> Any:
    if not (isinstance(given, Iterable) or hasattr(given, "columns")):
        raise UserError(f"A {type(given).__name__} is not a list of texts. Give a list.")
    return given


Texts = Annotated[Iterable[Any] | None, Parser(_iterable, "TEXT"), REPEATED]
IdColumn = Annotated[Name, INPUT, "A column to copy. Default: id, idx or the like."]
Number = Annotated[float | None, Parser(number(float), "X"), OUTPUT]


@command
def export(
    run: Annotated[RunFolder, "A folder written by `pretrain` or `finetune`."],
    *,
    out: Annotated[Folder, "Where to write. Default: RUN/export."] = None,
    saved_model: Annotated[bool, "Add a TensorFlow SavedModel to each folder."] = False,
    quiet: Quiet = False,
) -> list[Path]:
    """Write a run's networks as Hugging Face folders, each with its tokenizer and model card."""
    folders = export_run(Run.existing(Path(run)), optional_path(out))
    for folder in folders if saved_model else ():
        write_saved_model(open_model(str(folder)), folder / SAVED_MODEL)
    return folders


@command
def load(model: Model) -> predictor.Predictor:
    """Open a model, to call it on many lists of texts."""
    return predictor.load(os.fspath(model))


@command
def predict(
    model: Model,
    texts: Annotated[Texts, "The texts. A model of pairs takes them two at a time."] = None,
    *,
    file: Annotated[File, INPUT, "A text on each line, or any file that `finetune` reads."] = None,
    question: Annotated[
        str | Sequence[str],
        Parser(each_of(as_text), "TEXT"),
        REPEATED,
        INPUT,
        "A question about --context. It may be repeated.",
    ] = (),
    context: Annotated[str | None, INPUT, "The passage that the questions are about."] = None,
    text_columns: Annotated[Names, INPUT, "The columns to read. Default: as in training."] = (),
    id_column: IdColumn = None,
    pairs: Annotated[bool, INPUT, "Take texts two at a time, if the model does not say."] = False,
    header: Header = None,
    skip_rows: SkipRows = None,
    quotes: Quotes = None,
    rows_key: RowsKey = None,
    top: Annotated[int, Parser(parse_count, "N"), OUTPUT, "Tokens to show for a mask."] = 5,
    threshold: Annotated[Number, "With several labels, give each at least this likely."] = None,
    null_threshold: Annotated[Number, "Abstain where the no-answer score is over this."] = None,
    out: Annotated[File, OUTPUT, "Where to write. Default: standard output."] = None,
    format: Annotated[Format | None, OUTPUT, "Default: by the suffix of --out, else text."] = None,
    json: Annotated[Json, OUTPUT, "Short for --format json: a line for each input."] = False,
    quiet: Quiet = False,
) -> list[dict[str, Any]]:
    """Classify, tag words, answer a question, fill a mask, or show which tokens look replaced.

    A fine-tuned model does its task. A pretrained one fills each [MASK] with its generator, and
    gives a text without one to its discriminator. Python gets what --json prints for each input.
    """
    if json and format:
        raise UsageError("--json is short for --format json. Give only one.")
    if texts is not None:
        given = [texts] if isinstance(texts, str) else texts
        texts = [text for (text,) in given_texts(given, "a text", (1,))]
    table = made_from(TableOptions, locals())
    request = made_from(PredictRequest, locals(), questions=question, table=table)
    format = "json" if json else format
    return run_predict(os.fspath(model), request, optional_path(out), format, in_shell())


@command
def embed(
    model: Model,
    texts: Annotated[Texts, "The texts. Python may also give dictionaries, or a table."] = None,
    *,
    file: Annotated[
        Locations | None,
        Parser(each_of(as_text), "FILE"),
        REPEATED,
        INPUT,
        "A table, or a text on each line; or any source of `data_prep build`, such as a folder. "
        "It may be repeated.",
    ] = None,
    text_columns: Annotated[
        Names,
        Parameter(consume_multiple=False),
        INPUT,
        "The column of texts. If it is repeated, the columns are joined as paragraphs.",
    ] = (),
    id_column: IdColumn = None,
    include: Include = (),
    ignore: Ignore = (),
    documents: Documents = "auto",
    namespaces: Namespaces = (),
    allow_truncated: AllowTruncated = False,
    non_prose: NonProse = "drop",
    header: Header = None,
    skip_rows: SkipRows = None,
    quotes: Quotes = None,
    rows_key: RowsKey = None,
    layer: Annotated[
        int, Parser(number(int), "N"), VECTORS, "0 is the embeddings, and -1 the last layer."
    ] = -1,
    pooling: Annotated[
        Pooling | None,
        VECTORS,
        "Pool the encoder's states so, and leave out the modules of a sentence-transformers model. "
        "Default: those modules, else mean.",
    ] = None,
    normalize: Annotated[
        bool | None,
        Parameter(negative="--no-normalize"),
        VECTORS,
        "Scale each vector to length 1. Default: if the model's own modules do.",
    ] = None,
    passages: Annotated[
        bool, VECTORS, "Split each text, and give each part's vector, document and offsets."
    ] = False,
    passage_tokens: Annotated[
        Count, VECTORS, "The most tokens in a passage. Default: as many as the model takes."
    ] = None,
    truncate: Annotated[bool, VECTORS, "Read only the start of a text that is too long."] = False,
    out: Annotated[File, OUTPUT, "A .npy, .parquet, .jsonl or .txt file to write."] = None,
    json: Annotated[Json, OUTPUT, "Print a line of JSON for each vector."] = False,
    quiet: Quiet = False,
    on_progress: OnProgress = None,
) -> np.ndarray:
    """Turn each text into a vector, for search, clustering or similarity.

    A sentence-transformers model gives its own vectors. Any other gives the mean of its last layer.
    Python gets a float32 array with a row for each text. With `passages` it gets a structured
    array, whose fields are document, start, end, text and embedding.
    """
    corpus = {
        "convention": documents != "auto" and documents,
        "include": include,
        "ignore": ignore,
        "namespaces": namespaces,
        "allow_truncated": allow_truncated,
        "non_prose": non_prose != "drop" and non_prose,
    }
    corpus = {name: value for name, value in corpus.items() if value}
    table = made_from(TableOptions, locals())
    request = made_from(EmbedRequest, locals(), files=file or (), as_json=json, table=table)
    embedder = Embedder(predictor.load(os.fspath(model)), layer, pooling, normalize, truncate)
    return request.run(embedder, in_shell())


def token_log_probs(hidden: Any, table: Any, tokens: Any, bias: Any = None) -> Any:
    """`log_softmax(hidden @ tableᵀ + bias)` at `tokens`, as a float32 tensor.

    `hidden` is `[..., width]`, `table` is `[vocabulary, width]` and `tokens` is `[...]`, all of
    known shapes. It has gradients for `hidden`, `table` and `bias`, and its products run in the
    type of `hidden`. Only about 2²⁴ logits are in memory at any time.
    """
    from electra.model import log_probs

    return log_probs.token_log_probs(hidden, table, tokens, bias)
