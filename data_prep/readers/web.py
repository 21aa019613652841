"""HTML in files and in cells, through Resiliparse, and WARC and WET files, through warcio."""

import re
from collections.abc import Iterator
from email.message import Message
from functools import cache
from html import unescape
from importlib.util import find_spec
from itertools import accumulate
from typing import Any, NamedTuple, Self

from data_prep.common.errors import UserError
from data_prep.readers.base import AUTO, Batch, Document, Reader
from data_prep.readers.not_prose import is_code
from data_prep.readers.stats import Stats
from data_prep.readers.text import FILES, LineReader, text_head
from data_prep.sources import Source
from data_prep.sources.streams import Damage
from data_prep.tables import table

SUFFIXES = (".html", ".htm", ".xhtml")
MAX_DEPTH = 2000
"""The extractor's time grows with the square of the depth."""

_DATA_SUFFIX = re.compile(r"\.(?:xml|jsonl?|ndjson|[ctp]sv|parquet|arrow|warc|wet|gz|bz2|xz|zip)")
_PAGE = r"(?is)\s*+(?:<\?xml[^>]*+>\s*+)?(?:<!--.{0,2000}?-->\s*+){0,9}+<(?:!doctype\s+)?html\b"
_PAGE_TEXT, _PAGE_BYTES = re.compile(_PAGE), re.compile(_PAGE.encode())
_BLOCKS = "p|div|h[1-6]|[uod]l|li|d[dt]|table|t[rdh]|blockquote|pre|section|article|main|body"
_INLINE = "a|b|i|u|em|strong|span|font|code|su[bp]|small|script|style"
_SURE_TAG = re.compile(rf'(?i)</(?:{_BLOCKS}|{_INLINE})>|<br ?/?>|<(?:p|div|img) \w+="|\A<p>')
_STARTS_AS_HTML = re.compile(rf"(?i)\s*+<(?:{_BLOCKS})[\s>]")
_ESCAPED_HTML = re.compile(rf"(?i)\s*+&lt;(?:{_BLOCKS})(?:\s|&gt;)")
_KNOWN = re.compile(rf"(?i){_BLOCKS}|{_INLINE}|[bh]r|wbr|img|thead|tbody|center")
_RAW_TEXT = re.compile(r"(?i)script|style|title|textarea|xmp|iframe|noscript|plaintext")
"""Unless such an element is closed, it takes in all that follows."""
_OPENING = re.compile(
    r'<(?![!?]|/[A-Za-z][\w:-]*+\s*+>)(?:([A-Za-z][\w:-]*+)((?:[\s/](?:="[^"]{0,300}+"|[^<>])*+)?)>)?'
)
_LINE_END = re.compile(r"(<[A-Za-z/][^<>]*+>)|\n")
_NESTING = re.compile(r"(?i)<(/?)(?!(?:br|hr|img|input|link|meta|p|li|t[rdh]|option|d[dt])\b)[a-z]")
_FRAME = ["title", "nav", "aside", "footer", "header:has(a):not(main *, article *)"]
_NOTES = ":is(main, article) aside:not(:has(a))"
_HTML_TYPES = ("text/html", "application/xhtml+xml")


class HtmlReader(LineReader):
    description = "HTML, with one document a file"
    whole_documents = re.compile(rb"(?!)")

    @classmethod
    def recognize(cls, source: Source, convention: str) -> Self | None:
        # A page under the name of a dump or a table is what a failed download leaves.
        is_page = _PAGE_BYTES.match(text_head(source)) and not _DATA_SUFFIX.fullmatch(source.suffix)
        if convention not in (AUTO, FILES) or not (is_page or source.suffix in SUFFIXES):
            return None
        _require(f"{source.name} is HTML", "leave such files out with --ignore")
        return cls()

    def parse(self, batch: Batch) -> Iterator[Document]:
        if batch.content.strip():
            yield _page(batch.source, _decoded(batch.content), batch.stats)


class _Record(NamedTuple):
    address: str
    is_html: bool
    charset: str | None
    content: bytes


class WarcReader(Reader):
    """A batch's content is a list of the records that hold a page, or a page's text."""

    description = "a WARC or WET file, with one document a page"

    @classmethod
    def recognize(cls, source: Source, convention: str) -> Self | None:
        if not re.match(rb"(?:\xef\xbb\xbf)?WARC/\d\.\d+\r?\n", source.magic):
            return None
        _require(f"{source.name} is a WARC or WET file", "leave it out with --ignore")
        return cls()

    def cut(self, source: Source) -> Iterator[Batch]:
        records, size, stats = [], 0, Stats()
        with source.reporting_damage():
            for record in _records(source):
                if isinstance(record, str):
                    stats.skipped_pages[record] += 1
                    continue
                records.append(record)
                if (size := size + len(record.content) + len(record.address)) >= self.batch_bytes:
                    yield Batch(self, source.name, records, size)
                    records, size = [], 0
        yield Batch(self, source.name, records, size, stats=stats)

    def parse(self, batch: Batch) -> Iterator[Document]:
        for address, is_html, charset, content in batch.content:
            text = _decoded(content, charset)
            yield (
                _page(address, text, batch.stats) if is_html else Document(address, "", _tidy(text))
            )


