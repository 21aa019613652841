"""Text into the ids that Hugging Face's BERT tokenizer gives, with control tokens kept as text.

Most of a corpus is spans that were seen before, so those cost one dictionary look-up. New spans are
split into words by Hugging Face's rules, and into pieces by `tokenizers` or tensorflow-text.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import chain, count, islice, pairwise
from typing import NamedTuple

import numpy as np
import tokenizers
from tokenizers import models, pre_tokenizers

from data_prep.common.tensorflow_import import quiet_start_up
from data_prep.records import id_type
from data_prep.tokenization.vocabulary import CONTINUATION, SEP, UNK, Vocabulary
from data_prep.tokenization.words import (
    MAX_WORD_CHARACTERS,
    WordSplitter,
    split_at_spaces,
)

WordPiece = Callable[[str], np.ndarray]
"""It takes words with spaces between them, and gives the ids of their pieces in one array."""

MAX_CACHED_SPANS = 550_000
MAX_CACHED_BYTES = 8 << 20
SLICE_BYTES = 1 << 18
BYTES_PER_ROUND = 1 << 20
LONGEST_RUN_BYTES = 1 << 18

# White space, ASCII punctuation, and the CJK comma and full stop: a word ends before each.
# "]" is left out, so that a [SEP] between words stays whole.
_WORD_BREAK = re.compile(rb"[\t\r\n -/:-@[\\^-`{-~]|\xe3\x80[\x81\x82]|\xef\xbc\x8c")
_START_OF_CHARACTER = re.compile(rb"[^\x80-\xbf]")


class Tokenizer:
    def __init__(self, vocabulary: Vocabulary, wordpiece: WordPiece | None = None) -> None:
        self._vocabulary = vocabulary
        self._wordpiece = wordpiece or tokenizers_wordpiece(vocabulary)
        self._split = WordSplitter(vocabulary.cased, vocabulary.rules)
        self._lost = LostCharacters(vocabulary)
        self._forget()

    def encode(
        self, texts: Iterable[bytes], lost: Counter[str] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The ids of these UTF-8 texts, end to end, and how many belong to each text.

        `lost` gains the characters that the ids do not keep, by cause.
        """
        parts: list[bytes] = []
        text_ends = [0]
        for text in texts:
            parts += slices(text)
            text_ends.append(len(parts))
        # A little at a time, so that memory does not depend on the longest text.
        rounds = np.cumsum([len(part) for part in parts]) // BYTES_PER_ROUND
        edges = [0, *np.flatnonzero(np.diff(rounds)) + 1, len(parts)]
        encoded = (self._encode(parts[a:b], lost) for a, b in pairwise(edges))
        ids, lengths = zip(*encoded, strict=True)
        return np.concatenate(ids), np.diff(_running_total(np.concatenate(lengths))[text_ends])

    def _encode(
        self, texts: list[bytes], lost: Counter[str] | None
    ) -> tuple[np.ndarray, np.ndarray]:
        if len(self._numbers) > MAX_CACHED_SPANS or self._cached_bytes > MAX_CACHED_BYTES:
            self._forget()
        text_ends = [0]

        def numbered(text: bytes) -> Iterator[int]:
            spans = split_at_spaces(text)
            text_ends.append(text_ends[-1] + len(spans))
            return map(self._numbers.__getitem__, spans)

        spans = np.fromiter(chain.from_iterable(map(numbered, texts)), np.int32)
        self._tokenize_new_spans()
        if lost is not None:
            lost.update(self._lost.of(spans))

        ids, placed = _gather(self._pieces, self._starts, spans)
        return ids, np.diff(placed[text_ends])

    def _forget(self) -> None:
        # Spans are numbered as they first appear. Span n is `_pieces[_starts[n]:_starts[n + 1]]`.
        self._numbers: defaultdict[bytes, int] = defaultdict(count().__next__)
        self._pieces = np.zeros(0, id_type(len(self._vocabulary)))
        self._starts = np.zeros(1, np.int32)
        self._cached_bytes = 0
        self._lost.forget()

    def _tokenize_new_spans(self) -> None:
        unseen = len(self._numbers) - (len(self._starts) - 1)
        spans = list(islice(reversed(self._numbers), unseen))[::-1]
        self._cached_bytes += sum(map(len, spans))
        # The text cannot give a [SEP], so that marks where each span's pieces end.
        words = self._split(spans).replace("\n", f" {SEP} ").encode()
        unknown: list[str] = []
        marked = np.concatenate([self._pieces_of(part.decode(), unknown) for part in slices(words)])
        self._lost.learn(spans, marked, unknown)
        marks = np.flatnonzero(marked == self._vocabulary.sep_id)
        ends = len(self._pieces) + marks - np.arange(unseen)
        self._starts = np.concatenate([self._starts, ends], dtype=np.int32)
        self._pieces = np.append(self._pieces, np.delete(marked, marks).astype(self._pieces.dtype))

    def _pieces_of(self, text: str, unknown: list[str]) -> np.ndarray:
        """Words recur across spans, so each is split once. `unknown` gains the [UNK]s."""
        numbers: defaultdict[str, int] = defaultdict(count().__next__)
        words = np.fromiter(map(numbers.__getitem__, text.split()), np.int32)
        pieces = self._wordpiece(" ".join(numbers))
        starts = np.append(np.flatnonzero(~self._vocabulary.continues_word[pieces]), len(pieces))
        is_unknown = pieces[starts[:-1]] == self._vocabulary.unk_id
        unknown += map(list(numbers).__getitem__, words[is_unknown[words]].tolist())
        return _gather(pieces, starts, words)[0]


