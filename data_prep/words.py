"""Text into words, exactly as Hugging Face's BERT tokenizer does it before WordPiece."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import tokenizers
from tokenizers.models import BPE, WordPiece
from tokenizers.normalizers import BertNormalizer
from tokenizers.pre_tokenizers import BertPreTokenizer

MAX_WORD_CHARACTERS = 100
"""A longer word is [UNK], unless it is cut."""
ACCENTS = AUTO, KEEP, STRIP = "auto", "keep", "strip"
UNSPACED_LETTER = re.compile("[\u0e00-\u109f\u1780-\u17ff\u1950-\u1aaf\u3040-\u30ff\u3400-\u9fff]")
"""Thai, Lao, Tibetan, Burmese, Khmer, the Tai scripts, kana and ideographs."""

_LONG_WORD = re.compile(rf"(?<!\S)\S{{{MAX_WORD_CHARACTERS + 1},}}")
_PART_OF_WORD = re.compile(rf".{{1,{MAX_WORD_CHARACTERS}}}")


@dataclass(frozen=True)
class Rules:
    """A tokenizer's settings besides its case. The defaults are BERT's."""

    strip_accents: bool | None = None
    """None strips them from uncased text only."""
    tokenize_chinese_chars: bool = True
    """Whether each ideograph is a word."""
    cut_long_words: bool = False

    def for_case(self, cased: bool) -> "Rules":
        """In one form, so that rules that act alike are equal."""
        return replace(self, strip_accents=None) if self.strip_accents == (not cased) else self

    def notes(self) -> list[str]:
        """How they differ from BERT's, in a few words each."""
        differences = {
            "accents kept": self.strip_accents is False,
            "accents stripped": self.strip_accents,
            "ideographs not split": not self.tokenize_chinese_chars,
            "long words cut": self.cut_long_words,
        }
        return [note for note, holds in differences.items() if holds]


BERT_RULES = Rules()


def describe_rules(cased: bool, rules: Rules) -> str:
    return ", ".join(["cased" if cased else "uncased", *rules.notes()])


def cut_long_words(text: str) -> str:
    return _LONG_WORD.sub(lambda word: " ".join(_PART_OF_WORD.findall(word[0])), text)


def split_at_spaces(text: bytes) -> list[bytes]:
    """The spans between ASCII white space. No step of BERT's tokenizer looks across one."""
    # Python counts these two as white space; BERT deletes them, as it does other controls.
    return text.replace(b"\v", b"").replace(b"\f", b"").split()


class WordSplitter:
    """Normalizes spans, and splits them at punctuation and around CJK ideographs.

    The rules are the library's own. It is asked once about each character, and about whole spans
    only where they are not ASCII, since stripping accents may reorder characters.
    """

    def __init__(self, cased: bool, rules: Rules = BERT_RULES) -> None:
        self._normalize = _normalizer(cased, rules)
        self._cuts = rules.cut_long_words
        self._spacing = _Spacing()
        for code in range(128):
            self._spacing[code] = "".join(self._spacing[ord(c)] for c in self._normalize(chr(code)))
        self._spacing[ord("\n")] = "\n"

    def __call__(self, spans: Iterable[bytes]) -> str:
        """A line for each span, of its words with spaces between them."""
        texts = b"\n".join([*spans, b""]).decode().split("\n")
        normalized = [text if text.isascii() else self._normalize(text) for text in texts]
        words = "\n".join(normalized).translate(self._spacing)
        return cut_long_words(words) if self._cuts else words


def encoder(model: Any, **steps: Any) -> Callable[[str], list[int]]:
    """Text to ids, by a model of `tokenizers` and its `normalizer` or `pre_tokenizer`."""
    tokenizer = tokenizers.Tokenizer(model)
    for name, step in steps.items():
        setattr(tokenizer, name, step)
    ready = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # From 1.0 on.
    return lambda text: ready.encode(text).ids


class _Spacing(dict[int, str]):
    """A table for `str.translate` that puts spaces around each character that stands alone."""

    def __init__(self) -> None:
        self._id_per_word = encoder(WordPiece({"[UNK]": 0}), pre_tokenizer=BertPreTokenizer())

    def __missing__(self, code: int) -> str:
        character = chr(code)
        words = len(self._id_per_word(f"a{character}a"))
        self[code] = {1: character, 2: " ", 3: f" {character} "}[words]
        return self[code]


def _normalizer(cased: bool, rules: Rules) -> Callable[[str], str]:
    normalizer = BertNormalizer(
        handle_chinese_chars=rules.tokenize_chinese_chars,
        strip_accents=rules.strip_accents,
        lowercase=not cased,
    )
    if hasattr(normalizer, "normalize_str"):
        return normalizer.normalize_str
    # From 1.0 on it runs only inside a tokenizer. This one's ids are the bytes of the result.
    model = BPE({f"<0x{byte:02X}>": byte for byte in range(256)}, [], byte_fallback=True)
    to_bytes = encoder(model, normalizer=normalizer)
    return lambda text: bytes(to_bytes(text)).decode()
