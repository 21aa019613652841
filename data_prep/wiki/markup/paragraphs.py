"""The last step: lines of wikitext become paragraphs of plain text."""

import html
import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from html.entities import html5

from data_prep.wiki.markup.holes import mend, without_idle_gaps
from data_prep.wiki.markup.marks import BREAK, FENCE, GAP, UNKNOWN
from data_prep.wiki.markup.stumps import drop_stumps, without_lone_marks

# Of four apostrophes one is text, but only inside a word: L''''Europe'''.
_EMPHASIS = re.compile(r"''(?:'''|''(?!(?<=\w'''')\w)|')?")
_APOSTROPHE_AND_ITALICS = re.compile(r"(?<=\b\w)'''(?=\w)|(?<=[^\s'])'''(?=s\b)")
# __NOTOC__ and its kin, in any language, but not __init__.
_SWITCH = re.compile(r"__(?:(?:[^\W\d_a-z]++_)++_|(?i:(?:no|force)?toc)__)")
_ENTITY = re.compile(r"&#?\w{1,32}+;")
_WORD = re.compile(r"\w")
_SPACE_BEFORE_PUNCTUATION = re.compile(r" (?=[,.](?: |$))(?<![,.] )")
_INVISIBLE = FENCE + "\u00ad\u200e\u200f\u202a\u202c\u2060\ufeff\0"
_BLANK = " \t" + GAP
_LIST_MARKERS = "*#:; \t"


def paragraphs(text: str, dropped: Counter[str], unknown: Counter[str]) -> Iterator[str]:
    """Paragraphs, list items, and each heading that has one of them under it."""
    text = _SWITCH.sub("", without_idle_gaps(without_lone_marks(text)))
    headings: list[tuple[int, str]] = []
    for level, block in _blocks(text):
        if level:
            while headings and headings[-1][0] >= level:
                dropped["empty sections"] += len(headings.pop()[1])
            headings.append((level, block))
        elif paragraph := _plain(block, dropped, unknown):
            if headings:
                for _, title in headings:
                    if heading := _plain(title, dropped, unknown):
                        yield heading
                headings.clear()
            yield paragraph
    for _, title in headings:
        dropped["empty sections"] += len(title)


def _blocks(text: str) -> Iterator[tuple[int, str]]:
    """Each block with its level as a heading, or 0. Plain lines in a row make one block."""
    run: list[str] = []
    for line in [*text.replace(BREAK, "\n\n").split("\n"), ""]:
        bare = line.strip(_BLANK)
        first = bare[:1]
        if first not in "*#:;=-":
            run.append(line)
            continue
        if run:
            yield 0, " ".join(run)
            run.clear()
        if not bare:
            continue
        if first == "=" == bare[-1]:
            yield len(bare) - len(bare.lstrip("=")), bare.strip("=")
        elif first == "-" and bare.startswith("----"):
            yield 0, bare.lstrip("-")
        elif first == ";":
            yield 0, bare.lstrip(_LIST_MARKERS).replace(" :", ":", 1)
        else:
            yield 0, line.lstrip(_LIST_MARKERS + GAP)


def _plain(block: str, dropped: Counter[str], unknown: Counter[str]) -> str:
    if "''" in block:
        block = _without_emphasis(block)
    if "&" in block:
        block = _ENTITY.sub(lambda entity: _decoded(entity[0]), block)
    if not block.isprintable():  # It has a gap, an invisible character or an unusual space.
        for character in _INVISIBLE:
            block = block.replace(character, "")
        block = " ".join(block.split())
        if UNKNOWN in block:
            block = drop_stumps(block, dropped, unknown)
        if GAP in block:
            block = mend(block)
    if "  " in block:
        block = " ".join(block.split())
    if " ," in block or " ." in block:
        block = _SPACE_BEFORE_PUNCTUATION.sub("", block)
    return block.strip() if _WORD.search(block) else ""


def _without_emphasis(block: str) -> str:
    if "'''" in block:
        runs = _EMPHASIS.findall(block)
        both = runs.count("'''''")
        if (runs.count("'''") + both) % 2 and (runs.count("''") + both) % 2:
            # As in MediaWiki, one "bold" was italics and an apostrophe: l'''amour'', ''Iliad'''s.
            block = _APOSTROPHE_AND_ITALICS.sub("&#39;", block, count=1)
    return _EMPHASIS.sub("", block)


@lru_cache(maxsize=1024)
def _decoded(entity: str) -> str:
    # Given an unknown name, html.unescape would decode any start of it that it knows.
    return html.unescape(entity) if entity[1] == "#" else html5.get(entity[1:], entity)