def slices(text: bytes) -> Iterator[bytes]:
    """A long text in parts, cut between words unless a word is too long to hold."""
    start = 0
    while True:
        limit = start + SLICE_BYTES + LONGEST_RUN_BYTES
        gap = _WORD_BREAK.search(text, start + SLICE_BYTES, limit)
        if not (gap := gap or _START_OF_CHARACTER.search(text, limit)):
            break
        yield text[start : gap.start()]
        start = gap.start()
    yield text[start:]


def tensorflow_text_if_usable(vocabulary: Vocabulary) -> WordPiece:
    """Use tensorflow-text where it can be had, which starts TensorFlow in this process."""
    # It refuses a vocabulary with longer tokens.
    if all(len(token.encode()) <= 256 for token in vocabulary.tokens):
        # One built for another TensorFlow fails as it loads its ops, with an error of TensorFlow's.
        with suppress(Exception):
            return tensorflow_text_wordpiece(vocabulary)
    return tokenizers_wordpiece(vocabulary)


def tensorflow_text_wordpiece(vocabulary: Vocabulary) -> WordPiece:
    with quiet_start_up():
        import tensorflow as tf
        import tensorflow_text

        model = tensorflow_text.FastWordpieceTokenizer(
            list(vocabulary.tokens),
            suffix_indicator=CONTINUATION,
            max_bytes_per_word=4 * MAX_WORD_CHARACTERS,
            token_out_type=tf.int32,
            unknown_token=UNK,
            no_pretokenization=True,
        )

    def wordpiece(text: str) -> np.ndarray:
        # Its limit on a word is in bytes, and BERT's is in characters.
        words = [UNK if len(word) > MAX_WORD_CHARACTERS else word for word in text.split()]
        return model.tokenize(tf.constant(np.array(words, object), tf.string)).flat_values.numpy()

    return wordpiece


def tokenizers_wordpiece(vocabulary: Vocabulary) -> WordPiece:
    model = models.WordPiece(
        vocabulary.ids, unk_token=UNK, max_input_chars_per_word=MAX_WORD_CHARACTERS
    )
    tokenizer = tokenizers.Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return lambda text: np.array(tokenizer.encode(text).ids, np.int32)


DEFAULT_LIBRARY = "tokenizers"
"""Only new words reach the library, so starting TensorFlow in each worker never pays."""
LIBRARIES = {"tensorflow-text": tensorflow_text_if_usable, DEFAULT_LIBRARY: tokenizers_wordpiece}


