"""English Wiktionary's templates. Their first argument is a language's code."""

import re

from data_prep.wiki.markup.arguments import Arguments, Renderer

_CODE = re.compile(r"[a-z]{2,3}(?:-[a-z]{2,3})*")
_FORMS = (
    "plural, singular, alternative form, alternative spelling, obsolete form, obsolete spelling,"
    " archaic form, past participle, present participle, comparative, superlative, diminutive,"
    " abbreviation, initialism, acronym, clipping, misspelling, synonym, inflection"
)


def _in_a_language(render: Renderer) -> Renderer:
    """Other wikis use the same names for other things."""
    return lambda arguments: render(arguments) if _CODE.fullmatch(arguments[1]) else ""


def _term(place: int, before: str = "") -> Renderer:
    """The term, or the form of it that is given for display."""

    def render(arguments: Arguments) -> str:
        term = arguments.first("alt", place + 1, place).strip()
        return before + term if term not in ("", "-") else ""

    return render


def _after_the_code(arguments: Arguments) -> list[str]:
    return [each for each in arguments.positional()[1:] if each != "_"]


def _form(name: str) -> Renderer:
    return lambda arguments: arguments[2] and f"{name} of {arguments[2]}"


_TEMPLATES: dict[str, Renderer] = {
    "l, ll, link, m, m+, mention, l-self, cog, cognate, ncog, noncog": _term(2),
    "inh, inherited, der, derived, uder, bor, borrowed": _term(3),
    "inh+": _term(3, "Inherited from "),
    "bor+": _term(3, "Borrowed from "),
    "compound, com, affix, af, prefix, suffix, confix": lambda a: " + ".join(_after_the_code(a)),
    "lb, lbl, label, tlb": lambda arguments: f"({', '.join(_after_the_code(arguments))})",
    "ux, uxi, usex, coi": lambda arguments: arguments[2],
    **{f"{name} of": _form(name) for name in _FORMS.split(", ")},
}
TEMPLATES = {names: _in_a_language(render) for names, render in _TEMPLATES.items()}
