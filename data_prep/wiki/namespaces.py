"""Which of a wiki's namespaces are read, and whether most of its text is in another."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from data_prep.wiki.site import Site
from data_prep.wiki.words import has_namespace_prefix

# Users, the project's own affairs, files, the interface, templates, categories and modules.
_NOT_CONTENT = {"2", "4", "6", "8", "10", "14", "828"}


class Namespace(NamedTuple):
    number: str
    name: str

    def is_among(self, wanted: Sequence[str]) -> bool:
        """By number or by name. With none wanted, only the articles' own is."""
        if not wanted:
            return self == MAIN
        typed = {each.replace("_", " ").strip(" :").casefold() for each in wanted}
        return self.number in typed or self.name.casefold() in typed

    @property
    def may_hold_content(self) -> bool:
        """Talk has the odd numbers."""
        return self.number.endswith(tuple("02468")) and self.number not in _NOT_CONTENT


MAIN = Namespace("0", "main")


def namespace_of(title: str, number: str | None, site: Site) -> Namespace:
    """Old dumps give only its name, in the title."""
    if number == MAIN.number or not (number or has_namespace_prefix(title, site)):
        return MAIN
    name, colon, _ = title.partition(":")
    number = number or str(site.namespaces.get(name.casefold(), "?"))
    return Namespace(number, name if colon and name else number)


def unread_text(source: str, wikitext: Counter[Namespace], wanted: Sequence[str]) -> Iterator[str]:
    """Warnings of a namespace that has more than those read, and of one that was not there."""
    read = sum(size for each, size in wikitext.items() if each.is_among(wanted))
    content = Counter({each: n for each, n in wikitext.items() if each.may_hold_content})
    for each, size in content.most_common(1):
        if size > read and each != MAIN:
            yield (
                f"most of the text of {source} is in the namespace {each.name}, which was not "
                f"read: {size:,} characters of wikitext, against {read:,}. To read it too, give "
                f"--namespace {shlex.join([*(wanted or [MAIN.number]), each.name])}."
            )
    for name in wanted:
        if not any(each.is_among([name]) for each in wikitext):
            found = ", ".join(f"{n} ({called})" for (n, called), _ in wikitext.most_common(10))
            others = f" It has some in: {found}." if found else ""
            yield f"{source} has no text in the namespace {name}.{others}"
