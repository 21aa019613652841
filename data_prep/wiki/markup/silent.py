"""The templates that can stand inside a sentence and add no word to it."""

import re
from functools import lru_cache

_NAMES = (
    # Footnotes and citations.
    "r, rp, ref, refn, efn, note, notetag, reftag, ref label, note label, ref harvard, harv,"
    " harvcol, harvcolnb, citation, webarchive, wayback, doi, issn, oclc, pmid, isbnt, lccn, asin,"
    " arxiv, bibcode, jstor, in lang, link language, subscription required, registration required,"
    " open access, closed access, free access, pdf, pdflink, cbignore, inflation-fn, inflation/fn,"
    " #tag, literatur, internetquelle, webarchiv, fn, ouvrage, lien web, article, ref-en,"
    " refnest, efn2, isbn2, naid, ncid, full, मृत दुवा, दुजोरा हवा, मराठी शब्द सुचवा,"
    " संदर्भ, संदर्भ हवा, स्रोत, 注, 注釈, 出典"
    # Queries to the editors.
    ", cn, fact, citeneeded, clarify, clarifyme, dubious, disputed, vague, when, when?, where,"
    " which, which?, who, who?, whom, whom?, why, why?, how, by whom, by whom?, according to whom,"
    " or, pn, dn, dead link, deadlink, failed verification, not in citation given, verify source,"
    " verify credibility, better source, unreliable source, unreliable source?, specify, quantify,"
    " self-published source, original research?, weasel word, weasel words, update after, sic?,"
    " refnec, référence nécessaire, refsou, quand, lesquels, toter link, cita requerida, 来源请求,"
    " 來源請求, 要出典, 要出典科学, 要ページ番号, 要検証, 要説明, 要曖昧さ回避,"
    " いつ, 誰, 誰2, どこ, 疑問点,"
    " 独自研究?, リンク切れ, 信頼性要検証, 出典無効, нет аи, нет источника, уточнить"
    # Pronunciation guides.
    ", respell, pron, pronounced, pronunciation, pronunciación, prononciation, api, msapi, afi,"
    " мфа, listen, 発音, 音声ルビ"
    # Anchors, icons and layout.
    ", anchor, anchors, anker, ancre, shy, wbr, zwsp, zwj, zwnj, wj, clear, clr, -, nowrap begin,"
    " nowrap end, wrap, flagicon, flag icon, flagdeco, drapeau, ध्वजचिन्ह, increase, decrease,"
    " steady, color box, colorbox, color sample, kia, coord, coordinate, geo, noteta, defaultsort,"
    " displaytitle, sortierung, short description, nop, rh, running header, hwe,"
    " hyphenated word end, senseid, etymid, topics, cln, rfe, rfex, rfv-sense, attention,"
    " main, see also, seealso, further, marker, pb, post-nominals, ja exp route sign"
)
_SILENT = frozenset([*_NAMES.split(", "), ","])  # The last stands between two French footnotes.
_FAMILIES = re.compile(
    r"(?:sfn|efn-|cite[ -]|ipa|audio|pron-|infobox|use [a-z]|#tag).*"
    r"|.*(?:[ -]needed|[ -]inline|[ -]icon|-stub|स्रोत)|(?:स्रोत|माहितीचौकट) .*"
)


@lru_cache(maxsize=4096)
def is_silent(name: str) -> bool:
    name = name.strip().replace("_", " ").lower()
    return name in _SILENT or bool(_FAMILIES.fullmatch(name))
