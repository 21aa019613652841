"""Comments, and everything else in angle brackets."""

import re
from collections import Counter

from data_prep.wiki.markup.formulas import formula_as_text, with_nested_sets_spaced
from data_prep.wiki.markup.marks import BREAK, GAP, literal, unknown_mark

TRANSCLUDED = "calls for the text of other pages"

# Elements whose content is not wikitext, by the reason under which they are counted.
_OPAQUE = {
    "comments": "!--",
    "references": "ref references",
    "formulas": "math chem ce",
    "code": "nowiki pre source syntaxhighlight",
    "media": "gallery imagemap timeline graph score hiero mapframe maplink youtube",
    "page furniture": "includeonly indicator inputbox categorytree templatedata templatestyles"
    " dynamicpagelist charinsert rss style script pagequality pagelist languages quiz infobox",
    TRANSCLUDED: "pages",
}
_REASONS = {name: reason for reason, names in _OPAQUE.items() for name in names.split()}
_OPENING = re.compile(rf"<(?:!--|((?ai:{'|'.join(_REASONS)}))(?=[\s/>])([^<>]*+)>)")
_CLOSINGS = {name: re.compile(rf"</(?i:{name})\s*+>") for name in _REASONS}
_CLOSINGS["!--"] = re.compile("-->")
# Any other tag that is never closed takes nothing with it.
_UNCLOSED_UNTIL = {"!--": "\n", "ref": "\n", "gallery": "\n\n"}
_REFERENCE = re.compile(r"<(?i:ref)[\s>]")

_BLOCKS = "blockquote center dd div dl dt h[1-6] hr li ol p poem ul"
_SPANS = (
    "abbr b bdi bdo big caption cite code data del dfn em font i ins kbd langconvert mark"
    " noinclude onlyinclude q rb rp rt rtc ruby s samp section small span strike strong sub sup"
    " tbody td tfoot th thead time tr translate tt tvar u var wbr"
)


def _tag(names: str) -> re.Pattern[str]:
    # An attribute needs its "=", or "a<b and c>d" would hold a tag.
    return re.compile(rf"</?(?i:{'|'.join(names.split())})(?:\s[^<>=]*+=[^<>]*+|[\s/\\]*+)>")


_BLOCK_TAG = _tag(_BLOCKS)
_SPAN_TAG = _tag(f"{_SPANS} {' '.join(_REASONS)}")
_LINE_BREAK = re.compile(r"</?(?i:br)\b[^<>]*+>")
_BROKEN_REFERENCE = re.compile(r"<ref [^<>\n]*+")
_EXPONENT = re.compile(r"<sup>(?<=\d<sup>)(?=(?:[-−+]|&minus;)?[\d.]++</sup>)")
_RUBY_READING = re.compile(r"<r[pt]>[^<]*+</r[pt]>")
_ATTRIBUTE = r"""\s++[\w:-]++(?:\s*+=\s*+(?:"[^"<>]*+"|'[^'<>]*+'|(?:[^\s<>/]|/(?!>))++))?+"""
_ANY_TAG = re.compile(rf"<(/?)([A-Za-z][A-Za-z0-9:_-]*+)((?:{_ATTRIBUTE})*+)\s*+(/?)>")
_ANY_CLOSING = re.compile(r"</([A-Za-z][A-Za-z0-9:_-]*+)\s*+>")
_BLOCK_NAME = re.compile("|".join(_BLOCKS.split()))
_LONGEST_NAME = 40
_KNOWN_SPANS = frozenset(_SPANS.split())


def resolve_elements(text: str, dropped: Counter[str]) -> str:
    """Remove comments, references and their kin, reading from the left as MediaWiki does."""
    pieces = []
    closings: dict[str, re.Match[str] | None] = {}
    position = 0
    while opening := _OPENING.search(text, position):
        start, inside = opening.span()
        name, attributes = opening.groups("")
        name = name.lower() or "!--"
        pieces.append(text[position:start])

        content, position = "", inside
        if not attributes.rstrip().endswith("/"):
            # Remembered, so that a thousand unclosed tags do not cost a thousand searches.
            closing = closings.get(name, opening)
            if closing and closing.start() < inside:
                closing = closings[name] = _CLOSINGS[name].search(text, inside)
            if closing and not (name == "ref" and _runs_on(text, inside, closing.start())):
                content, position = text[inside : closing.start()], closing.end()
            elif name in _UNCLOSED_UNTIL:
                end = text.find(_UNCLOSED_UNTIL[name], inside)
                position = len(text) if end < 0 else end

        if name == "ref":  # Most follow a word, and leave nothing to mend.
            shown = GAP if text[start - 1] in " \n(（" else ""
        elif name == "!--":
            shown = GAP if text[start - 1] in "(（" else ""
            if text[start - 1] == "\n" == text[position : position + 1]:
                position += 1  # A comment on a line of its own does not end the paragraph.
        elif shown := _shown(name, attributes, content):
            pieces.append(shown)
            continue
        else:
            shown = GAP
        pieces.append(shown)
        dropped[_REASONS[name]] += position - start
    pieces.append(text[position:])
    return "".join(pieces)


def _runs_on(text: str, start: int, end: int) -> bool:
    """Whether a reference was left open, so that the closing tag at `end` is a later one's."""
    later = _REFERENCE.search(text, start, end)
    return later is not None and text.find("\n\n", start, later.start()) >= 0


def _shown(name: str, attributes: str, content: str) -> str:
    """What an element adds to the sentence that it stands in."""
    if _REASONS[name] == "formulas":
        return literal(formula_as_text(content))
    if name == "nowiki":
        return literal(with_nested_sets_spaced(content))
    if _REASONS[name] == "code" and "inline" in attributes:
        return literal(content)
    return ""


def strip_tags(text: str, unknown: Counter[str]) -> str:
    """Remove all tags and keep what they enclose. Only tables are left for later."""
    if "<" not in text:
        return text
    original = text
    text = _EXPONENT.sub("^", text)  # Or a thousand, as 10<sup>3</sup>, would read 103.
    text = _RUBY_READING.sub("", text)
    text = _SPAN_TAG.sub("", text)
    text = _BROKEN_REFERENCE.sub(GAP, text)
    text = _LINE_BREAK.sub(" ", text)
    text = _BLOCK_TAG.sub(BREAK, text)
    return _strip_other_tags(text, original, unknown) if "<" in text else text


def _strip_other_tags(text: str, original: str, unknown: Counter[str]) -> str:
    closed = {name.lower() for name in _ANY_CLOSING.findall(original)}

    def strip(tag: re.Match[str]) -> str:
        closes, name, attributes, is_empty = tag.groups()
        name = name.lower()
        if name == "table":
            return tag[0]
        # These are prose: "a<b and c>d", "List<String>".
        is_paired = name in closed and len(name) > 1
        if not (closes or is_empty or is_paired or "=" in attributes):
            clings = text[tag.start() - 1].isalnum() and text[tag.start() - 1].isascii()
            if attributes or (clings and name not in closed):
                return tag[0]
        if _BLOCK_NAME.fullmatch(name):
            return BREAK
        if closes or name in _KNOWN_SPANS:
            return ""
        if name in closed and not is_empty:
            unknown[f"<{name[:_LONGEST_NAME]}>"] += 1
            return ""
        return unknown_mark(name, has_words=bool(attributes), is_tag=True)

    return _ANY_TAG.sub(strip, text)
