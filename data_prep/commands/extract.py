"""Write clean text as JSON lines, with id, title and text."""

import argparse
import json
from pathlib import Path

from data_prep.commands.options import add_corpus_arguments, open_corpus
from data_prep.common.console import say
from data_prep.common.files import atomic_write
from data_prep.readers.base import Batch
from data_prep.readers.stats import Stats


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_corpus_arguments(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="where to write")


def run(args: argparse.Namespace) -> None:
    corpus = open_corpus(args)
    total = Stats()
    with atomic_write(args.out) as file:
        for lines, stats in corpus.map("Extracting", _json_lines):
            file.write(lines)
            total.add(stats)
    say("\n".join([*total.summary(), f"Wrote {args.out}."]))


def _json_lines(batch: Batch) -> bytes:
    lines = "".join(
        json.dumps(document._asdict(), ensure_ascii=False) + "\n" for document in batch.documents()
    )
    # JSON lets these stand bare, but many readers would end a line at them.
    for separator in "\x85\u2028\u2029":
        lines = lines.replace(separator, f"\\u{ord(separator):04x}")
    return lines.encode(errors="backslashreplace")
