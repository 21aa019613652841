"""Telling what kind of source this is, and cutting it into batches between documents."""

import re
from collections.abc import Iterator

from data_prep.console import warn
from data_prep.documents.batches import (
    AUTO,
    BLANK_LINES,
    DUMP,
    FILES,
    JSON_LINES,
    LINES,
    WIKIEXTRACTOR,
    Batch,
)
from data_prep.errors import UserError
from data_prep.sources import Source
from data_prep.wiki.dump import SNIFF_BYTES, looks_like_dump, looks_like_index, read_pages

BATCH_BYTES = 2 << 20
MAX_DOCUMENT_BYTES = 16 << 20

_BLANK_LINE_AMID_TEXT = re.compile(rb"\n[ \t]*+\n\s*+\S")
_JSON_LINE = re.compile(rb'\{[ \t]*"[^"\n]*"[ \t]*:[^\n]*(?:\}[ \t]*\n|\Z)')
_JSON_DOCUMENT = re.compile(rb'\[\s*(?:\{\s*"|"[^\n]*"\s*[,\]])|\{[ \t]*\n\s*"')
_MARKUP = re.compile(rb"<\?xml|<!doctype|<html", re.IGNORECASE)
_BINARY = re.compile(rb"\0\0|\A%PDF-|\APAR1|\APK\x03\x04|\A\x89PNG")
# Each matches up to the last place where a document ends.
_WHOLE_DOCUMENTS = {
    BLANK_LINES: re.compile(rb"(?s).*\n[ \t]*+\n"),
    LINES: re.compile(rb"(?s).*\n"),
    JSON_LINES: re.compile(rb"(?s).*\n"),
    WIKIEXTRACTOR: re.compile(rb"(?s).*\n(?=<doc )"),
    FILES: re.compile(rb"(?!)"),
}


def kind_of(source: Source, convention: str) -> str:
    """Judge by content. A `convention` other than `auto` settles doubts in favour of prose."""
    raw = source.peek(SNIFF_BYTES)[:SNIFF_BYTES]
    if looks_like_dump(raw):
        return DUMP
    head = _unix_newlines(raw).lstrip()
    kinds = "Give a MediaWiki dump, plain text, JSON lines or WikiExtractor's files."
    if _BINARY.search(head[:4096]):
        raise UserError(f"{source.name} is a binary file, not text, so leave it out. {kinds}")
    if head.startswith(b"<doc "):
        return WIKIEXTRACTOR
    if _JSON_LINE.match(head):
        return JSON_LINES
    if convention != AUTO:
        return convention
    if looks_like_index(head):
        return DUMP  # Whose reader says what is wrong with it.
    if _MARKUP.match(head):
        raise UserError(f"{source.name} is HTML or XML, and not a MediaWiki dump. {kinds}")
    if _JSON_DOCUMENT.match(head):
        raise UserError(
            f"{source.name} is one JSON value, not JSON lines. Write one object a line, "
            "as `jq -c '.[]'` does for an array. If it is prose, give --documents."
        )
    if head.startswith(b'{"') or re.search(r"(?i)\.(jsonl|ndjson)(\.\w+)?$", source.name):
        return JSON_LINES
    return BLANK_LINES if _BLANK_LINE_AMID_TEXT.search(head) else LINES


def cut_dump(source: Source) -> Iterator[Batch]:
    # Pages that the cutter itself skips are few, and go on the last batch's stats.
    last = Batch(source.name, DUMP)
    size = 0
    for page in read_pages(source, last.stats.skipped_pages):
        last.pages.append(page)
        size += len(page.xml)
        if size >= BATCH_BYTES:
            yield Batch(source.name, DUMP, last.pages)
            last.pages, size = [], 0
    yield last


def cut_text(source: Source, kind: str) -> Iterator[Batch]:
    text = b""
    line = 1
    while block := source.read(BATCH_BYTES):
        if block.endswith(b"\r") and source.peek(1).startswith(b"\n"):
            block += source.read(1)
        text += _unix_newlines(block)
        if len(text) < BATCH_BYTES:
            continue
        if whole := _WHOLE_DOCUMENTS[kind].match(text):
            end = whole.end()
        elif len(text) > MAX_DOCUMENT_BYTES:
            end = _end_of_part(text, kind, f"The document at line {line:,} of {source.name}")
        else:
            continue
        yield Batch(source.name, kind, text=text[:end], first_line=line)
        line += text.count(b"\n", 0, end)
        text = text[end:]
    yield Batch(source.name, kind, text=text, first_line=line)


def _end_of_part(text: bytes, kind: str, document: str) -> int:
    """Where to cut a document that is too long to hold."""
    too_long = f"{document} is over {MAX_DOCUMENT_BYTES >> 20} MB"
    half = len(text) // 2
    end = text.rfind(b"\n", half) + 1 or text.rfind(b" ", half) + 1
    if kind == JSON_LINES or not end:
        raise UserError(f"{too_long} on one line. Split it into shorter documents.")
    warn(f"{too_long}, so it counts as several.")
    return end


def _unix_newlines(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text
