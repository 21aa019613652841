"""A WordPiece vocabulary, and the rules by which text reaches its tokens."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError
from tokenizers import Regex, Tokenizer, pre_tokenizers
from tokenizers.implementations import BertWordPieceTokenizer

from data_prep.common.errors import UserError
from data_prep.common.files import atomic_write
from data_prep.tokenization.words import BERT_RULES, MAX_WORD_CHARACTERS, Rules, describe_rules

DEFAULT_VOCABULARY = "google-bert/bert-base-uncased"
VOCAB_FILE = "vocab.txt"
CONTROL_TOKENS = PAD, UNK, CLS, SEP, MASK = "[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"
# A vocab.txt gets copied alone and has no place for settings, so a trained one notes them in tokens
# that no text can give.
KEEPS_ACCENTS, STRIPS_ACCENTS = "[keep_accents]", "[strip_accents]"
CUTS_LONG_WORDS = "[cut_long_words]"
SENTENCE_ENDS = frozenset(".!?。！？।॥؟۔։።။។")
CONTINUATION = "##"
MAX_FILE_BYTES = 32 << 20
CUT_WORDS = pre_tokenizers.Sequence(
    [
        pre_tokenizers.BertPreTokenizer(),
        pre_tokenizers.Split(Regex(f".{{1,{MAX_WORD_CHARACTERS}}}"), "isolated"),
    ]
)

FIX = "Give a BERT vocab.txt, with one token a line, or train one with --vocab train:8192."


@dataclass(frozen=True, repr=False)
class Vocabulary:
    tokens: tuple[str, ...]
    cased: bool
    """Whether text keeps its capitals on its way to these tokens, and by default its accents."""
    rules: Rules = BERT_RULES

    def __post_init__(self) -> None:
        object.__setattr__(self, "rules", self.rules.for_case(self.cased))

    def __hash__(self) -> int:
        """Each prediction looks up its tokenizer by this, so it does not read every token."""
        return hash((len(self.tokens), self.cased))

    @classmethod
    def read(cls, path: Path, cased: bool, rules: Rules = BERT_RULES) -> "Vocabulary":
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise UserError(f"{path} is over {MAX_FILE_BYTES >> 20} MB: no vocabulary is. {FIX}")
        try:  # A vocabulary starts with ASCII, as JSON does, so the same test tells its encoding.
            content = content.decode(json.detect_encoding(content)).encode()
            tokens = [line.strip().decode() for line in content.rstrip().splitlines()]
        except UnicodeError:
            raise UserError(f"{path} is not UTF-8 text. {FIX}") from None
        check_tokens(tokens, path)
        return cls(tuple(tokens), cased, rules)

    def write(self, path: Path) -> None:
        with atomic_write(path) as file:
            file.write(self.to_bytes())

    def to_bytes(self) -> bytes:
        return "".join(f"{token}\n" for token in self.tokens).encode()

    def __len__(self) -> int:
        return len(self.tokens)

    def __repr__(self) -> str:
        return f"Vocabulary({len(self):,} tokens, {self.description})"

    @property
    def description(self) -> str:
        return describe_rules(self.cased, self.rules)

    @property
    def has_capitals(self) -> bool:
        return any(token != token.lower() for token in self.tokens if not token.startswith("["))

    @property
    def strips_accents(self) -> bool:
        return self.rules.strips_accents(self.cased)

    @cached_property
    def ids(self) -> dict[str, int]:
        return {token: index for index, token in enumerate(self.tokens)}

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.to_bytes()).hexdigest()

    @cached_property
    def continues_word(self) -> np.ndarray:
        """For each id, whether its token is a later piece of a word."""
        return np.array([token.startswith(CONTINUATION) for token in self.tokens])

    def ends_sentence(self, before: np.ndarray, ids: np.ndarray, after: np.ndarray) -> np.ndarray:
        """Whether each id is a stop, and not one as in "3 . 5" or "j . smith", or inside quotes."""
        is_stop, opens_sentence, is_initial = self.sentence_marks
        return is_stop[ids] & opens_sentence[after] & ~is_initial[before]

    @cached_property
    def sentence_marks(self) -> np.ndarray:
        """For each id, whether it is a stop, may open a sentence, and is a lone letter."""
        marks = [(x in SENTENCE_ENDS, x[:1].isalpha(), len(x) == 1) for x in self.tokens]
        is_stop, is_alphabetic, is_single = np.transpose(marks)
        return np.array([is_stop, is_alphabetic, is_alphabetic & is_single])

    @cached_property
    def is_of_word(self) -> np.ndarray:
        """For each id, whether its token is part of a word, and not punctuation or a control."""
        words = [any(map(str.isalnum, token)) for token in self.tokens] | self.continues_word
        words[[self.pad_id, self.cls_id, self.sep_id, self.mask_id]] = False
        return words

    @property
    def pad_id(self) -> int:
        return self.ids[PAD]

    @property
    def unk_id(self) -> int:
        return self.ids[UNK]

    @property
    def cls_id(self) -> int:
        return self.ids[CLS]

    @property
    def sep_id(self) -> int:
        return self.ids[SEP]

    @property
    def mask_id(self) -> int:
        return self.ids[MASK]

    def tokenizer(self) -> Tokenizer:
        """Hugging Face's tokenizer for these tokens and rules, as an export saves it."""
        tokenizer = Tokenizer.from_str(BertWordPieceTokenizer(self.ids).to_str())
        tokenizer.normalizer = self.rules.normalizer(self.cased)
        if self.rules.cut_long_words:
            tokenizer.pre_tokenizer = CUT_WORDS
        return tokenizer

    def decode(self, ids: np.ndarray) -> str:
        return " ".join(self.tokens[index] for index in ids).replace(f" {CONTINUATION}", "")


def stored_rules(content: Mapping[str, Any], path: Path) -> Rules:
    """The rules in a manifest or a run.json. Any that it leaves out are BERT's."""
    try:
        return TypeAdapter(Rules).validate_python(content.get("tokenizer_rules", {}))
    except ValidationError:
        raise UserError(f"The tokenizer_rules in {path} are damaged. Restore the file.") from None


def notes_of(rules: Rules) -> list[str]:
    """The tokens that record `rules` in a trained vocabulary."""
    accents = {None: [], False: [KEEPS_ACCENTS], True: [STRIPS_ACCENTS]}[rules.strip_accents]
    return accents + [CUTS_LONG_WORDS] * rules.cut_long_words


def noted_rules(vocabulary: Vocabulary) -> Rules:
    ids = vocabulary.ids
    strips = True if STRIPS_ACCENTS in ids else False if KEEPS_ACCENTS in ids else None
    return Rules(strips, cut_long_words=CUTS_LONG_WORDS in ids)


def check_tokens(tokens: list[str], path: Path) -> None:
    if missing := [token for token in CONTROL_TOKENS if token not in tokens]:
        raise UserError(f"The vocabulary {path} lacks {', '.join(missing)}. {FIX}")
    if len(tokens) == len(CONTROL_TOKENS):
        raise UserError(f"The vocabulary {path} holds only control tokens. {FIX}")
    lines: dict[str, int] = {}
    for line, token in enumerate(tokens, start=1):
        if not token:
            raise UserError(
                f"Line {line} of the vocabulary {path} is blank, so the ids after it are in "
                "doubt. Delete the line, or write [unused] on it to keep those ids."
            )
        if lines.setdefault(token, line) != line:
            raise UserError(
                f"The vocabulary {path} has a duplicate: {token!r} is on lines {lines[token]} "
                f"and {line}. Delete or rename one."
            )