def _records(source: Source) -> Iterator[_Record | str]:
    """Each page, or the reason why it is not read."""
    from warcio import ArchiveIterator
    from warcio.exceptions import ArchiveLoadFailed

    try:
        for record in (records := ArchiveIterator(source)):
            content = record.content_stream().read(table.MAX_ROW_BYTES + 1)
            records.read_to_end()
            if record.length is None or record.raw_stream.limit or records.err_count:
                raise Damage("a WARC or WET file with a record that is not of its stated length")
            if record.rec_type in ("response", "resource", "conversion"):
                yield _record(record, content)
    except (ArchiveLoadFailed, AttributeError):  # The second is for a record with no address.
        raise Damage("a WARC or WET file with a damaged record") from None


def _record(record: Any, content: bytes) -> _Record | str:
    kind = Message()
    kind["content-type"] = (record.http_headers or record.rec_headers).get(
        "content-type", "text/html" if record.http_headers else "text/plain"
    )
    if record.http_headers and record.http_headers.get_statuscode() != "200":
        return "errors and redirects"
    if kind.get_content_type() not in (*_HTML_TYPES, "text/plain"):
        return "neither HTML nor text"
    if len(content) > table.MAX_ROW_BYTES:
        return f"over {table.MAX_ROW_BYTES >> 20} MB"
    address = record.rec_headers.get("WARC-Target-URI", "")
    return _Record(
        address, kind.get_content_type() in _HTML_TYPES, kind.get_content_charset(), content
    )


def cell_text(cell: str, source: str, stats: Stats) -> str:
    """A cell's text without its HTML. Code that only mentions some tags stays as it is."""
    length = len(cell)
    if _ESCAPED_HTML.match(cell) and _SURE_TAG.search(html := unescape(cell)):
        cell = html  # Some help desks export it so.
    if "<" not in cell or not _SURE_TAG.search(cell):
        return cell
    is_page, is_html = _PAGE_TEXT.match(cell), _STARTS_AS_HTML.match(cell)
    if not (is_page or is_html) and is_code(cell):
        return cell
    _require(f"{source} has HTML in its cells", "keep the tags with --non-prose keep")
    if is_page:
        return _page("", cell, stats).text
    marked = _only_tags(cell)
    if not is_html:  # In plain text with a few tags, a line break counts.
        marked = _LINE_END.sub(lambda found: found[1] or "<br>", marked)
    return _extracted(marked, length, stats)


def _only_tags(cell: str) -> str:
    """People write a<b or <ann@example.org> among tags, so each < that opens none is escaped."""
    closed = {name.lower() for name in re.findall(r"</([\w:-]++)", cell)}

    def escaped(found: re.Match[str]) -> str:
        name, rest = found.groups("")
        has_form = (
            "=" in rest or rest.endswith("/") or (_KNOWN.fullmatch(name) and not rest.strip())
        )
        is_tag = name.lower() in closed or (has_form and not _RAW_TEXT.fullmatch(name))
        return found[0] if is_tag else found[0].replace("<", "&lt;")

    return _OPENING.sub(escaped, cell)


def _page(name: str, page: str, stats: Stats) -> Document:
    from resiliparse.parse.html import HTMLTree

    title = " ".join((HTMLTree.parse(page[:8192]).title or "").split())
    # The extractor takes any list within four levels of the body for a menu.
    text = _extracted("<div>" * 4 + page, len(page), stats, is_page=True)
    return Document(name, title, text)


def _mark_as_content(tree: Any) -> None:
    """The extractor takes these for a page's frame, though in its main part they are text."""
    # A manual's sections get their ids from their headings, such as "search" and "navigation".
    for section in tree.document.query_selector_all("section[id], div.section[id]"):
        if section.query_selector("h1, h2, h3, h4, h5, h6") and not section.query_selector("form"):
            section.delattr("id")
    for note in tree.document.query_selector_all(_NOTES):
        note.parent.insert_before(block := tree.create_element("div"), note)
        for child in note.child_nodes:
            block.append_child(note.remove_child(child))


def _extracted(html: str, length: int, stats: Stats, is_page: bool = False) -> str:
    from resiliparse.extract.html2text import extract_plain_text
    from resiliparse.parse.html import HTMLTree

    depths = accumulate(-1 if is_end else 1 for is_end in _NESTING.findall(html))
    if max(depths, default=0) > MAX_DEPTH:
        stats.dropped_characters[f"HTML nested over {MAX_DEPTH:,} deep"] += length
        return ""
    whole = html.encode(errors="ignore").decode()  # JSON can spell half a character.
    tree = HTMLTree.parse(whole)
    options: dict[str, Any] = {}
    if is_page:
        _mark_as_content(tree)
        options = {"main_content": True, "skip_elements": _FRAME}
    text = _tidy(extract_plain_text(tree, list_bullets=False, alt_texts=False, **options))
    stats.dropped_characters["HTML and what frames a page"] += max(0, length - len(text))
    return text


def _tidy(text: str) -> str:
    return "\n".join(filter(None, (" ".join(line.split()) for line in text.splitlines())))


def _decoded(content: bytes, charset: str | None = None) -> str:
    """Unlike other text, a page says which older encoding it has."""
    from resiliparse.parse.encoding import bytes_to_str, detect_encoding, map_encoding_to_html5

    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        named = charset and map_encoding_to_html5(charset, fallback_utf8=False)
        encoding = named or detect_encoding(content, from_html_meta=True)
        return bytes_to_str(content, encoding or "utf-8")


def _require(reason: str, otherwise: str) -> None:
    if not _is_installed():
        raise UserError(
            f"{reason}, which needs the extra `html`. Install it with `pip install -e '.[html]'`, "
            f"or {otherwise}."
        )


@cache
def _is_installed() -> bool:
    return all(map(find_spec, ("resiliparse", "warcio")))
