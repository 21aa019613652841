"""Mending the punctuation around what was cut out of a sentence."""

import re

from data_prep.wiki.markup.marks import GAP

_SEPARATORS = ",;:、，；："
_OPENERS = ("(", "（", "[")
_STOPS = (")", "）", "]", "。")
_ENDS = (".", "!", "?", "。")

_IDLE_GAP = re.compile(r"\x01(?:(?<=[\w.)。]\x01)\x01*+|(?<=[^\s(],\x01)\x01*+(?= \w))")
# Round brackets and what they hold, which may be one more pair.
ASIDE = re.compile(r"([(（])((?:[^()（）]++|\([^()]*+\))*+)([)）])")
_CLAUSE = re.compile(r"([,;、，；]*+)([^,;、，；]*+)")
_LOST_AMOUNT = re.compile(r"[$£€¥]\x01")
_LOST_ALTERNATIVE = re.compile(r" (?:or|and|oder|und|ou|et) \x01++ ?$")
# Words that only led up to what is gone: "(pronounced …)", "(US: … or …)".
_LEAD_IN = re.compile(
    r"(?:[^:：\x01]{1,40}+[:：])?+"
    r"(?:[\s\x01/\[\]–—-]|(?i:or|and|also|often|locally|pronounced|pronunciation|see|from"
    r"|oder|ou|UK|US)\b)*+"
)
_EMPTY_PAIR = re.compile(r'\[\x01++\]|“\x01++”|„\x01++“|「\x01++」|« ?\x01++ ?»|"(?<= ")\x01++"')
_BEFORE_CLOSER = re.compile(r'\x01[\]”“」"»]|\x01 »')
# A gap, with the spaces, separators and other gaps that follow it.
_SEAM = re.compile(rf"\x01([ \x01{_SEPARATORS}]*+)")
_FULL_STOP = re.compile(r"[.!?](?![\w.])")


def without_idle_gaps(text: str) -> str:
    """Most gaps are footnotes, which leave nothing to mend."""
    return _IDLE_GAP.sub("", text)


def mend(paragraph: str) -> str:
    """Close every gap, as a writer would who had never put anything there."""
    if _BEFORE_CLOSER.search(paragraph):  # Far quicker to rule out than the pair itself.
        paragraph = _EMPTY_PAIR.sub(GAP, paragraph)
    if "(" in paragraph or "（" in paragraph:
        paragraph = ASIDE.sub(_mend_aside, paragraph)
    left, *rest = _SEAM.split(paragraph)
    pieces: list[str] = []
    for seam, right in zip(rest[::2], rest[1::2], strict=True):
        words = left.rstrip(" " + _SEPARATORS)
        seam = left[len(words) :] + seam
        if _FULL_STOP.match(right) and (not words or words.endswith(_ENDS)):
            right = right[1:]  # The whole sentence is gone.
        pieces += words, _join(words, seam.replace(GAP, ""), right)
        left = right
    return "".join(pieces) + left


def _mend_aside(aside: re.Match[str]) -> str:
    """Remove the clauses in round brackets that have lost their point, or the brackets too."""
    opening, content, closing = aside.groups()
    if GAP not in content:
        return aside[0]
    clauses = _CLAUSE.findall(ASIDE.sub(_mend_aside, content))
    kept = "".join(
        separator + _LOST_ALTERNATIVE.sub("", clause)
        for separator, clause in clauses
        if not _is_pointless(clause)
    ).strip(" " + _SEPARATORS)
    return opening + kept + closing if kept else GAP


def is_lead_in(clause: str) -> bool:
    return bool(_LEAD_IN.fullmatch(clause))


def _is_pointless(clause: str) -> bool:
    return GAP in clause and bool(_LEAD_IN.fullmatch(clause) or _LOST_AMOUNT.search(clause))


def _join(left: str, seam: str, right: str) -> str:
    """What should stand between two stretches of text, of the spaces and separators there."""
    if not left or left.endswith(_OPENERS) or right.startswith(_STOPS) or _FULL_STOP.match(right):
        return ""
    separators = seam.replace(" ", "")
    if not separators:
        return seam[:1]
    # The last one belongs to the text that follows.
    return separators[-1] + (" " if " " in seam else "")
