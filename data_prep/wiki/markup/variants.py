"""Language-converter markup, in which Chinese and Serbian wikis give words in several scripts."""

import re

DEEPEST_NESTING = 5

_CODE = r"(?:zh|sr|sh|kk|ku|gan|wuu|iu|ike|shi|tg|uz|crh|ban|tly|mni|zgh)(?:-[a-z]++)*+"
# The innermost one. It may take several lines, but not several paragraphs.
_MARKUP = re.compile(r"-\{((?:[^{}\n]++|\n(?!\n))*+)\}-")
_FLAGS = re.compile(rf"((?:[ARDNHT;\s-]|(?i:{_CODE}))*+)\|")
# `zh-cn:text`, or `source=>zh-cn:text`, which converts one way.
_RULE = re.compile(rf"(?:([^;]*?)=(?:>|&gt;))?\s*+{_CODE}\s*+:", re.IGNORECASE)
_NEXT_RULE = re.compile(rf";(?={_RULE.pattern}|\s*+\Z)", re.IGNORECASE)
_SHOWS_NOTHING = {"H", "T", "-", "D", "N"}


def resolve_variants(text: str) -> str:
    """Of each set of variants the first stays. Rules for the page or its title show nothing."""
    for _ in range(DEEPEST_NESTING):
        if "}" not in text:  # One character is found far sooner than two.
            break
        text = _MARKUP.sub(lambda markup: _shown(markup[1]), text)
    return text


def _shown(content: str) -> str:
    if flags := _FLAGS.match(content):
        content = content[flags.end() :]
        given = {flag.strip() for flag in flags[1].split(";")}
        if "R" in given:
            return content
        if given & _SHOWS_NOTHING and "A" not in given:
            return ""
    if not (rule := _RULE.match(content)):
        return content
    end = _NEXT_RULE.search(content, rule.end())
    return content[rule.end() : end.start() if end else None].strip()
