"""Turn each text into a vector, for search, clustering or similarity.

By default it is the mean of the last layer over the text's tokens, [CLS] and [SEP] among them.
"""

import argparse
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from data_prep.common.console import say
from data_prep.common.errors import UserError
from data_prep.common.files import atomic_write, check_output_file
from data_prep.common.program import GATHERS
from electra.downstream.embedding import POOLINGS, Embedder
from electra.hub.pretrained import open_model
from electra.task_files.unlabelled import Columns, read_texts
from electra.units import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(**{GATHERS: "texts"})
    add = parser.add_argument
    add("model", metavar="MODEL", help="a run, a Hugging Face folder or a name on the Hub")
    add("texts", nargs="*", metavar="TEXT", help="the texts to embed")
    add("--file", type=Path, help="a text on each line, or a table")
    add(
        "--text-columns",
        nargs=1,
        default=(),
        metavar="NAME",
        help="the table's column that holds the texts",
    )
    add(
        "--layer", type=int, default=-1, metavar="N", help="0 is the embeddings (default: the last)"
    )
    add("--pooling", type=str.lower, choices=POOLINGS, default="mean", help="default: mean")
    add("--normalize", action="store_true", help="scale each vector to length 1")
    add("--json", action="store_true", help="a line of JSON for each text, with its `embedding`")
    add("--out", type=Path, metavar="FILE", help="write there; FILE.npy gets one NumPy array")


def run(args: argparse.Namespace) -> None:
    texts = _texts(args)
    embedder = Embedder(open_model(args.model), args.layer, args.pooling, args.normalize)
    if not args.out:
        for line in _lines(texts, embedder(texts), args.json):
            print(line)
        return
    _check_out(args)
    suffix = args.out.suffix.lower()
    with atomic_write(args.out) as file:
        vectors = embedder(texts)
        if suffix == ".npy":
            # Written by `np.save`, an array would hide a full disk behind a count of bytes.
            header = np.lib.format.header_data_from_array_1_0(vectors)
            np.lib.format.write_array_header_1_0(file, header)
            file.write(vectors.data)
        else:
            lines = _lines(texts, vectors, args.json or suffix in (".json", ".jsonl"))
            file.writelines(f"{line}\n".encode() for line in lines)
    say(f"Wrote {counted(len(vectors), 'vector')} of {vectors.shape[1]} numbers to {args.out}.")


def _texts(args: argparse.Namespace) -> list[str]:
    if bool(args.texts) == bool(args.file):
        raise UserError("Give either texts or --file.")
    for text in args.texts:
        if not text.strip() or text != text.encode(errors="replace").decode():
            raise UserError(f"The argument {text!r} is blank or is not UTF-8. Mend it.")
    if args.texts:
        return args.texts
    return [text for (text,) in read_texts(args.file, Columns(args.text_columns), False).texts]


def _check_out(args: argparse.Namespace) -> None:
    check_output_file(args.out)
    if args.file and args.out.resolve() == args.file.resolve():
        raise UserError(f"{args.out} holds the texts. Give another file with --out.")
    if args.json and args.out.suffix.lower() == ".npy":
        raise UserError(f"{args.out} would hold an array. Leave out --json, or name a .jsonl file.")


def _lines(texts: Sequence[str], vectors: np.ndarray, as_json: bool) -> Iterator[str]:
    for text, vector in zip(texts, vectors, strict=True):
        numbers = vector.astype(str).tolist()  # The fewest digits that give the same float32.
        yield (
            json.dumps({"text": text, "embedding": list(map(float, numbers))})
            if as_json
            else " ".join(numbers)
        )
