"""A request for some of a wiki's articles: checking it, finding its dump, and summing it up."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, takewhile
from pathlib import Path
from typing import Final, Literal

from data_prep.common.console import say, warn
from data_prep.common.errors import UserError, quoted
from data_prep.common.files import check_output_file
from data_prep.folders import corpus_path, data_folder, find_dump, only_dump
from data_prep.sources import is_url
from data_prep.sources.filesystems import is_address
from data_prep.wiki.dump import MALFORMED, NOT_UTF8, describe
from data_prep.wiki.multistream import find_index
from data_prep.wiki.namespaces import unread_text
from data_prep.wiki.parts import dump_of, in_page_order, parts_of, warn_of_missing_parts
from data_prep.wiki.selection import Sieve, read_titles
from data_prep.wiki.subset import Request, write_subset
from data_prep.wiki.wikimedia import WIKIMEDIA, locate_dump
from data_prep.wiki.writing import is_subset

ALL: Final = "all"
MAX_SEED = 2**64 - 1


@dataclass(frozen=True)
class SubsetRequest:
    sources: Sequence[str] = ()
    pages: int | Literal["all"] | None = None
    out: Path | None = None
    allow_truncated: bool = False
    sample: Literal["first", "random"] = "first"
    seed: int | None = None
    titles: str | None = None
    category: Sequence[str] = ()
    index: str | None = None
    no_index: bool = False
    wiki: str | None = None
    mirror: str | None = None
    date: str | None = None
    namespaces: Sequence[str] = ()


def subset(asked: SubsetRequest) -> Path:
    _check_flags(asked)
    out = asked.out or corpus_path()
    quota = asked.pages if isinstance(asked.pages, int) else None
    sieve = Sieve(
        read_titles(asked.titles) if asked.titles else (), asked.category, asked.namespaces
    )
    _check_output(out, [asked.titles, asked.index])
    if not asked.out and out.exists() and out.stat().st_size and not is_subset(out):
        raise UserError(
            f"This command did not write {out}. To replace it, pass --out {quoted(out)}."
        )
    given = [each for name in asked.sources for each in _dump_in(name)]
    _check_output(out, [*given])
    sources = in_page_order(given) or _default_sources(asked, out)
    warn_of_missing_parts(sources)
    for _, group in groupby(sources, dump_of):
        first, *others = group
        parts = f", the first of {len(others) + 1} parts" if others else ""
        say(f"Reading {'standard input' if first == '-' else first}{parts}")

    sampling = asked.sample == "random" and quota is not None
    # Nothing in an index tells a page's categories, so only reading it all finds them.
    wants_index = bool(sieve.titles or (sampling and not sieve.categories))
    request = Request(
        sources,
        out,
        quota,
        seed=(asked.seed or 0) if sampling else None,
        indexes=_indexes(asked, sources) if wants_index else (),
        allow_truncated=asked.allow_truncated,
    )
    _summarize(request, sieve, write_subset(request, sieve))
    return out


def _check_flags(asked: SubsetRequest) -> None:
    if asked.pages is None and not (asked.titles or asked.category):
        raise UserError("Say how many articles to take: --pages 10000, or --pages all.")
    if asked.sample not in ("first", "random"):
        raise UserError(f"--sample cannot be {asked.sample!r}. Give first or random.")
    if asked.sample == "random" and asked.pages is None:
        raise UserError("--sample random needs --pages N, the size of the sample.")
    if asked.seed is not None and asked.sample != "random":
        raise UserError("--seed has no effect on the first articles. Add --sample random.")
    if abs(asked.seed or 0) > MAX_SEED:
        raise UserError(f"--seed is too long. Give one from -{MAX_SEED} to {MAX_SEED}.")
    if asked.sources and (asked.wiki or asked.mirror or asked.date):
        raise UserError("--wiki, --mirror and --date take the place of a SOURCE. Give only one.")
    if asked.index and len(asked.sources) > 1:
        raise UserError("--index fits one SOURCE. Put each dump's index beside it instead.")
    for name in asked.sources:
        if name != "-" and not (is_url(name) or is_address(name) or Path(name).exists()):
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


def _dump_in(name: str) -> list[str]:
    """A folder stands for the one dump in it."""
    if name == "-" or not (folder := Path(name)).is_dir():
        return [name]
    if dump := only_dump(folder, filter(Path.is_file, sorted(folder.glob("[!.]*")))):
        return list(map(str, parts_of(dump)))
    raise UserError(
        f"{name} is a folder with no dump in it. Give a dump, or a folder of its parts."
    )


def _default_sources(asked: SubsetRequest, out: Path) -> list[str]:
    if not (asked.wiki or asked.mirror or asked.date):
        if dump := find_dump(ignore=lambda path: _same_file(path, out) or is_subset(path)):
            parts = list(map(str, parts_of(dump)))
            _check_output(out, [*parts])
            return parts
        if find_dump(ignore=is_subset):
            raise UserError(f"{out} is both the only dump and the output. Give another --out.")
        say(f"There is no dump in {data_folder() / 'download'}, so it is streamed from Wikimedia.")
    return locate_dump(asked.mirror or WIKIMEDIA, asked.wiki or "enwiki", asked.date)


def _indexes(asked: SubsetRequest, sources: list[str]) -> list[str]:
    if asked.no_index:
        return []
    if asked.index:
        return [asked.index]
    indexes = [index for index in takewhile(bool, map(find_index, sources)) if index]
    if len(indexes) < len(sources):
        say("With no multistream index at hand, the dump is read from its start.")
        return []
    return indexes


def _summarize(request: Request, sieve: Sieve, written: int) -> None:
    say(f"Wrote {written:,} article{'s' * (written != 1)} to {request.out}")
    if sieve.skipped.total():
        say(f"Skipped: {describe(sieve.skipped)}")
    for warning in unread_text(", ".join(request.sources), sieve.wikitext, sieve.namespaces):
        warn(warning)
    if unreadable := sieve.skipped[MALFORMED] + sieve.skipped[NOT_UTF8]:
        warn(f"{unreadable:,} of the pages are not well-formed UTF-8 XML. Get an intact copy.")
    if written == request.count:
        return
    if failed := sieve.failed_titles():
        warn(failed)
    elif request.count:
        warn(f"Found only {written:,} of the {request.count:,} articles asked for.")


def page_count(text: str) -> int | Literal["all"]:
    if text.lower() == ALL:
        return ALL
    if not re.fullmatch(r"[1-9][0-9]{0,2}(?:[,_]?[0-9]{3}){0,4}", text):
        raise UserError(
            f"--pages: {text!r} is not a whole number above 0 and under 10^15, or `all`"
        )
    return int(text.replace(",", ""))


def wiki_name(text: str) -> str:
    """`de` is short for `dewiki`."""
    name = text.lower().replace("-", "_")
    if not re.fullmatch(r"[a-z0-9_]+", name):
        raise UserError(f"--wiki: {text!r} is not a database name, such as enwiki")
    return name if "wik" in name else f"{name}wiki"


def dump_date(text: str) -> str:
    if not re.fullmatch(r"[0-9]{8}", date := text.replace("-", "")):
        raise UserError(f"--date: {text!r} is not a date, such as 20260601")
    return date
