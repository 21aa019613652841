"""Finding templates and their arguments. What each one shows is in `inline`."""

import re
from collections import Counter

from data_prep.wiki.markup.arguments import Arguments
from data_prep.wiki.markup.inline import renderer_for
from data_prep.wiki.markup.marks import FENCE, GAP, literal, unknown_mark
from data_prep.wiki.markup.quantities import AFTER_A_DIGIT
from data_prep.wiki.markup.silent import is_silent
from data_prep.wiki.markup.stumps import runs_through

DEEPEST_NESTING = 20
_LONGEST_NAME = 64


def _template(depth: int) -> str:
    """A pattern for a template with others nested in it, `depth` levels in all.

    It never backtracks, and only the `depth` nearest unclosed openings can read a character.
    """
    nested = f"|{_template(depth - 1)}" if depth > 1 else ""
    parameter = r"\{[^{}]*+\}\}\}"
    lone_braces = r"\{(?!\{)(?:[^{}]*+\}(?=\}\}))?+|\}(?!\})"
    return rf"\{{\{{(?:{parameter}|(?:[^{{}}]++{nested}|{lone_braces})*+\}}\}})"


_TEMPLATE = re.compile(_template(DEEPEST_NESTING))
_NAME = re.compile(r"\{\{\s*+(?i:(?:safe)?subst:|template:)?([^|:{}]*+)")
_PAGE_NAME = re.compile(r"(?:(?:FULL|BASE|SUB|ROOT)?PAGENAME|SEITENNAME|NOMPAGE|लेखनाव)\s*")
# An argument without a name, or one whose name says that it is shown.
_WORDS = re.compile(r"\|(?:[^|=]++(?:\||\Z)|\s*+(?:\d|text|label|lt|name|title)\s*+=)")
# So short a name, with no argument, is a sign or a notice: {{y}} is a tick.
_SIGN = re.compile(r"\{\{[a-z]{1,3}\}\}")
_ONLY_A_QUERY = re.compile(r"(?:\|\s*+(?:date|reason|post-text)\s*+=[^|}]*+)++\}\}")
# An unclosed template takes what is plainly its own: its name, and arguments on the same line.
_UNCLOSED = re.compile(r"\{\{++(?:(?:[^|{}\n]{0,80}+\|)++[^\s|{}]*+|[^|{}\n]*+(?=\n *+\|))?")


def expand_templates(text: str, title: str, dropped: Counter[str]) -> str:
    """Replace the templates that are part of a sentence by their words, and remove the rest."""

    def expand(template: re.Match[str]) -> str:
        source = template[0]
        name = _NAME.match(source)
        assert name
        if render := renderer_for(name[1]):
            arguments = source[name.end() + 1 : -2]
            if "{{" in arguments:
                arguments = _TEMPLATE.sub(expand_argument, arguments)
            if words := render(Arguments(arguments)):
                if render in AFTER_A_DIGIT and _follows_a_digit(template):
                    return AFTER_A_DIGIT[render] + words
                return FENCE + words + FENCE if "''" in words else words
        elif title and _PAGE_NAME.fullmatch(name[1]):
            return literal(title)
        dropped["templates"] += len(source)
        return _trace_of(template, name)

    def expand_argument(template: re.Match[str]) -> str:
        return expand(template).replace("=", "&#61;")

    text = _TEMPLATE.sub(expand, text)
    size = len(text)
    text = _UNCLOSED.sub(GAP, text).replace("}}", GAP)
    if len(text) < size:
        dropped["broken markup"] += size - len(text)
    return text


def _trace_of(template: re.Match[str], called: re.Match[str]) -> str:
    """A gap where a sentence surely lost no words, and else a mark for a later step to judge."""
    text, (start, end) = template.string, template.span()
    is_alone = text[start - 1 : start] == "\n" == text[end : end + 1]
    if is_alone and not runs_through(text, start - 1, end):
        return GAP
    if is_silent(name := called[1][:_LONGEST_NAME]):
        return GAP
    source, rest = template[0], called.end()
    if _SIGN.fullmatch(source) or _ONLY_A_QUERY.fullmatch(source, rest):
        return GAP
    has_words = source[rest] == ":" or bool(_WORDS.search(source, rest, len(source) - 2))
    return unknown_mark(name.lower(), has_words)


def _follows_a_digit(template: re.Match[str]) -> bool:
    start = template.start()
    return template.string[start - 1 : start].isdigit()
