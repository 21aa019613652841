"""Tokens with the characters that each stands for, so that an answer can be cut from its text."""

import functools
from typing import NamedTuple

import numpy as np

from data_prep.tokenizer import tokenizers_wordpiece
from data_prep.vocab.vocabulary import CONTINUATION, Vocabulary
from data_prep.words import WordSplitter, cut_long_words


class Located(NamedTuple):
    """Token n is `text[starts[n]:stops[n]]`."""

    ids: np.ndarray
    starts: np.ndarray
    stops: np.ndarray


class LocatingTokenizer:
    """It gives the ids of `Tokenizer`, a character at a time and so more slowly."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._wordpiece = tokenizers_wordpiece(vocabulary)
        split = WordSplitter(vocabulary.cased, vocabulary.rules)
        self._normalized = functools.cache(lambda each: split([each.encode()]).removesuffix("\n"))
        self._lengths = np.array([len(t.removeprefix(CONTINUATION)) for t in vocabulary.tokens])

    def __call__(self, text: str) -> Located:
        parts = list(map(self._normalized, text))
        spaced = "".join(parts)
        words = (
            cut_long_words(spaced) if self._vocabulary.rules.cut_long_words else spaced
        ).split()
        if not words:
            return Located(*np.zeros((3, 0), np.int32))
        ids = self._wordpiece(" ".join(words))

        lengths, unknown = self._lengths[ids], ids == self._vocabulary.unk_id
        word_numbers = np.cumsum(~self._vocabulary.continues_word[ids]) - 1
        lengths[unknown] = np.array(list(map(len, words)))[word_numbers[unknown]]
        sources = np.repeat(np.arange(len(text)), [len("".join(part.split())) for part in parts])
        ends = lengths.cumsum()
        # A token keeps what normalizing deleted after it, such as a combining accent.
        kept = np.append(np.flatnonzero(list(map(bool, parts))), len(text))
        stops = kept[kept.searchsorted(sources[ends - 1], "right")]
        return Located(ids, sources[ends - lengths], stops)
