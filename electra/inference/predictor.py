"""Using a model: answering, classifying, tagging, filling masks, and finding replaced tokens."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import accumulate, chain, compress, islice, repeat
from operator import not_
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from data_prep.common.console import warn
from data_prep.common.errors import UserError
from data_prep.tables import shown
from data_prep.tokenization.hub import ModelFiles, is_hub_name
from data_prep.tokenization.vocabulary import MASK
from electra.config.plan import FinetuneConfig
from electra.data.examples import Examples, TextWindows, is_mostly_unknown, tokenize_inputs
from electra.finetuning.classify.task import HEADS as CLASSIFIERS
from electra.finetuning.classify.task import label_probabilities, pooled
from electra.finetuning.squad.files import Question
from electra.finetuning.squad.task import HEADS as ANSWERERS
from electra.finetuning.squad.task import Reply, Windows
from electra.finetuning.tags.conll import entities_in, finds_entities, single_words
from electra.finetuning.tags.task import Tags, WordWindows, split_into_words
from electra.finetuning.task import learnt_task, outputs_of
from electra.hub.pretrained import Pretrained, open_generator, open_model
from electra.hub.runner import DETECTOR, Runner, States, TokenHead
from electra.hub.sentence_modules import SentenceModules, read_modules
from electra.inference.inputs import given_texts
from electra.model import layout
from electra.model.probabilities import sigmoid, softmax
from electra.pretraining.loss import detector_logits, token_states

MODELS_KEPT = 2
EMPTY_TEXT = "have an empty text. They keep their places, but their results mean little."
UNKNOWN_TEXT = (
    "are mostly [UNK], so their results mean little: the model's vocabulary cannot spell their "
    "words, or a word has over 100 characters. Use a model that was trained on such text."
)


class Label(NamedTuple):
    label: str | tuple[str, ...] | float
    """A class, the labels that hold with the likeliest first, or the score of a regression."""
    probabilities: dict[str, float]


class Span(NamedTuple):
    """An entity, or one word with its tag. Its `text` is the input's `[start:end]`."""

    label: str
    text: str
    start: int
    end: int
    probability: float
    """It is the mean over the words."""


class Guess(NamedTuple):
    token: str
    probability: float
    """The probability that the token belongs at the mask, or that it was replaced."""


class Doubts:
    """Counts of the inputs whose results deserve a warning, by its reason."""

    _current: ContextVar[Doubts | None] = ContextVar("doubts", default=None)

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._first: dict[str, str] = {}

    @classmethod
    @contextmanager
    def counted(cls) -> Iterator[Doubts]:
        """The outermost use warns as it ends, so that a file of many batches gets one warning."""
        if outer := cls._current.get():
            yield outer
            return
        token = cls._current.set(doubts := cls())
        try:
            yield doubts
        finally:
            cls._current.reset(token)
        for reason, count in doubts.counts.items():
            first = doubts._first[reason]
            example = f", such as {shown(first)}," if first.strip() else ""
            warn(f"{count:,} of the inputs{example} {reason}")

    @classmethod
    def note(cls, reason: str, texts: Iterable[str]) -> None:
        with cls.counted() as doubts:
            for text in texts:
                doubts.counts[reason] += 1
                doubts._first.setdefault(reason, text)


