"""The templates that are part of a sentence, and the words that each one shows.

A dump holds a template's call and not its result, so the common ones are rendered here. Any
other is removed, and takes its sentence with it unless it is listed in `silent`.
"""

import re
from collections.abc import Callable
from functools import lru_cache

from data_prep.wiki.markup import dictionary, quantities
from data_prep.wiki.markup.arguments import Arguments, Renderer
from data_prep.wiki.markup.marks import BREAK, literal

_ENTITY_OR_WORD = re.compile(r"(&\w++;)|\w++")
_ACCIDENTALS = {"flat": "♭", "b": "♭", "sharp": "♯", "#": "♯", "natural": "♮"}


def _fixed(text: str) -> Renderer:
    return lambda arguments: literal(text)


def _first(*keys: int | str) -> Renderer:
    return lambda arguments: arguments.first(*keys)


def _around(before: str, after: str = "") -> Renderer:
    return lambda arguments: (literal(before) + arguments[1]).rstrip() + literal(after)


def _joined(separator: str) -> Renderer:
    return lambda arguments: separator.join(arguments.positional())


def _first_two(separator: str) -> Renderer:
    return lambda arguments: separator.join(arguments.positional()[:2])


def _last(arguments: Arguments) -> str:
    return "".join(arguments.positional()[-1:])


def _recased(text: str, change: Callable[[str], str]) -> str:
    return _ENTITY_OR_WORD.sub(lambda part: part[1] or change(part[0]), text)


def _glossed(text: str, *glosses: str) -> str:
    first, *rest = [part for part in (text, *glosses) if part] or [""]
    return f"{first} ({', '.join(rest)})" if rest else first


def _with_glosses(arguments: Arguments) -> str:
    return _glossed(arguments[1], arguments[2], arguments[3], arguments[4])


def _chinese(arguments: Arguments) -> str:
    return ", ".join(filter(None, (arguments.first("c", "s", "t", 1), arguments["p"])))


def _quotation(arguments: Arguments) -> str:
    return BREAK + arguments.first("text", "quote", "Text", "texte", 1) + BREAK


def _french_quotation(arguments: Arguments) -> str:
    """In English the same name cites a source, which has a title."""
    words = "" if arguments["title"] else _last(arguments)
    return words and f"« {words} »"


def _block_list(arguments: Arguments) -> str:
    return BREAK.join(["", *arguments.positional(), ""])


def _listing(arguments: Arguments) -> str:
    """A sight, a hotel or a town in a travel guide."""
    name = _glossed(arguments["name"], arguments["alt"])
    return " – ".join(filter(None, (name, arguments.first("content", "description"))))


def _foreign_words(arguments: Arguments) -> str:
    return ", ".join(filter(None, (arguments.first("text", 1), arguments.first("translit", 2))))


def _etymology(arguments: Arguments) -> str:
    word, meaning = arguments[2], arguments[3]
    return word and (f"from {word} &#39;{meaning}&#39;" if meaning else f"from {word}")


def _circa(arguments: Arguments) -> str:
    return f"c. {' – c. '.join(arguments.positional())}".rstrip()


def _phonetic(arguments: Arguments) -> str:
    """A sound under discussion stays. With a language code it is a pronunciation guide."""
    return "" if arguments[2] else arguments[1]


def _authors_and_year(arguments: Arguments) -> str:
    *authors, year = arguments.positional() or [""]
    return _glossed(" & ".join(authors), year)


_PREFIXES = ("USS", "HMS", "HMAS", "HMCS", "HMNZS", "RMS", "SMS", "SS", "MV", "ISBN")

