"""Cutting a dump into pages without parsing it.

XML escapes every `<` in text, so a search finds the few tags that give a dump its shape. That is
cheap enough for one process to feed many parsers, it needs no header or footer, and a broken page
costs only itself.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from data_prep.common.console import warn
from data_prep.common.errors import UserError
from data_prep.wiki.header import read_site
from data_prep.wiki.site import Site

MAX_PAGE_BYTES = 10_000_000
BROKEN_OFF = "broken off"
TOO_LARGE = f"over {MAX_PAGE_BYTES // 1_000_000} MB"

_MAX_TAG_BYTES = 2048
# The prefix is for files that went through ElementTree, which writes `<ns0:page>`.
_TAG = re.compile(rb"<(/?)(\w{1,16}:|)(page|revision|siteinfo|mediawiki)((?:\s[^<>]{0,2000})?)>")
_TIMESTAMP = re.compile(rb"<timestamp>\s*([^<\s]*)")


class RawPage(NamedTuple):
    site: Site
    xml: bytes
    """One `<page>` element, with its latest revision only."""


@dataclass(slots=True)
class _OpenPage:
    """A page whose end has not come yet. Of a history, it holds one revision at a time."""

    fields: bytes = b""
    latest: bytes = b""
    timestamp: bytes = b""
    last_tag: bytes = b"page"
    broken: bool = False

    def add(self, text: bytes, tag: bytes) -> None:
        """Take the text that comes before `tag`."""
        if (self.last_tag == b"revision") != (tag == b"/revision"):
            self.broken = True
        elif self.last_tag == b"page":
            self.fields = text
        elif tag == b"/revision":
            # An export can list the newest revision first.
            timestamp = found[1] if (found := _TIMESTAMP.search(text)) else b""
            if timestamp >= self.timestamp:
                self.latest, self.timestamp = text, timestamp
        self.last_tag = tag


class PageCutter:
    """Iterates over the whole pages in chunks of XML, and counts the others in `skipped`."""

    def __init__(self, name: str, skipped: Counter[str]) -> None:
        self.name = name
        self.skipped = skipped
        self.site = Site()
        self.pages = 0
        self.closed = False
        """Whether the last tag seen was the dump's closing one."""

    def cut(self, chunks: Iterable[bytes]) -> Iterator[RawPage]:
        page: _OpenPage | None = None
        root_attributes = b""
        for text, tag, attributes in _split_at_tags(chunks):
            self.closed = tag == b"/mediawiki"
            if page:
                if tag in (b"revision", b"/revision", b"/page"):
                    page.add(text, tag)
                    if tag == b"/page":
                        yield from self._finish(page)
                        page = None
                    continue
                self.skipped[BROKEN_OFF] += 1
                page = None

            if tag == b"page":
                page = _OpenPage()
            elif tag == b"/page":
                self.skipped[BROKEN_OFF] += 1
            elif tag == b"mediawiki":
                if b"<!ENTITY" in text:
                    raise UserError(
                        f"{self.name} declares XML entities, which no wiki dump does and which "
                        "are never expanded. Take out its <!DOCTYPE ...>."
                    )
                root_attributes = attributes
                self.site = read_site(self.name, root_attributes, b"")
            elif tag == b"/siteinfo":
                self.site = read_site(self.name, root_attributes, text)
        if page:
            self.skipped[BROKEN_OFF] += 1

    def _finish(self, page: _OpenPage) -> Iterator[RawPage]:
        self.pages += 1
        if page.broken:
            self.skipped[BROKEN_OFF] += 1
        elif len(page.fields) + len(page.latest) > MAX_PAGE_BYTES:
            self.skipped[TOO_LARGE] += 1
            title = re.search(rb"<title>([^<]{,300})", page.fields)
            which = repr(title[1].decode(errors="replace")) if title else f"page {self.pages:,}"
            warn(f"{self.name}: skipped {which}, which is {TOO_LARGE}.")
        else:
            parts = (b"<page>", page.fields, b"<revision>", page.latest, b"</revision></page>")
            yield RawPage(self.site, b"".join(parts))


def _split_at_tags(chunks: Iterable[bytes]) -> Iterator[tuple[bytes, bytes, bytes]]:
    """Each shaping tag as (the text before it, its name, its attributes).

    Text stops growing once it is over the page limit, which is what bounds memory.
    """
    held = bytearray()
    unfinished_tag = b""
    for chunk in chunks:
        data = unfinished_tag + chunk
        position = 0
        for match in _TAG.finditer(data):
            slash, prefix, name, attributes = match.groups()
            text = data[position : match.start()]
            position = match.end()
            if held:
                text = b"".join((held, text))
                held.clear()
            if prefix and len(text) <= MAX_PAGE_BYTES:
                text = text.replace(b"<" + prefix, b"<").replace(b"</" + prefix, b"</")
            yield text, slash + name, attributes
        end = data.rfind(b"<", max(position, len(data) - _MAX_TAG_BYTES))
        if end < 0:
            end = len(data)
        if len(held) <= MAX_PAGE_BYTES:
            held += data[position:end]
        unfinished_tag = data[end:]