@dataclass(frozen=True, eq=False)
class Predictor:
    """Every method takes many inputs, and gives a result for each in their order."""

    model: Pretrained

    @cached_property
    def task(self) -> FinetuneConfig | None:
        """A model that is only pretrained has none."""
        return learnt_task(self.model)

    @cached_property
    def runner(self) -> Runner:
        return Runner(self.model)

    @cached_property
    def sentence_modules(self) -> SentenceModules:
        return read_modules(self.model.name) or SentenceModules()

    def answer(
        self, questions: Sequence[tuple[str, str]], null_threshold: float | None = None
    ) -> list[Reply]:
        """Each input is a question and its passage, which may have any length.

        With a `null_threshold`, any model abstains where its no-answer score is over that.
        """
        task = learnt = self._task("answer questions", "squad", *ANSWERERS)
        if null_threshold is not None:
            abstaining = replace(task.answering, may_abstain=True, null_threshold=null_threshold)
            task = replace(task, answering=abstaining)
        if not (pairs := list(given_texts(questions, "a question and its passage", (2,)))):
            return []
        self.tokenize(pairs)
        asked = [Question(str(n), text, passage, ()) for n, (text, passage) in enumerate(pairs)]
        windows = Windows.of(asked, task, self.model.vocabulary)
        Doubts.note(
            "have a question that is too long, and loses its end.", [""] * windows.cut_questions
        )
        return windows.replies(outputs_of(self.runner, learnt, windows.examples))

    def classify(
        self, texts: Iterable[str | tuple[str, ...]], threshold: float | None = None
    ) -> list[Label]:
        """Each input is a text of any length, or a pair of them.

        Where a text may have several labels, it has those with a probability from `threshold` on.
        """
        task = self._task("classify", "classify", *CLASSIFIERS)
        if threshold is not None and (task.head != "multi_label" or not 0 <= threshold <= 1):
            raise UserError("--threshold is from 0 to 1, for a model of several labels a text.")
        if not (inputs := list(given_texts(texts, "a text or a pair of texts", (1, 2)))):
            return []
        if task.pairs is not None and any(len(each) != 1 + task.pairs for each in inputs):
            wanted = "pairs of texts" if task.pairs else "single texts"
            raise UserError(f"{self.model.name} was fine-tuned on {wanted}. Give it those.")
        windows = TextWindows.of(self.tokenize(inputs), task.seq_len, self.model.vocabulary)
        outputs = pooled(task, windows, outputs_of(self.runner, task, windows.examples))
        if not task.labels:
            if self.model.config.get("problem_type") != "regression":  # Transformers does the same.
                outputs = label_probabilities(outputs)
            return [Label(score, {}) for score in outputs[:, 0].tolist()]
        if task.head == "multi_label":
            least = task.threshold if threshold is None else threshold
            return [_several(task.labels, row, least) for row in label_probabilities(outputs)]
        return [
            Label(task.labels[row.argmax()], dict(zip(task.labels, row.tolist(), strict=True)))
            for row in softmax(outputs)
        ]

    def tag(self, texts: Iterable[str | Sequence[str]]) -> list[list[Span]]:
        """Each input is a text of any length, or a list of words, which spaces join into one."""
        task, vocabulary = self._task("tag words", "tags", "tags"), self.model.vocabulary
        given = list(texts) if isinstance(texts, Iterator) else texts
        groups = list(given_texts(given, "a text or a list of words"))
        joined, is_text = list(map(" ".join, groups)), [isinstance(each, str) for each in given]
        self.tokenize([(text,) for text in joined])
        split = split_into_words(list(compress(joined, is_text)), vocabulary)
        listed = iter(tokenize_inputs(list(compress(groups, map(not_, is_text))), vocabulary))
        located = [
            next(split) if whole else (next(listed), _places(words))
            for words, whole in zip(groups, is_text, strict=True)
        ]
        if not any(words for words, _ in located):
            return [[] for _ in groups]
        windows = WordWindows.of([words for words, _ in located], task.seq_len, vocabulary)
        found = windows.tags(outputs_of(self.runner, task, windows.examples))
        return [
            _spans(text, places, tags, task)
            for text, (_, places), tags in zip(joined, located, found, strict=True)
        ]

    def fill_mask(self, texts: Iterable[str], top: int = 5) -> list[list[list[Guess]]]:
        """For each [MASK] of each text, the likeliest tokens."""
        generator, vocabulary = self._generator, self.model.vocabulary
        # Rows that no token has take their share of the probability, as they do in Transformers.
        stored = generator.model.stored_weights
        table, bias = stored[layout.WORD_EMBEDDINGS], stored[layout.VOCABULARY_BIAS]
        return [
            [
                _likeliest(softmax(table @ state + bias), vocabulary.tokens, top)
                for state in states[ids == vocabulary.mask_id]
            ]
            for ids, states in generator._by_token(texts, token_states)
        ]

    def detect(self, texts: Iterable[str]) -> list[list[Guess]]:
        """For each token of each text, the probability that it was replaced."""
        if DETECTOR not in self.model.weights:
            raise UserError(
                f"{self.model.name} has no discriminator's head. Give a pretraining run, or put "
                f"{MASK} in the text to have it filled."
            )
        tokens, found = self.model.vocabulary.tokens, []
        for ids, logits in self._by_token(texts, detector_logits):
            probabilities = sigmoid(logits[:, 0]).tolist()
            found.append([Guess(tokens[n], p) for n, p in zip(ids, probabilities, strict=True)])
        return found

    def tokenize(self, inputs: Sequence[Sequence[str]]) -> list[list[np.ndarray]]:
        """The ids of each input's texts. It warns of inputs that tell the model next to nothing."""
        each_texts = iter(self.model.tokenize(chain.from_iterable(inputs)))
        ids = [list(islice(each_texts, len(texts))) for texts in inputs]
        are_unknown = map(is_mostly_unknown, inputs, ids, repeat(self.model.vocabulary))
        Doubts.note(UNKNOWN_TEXT, map(" ".join, compress(inputs, are_unknown)))
        Doubts.note(EMPTY_TEXT, ("" for each in ids if not all(map(len, each))))
        return ids

    def _by_token(
        self, texts: Iterable[str], head: TokenHead
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each text's ids, and the head's output for each of them."""
        model, inputs = self.model, list(given_texts(texts, "a text", (1,)))
        if not (ids := self.tokenize(inputs)):
            return []
        examples = Examples.of(ids, np.zeros(len(ids)), model.vocabulary)
        if (length := examples.lengths.max()) > model.network.max_positions:
            raise UserError(
                f"The text {shown(inputs[examples.lengths.argmax()][0])} has {length:,} tokens, "
                f"and {model.name} takes {model.network.max_positions}. Split it."
            )
        outputs = dict(self.runner.by_token(States(head=head), examples))
        return [(own, outputs[n][1:-1]) for n, (own,) in enumerate(ids)]

    @cached_property
    def _generator(self) -> Predictor:
        has_head = layout.VOCABULARY_BIAS in self.model.weights
        if not (model := self.model if has_head else open_generator(self.model.name)):
            raise UserError(
                f"{self.model.name} has no generator to fill a mask. Give a pretraining run, its "
                "export, or a masked language model."
            )
        if not model.config.get("tie_word_embeddings", True):
            raise UserError(
                f"{model.name} scores tokens with other weights than its embeddings, which only "
                "Transformers can run. Fill its masks there."
            )
        return self if has_head else Predictor(model)

    def _task(self, verb: str, kind: str, *heads: str) -> FinetuneConfig:
        if self.task and self.task.head in heads:
            return self.task
        raise UserError(
            f"{self.model.name} cannot {verb}. Teach it with `electra finetune {kind}`."
        )


def load(name: str) -> Predictor:
    """Open a run, a Hugging Face folder, or a name on the Hub.

    An earlier call's predictor is used again, with its programs, unless the files have changed.
    """
    folder = Path(name)
    if is_hub_name(name) and (config := ModelFiles(name).find("config.json")):
        folder = config.parent
    return _opened(name, folder.absolute(), frozenset(_stamps(folder, depth=3)))


@lru_cache(MODELS_KEPT)
def _opened(name: str, *_state_of_files: object) -> Predictor:
    return Predictor(open_model(name))


def _stamps(folder: Path | str, depth: int) -> Iterator[tuple[str, int, int]]:
    """The name, size and time of change of each file that a model may be read from."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.endswith((".json", "vocab.txt", ".safetensors", ".bin")):
                yield entry.path, entry.stat().st_size, entry.stat().st_ctime_ns
            elif depth > 1 and entry.is_dir():
                yield from _stamps(entry.path, depth - 1)


def _several(labels: Sequence[str], probabilities: np.ndarray, threshold: float) -> Label:
    held = (labels[n] for n in np.argsort(-probabilities) if probabilities[n] >= threshold)
    return Label(tuple(held), dict(zip(labels, probabilities.tolist(), strict=True)))


def _places(words: Sequence[str]) -> list[tuple[int, int]]:
    """The characters that each word covers, once spaces join them."""
    starts = accumulate((len(word) + 1 for word in words), initial=0)
    return [(start, start + len(word)) for start, word in zip(starts, words, strict=False)]


def _spans(
    text: str, places: Sequence[tuple[int, int]], tags: Tags, task: FinetuneConfig
) -> list[Span]:
    spans, units = [], entities_in if finds_entities(task) else single_words
    probabilities = tags.probabilities.tolist()
    for label, first, stop in units([task.labels[n] for n in tags.classes.tolist()]):
        start, end = places[first][0], places[stop - 1][1]
        spans.append(Span(label, text[start:end], start, end, fmean(probabilities[first:stop])))
    return spans


def _likeliest(probabilities: np.ndarray, tokens: Sequence[str], top: int) -> list[Guess]:
    best = np.argpartition(-probabilities[: len(tokens)], min(top, len(tokens) - 1))[:top]
    return [
        Guess(tokens[n], float(probabilities[n])) for n in best[np.argsort(-probabilities[best])]
    ]
