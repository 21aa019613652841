"""Train a WordPiece vocabulary, or add to a model's: the same bytes every time."""

import argparse
from pathlib import Path

from data_prep.commands.options import (
    add_accents_argument,
    add_corpus_arguments,
    open_corpus,
    positive,
)
from data_prep.common.console import say
from data_prep.common.errors import UserError
from data_prep.common.files import atomic_write
from data_prep.vocab.corpus import vocabulary_for
from data_prep.vocab.extension import write_extended
from data_prep.vocab.training import MAX_SIZE, MIN_SIZE
from data_prep.words import AUTO


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_corpus_arguments(parser)
    sizes = f"tokens wanted, from {MIN_SIZE} to {MAX_SIZE:,}"
    kind = parser.add_mutually_exclusive_group(required=True)
    kind.add_argument("--size", type=positive, metavar="N", help=sizes)
    kind.add_argument(
        "--extend", metavar="MODEL", help="keep this model's tokens and their ids, and add to them"
    )
    parser.add_argument("--add", type=positive, metavar="N", help="with --extend: tokens to add")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="where to write")
    parser.add_argument("--cased", action="store_true", help="keep capitals and accents")
    add_accents_argument(parser)


def run(args: argparse.Namespace) -> None:
    if (args.extend is None) != (args.add is None):
        raise UserError("--extend MODEL and --add N go together. Give both, or only --size N.")
    if args.add and (args.cased or args.accents != AUTO):
        raise UserError("--extend keeps the model's settings. Leave out --cased and --accents.")
    corpus = open_corpus(args)
    if args.add:
        write_extended(corpus, args.extend, args.add, args.out)
    else:
        with atomic_write(args.out) as file:
            file.write(vocabulary_for(corpus, args.size, args.cased, args.accents).to_bytes())
    say(f"Wrote {args.out}.")
