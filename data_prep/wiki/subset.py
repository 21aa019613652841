"""Taking some of a wiki's articles into a dump of their own."""

import random
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import groupby, islice
from pathlib import Path

from data_prep.common.console import progress, say
from data_prep.common.errors import UserError
from data_prep.common.files import atomic_write
from data_prep.sources import is_url, open_source, open_stored
from data_prep.wiki.cutting import RawPage
from data_prep.wiki.dump import REDIRECT, Article, describe, no_articles, read_pages
from data_prep.wiki.multistream import Multistream
from data_prep.wiki.resume import work_folder
from data_prep.wiki.selection import NOT_IN_CATEGORY, NOT_LISTED, Sieve, draw
from data_prep.wiki.writing import DumpWriter

# Neighbouring pages were created together and are alike, so a sample spreads over more streams
# than it needs: a tenth of them, within these bounds.
FEWEST_SAMPLED_STREAMS = 4
ENOUGH_SAMPLED_STREAMS = 500


@dataclass(frozen=True)
class Request:
    sources: Sequence[str]
    out: Path
    count: int | None
    """How many articles; None for all."""
    seed: int | None = None
    """The seed of a random sample; None for the first articles."""
    indexes: Sequence[str] = ()
    """Each source's multistream index, or none at all."""
    allow_truncated: bool = False


def write_subset(request: Request, sieve: Sieve) -> int:
    """Write the articles that pass `sieve`, and say how many. With none, nothing is written."""
    if request.count is None and not sieve.titles and all(map(_can_reread, request.sources)):
        return _write_all(request, sieve)

    with ExitStack() as stack:
        writer = DumpWriter(stack.enter_context(atomic_write(request.out)))
        if request.indexes:
            articles = _read_streams(request, sieve, stack)
        else:
            articles = sieve.sift(stack.enter_context(closing(_scan(request, sieve))))
        if request.seed is not None and request.count:
            articles = draw(
                articles, request.count, request.seed, request.out.parent, sieve.skipped
            )
        elif _stops_early(request, sieve):
            articles = stack.enter_context(closing(_with_progress(articles, request.count)))
        for article in islice(articles, request.count):
            writer.write(article)
        if not writer.written:
            raise _nothing_found(request, sieve)
        writer.finish()
    return writer.written


def _write_all(request: Request, sieve: Sieve) -> int:
    with work_folder(request.out) as work:
        paths = [work.download(name) if is_url(name) else name for name in request.sources]
        with closing(_scan(replace(request, sources=paths), sieve)) as pages:
            written = work.write(paths, pages, sieve)
        if not written:
            raise _nothing_found(request, sieve)
        work.output.replace(request.out)
    return written


def _can_reread(name: str) -> bool:
    return is_url(name) or (name != "-" and Path(name).is_file())


def _scan(request: Request, sieve: Sieve) -> Generator[RawPage, None, None]:
    """Every page of every source, in order."""
    for name in request.sources:
        with open_source(name, allow_truncated=request.allow_truncated) as source:
            pages = read_pages(source, sieve.skipped)
            if _stops_early(request, sieve):
                yield from pages
                continue
            with source.progress("Reading") as show_progress:
                for page in pages:
                    show_progress()
                    yield page


def _stops_early(request: Request, sieve: Sieve) -> bool:
    """Whether progress is better measured in articles than in the sources' bytes."""
    return bool(request.count) and request.seed is None and not (sieve.titles or sieve.categories)


def _with_progress(
    articles: Iterator[Article], total: int | None
) -> Generator[Article, None, None]:
    with progress("Reading", " articles", total) as advance:
        for article in articles:
            advance(1)
            yield article


def _read_streams(request: Request, sieve: Sieve, stack: ExitStack) -> Iterator[Article]:
    dumps = [
        Multistream(stack.enter_context(open_stored(name)), index, sieve.skipped, sieve.titles)
        for name, index in zip(request.sources, request.indexes, strict=True)
    ]
    if sieve.titles:
        return sieve.sift(_streams_with_titles(dumps))
    return _random_streams(dumps, request.count or 0, request.seed or 0, sieve)


def _streams_with_titles(dumps: Sequence[Multistream]) -> Iterator[RawPage]:
    needed = sum(len(dump.streams_with_titles) for dump in dumps)
    say(f"The titles are in {needed:,} of {sum(map(len, dumps)):,} streams.")
    with progress("Reading", " streams", needed) as advance:
        for dump in dumps:
            for _, run in groupby(enumerate(dump.streams_with_titles), lambda at: at[1] - at[0]):
                neighbours = [stream for _, stream in run]
                yield from dump.pages(range(neighbours[0], neighbours[-1] + 1))
                advance(len(neighbours))


def _random_streams(
    dumps: Sequence[Multistream], count: int, seed: int, sieve: Sieve
) -> Iterator[Article]:
    """The articles of streams drawn at random, until they are enough to draw `count` from."""
    streams = [(dump, number) for dump in dumps for number in range(len(dump))]
    random.Random(seed).shuffle(streams)
    spread = min(max(len(streams) // 10, FEWEST_SAMPLED_STREAMS), ENOUGH_SAMPLED_STREAMS)
    read = found = shown = 0
    with progress("Sampling", " articles", count) as advance:
        for dump, number in streams:
            for article in sieve.sift(dump.pages(range(number, number + 1))):
                found += 1
                yield article
            read += 1
            done = min(found, count, count * read // spread)
            advance(done - shown)
            if (shown := done) == count:
                break
    say(f"Drawing from the {found:,} articles in {read:,} of {len(streams):,} streams.")


def _nothing_found(request: Request, sieve: Sieve) -> UserError:
    names = ", ".join("standard input" if name == "-" else name for name in request.sources)
    if sieve.skipped[NOT_IN_CATEGORY]:
        return UserError(
            f"No article of {names} names the category {' or '.join(sorted(sieve.categories))} "
            f"(skipped: {describe(sieve.skipped)}). Check its spelling; subcategories and "
            "categories that a template adds do not count."
        )
    if sieve.titles and (request.indexes or sieve.skipped[NOT_LISTED] or sieve.skipped[REDIRECT]):
        return UserError(f"In {names}, {sieve.failed_titles()}")
    return no_articles(names, sieve.skipped)
