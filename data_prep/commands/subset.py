"""Take some of a wiki's articles into a small dump of their own.

An article is a page of wikitext in namespace 0 that is not a redirect. With no SOURCE, this reads
the dump in the data folder's download/, or else streams from Wikimedia until it has enough.
"""

import argparse
import re
from pathlib import Path

from data_prep.commands.options import check_output_file
from data_prep.common.console import say, warn
from data_prep.common.errors import UserError
from data_prep.folders import corpus_path, data_folder, find_dump
from data_prep.sources import is_url
from data_prep.wiki.dump import MALFORMED, NOT_UTF8, describe
from data_prep.wiki.multistream import find_index
from data_prep.wiki.selection import Sieve, read_titles
from data_prep.wiki.subset import Request, write_subset
from data_prep.wiki.wikimedia import WIKIMEDIA, locate_dump
from data_prep.wiki.writing import is_subset

ALL = "all"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "sources",
        nargs="*",
        metavar="SOURCE",
        help="a dump: a path, a URL, or - for standard input",
    )
    add("--pages", type=_page_count, metavar="N", help="how many articles, or `all`, which resumes")
    add("--out", type=Path, metavar="FILE", help="default: corpus.xml in the data folder")
    add("--allow-truncated", action="store_true", help="use a damaged file up to the fault")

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
    add("--wiki", type=_wiki_name, metavar="NAME", help="such as dewiki (default: enwiki)")
    add("--mirror", metavar="URL", help=f"default: {WIKIMEDIA}")
    add("--date", type=_dump_date, metavar="YYYYMMDD", help="default: the latest dump")


def run(args: argparse.Namespace) -> Path:
    _check_flags(args)
    out = args.out or corpus_path()
    quota = None if args.pages == ALL else args.pages
    sieve = Sieve(read_titles(args.titles) if args.titles else (), args.category)
    _check_output(out, [*args.sources, args.titles, args.index])
    if not args.out and out.exists() and out.stat().st_size and not is_subset(out):
        raise UserError(f"This command did not write {out}. To replace it, pass --out {out}.")
    sources = args.sources or [_default_source(args, out)]
    for name in sources:
        say(f"Reading {'standard input' if name == '-' else name}")

    sampling = args.sample == "random" and quota is not None
    # Nothing in an index tells a page's categories, so only reading it all finds them.
    wants_index = bool(sieve.titles or (sampling and not sieve.categories))
    request = Request(
        sources,
        out,
        quota,
        seed=(args.seed or 0) if sampling else None,
        indexes=_indexes(args, sources) if wants_index else (),
        allow_truncated=args.allow_truncated,
    )
    _summarize(request, sieve, write_subset(request, sieve))
    return out


def _check_flags(args: argparse.Namespace) -> None:
    if args.pages is None and not (args.titles or args.category):
        raise UserError("Say how many articles to take: --pages 10000, or --pages all.")
    if args.sample == "random" and args.pages is None:
        raise UserError("--sample random needs --pages N, the size of the sample.")
    if args.seed is not None and args.sample != "random":
        raise UserError("--seed has no effect on the first articles. Add --sample random.")
    if args.sources and (args.wiki or args.mirror or args.date):
        raise UserError("--wiki, --mirror and --date take the place of a SOURCE. Give only one.")
    if args.index and len(args.sources) > 1:
        raise UserError("--index fits one SOURCE. Put each dump's index beside it instead.")
    for name in args.sources:
        if name != "-" and not is_url(name) and not Path(name).exists():
            raise UserError(f"{name} does not exist. Check the path.")


def _check_output(out: Path, inputs: list[str | None]) -> None:
    check_output_file(out)
    for name in inputs:
        if (
            name
            and not is_url(name)
            and _same_file(Path("/dev/stdin" if name == "-" else name), out)
        ):
            raise UserError(f"{out} is both an input and the output. Give another --out.")


def _same_file(one: Path, other: Path) -> bool:
    return one.exists() and other.exists() and one.samefile(other)


def _default_source(args: argparse.Namespace, out: Path) -> str:
    if not (args.wiki or args.mirror or args.date):
        if dump := find_dump(ignore=lambda path: _same_file(path, out) or is_subset(path)):
            return str(dump)
        if find_dump(ignore=is_subset):
            raise UserError(f"{out} is both the only dump and the output. Give another --out.")
        say(f"There is no dump in {data_folder() / 'download'}, so it is streamed from Wikimedia.")
    return locate_dump(args.mirror or WIKIMEDIA, args.wiki or "enwiki", args.date)


def _indexes(args: argparse.Namespace, sources: list[str]) -> list[str]:
    if args.no_index:
        return []
    if args.index:
        return [args.index]
    indexes = [index for name in sources if (index := find_index(name))]
    if len(indexes) < len(sources):
        say("With no multistream index at hand, the dump is read from its start.")
        return []
    return indexes


def _summarize(request: Request, sieve: Sieve, written: int) -> None:
    say(f"Wrote {written:,} article{'s' * (written != 1)} to {request.out}")
    if sieve.skipped.total():
        say(f"Skipped: {describe(sieve.skipped)}")
    if unreadable := sieve.skipped[MALFORMED] + sieve.skipped[NOT_UTF8]:
        warn(f"{unreadable:,} of the pages are not well-formed UTF-8 XML. Get a sound copy.")
    if written == request.count:
        return
    if failed := sieve.failed_titles():
        warn(failed)
    elif request.count:
        warn(f"Found only {written:,} of the {request.count:,} articles asked for.")


def _page_count(text: str) -> int | str:
    if text.lower() == ALL:
        return ALL
    if not re.fullmatch(r"[1-9][0-9]{0,2}(?:[,_]?[0-9]{3}){0,4}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0, or `all`")
    return int(text.replace(",", ""))


def _wiki_name(text: str) -> str:
    """`de` is short for `dewiki`."""
    name = text.lower().replace("-", "_")
    if not re.fullmatch(r"[a-z0-9_]+", name):
        raise argparse.ArgumentTypeError(f"{text!r} is not a database name, such as enwiki")
    return name if "wik" in name else f"{name}wiki"


def _dump_date(text: str) -> str:
    if not re.fullmatch(r"[0-9]{8}", date := text.replace("-", "")):
        raise argparse.ArgumentTypeError(f"{text!r} is not a date, such as 20260601")
    return date