# Names are in lower case. Those of one template, in any language, are separated by commas.
_TEMPLATES: dict[str, Renderer] = {
    # Styling, and notes wrapped around words.
    "nowrap, nobr, nobreak, avoid wrap, small, smaller, midsize, big, larger, large, em, strong,"
    " sub, sc, smallcaps, small caps, nobold, noitalic, underline, u, var, mvar, math, code,"
    " mono, kbd, samp, abbr, tooltip, h, ruby, unicode, polytonic, nq, nastaliq, not a typo,"
    " notatypo, typo, proper name, visible anchor, vanchor, citation needed span, cn span,"
    " clarify span, overline, keypress, key press, flag, flagu, flagcountry, formatnum, formnum,"
    " format price, nts, ipa link, ipalink, chem2, railgauge, track gauge, grc-transl, italic,"
    " iast, strikethrough, awrap, mathcal,"
    " abréviation, petites capitales, kapitälchen, 要出典範囲, いつ範囲, 誰範囲, 疑問点範囲,"
    " 独自研究範囲, 要検証範囲, inline-block, formatprice,"
    " jis2004フォント, 補助漢字フォント": _first(1, "text"),
    "color, colour, font color, resize, script, w, wikt, langwithname": _last,
    "chem, linktext, gaps": _joined(""),
    "lc": lambda arguments: _recased(arguments[1], str.lower),
    "uc": lambda arguments: _recased(arguments[1], str.upper),
    "lcfirst": lambda arguments: arguments[1][:1].lower() + arguments[1][1:],
    "ucfirst": lambda arguments: arguments[1][:1].upper() + arguments[1][1:],
    "sortname, nombre, nb, unité, unidad, date-, date de naissance, date de décès": _joined(" "),
    "hlist, ubl, unbulleted list, enum": _joined(", "),
    "plainlist, flatlist, columns-list, bulleted list, ordered list": _block_list,
    "su": lambda arguments: arguments["b"] + arguments["p"],
    "sup, exp": quantities.superscript,
    "angbr, angbr ipa, angle bracket, vr, grapheme": _around("⟨", "⟩"),
    "gloss, gcl": _around("'", "'"),
    '"': lambda arguments: f"„{arguments.first('Text', 1)}“",
    "citation, citation étrangère": _french_quotation,
    "quote, blockquote, cquote, quotation, bquote, poem quote, poemquote, zitat, citation bloc,"
    " cita, citazione, цитата": _quotation,
    "sic": lambda arguments: "".join(arguments.positional()) or literal("[sic]"),
    # Other languages.
    "lang, langx, langr, langue, rtl-lang, wikt-lang, native name": _first("text", "texte", 2),
    "lj, ar, de, el, en, es, fr, it, ko, la, nl, pt, ru": _first(1),
    "transl, transliteration, translit, tlit": _last,
    "ill, ill2, illm, interlanguage link, interlanguage link multi, link-interwiki": _first(
        "lt", 1
    ),
    "仮リンク, ilq": _first("label", 1),
    "le": _first(3, 1),
    "tsl, translink": _first(4, 3, 2),
    "lien": _first("texte", "fr", 1, "trad"),
    "nihongo, nihongo2, nihongo3, nihongo krt, japonais, 読み仮名,"
    " 読み仮名 ruby不使用": _with_glosses,
    "nihongo foot": _first(1),
    "zh, lang-zh, chinese": _chinese,
    "korean": _first("hangul", 1),
    "lit, lit., literal translation, literally": _around("lit. "),
    "etymology": _etymology,
    "ipa": _phonetic,
    "ipablink": _around("[", "]"),
    "ipaslink": _around("/", "/"),
    # Numbers and dates.
    "convert, cvt, conversion": quantities.measurement,
    "val": quantities.value,
    "frac, sfrac, fraction, bruch": quantities.fraction,
    "e, x10^": lambda arguments: f"×10^{arguments[1]}" if arguments[1] else "e",
    "10^": _around("10^"),
    "sqrt": _around("√"),
    "radic": lambda arguments: f"{arguments[2]}√{arguments[1]}",
    "mset": lambda arguments: literal("{") + ", ".join(arguments.positional()) + literal("}"),
    "ordinal": quantities.ordinal,
    "music": lambda arguments: _ACCIDENTALS.get(arguments[1], ""),
    "currency": _first_two(" "),
    "coord": quantities.coordinates,
    "height": quantities.height,
    "solar mass": _around("", " solar masses"),
    "solar radius": _around("", " solar radii"),
    "solar luminosity": _around("", " solar luminosities"),
    "jupiter mass": _around("", " Jupiter masses"),
    "km to mi": _around("", " km"),
    "höhe": _around("", " m"),
    "us$, usd": _around("US$"),
    "cad, can$": _around("CA$"),
    "aud, a$": _around("A$"),
    "gbp, £": _around("£"),
    "eur, euro, €": _around("€"),
    "jpy, ¥": _around("¥"),
    "inr, रुपया": _around("₹"),
    "birth date, birth date and age, bda, dob, death date, death date and age, dda, start date,"
    " start date and age, end date, film date, dts, birth year and age": quantities.date,
    "date": lambda arguments: " ".join(arguments.positional()[: 3 if arguments[3] else 1]),
    "oldstyledateny, birth-date, death-date": _first(1),
    "as of, asof": quantities.as_of,
    "circa, c., ca.": _circa,
    "fl, fl., floruit": _around("fl. "),
    "reign, r.": lambda arguments: "r. " + "–".join(arguments.positional()),
    "née, nee": _around("née "),
    "b., born in": _around("b. "),
    "d., died in, died-in": _around("d. "),
    **{era.lower(): _around("", f" {era}") for era in ("BC", "BCE", "CE")},
    "ad": _around("AD "),
    "nbay, mlby, baseball year, by, nfl year, nfly": _first(1),
    "siècle, s, s-": _around("", "e siècle"),
    # Names.
    "harvtxt, harvp, harvnb": _authors_and_year,
    "section link, slink": _joined(" § "),
    "ship, bibleverse, bibleref, bibleref2, bible verse, oldstyledate": _first_two(" "),
    "sclass, sclass2": lambda arguments: f"{arguments[1]}-class {arguments[2]}",
    **{prefix.lower(): _around(f"{prefix} ") for prefix in _PREFIXES},
    "nuclide, nuclide2, simplenuclide": _first_two("-"),
    "mp, mpl": _joined(" "),
    "iata": _first(1),
    "listing, marker, see, do, buy, eat, drink, sleep, go, city, vcard": _listing,
    "proorismos, prosvasi": _listing,
    **dictionary.TEMPLATES,
    "q, qual, qualifier, gl, sense": lambda arguments: f"({', '.join(arguments.positional())})",
    # Books.
    "center, centre, right, block center, fine block, smaller block, x-smaller, x-larger,"
    " xx-larger, xxx-larger, asc, uppercase, blackletter, dropinitial, drop initial, di,"
    " non-gloss, n-g, ngd": _first(1),
    "hws, hyphenated word start": _first(2),
}
_SYMBOLS = {
    "snd, snds, spnd, sndash, spaced ndash, spaced en dash, dash": " – ",
    "ndash, en dash, endash, --": "–",
    "mdash, mdashb, em dash, emdash, ---": "—",
    "nbsp, nbs, sp, space, spaces, thinsp, thin space, hsp, hair space, nnbsp, ensp, emsp, pad, br,"
    " break": " ",
    "nbhyph, hyphen": "-",
    "·, dot, middot, •, bull, bullet": " · ",
    "', `": "'",
    "'s": "'s",
    "' \", '\"": "'\"",
    "\" ', \"'": "\"'",
    '-"': '"',
    "=": "=",
    "!, pipe": "|",
    "!(": "[",
    ")!": "]",
    "colon": ":",
    "okina": "ʻ",
    "ayin": "ʿ",
    "flat": "♭",
    "sharp": "♯",
    "1/2": "½",
    "pi": "π",
    "times": "×",
    "minus": "−",
    "eqm": "⇌",
    "extinct": "†",
    "co2": "CO2",
    "h2o": "H2O",
    "er": "er",
}
_RENDERERS = {
    name: render
    for names, render in (_TEMPLATES | {n: _fixed(text) for n, text in _SYMBOLS.items()}).items()
    for name in names.split(", ")
}
# One template a language: lang-fr in English, frS in German, vol-fr in Latgalian.
_FOREIGN_WORDS = re.compile(r"(?i:lang-|vol-|script/).+|[a-z]{2,3}S")
_CHINESE_LINK = re.compile(r"(?i:link-[a-z]{2,3})")
_FRENCH_ORDINAL = re.compile(r"(?:[IVX]+|\d+)(?:e|er|re)(?: siècle)?")
_LONGEST_NAME = 64


def renderer_for(name: str) -> Renderer | None:
    """How to show the template of this name, or None if it is no part of a sentence."""
    name = name.strip()
    return _look_up(name) if len(name) <= _LONGEST_NAME else None


@lru_cache(maxsize=4096)
def _look_up(name: str) -> Renderer | None:
    if render := _RENDERERS.get(name.replace("_", " ").lower()):
        return render
    if _FRENCH_ORDINAL.fullmatch(name):
        return _fixed(name)
    if _CHINESE_LINK.fullmatch(name):
        return _RENDERERS["le"]
    return _foreign_words if _FOREIGN_WORDS.fullmatch(name) else None
