"""The options that several commands share."""

import argparse
from collections.abc import Callable

from data_prep.common.cores import MAX_WORKERS
from data_prep.common.files import check_output_file
from data_prep.corpus import Corpus
from data_prep.readers.text import CONVENTIONS


def add_corpus_arguments(parser: argparse.ArgumentParser, sources: str = "+") -> None:
    parser.add_argument(
        "sources",
        nargs=sources,
        metavar="SOURCE",
        help="a dump, plain text, JSON lines or WikiExtractor's output, compressed or not; "
        "a folder of them; a URL; or - for standard input",
    )
    parser.add_argument(
        "--documents",
        choices=CONVENTIONS,
        default="auto",
        help="what ends a document in plain text (default: a blank line if the file's first "
        "megabyte has one amid its text, else every line)",
    )
    parser.add_argument(
        "--allow-truncated",
        action="store_true",
        help="use what comes before the fault in a damaged or cut-off compressed file",
    )
    parser.add_argument(
        "--workers",
        type=up_to(MAX_WORKERS),
        metavar="N",
        help="worker processes (default: one a core)",
    )


def open_corpus(args: argparse.Namespace) -> Corpus:
    """The sources of a command that writes the one file `--out`."""
    check_output_file(args.out)
    return Corpus(
        args.sources,
        convention=args.documents,
        allow_truncated=args.allow_truncated,
        workers=args.workers,
        output=args.out,
    )


def up_to(most: int) -> Callable[[str], int]:
    """The type of an option that takes a whole number."""

    def convert(text: str) -> int:
        if not (text.isdecimal() and len(text) < 100 and 1 <= int(text) <= most):
            limits = f"from 1 to {most:,}"
            raise argparse.ArgumentTypeError(f"must be a whole number {limits}, not {text[:40]!r}")
        return int(text)

    return convert


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number from 1 up, not {text!r}")
    return int(text)
