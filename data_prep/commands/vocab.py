"""Train a WordPiece vocabulary: the same bytes every time."""

import argparse
from pathlib import Path

from data_prep.commands.options import (
    add_accents_argument,
    add_corpus_arguments,
    open_corpus,
    positive,
)
from data_prep.common.console import say
from data_prep.common.files import atomic_write
from data_prep.vocab.corpus import vocabulary_for
from data_prep.vocab.training import MAX_SIZE, MIN_SIZE


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_corpus_arguments(parser)
    sizes = f"tokens wanted, from {MIN_SIZE} to {MAX_SIZE:,}"
    parser.add_argument("--size", type=positive, required=True, metavar="N", help=sizes)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="where to write")
    parser.add_argument("--cased", action="store_true", help="keep capitals and accents")
    add_accents_argument(parser)


def run(args: argparse.Namespace) -> None:
    corpus = open_corpus(args)
    with atomic_write(args.out) as file:
        file.write(vocabulary_for(corpus, args.size, args.cased, args.accents).to_bytes())
    say(f"Wrote {args.out}.")
