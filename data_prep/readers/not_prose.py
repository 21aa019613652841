"""What comes with a corpus and is no part of its text, told by a measure or by a file's name."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache, lru_cache

from data_prep.common.errors import UserError

_CONVERT = "Convert it to plain text, Markdown, CSV, JSON lines or Parquet."
KEEP_IT = "To keep such text, give --non-prose keep."
_CHECKSUMS = "a list of checksums"
_HEAD_BYTES = 4096

_BY_CONTENT = [
    (
        rb"version https://(?:git-lfs|hawser)\.github\.com/spec/",
        "a Git LFS pointer, and its data is stored elsewhere",
        "Fetch the data with `git lfs pull`.",
    ),
    (
        rb"(?:\.\./)*(?:\.git)?/annex/objects/",
        "a git-annex pointer, and its data is stored elsewhere",
        "Fetch the data with `git annex get`.",
    ),
    (
        rb"(?:[^\n]*+\n){0,8}?outs:[ \t]*\n\s*- (?:md5|etag|hash|path):",
        "a DVC pointer, and its data is stored elsewhere",
        "Fetch the data with `dvc pull`, and give the file that it writes.",
    ),
    (
        rb"(?:\#[^\n]*+\n\s*+)*+(?:[a-z0-9]{2,5}://\S++\s*+)++\Z|\[InternetShortcut\]",
        "a list of addresses, and its data is stored elsewhere",
        "Give the addresses themselves as sources.",
    ),
]
_BINARY = [
    (rb"%PDF-", "a PDF, which is a binary file"),
    (rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|(?s:RIFF....WEBP)", "an image, which is a binary file"),
    (rb"SQLite format 3\0", "an SQLite database, which is a binary file"),
    (rb"\xd0\xcf\x11\xe0", "an office document, which is a binary file"),
    (rb"(?:[^\0]*+\0)+?\0|(?:[^\1-\7\x0e-\x1a]*+[\1-\7\x0e-\x1a]){128}", "a binary file, not text"),
]

README = "a README"
_NOTE = r"(?:[._-](?:[a-z]{2}(?:[_-][a-z]{2,4})?|[a-z]+-?[0-9.]+))?(?:\.(?:md|markdown|txt|rst))?"
_BY_NAME = [
    (rf"(?i)(?:read_?me|data(?:set)?_?card){_NOTE}|README[._-].*\.(?:md|txt)", README),
    (
        rf"(?i:(?:un)?licen[cs]es?|copying){_NOTE}|(?:LICEN[CS]E|COPYING)[._-][\w.-]*"
        rf"|(?:NOTICE|COPYRIGHT|CITATION|AUTHORS){_NOTE}",
        "a licence or a credit",
    ),
    (r"(?i)(?:.*[._-])?(?:md5|sha[0-9]+|check)sums?(?:\.txt)?|.*\.(?:md5|sha[0-9]+)", _CHECKSUMS),
    (
        r"(?:dataset_(?:infos?|dict)|dataset-metadata|datapackage|croissant|state|dumpstatus"
        r"|dumpruninfo|package(?:-lock)?)\.json|dumpruninfo\.txt|_SUCCESS|_(?:common_)?metadata",
        "a description of data",
    ),
    (
        r"(?i).*\.(?:py|ipynb|sh|js|ts|css|ya?ml|toml|ini|cfg|cff|bib|lock)"
        r"|.*\.(?:sql(?:\.gz)?|c|h|cpp|java|go|rs|rb|php|bat|ps1)|Makefile|Dockerfile|requirements\.txt",
        "code or settings",
    ),
]

_SEVERITY = "(?:TRACE|DEBUG|INFO|NOTICE|WARN(?:ING)?|ERROR|SEVERE|CRITICAL|FATAL)"
_LOG_LINE = rf"""
      (?:[A-Z][a-z]{{2}}\ ++){{0,2}} (?:\w++=)? [^a-z\n]{{0,30}}? (?:\d:\d\d:\d\d|\b1\d{{9}}\b)
      \S*+\ ++ (?:[\w.\[\]-]++\ ++){{0,2}}?
      (?: {_SEVERITY}\b | (?:\[|level=)(?i:{_SEVERITY})\b | [\w./-]++\[\d++\]: )
    | \[?{_SEVERITY}\b[^a-z\n]{{0,30}}?\d:\d\d:\d\d
    | [^a-z\n]{{0,20}}?:\d\d\.\d{{6}} | \[\ *+\d++\.\d{{6}}\]"""
"""A severity, a process or microseconds beside the time show that a program wrote the words too."""
_CUE = r"\d[\d:.,]++\ -->\ \d.*+\n"
_UUENCODED = r"M(?=(?:[^\n$%&*<=>@^]*+[$%&*<=>@^]){3})[\ -`]{60}$"
# The measure is the share of a text that is in one of these, and so is not in words.
_NOT_WORDS = re.compile(
    rf"(?mx) ^(?: {_LOG_LINE} | {_CUE} | {_UUENCODED} ) .*+"
    r"""
    | (?P<record> ^(?: [A-Z][\w-]{0,40}+[:;] | [\[{]++\s?" | .{0,40}?\d:\d\d:\d\d ) .*+ )
    | (?P<tag> </[\w:.-]++> | <[!?][^<>]*+> | (?<![\w ])[ ]*+<[A-Za-z][\w:.-]*+>
             | <[A-Za-z][\w:.-]*+[ ]?/> | <[A-Za-z][\w:.-]*+\s++[\w:.-]++=["'\w][^<>]*+>? )
    | (?:\\[A-Za-z*'][a-z]*+-?\d*+|[%=][0-9A-F]{2}|&\#?\w{2,8};){2,}+
    | (?<!\w)(?:(?:0x)?[0-9a-fA-F]{0,7}?\d[0-9a-fA-F.]*+[\s,;:|-]++){8,}+
    | \b(?=[a-f]{0,15}\d)[0-9a-f]{32,}+ | \d\d:\d\d[:.,\d]*+(?:[ ]-->[ ])? | \d{4}-\d\d-\d\dT?
    | (?P<run> (?<![!-~])[!-;=?-~]{20,}+ )
    """
)
_ASCII_RUN = re.compile(r"[!-~]+")
_NO_WORD = re.compile(r"[\d/=@_<>{\\]|\w[:;.]\w|-[A-Z]|[A-Z]{4}(?![A-Z]*:$)|\":")
"""In a line that starts as a record does, with a field's name or a time, this marks a value."""
_JUMBLE = re.compile(r"[a-z][A-Z]|\d[A-Za-z]|[A-Za-z]\d|[A-Z][!-,:-@A](?![a-z])")
_SIGNS = b"0123456789<>\\=/:;"
_LEAST_SIGNS = 0.04
"""Text with a smaller share of `_SIGNS` is prose, which spares most documents the search."""
_SAMPLES, _SAMPLE_CHARACTERS = 4, 500
MOST_IN_A_DOCUMENT, MOST_IN_A_FILE, FEWEST_CHARACTERS = 0.5, 0.25, 32
"""Past the first share a document is not prose. Nor is a file, if most are past the second."""
_JUDGED_PARTS = 100
_PAGE = re.compile(r"(?i)\A\s*+[<{\[]|<(?:html|body|style)\b")
_PARAGRAPH_END, _LINE_END = re.compile(r"\n\s*\n"), re.compile(r"\n\s*")
_DECLARED = re.compile(r"(?i)<(?:\?xml\s|!doctype\s)")
_FORMATS = {
    r"(?i)<(?:!doctype )?html|\A(?!<\?xml)(?s:.*)</(?:div|p|span)>": "HTML",
    r"<svg\b": "SVG",
    r"<\?xml|</[\w:]+>": "XML",
    r"\{\\rtf": "RTF",
    r"\d\d[,.]\d{3} --> ": "SRT or WebVTT subtitles",
    r"(?m)^BEGIN:V": "iCalendar or vCard",
    r"(?mi)^(?:message-id|received|mime-version):": "e-mail with its headers, as in mbox",
    r"(?m)^[0-9a-f]{32,}[ \t]": _CHECKSUMS,
    r"[A-Za-z0-9+/]{60}": "base64 or hexadecimal",
    r'\A[\[{]+\s*"': "JSON",
    r"\d:\d\d:\d\d": "a log",
}
"""These only give a name to what the measure has found."""
_CODE_LINE = re.compile(
    r"""(?mx) (?: [{}] | (?<!\()[)\]]; | \w\([^\n]{0,200}\):? )$
    | ^[ \t]*+(?: [\w.\[\]*]++(?:,?\ [\w.\[\]*]++){0,2}\ [-+:]?=\ [^\n]* | (?:else|try):
               | \#\ ?(?:include|define|if|endif)[^\n]* | from\ \S+\ import\ [^\n]*
               | (?:import|return|class|package|use)\ \S+(?:\ as\ \w+)? )$"""
)
_LINE_OF_NO_COMMENT = re.compile(r"(?m)^[ \t]*+(?!/[/*]|\*|\# )\S")

_compiled = cache(re.compile)
"""This is quicker than the cache of `re` itself, and each file is tried against every pattern."""


class NotProse(UserError):
    """An error where the file is the only one. Among others, it is named and left out."""

    def __init__(self, name: str, kind: str, fix: str = _CONVERT) -> None:
        super().__init__(name, kind, fix)
        self.name, self.kind, self.fix = name, kind, fix

    def __str__(self) -> str:
        return f"{self.name} is {self.kind}. {self.fix}"


def kind_of_document(text: str) -> str | None:
    """What a document is, if it is mostly markup, framing, timestamps or encoded data."""
    share = _share_not_in_words(text) if len(text) >= FEWEST_CHARACTERS else 0
    is_data = share > MOST_IN_A_DOCUMENT and share * len(text) >= FEWEST_CHARACTERS
    return _format_of(text) if is_data else None


def refuse_non_prose(name: str, head: str, by_lines: bool) -> None:
    """Judge a text file by its first parts. If only a few are not prose, they go one by one."""
    end = _LINE_END if by_lines or not _PARAGRAPH_END.search(head) else _PARAGRAPH_END
    parts = end.split(head, _JUDGED_PARTS)[:_JUDGED_PARTS]
    is_framed = _are_framed(parts) if parts[1:] else kind_of_document(head)
    if is_framed or _DECLARED.match(head):
        kind = _format_of("\n".join(each[:_HEAD_BYTES] for each in parts))
        raise NotProse(name, f"{kind}, and not prose", f"Take its text out first. {KEEP_IT}")


def _are_framed(parts: Sequence[str]) -> bool:
    in_code = _has_code_around_its_tags("\n".join(parts))
    shares = [_share_not_in_words(part, in_code) for part in parts]
    characters = sum(share * len(part) for share, part in zip(shares, parts, strict=True))
    framed = sum(share > MOST_IN_A_FILE for share in shares)
    return 2 * framed > len(parts) and characters >= FEWEST_CHARACTERS


def _has_code_around_its_tags(text: str) -> bool:
    return is_code(text) and not _PAGE.search(text)


def is_code(text: str) -> bool:
    """Whether a fifth of the lines at its two ends, comments apart, look like source code."""
    ends = text if len(text) < _HEAD_BYTES else text[: _HEAD_BYTES // 2] + text[-_HEAD_BYTES // 2 :]
    return len(_CODE_LINE.findall(ends)) >= max(2, len(_LINE_OF_NO_COMMENT.findall(ends)) / 5)


def _share_not_in_words(whole: str, in_code: bool = False) -> float:
    """A long text is judged by a few samples, spread over it."""
    if (text := whole).startswith("<") and _DECLARED.match(text):
        return 1.0
    if (step := len(text) // _SAMPLES) > _SAMPLE_CHARACTERS:
        starts = range((step - _SAMPLE_CHARACTERS) // 2, len(text), step)[:_SAMPLES]
        text = "\n".join(text[start : start + _SAMPLE_CHARACTERS] for start in starts)
    plain = text.encode(errors="ignore")
    if len(plain) - len(plain.translate(None, _SIGNS)) <= _LEAST_SIGNS * len(plain):
        return 0.0
    counts = Counter[str | None]()
    for found in _NOT_WORDS.finditer(text):
        kind, length = found.lastgroup, len(found[0])
        if kind == "record":
            length = sum(len(x) + 1 for x in _ASCII_RUN.findall(found[0]) if _NO_WORD.search(x))
        elif kind == "run" and 6 * len(_JUMBLE.findall(found[0])) < length:
            continue
        counts[kind] += length
    if counts["tag"] and (in_code or _has_code_around_its_tags(whole)):
        del counts["tag"]
    return counts.total() / len(text)


def _format_of(text: str) -> str:
    named = (name for pattern, name in _FORMATS.items() if re.search(pattern, text[:_HEAD_BYTES]))
    return next(named, "markup or data")


def refuse_binary(name: str, head: bytes) -> None:
    for pattern, kind in _BINARY:
        if _compiled(pattern).match(head[:_HEAD_BYTES]):
            raise NotProse(name, kind)


def refuse_pointers(name: str, head: bytes) -> None:
    """Text that stands for data, whatever the file's name promises."""
    if len(head) > _HEAD_BYTES:
        head = head[:_HEAD_BYTES].rpartition(b"\n")[0]
    for pattern, kind, fix in _BY_CONTENT:
        if _compiled(pattern).match(head):
            raise NotProse(name, kind, fix)


@lru_cache(maxsize=1 << 16)  # Each file is asked about three times.
def kind_by_name(path: str) -> str | None:
    """What a file of this name is where it lies among others, if it is not data."""
    name = path.rpartition("/")[2]
    return next((kind for pattern, kind in _BY_NAME if _compiled(pattern).fullmatch(name)), None)
