"""Articles from a MediaWiki XML dump.

`read_articles` does it all in one process. To share the work out, call `read_pages` in one
process and `parse_page` in the others, and raise `no_articles` if none came of it.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from lxml import etree

from data_prep.common.console import warn
from data_prep.common.errors import UserError
from data_prep.sources import DamagedSource, Source
from data_prep.sources.chunks import CHUNK_BYTES
from data_prep.wiki.cutting import PageCutter, RawPage
from data_prep.wiki.header import parse_xml
from data_prep.wiki.namespaces import Namespace, namespace_of
from data_prep.wiki.site import Site
from data_prep.wiki.words import is_redirect

SNIFF_BYTES = CHUNK_BYTES
"""How much `looks_like_dump` should see: the tail of a dump can start deep inside a page."""

REDIRECT = "redirect"
OTHER_NAMESPACE = "other namespace"
NOT_WIKITEXT = "not wikitext"
WIKIDATA = "Wikidata entity"
STUB = "stub without text"
EMPTY = "empty"
MALFORMED = "malformed XML"
NOT_UTF8 = "not UTF-8"

_SCANNED_PAGE = "proofread-page"
_WIKITEXT_MODELS = "", "wikitext", _SCANNED_PAGE
_DUMP_START = re.compile(
    rb"\s*+(?:<\?xml[^>]*>\s*+|<!--.*?-->\s*+|<!DOCTYPE[^\[>]*+(?:\[.*?\]\s*)?>\s*+)*+"
    rb"<(?:\w+:)?(?:mediawiki|siteinfo)[\s>]",
    re.DOTALL,
)
_PAGE_BORDER = re.compile(
    rb"<(?:\w+:)?page(?:\s[^<>]*+)?>\s*+<(?:\w+:)?title>[^<]*+</(?:\w+:)?title>\s*+<(?:\w+:)?"
    rb"(?:ns|id|revision|redirect)\b|</(?:\w+:)?revision>\s*+</(?:\w+:)?page>"
)
_OTHER_FORMAT = re.compile(rb'\s*(?:\{\s*"|<doc )')
_LINK_TARGET = re.compile(r"\[\[:?([^\[\]|#]*)")
_INDEX_START = re.compile(rb"\s*(?:[1-9][0-9]{2,}:[0-9]+:[^\n]++\s*){2}")


@dataclass(frozen=True)
class Article:
    id: str
    title: str
    wikitext: str
    site: Site
    revision_id: str = ""
    timestamp: str = ""


def looks_like_dump(head: bytes) -> bool:
    """Whether a source that starts with `head` is a dump, or any stretch of one."""
    if _OTHER_FORMAT.match(head):
        return False
    return bool(_DUMP_START.match(head) or _PAGE_BORDER.search(head))


def looks_like_index(head: bytes) -> bool:
    """Whether it is a multistream dump's index, which is easily taken for the dump."""
    return bool(_INDEX_START.match(head))


def read_articles(source: Source, skipped: Counter[str]) -> Iterator[Article]:
    """The articles of a dump. `skipped` gains the other pages, by reason."""
    before = skipped.copy()
    found = False
    for page in read_pages(source, skipped):
        article = parse_page(page)
        if isinstance(article, str):
            skipped[article] += 1
        else:
            found = True
            yield article
    if not found:
        raise no_articles(source.name, skipped - before)


def read_pages(source: Source, skipped: Counter[str]) -> Iterator[RawPage]:
    """The whole pages of a dump, unparsed. `skipped` gains those broken off or too large."""
    cutter = PageCutter(source.name, skipped)
    try:
        head = source.peek(1024)
        if looks_like_index(head):
            raise UserError(
                f"{source.name} is a multistream index, not a dump: it lists titles and holds no "
                "text. Give the pages-articles-multistream.xml.bz2 file that it belongs to."
            )
        yield from cutter.cut(iter(partial(source.read1, CHUNK_BYTES), b""))
    except DamagedSource as damage:
        raise DamagedSource(source.name, damage.fault, f"{cutter.pages:,} pages") from None

    if not head.strip():
        raise UserError(f"{source.name} is empty. Give a MediaWiki XML dump.")
    if not cutter.pages and not looks_like_dump(head):
        raise UserError(
            f"{source.name} is not a MediaWiki XML dump: it has no <page>. "
            "Give a pages-articles dump. Plain text goes straight to `data_prep build`."
        )
    if not cutter.closed:
        warn(
            f"{source.name} is cut short: it stops without </mediawiki>. "
            f"Read up to its last whole page, number {cutter.pages:,}."
        )


