"""Choosing among articles: by title, by category, and by lot."""

import hashlib
import heapq
import pickle
import re
import tempfile
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from data_prep.common.errors import UserError
from data_prep.sources import open_source
from data_prep.wiki.cutting import RawPage
from data_prep.wiki.dump import REDIRECT, Article, parse_page, parse_redirect
from data_prep.wiki.namespaces import Namespace
from data_prep.wiki.site import Site

NOT_LISTED = "not among the titles"
NOT_IN_CATEGORY = "not in the category"
NOT_DRAWN = "not drawn"

_TITLES_SHOWN = 10
_CATEGORY_NAMESPACE = 14
_PREFIXED_LINK = re.compile(r"\[\[([^\[\]|:\n]++:[^\[\]|\n]++)(?:\||\]\])")
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)


def canonical(title: str) -> str:
    """A title as MediaWiki compares it: `_` is a space, and the first letter has no case."""
    title = " ".join(unicodedata.normalize("NFC", title).replace("_", " ").split())
    first = title[:1].title()
    return first + title[1:] if len(first) == 1 else title  # `ß` must not become `Ss`.


def read_titles(name: str) -> list[str]:
    """The titles in a file, one a line."""
    with open_source(name) as source:
        try:
            lines = source.read().decode().splitlines()
        except UnicodeDecodeError:
            raise UserError(f"{name} is not UTF-8 or UTF-16 text. Save it as UTF-8.") from None
    if not (titles := list(dict.fromkeys(filter(None, map(canonical, lines))))):
        raise UserError(f"{name} has no titles. Write one a line.")
    return titles


class Sieve:
    """Lets through the articles that were asked for, and counts every other page by reason."""

    def __init__(
        self,
        titles: Sequence[str] = (),
        categories: Sequence[str] = (),
        namespaces: Sequence[str] = (),
    ) -> None:
        self.namespaces = namespaces
        self.wikitext: Counter[Namespace] = Counter()
        self.skipped: Counter[str] = Counter()
        self.titles = titles
        self._unseen = dict.fromkeys(titles)
        self._redirects: dict[str, str] = {}
        self.categories = {canonical(name) for name in categories}

    def sift(self, pages: Iterable[RawPage]) -> Iterator[Article]:
        for page in pages:
            article = parse_page(page, self.namespaces, self.wikitext)
            if isinstance(article, str):
                self.skipped[article] += 1
                if article == REDIRECT and self.titles:
                    self._note_redirect(*parse_redirect(page))
            elif self.titles and canonical(article.title) not in self._unseen:
                self.skipped[NOT_LISTED] += 1
            elif self.categories and not _in_any(self.categories, article):
                self.skipped[NOT_IN_CATEGORY] += 1
            else:
                self._unseen.pop(canonical(article.title), None)
                yield article
            if self.titles and not self._unseen:
                return

    def failed_titles(self) -> str:
        """A sentence on the titles that gave no article, if there are any."""
        failed = [f"{title!r} is a redirect to {to!r}" for title, to in self._redirects.items()]
        failed += (f"{title!r} was not found" for title in self._unseen)
        if not failed:
            return ""
        shown = ", ".join(failed[:_TITLES_SHOWN]) + ", ..." * (len(failed) > _TITLES_SHOWN)
        return (
            f"{len(failed):,} of the titles gave no article: {shown}. "
            "Write one title a line, as the article itself has it."
        )

    def _note_redirect(self, title: str, target: str) -> None:
        if (title := canonical(title)) in self._unseen:
            del self._unseen[title]
            self._redirects[title] = target


def _category_name(link: str, site: Site) -> str | None:
    """The `NAME` of `Category:NAME`, in English or in the wiki's own language."""
    prefix, _, name = link.partition(":")
    prefix = canonical(prefix).casefold()
    if prefix == "category" or site.namespaces.get(prefix) == _CATEGORY_NAMESPACE:
        return canonical(name)
    return None


def _in_any(categories: Iterable[str], article: Article) -> bool:
    wanted = {_category_name(name, article.site) or name for name in categories}
    links = _PREFIXED_LINK.findall(_COMMENT.sub("", article.wikitext))
    return any(_category_name(link, article.site) in wanted for link in links)


def draw(
    articles: Iterable[Article], count: int, seed: int, scratch: Path, skipped: Counter[str]
) -> Iterator[Article]:
    """A simple random sample, in random order: the `count` articles with the highest lots.

    Candidates wait in a file under `scratch`, so memory holds only their lots and offsets.
    """
    best: list[tuple[bytes, int]] = []
    with tempfile.TemporaryFile(dir=scratch) as candidates:
        for article in articles:
            lot = hashlib.blake2b(f"{seed}:{article.id}:{article.title}".encode()).digest()[:8]
            if len(best) == count:
                skipped[NOT_DRAWN] += 1
                if lot <= best[0][0]:
                    continue
                heapq.heappop(best)
            heapq.heappush(best, (lot, candidates.tell()))
            pickle.dump(article, candidates)
        for _, offset in sorted(best, reverse=True):
            candidates.seek(offset)
            yield pickle.load(candidates)
