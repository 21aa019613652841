"""Tables, in wikitext and in HTML."""

import re
from collections import Counter

_LINE_START = r"\n[ \t:\x01\x02]*+(?:\x03[^\x03\n]*+\x03[ \t:\x01\x02]*+)*+"
# A heading ends every open table, so one that is never closed cannot take the next section.
_WIKI_EDGE = re.compile(rf"{_LINE_START}(?:(?P<open>\{{\|)|(?P<close>\|\}})|==)")
_HTML_EDGE = re.compile(r"<(?:(?P<open>(?i:table))|(?P<close>/(?i:table)))\b[^<>]*+>")
# What is left of a table whose first or last line is missing, or came from a template.
_STRAY_ROW = re.compile(rf"{_LINE_START}(?:\{{\||[|!]).*")


def drop_tables(text: str, dropped: Counter[str]) -> str:
    size = len(text)
    if "{|" in text:
        text = _drop_nested(text, _WIKI_EDGE)
    if "<" in text:
        text = _HTML_EDGE.sub("", _drop_nested(text, _HTML_EDGE))
    text = _STRAY_ROW.sub("\n", text)
    if len(text) < size:
        dropped["tables"] += size - len(text)
    return text


def _drop_nested(text: str, edges: re.Pattern[str]) -> str:
    opened: list[int] = []
    tables: list[tuple[int, int]] = []
    for edge in edges.finditer(text):
        if edge.lastgroup == "open":
            opened.append(edge.start())
        elif edge.lastgroup is None:
            opened.clear()
        elif opened:
            start = opened.pop()
            while tables and tables[-1][0] > start:
                tables.pop()
            tables.append((start, edge.end()))

    pieces = []
    position = 0
    for start, end in tables:
        pieces.append(text[position:start])
        position = end
    return "\n\n".join([*pieces, text[position:]])
