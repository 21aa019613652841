"""E-mail addresses, phone numbers and card numbers, told by their shapes."""

import re
from collections.abc import Iterator

EMAIL, PHONE, CARD = "e-mail addresses", "phone numbers", "card numbers"
PLACEHOLDERS = {EMAIL: "[EMAIL]", PHONE: "[PHONE]", CARD: "[CARD]"}

# Chinese and Japanese put no space around an address, so only letters below U+0E00 are part of it.
_LETTER = r"[^\W\u0e00-\U0010ffff]"
_EMAIL = re.compile(
    rf"{_LETTER}(?:{_LETTER}|[.%+'-]){{0,63}}+@(?:(?:{_LETTER}|-){{1,63}}+\.){{1,8}}"
    r"(?!(?:png|jpe?g|gif|svg|webp)(?![a-z]))[A-Za-z]{2,24}"
)
_GAP = r"[ \xa0\u202f.\u2010-\u2013-]"
_MANY_DIGITS = re.compile(r"[0-9][0-9 \xa0\u202f()./\u2010-\u2013-]{7,}[0-9]")
"""This finds the few places where the slower patterns are worth trying."""
# After a few digits, a comma or a slash is inside a decimal or a date. After four, it parts a list.
_BEFORE = r"(?<![0-9A-Za-z_+])(?<![0-9][.-])(?:(?<![0-9][,/])|(?<=[0-9]{4}[,/]))"
_AFTER = r"(?![0-9A-Za-z_]|[.:-][0-9])"
_CARD = re.compile(
    rf"{_BEFORE}(?=[2-6])"
    rf"(?:\d{{14,19}}|\d{{4}}({_GAP}\ ?)(?:\d{{6}}\1\d{{4,5}}|\d{{4}}\1\d{{4}}\1\d{{4}})){_AFTER}",
    re.ASCII,
)
_PHONE = re.compile(
    rf"""{_BEFORE}(?:
        \+[1-9](?:{_GAP}?\(?\d(?:\)|\ /\ ?|/)?){{7,14}}(?<=\d)  # It has a country's code.
      | (?:1{_GAP}?)?(?:\([2-9]\d\d\){_GAP}?\d{{3}}{_GAP}|[2-9]\d\d({_GAP})\d{{3}}(?:\1|-))\d{{4}}
      | (?!\d\d[./-]\d\d[./-]\d{{4}}\b)  # A national number starts with 0, as a date may.
        (?:\(0[1-9]\d{{0,3}}\){_GAP}?|0[1-9]\d{{0,3}}(?:{_GAP}|/))\d(?:{_GAP}?\d){{5,8}}
    )(?:(?=x\d)|{_AFTER})  # An extension may follow.""",
    re.ASCII | re.VERBOSE,
)
_FEWEST_PHONE_DIGITS = 9


def redacted(text: str) -> tuple[str, list[str]]:
    """The text with a placeholder for each find, and the kind of each."""
    parts: list[str] = []
    kinds, at = [], 0
    for start, end, kind in sorted(_finds(text)):
        if start >= at:
            parts += text[at:start], PLACEHOLDERS[kind]
            kinds.append(kind)
            at = end
    return "".join([*parts, text[at:]]), kinds


def _finds(text: str) -> Iterator[tuple[int, int, str]]:
    at = 0
    while (sign := text.find("@", at)) >= 0:
        found = _EMAIL.search(text, max(at, sign - 64), sign + 255)
        at = sign + 1
        if found and found.start() < sign:
            at = found.end()
            yield found.start(), at, EMAIL
    for digits in _MANY_DIGITS.finditer(text):
        start, end = max(0, digits.start() - 2), digits.end() + 2
        cards = [each for each in _CARD.finditer(text, start, end) if _passes_luhn(each[0])]
        yield from ((*card.span(), CARD) for card in cards)
        # A phone number is sought between the cards, since it could run on into one.
        edges = [start, *(edge for card in cards for edge in card.span()), end]
        for gap in zip(edges[::2], edges[1::2], strict=True):
            for phone in _PHONE.finditer(text, *gap):
                if sum(map(str.isdigit, phone[0])) >= _FEWEST_PHONE_DIGITS:
                    yield *phone.span(), PHONE


def _passes_luhn(number: str) -> bool:
    """Whether the last digit is a card's check digit, as it is for one in ten other numbers."""
    digits = "".join(filter(str.isdigit, number))
    doubled = "".join(str(2 * int(digit)) for digit in digits[-2::-2])
    return sum(map(int, doubled + digits[::-2])) % 10 == 0