def _gather(
    pieces: np.ndarray, starts: np.ndarray, chosen: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The `chosen` stretches of `pieces` end to end, and where each starts there."""
    firsts = starts[chosen]
    lengths = starts[chosen + 1] - firsts
    placed = _running_total(lengths)
    return pieces[np.repeat(firsts - placed[:-1], lengths) + np.arange(placed[-1])], placed


def _running_total(lengths: np.ndarray) -> np.ndarray:
    total = np.zeros(len(lengths) + 1, np.int32)
    np.cumsum(lengths, out=total[1:])
    return total


class Located(NamedTuple):
    """Token n is `text[starts[n]:stops[n]]`."""

    ids: np.ndarray
    starts: np.ndarray
    stops: np.ndarray


class LocatingTokenizer:
    """This gives the ids of `Tokenizer` more slowly, with their places in the text."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._tokenizer = vocabulary.tokenizer()
        self._tokenizer.encode_special_tokens = True  # The text "[MASK]" is only text.
        self._normalized = cache(self._tokenizer.normalizer.normalize_str)

    def __call__(self, text: str) -> Located:
        encoding = self._tokenizer.encode(text, add_special_tokens=False)
        starts, stops = np.array(encoding.offsets, np.int64).reshape(-1, 2).T
        # A token keeps what normalizing deleted after it, such as a combining accent.
        kept = np.flatnonzero([*map(bool, map(self._normalized, text)), True])
        return Located(np.array(encoding.ids, np.int32), starts, kept[kept.searchsorted(stops)])


ACCENTS = "accents and marks"
INVISIBLE = "invisible"
LONG_WORDS = f"in words over {MAX_WORD_CHARACTERS} characters"
CAPITALS = "in words with capitals"
UNSPELLABLE = "in words that the vocabulary cannot spell"
CAUSES = ACCENTS, INVISIBLE, LONG_WORDS, CAPITALS, UNSPELLABLE

_KEPT = len(CAUSES)
_UNSEEN = -1


class LostCharacters:
    """Counts the characters that each cached span loses, by cause, in a row of a table.

    Most spans lose nothing, and share row 0.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._split = WordSplitter(vocabulary.cased, vocabulary.rules)
        self._lacks_capitals = vocabulary.cased and not vocabulary.has_capitals
        self._fates = np.full(0x110000, _UNSEEN, np.int8)
        self._fates[ord("\n")] = _KEPT
        self.forget()

    def forget(self) -> None:
        self._rows = np.zeros(0, np.int32)
        self._table = np.zeros((1, len(CAUSES)), np.int32)

    def learn(self, spans: list[bytes], ids: np.ndarray, unknown: list[str]) -> None:
        """Take in the next spans, their ids with a [SEP] after each, and each [UNK]'s word."""
        lost = np.zeros((len(spans), len(CAUSES)), np.int32)
        np.add.at(lost, self._normalized_away(spans), 1)
        ends = np.flatnonzero(ids == self._vocabulary.sep_id)
        owners = ends.searchsorted(np.flatnonzero(ids == self._vocabulary.unk_id))
        lengths = np.fromiter(map(len, unknown), np.int32, len(unknown))
        np.add.at(lost, (owners, self._why_unknown(unknown, lengths)), lengths)
        is_lossy = lost.any(axis=1)
        rows = (len(self._table) - 1 + is_lossy.cumsum()) * is_lossy
        self._rows = np.concatenate([self._rows, rows], dtype=np.int32)
        self._table = np.concatenate([self._table, lost[is_lossy]])

    def of(self, span_numbers: np.ndarray) -> Counter[str]:
        rows = self._rows[span_numbers]
        totals = self._table[rows[rows > 0]].sum(axis=0).tolist()
        return +Counter(dict(zip(CAUSES, totals, strict=True)))

    def _normalized_away(self, spans: list[bytes]) -> tuple[np.ndarray, np.ndarray]:
        """The span and the cause of each character that normalizing deletes or strips."""
        codes = np.frombuffer(b"\n".join(spans).decode().encode("utf-32-le"), np.uint32)
        fates = self._fates[codes]
        if len(unseen := np.unique(codes[fates == _UNSEEN])):
            self._fates[unseen] = [self._fate(chr(code)) for code in unseen]
            fates = self._fates[codes]
        places = np.flatnonzero(fates != _KEPT)
        return np.flatnonzero(codes == ord("\n")).searchsorted(places), fates[places]

    def _fate(self, character: str) -> int:
        shown = self._split([character.encode()]).removesuffix("\n")
        if _marks_in(shown) < _marks_in(character):
            return CAUSES.index(ACCENTS)
        return _KEPT if shown else CAUSES.index(INVISIBLE)

    def _why_unknown(self, words: list[str], lengths: np.ndarray) -> np.ndarray:
        causes = np.full(len(words), CAUSES.index(UNSPELLABLE))
        if self._lacks_capitals:
            causes[np.array([word != word.lower() for word in words], bool)] = CAUSES.index(
                CAPITALS
            )
        causes[lengths > MAX_WORD_CHARACTERS] = CAUSES.index(LONG_WORDS)
        return causes


def _marks_in(text: str) -> int:
    return sum(unicodedata.category(each) == "Mn" for each in unicodedata.normalize("NFD", text))
