"""Take some of a wiki's articles into a small dump of their own.

An article is a page of wikitext in namespace 0 that is not a redirect. With no SOURCE, this reads
the dump in the data folder's download/, or else streams from Wikimedia until it has enough.
"""

import argparse
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path

from data_prep.commands.options import add_namespace_argument
from data_prep.common.errors import UserError
from data_prep.subsetting import SubsetRequest, dump_date, page_count, subset, wiki_name
from data_prep.wiki.wikimedia import WIKIMEDIA


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "sources",
        nargs="*",
        metavar="SOURCE",
        help="a dump: a path, a URL, or - for standard input",
    )
    add(
        "--pages",
        type=_as_type(page_count),
        metavar="N",
        help="how many articles, or `all`, which resumes",
    )
    add("--out", type=Path, metavar="FILE", help="default: corpus.xml in the data folder")
    add("--allow-truncated", action="store_true", help="use a damaged file up to the fault")
    add_namespace_argument(parser)

    add = parser.add_argument_group("which articles").add_argument
    add("--sample", choices=("first", "random"), default="first", help="default: first")
    add("--seed", type=int, help="of the random sample (default: 0)")
    add("--titles", metavar="FILE", help="only these articles, one title a line")
    add(
        "--category",
        action="append",
        default=[],
        metavar="NAME",
        help="only articles that name this category; repeat it for any of several",
    )
    add("--index", metavar="FILE", help="the multistream index (default: the one beside the dump)")
    add("--no-index", action="store_true", help="read the whole dump, even if it has an index")

    add = parser.add_argument_group("what to stream, in place of a SOURCE").add_argument
    add("--wiki", type=_as_type(wiki_name), metavar="NAME", help="such as dewiki (default: enwiki)")
    add("--mirror", metavar="URL", help=f"default: {WIKIMEDIA}")
    add("--date", type=_as_type(dump_date), metavar="YYYYMMDD", help="default: the latest dump")


def run(args: argparse.Namespace) -> None:
    subset(SubsetRequest(**{each.name: getattr(args, each.name) for each in fields(SubsetRequest)}))


def _as_type(parse: Callable[[str], object]) -> Callable[[str], object]:
    def convert(text: str) -> object:
        try:
            return parse(text)
        except UserError as error:
            raise argparse.ArgumentTypeError(str(error).partition(": ")[2]) from None

    return convert
