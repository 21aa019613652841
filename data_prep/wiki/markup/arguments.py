"""A template's arguments."""

import re
from collections.abc import Callable

from data_prep.wiki.markup.marks import GAP

# The bar inside a link, or inside -{…}-, does not end an argument.
_ARGUMENT = re.compile(
    r"\|(?:([\w\s-]++)=)?+((?:[^|\[{]++|\[\[[^\[\]]*+\]\]|(?<=-)\{[^{}]*+\}-|[\[{])*+)"
)
_PLACES = {str(place): place for place in range(1, 10)}


class Arguments:
    """Values by place, from 1 as in wikitext, or by name. A missing one is empty."""

    def __init__(self, source: str) -> None:
        self._values: dict[int | str, str] = {}
        place = 0
        for name, value in _ARGUMENT.findall("|" + source):
            if name := name.strip():
                self._values[_PLACES.get(name, name)] = value.strip()
            else:
                place += 1
                self._values[place] = value

    def __getitem__(self, key: int | str) -> str:
        return self._values.get(key, "").strip()

    def first(self, *keys: int | str) -> str:
        """The first of these that has a value, with the spaces that an unnamed one keeps."""
        return next(filter(None, map(self._values.get, keys)), "")

    def positional(self) -> list[str]:
        """The unnamed values that are not empty, in order."""
        values = (self[key] for key in self._values if isinstance(key, int))
        return [value for value in values if value.strip(GAP)]


Renderer = Callable[[Arguments], str]
"""The words that a template shows. No argument is used twice, or nesting would double them."""