def parse_page(
    page: RawPage, wanted: Sequence[str] = (), sizes: Counter[Namespace] | None = None
) -> Article | str:
    """The article on a page, or the reason why it is none.

    `wanted` are the namespaces that hold articles, if not just 0. `sizes` gains the length of the
    page's wikitext, under its namespace.
    """
    try:
        root = parse_xml(page.xml)
    except etree.XMLSyntaxError:
        return MALFORMED if _is_utf8(page.xml) else NOT_UTF8
    fields = {child.tag: (child.text or "").strip() for child in root}
    # Only the revision's own children: schema 0.11 nests further slots in `<content>`.
    revision = {child.tag: child for child in root[-1]}
    text = revision.pop("text", None)
    about = {tag: (child.text or "").strip() for tag, child in revision.items()}
    if text is not None and len(text):
        return MALFORMED  # Tags in wikitext are escaped; reading on would drop part of it.
    wikitext = "" if text is None else text.text or ""
    title, model = fields.get("title", ""), about.get("model", "")

    if text is not None and not wikitext and _is_stub(text):
        return STUB
    if "redirect" in fields or is_redirect(wikitext):
        return REDIRECT
    if model.startswith("wikibase"):
        return WIKIDATA
    namespace = namespace_of(title, fields.get("ns"), page.site)
    if sizes is not None and model in _WIKITEXT_MODELS:
        sizes[namespace] += len(wikitext)
    if not namespace.is_among(wanted):
        return OTHER_NAMESPACE
    if model not in _WIKITEXT_MODELS:
        return NOT_WIKITEXT
    if model == _SCANNED_PAGE:
        wikitext = _without_header_and_footer(wikitext)
    if not wikitext or wikitext.isspace():
        return EMPTY
    return Article(
        fields.get("id", ""),
        title,
        wikitext,
        page.site,
        about.get("id", ""),
        about.get("timestamp", ""),
    )


def parse_redirect(page: RawPage) -> tuple[str, str]:
    """The title of a redirect, and of the page that it leads to."""
    root = parse_xml(page.xml)
    marked = root.find("redirect[@title]")
    link = _LINK_TARGET.search(root.findtext("revision/text", ""))
    target = marked.get("title", "") if marked is not None else link[1] if link else ""
    return root.findtext("title", ""), target.strip()


def no_articles(name: str, skipped: Counter[str]) -> UserError:
    """The error for a dump that gave no article, from the reasons why its pages were skipped."""
    if skipped[STUB]:
        fix = "It is a stub dump, which lists revisions without their text. Use pages-articles."
    elif skipped[WIKIDATA]:
        fix = "It is a Wikidata dump, which holds JSON and no wikitext. Use a Wikipedia's dump."
    elif skipped[NOT_UTF8]:
        fix = "Save it as UTF-8."
    else:
        fix = "Use a dump with pages of wikitext in namespace 0 that are not redirects."
        if skipped[OTHER_NAMESPACE]:
            fix += " To read another namespace, give --namespace with its number or its name."
    pages = f"skipped: {describe(skipped)}" if skipped.total() else "it has no whole page"
    return UserError(f"{name} has no articles ({pages}). {fix}")


def describe(skipped: Counter[str]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in (+skipped).most_common())


def _without_header_and_footer(wikitext: str) -> str:
    """A scanned page keeps its running title and its number in <noinclude>, at either end."""
    if wikitext.startswith("<noinclude>") and "</noinclude>" in wikitext:
        wikitext = wikitext.partition("</noinclude>")[2]
    if wikitext.rstrip().endswith("</noinclude>") and "<noinclude>" in wikitext:
        wikitext = wikitext.rpartition("<noinclude>")[0]
    return wikitext


def _is_stub(text: etree._Element) -> bool:
    """An empty `<text>` that gives the size, or in old schemas the id, of text kept elsewhere."""
    return "deleted" not in text.attrib and text.get("bytes", text.get("id", "0")) != "0"


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True
