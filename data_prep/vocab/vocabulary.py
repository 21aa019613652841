"""A WordPiece vocabulary, and where a supplied one comes from."""

import hashlib
import unicodedata
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from data_prep.common.errors import UserError
from data_prep.common.files import atomic_write
from data_prep.sources import open_source
from data_prep.vocab.model_files import ModelFiles, is_hub_name, read_json_object

DEFAULT_VOCABULARY = "google-bert/bert-base-uncased"
VOCAB_FILE, TOKENIZER_FILE = "vocab.txt", "tokenizer.json"
CONTROL_TOKENS = PAD, UNK, CLS, SEP, MASK = "[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"
CONTINUATION = "##"
MAX_FILE_BYTES = 32 << 20

_FIX = "Give a BERT vocab.txt, with one token a line, or train one with --vocab train:8192."


@dataclass(frozen=True, repr=False)
class Vocabulary:
    tokens: tuple[str, ...]
    cased: bool
    """Whether text keeps its capitals and accents on its way to these tokens."""

    @classmethod
    def read(cls, path: Path, cased: bool) -> "Vocabulary":
        with open_source(str(path)) as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise UserError(f"{path} is over {MAX_FILE_BYTES >> 20} MB: no vocabulary is. {_FIX}")
        try:
            tokens = [line.strip().decode() for line in content.rstrip().splitlines()]
        except UnicodeDecodeError:
            raise UserError(f"{path} is not UTF-8 text. {_FIX}") from None
        _check(tokens, path)
        return cls(tuple(tokens), cased)

    def write(self, path: Path) -> None:
        with atomic_write(path) as file:
            file.write(self.to_bytes())

    def to_bytes(self) -> bytes:
        return "".join(f"{token}\n" for token in self.tokens).encode()

    def __len__(self) -> int:
        return len(self.tokens)

    def __repr__(self) -> str:
        return f"Vocabulary({len(self):,} tokens, cased={self.cased})"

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

    def with_inferred_case(self) -> "Vocabulary":
        """Cased if over 1% of the tokens have capitals or accents, which uncased text lacks."""
        marked = sum(_has_case(token) for token in self.tokens if not token.startswith("["))
        return replace(self, cased=self.cased or marked > len(self) / 100)

    def decode(self, ids: np.ndarray) -> str:
        return " ".join(self.tokens[index] for index in ids).replace(f" {CONTINUATION}", "")


def load_vocabulary(name: str, cased: bool = False) -> Vocabulary:
    """The vocabulary in a file, in a model's folder, or on the Hugging Face Hub."""
    path, stated = Path(name), None
    if path.is_dir() or not (path.exists() or path.suffix == ".txt"):
        # Transformers 5 saves only the second.
        found = ModelFiles(name).find(VOCAB_FILE, TOKENIZER_FILE)
        if not found and is_hub_name(name):
            raise UserError(
                f"{name} is not a file, and its {VOCAB_FILE} could not be fetched from the "
                f"Hugging Face Hub. {_FIX}"
            )
        path = found or (path / VOCAB_FILE if path.is_dir() else path)
        # The default must work offline, with only its vocabulary in the cache.
        stated = _stated_casing(ModelFiles(name)) if found and name != DEFAULT_VOCABULARY else None
    if not path.exists():
        raise UserError(f"There is no vocabulary at {path}. {_FIX}")
    if path.name == TOKENIZER_FILE:
        return _from_tokenizer_file(path, cased)
    vocabulary = Vocabulary.read(path, cased or bool(stated))
    return vocabulary.with_inferred_case() if stated is None else vocabulary


def _stated_casing(model: ModelFiles) -> bool | None:
    """Whether a run or a Hugging Face model says that it is cased."""
    if Path(model.name, "run.json").is_file():
        return (model.json("run.json") or {}).get("cased")
    lowers = (model.json("tokenizer_config.json") or {}).get("do_lower_case")
    return None if lowers is None else not lowers


def _from_tokenizer_file(path: Path, cased: bool) -> Vocabulary:
    content = read_json_object(path)
    try:
        ids, prefix = content["model"]["vocab"], content["model"]["continuing_subword_prefix"]
        tokens = sorted(ids, key=ids.get)
        is_wordpiece = prefix == CONTINUATION and sorted(ids.values()) == list(range(len(ids)))
        lowers = content["normalizer"]["lowercase"]
    except (AttributeError, KeyError, TypeError):
        is_wordpiece = False
    if not is_wordpiece:
        raise UserError(f"{path} is not a BERT WordPiece tokenizer. {_FIX}")
    _check(tokens, path)
    return Vocabulary(tuple(tokens), cased or not lowers)


def _has_case(token: str) -> bool:
    letters = unicodedata.normalize("NFD", token)
    return token != token.lower() or any(unicodedata.category(each) == "Mn" for each in letters)


def _check(tokens: list[str], path: Path) -> None:
    if missing := [token for token in CONTROL_TOKENS if token not in tokens]:
        raise UserError(f"The vocabulary {path} lacks {', '.join(missing)}. {_FIX}")
    if len(tokens) == len(CONTROL_TOKENS):
        raise UserError(f"The vocabulary {path} holds only control tokens. {_FIX}")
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
