"""A tag for each word: the head, the windows of whole words, and the scores."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from data_prep.common.console import say, warn
from data_prep.manifest import fingerprint_of
from data_prep.tables import shown
from data_prep.tokenization.vocabulary import Vocabulary
from electra.config.plan import FinetuneConfig
from electra.data.examples import (
    NO_TARGET,
    OVERLAP,
    Examples,
    locating_tokenizer,
    tokenize_inputs,
)
from electra.finetuning.kind import Labelled, Scored, TaskKind, class_report, class_scores
from electra.finetuning.tables import ColumnOptions, File
from electra.finetuning.tags.conll import (
    entities_in,
    finds_entities,
    has_suffix,
    marks_entities,
    prefixed,
    single_words,
)
from electra.finetuning.tags.files import Tagged, read_tagged
from electra.finetuning.task import (
    BEFORE_HEAD_STREAM,
    FinetuneTask,
    Head,
    Outputs,
    cross_entropy,
    label_names,
    stored_labels,
    token_logits,
)
from electra.hub.pretrained import Pretrained
from electra.hub.runner import Runner, States
from electra.model import layout
from electra.model.encoder import Encoder
from electra.runtime.loading import tf


class TokenClassificationHead(Head):
    architecture = "ElectraForTokenClassification"

    @staticmethod
    def shapes(width: int, config: FinetuneConfig) -> layout.Shapes:
        return layout.dense_shapes("classifier", width, len(config.labels))

    @classmethod
    def found_in(cls, model: Pretrained) -> FinetuneConfig | None:
        """BERT's classifier of whole texts has weights of the same names."""
        task = FinetuneConfig(
            "tags", "tags", model.max_length, stored_labels(model, "classifier.bias")
        )
        has_head = model.has(cls.shapes(model.network.width, task))
        return task if has_head and model.is_a("ForTokenClassification") else None

    def losses(self) -> tf.Tensor:
        """The sum over an example's labelled tokens, times its target, which is their weight."""
        targets = self.batch.token_targets
        errors = cross_entropy(self._logits(), tf.maximum(targets, 0))
        slots = tf.where(targets == NO_TARGET, -1, self.batch.example_ids - 1)
        totals = tf.reduce_sum(errors[..., None] * tf.one_hot(slots, self.slots), axis=1)
        return totals * self.batch.targets[..., 0]

    def predictions(self) -> tf.Tensor:
        """From each example's [CLS] on, a token's likeliest class and then its probability."""
        probabilities = tf.nn.softmax(self._logits())
        classes = tf.cast(tf.argmax(probabilities, -1), tf.float32)
        best = tf.stack([classes, tf.reduce_max(probabilities, -1)], -1)
        return self.from_each_cls(best, self.length)

    @classmethod
    def run(cls, runner: Runner, config: FinetuneConfig, examples: Examples) -> np.ndarray:
        best = np.zeros((examples.size, examples.lengths.max(), 2), np.float32)
        for number, logits in runner.by_token(States(head=_tag_logits), examples):
            probabilities = np.exp(logits.max(1) - np.logaddexp.reduce(logits, 1))
            best[number, : len(logits)] = np.stack([logits.argmax(1), probabilities], 1)
        return best.reshape(examples.size, -1)

    @staticmethod
    def plain_outputs(encoder: Encoder, config: FinetuneConfig, states: tf.Tensor) -> Outputs:
        return {"logits": token_logits(encoder, "classifier", states)}

    @staticmethod
    def export_config(config: FinetuneConfig) -> dict[str, Any]:
        """Transformers' pipeline joins words into entities only by prefixes such as B-."""
        tags = tuple(map(prefixed, config.labels)) if finds_entities(config) else config.labels
        return label_names(tags)

    @staticmethod
    def identity(config: FinetuneConfig) -> dict[str, Any]:
        return {} if config.entities is None else {"--entities": config.entities}

    def _logits(self) -> tf.Tensor:
        hidden = self.encoder.dropped(self.hidden, self.batch.keys, BEFORE_HEAD_STREAM)
        logits = tf.cast(_tag_logits(self.encoder, hidden), tf.float32)
        return tf.reshape(logits, [self.rows, self.length, -1])


def _tag_logits(encoder: Encoder, hidden: tf.Tensor) -> tf.Tensor:
    return encoder.dense("classifier", hidden)


class TokenClassification(FinetuneTask):
    head = TokenClassificationHead


USUAL_LENGTH = 128
CONTROL_TOKENS = 2

Words = Sequence[np.ndarray]
"""The ids of each word of a sentence."""
TagLists = Sequence[Sequence[str]]


class Tags(NamedTuple):
    """A sentence's tags, with a class and a probability for each word."""

    classes: np.ndarray
    probabilities: np.ndarray


@dataclass(frozen=True)
class WordWindows:
    """Windows of whole words. Each word is tagged in one of them, at its first token."""

    examples: Examples
    _word_counts: np.ndarray
    _windows: np.ndarray
    _positions: np.ndarray
    """These two give each word's window, and its place there, through all the sentences."""

    @classmethod
    def of(cls, sentences: Sequence[Words], seq_len: int, vocabulary: Vocabulary) -> WordWindows:
        """The sentences must hold at least one word between them."""
        room, unknown = seq_len - CONTROL_TOKENS, np.array([vocabulary.unk_id])
        texts: list[list[np.ndarray]] = []
        windows: list[int] = []
        positions: list[int] = []
        for sentence in filter(len, sentences):
            # A word that the tokenizer deletes needs a token, and a huge one must leave room.
            words = [ids[: room // 2] if len(ids) else unknown for ids in sentence]
            offsets = np.cumsum([0, *map(len, words)])
            spans = list(_spans(offsets, room))
            middles = ((stop + start) // 2 for (_, stop), (start, _) in pairwise(spans))
            shares = pairwise([0, *middles, len(words)])
            for (start, stop), (first, last) in zip(spans, shares, strict=True):
                windows += [len(texts)] * (last - first)
                positions += (1 + offsets[first:last] - offsets[start]).tolist()
                texts.append([np.concatenate(words[start:stop])])
        # Every word has the same weight in the loss, and the average window weighs 1.
        weights = np.full(len(texts), len(texts) / len(windows))
        counts = np.array(list(map(len, sentences)))
        return cls(
            Examples.of(texts, weights, vocabulary), counts, np.array(windows), np.array(positions)
        )

    def labelled(self, classes: Sequence[int]) -> Examples:
        """`classes` are those of all the words."""
        starts = self.examples.lengths.cumsum() - self.examples.lengths
        targets = np.full(len(self.examples.ids), NO_TARGET, np.int32)
        targets[starts[self._windows] + self._positions] = classes
        return self.examples._replace(token_targets=targets)

    def tags(self, outputs: np.ndarray) -> list[Tags]:
        """Each sentence's tags, from the head's predictions for its windows."""
        by_word = outputs.reshape(len(outputs), -1, 2)[self._windows, self._positions]
        parts = np.split(by_word, self._word_counts.cumsum()[:-1])
        return [Tags(part[:, 0].astype(int), part[:, 1]) for part in parts]


def split_into_words(
    texts: Sequence[str], vocabulary: Vocabulary
) -> Iterator[tuple[Words, list[tuple[int, int]]]]:
    """Each text's words as the tokenizer parts them, and the characters that each covers."""
    for ids, starts, stops in map(locating_tokenizer(vocabulary), texts):
        edges = np.append(np.flatnonzero(~vocabulary.continues_word[ids]), len(ids))
        places = zip(starts[edges[:-1]].tolist(), stops[edges[1:] - 1].tolist(), strict=True)
        yield [ids[a:b] for a, b in pairwise(edges.tolist())], list(places)


def _spans(offsets: np.ndarray, room: int) -> Iterator[tuple[int, int]]:
    """Each window's first word and the word after its last. `offsets` count the tokens before."""
    start = 0
    while True:
        stop = int(offsets.searchsorted(offsets[start] + room, "right")) - 1
        yield start, stop
        if stop == len(offsets) - 1:
            return
        start = int(offsets.searchsorted(offsets[stop] - OVERLAP * room))


def tag_scores(
    said: TagLists, truth: TagLists, has_entities: bool, suffixes: bool = True
) -> Scored:
    """An entity is right if its type and both its ends are."""
    units = partial(entities_in, suffixes=suffixes) if has_entities else single_words
    found = class_scores(
        *(
            {(n, unit): unit.label for n, tags in enumerate(side) for unit in units(tags)}
            for side in (said, truth)
        )
    )
    by_word = [list(chain.from_iterable(side)) for side in (said, truth)]
    accuracy = 100 * sum(a == b for a, b in zip(*by_word, strict=True)) / len(by_word[0])
    if has_entities:
        scores = found.micro | {"accuracy": accuracy}
    else:
        scores = {"accuracy": accuracy, "f1": found.micro["f1"]}
    return Scored(scores | {"macro_f1": found.macro_f1}, said, class_report(found, *by_word))


@dataclass(frozen=True)
class EncodedSentences:
    windows: WordWindows
    examples: Examples
    task: FinetuneConfig
    truth: TagLists
    suffixes: bool

    def score(self, outputs: np.ndarray) -> Scored:
        said = [[self.task.labels[n] for n in each.classes] for each in self.windows.tags(outputs)]
        tags = self.task.labels
        is_plain = not self.suffixes and "O" not in tags and any(map(has_suffix, tags))
        return tag_scores(
            said, self.truth, finds_entities(self.task) and not is_plain, self.suffixes
        )


class Tagging(TaskKind):
    """An example's answer is its words and their tags."""

    heads = ("tags",)
    usual_ending = ".conll"
    _trained: ColumnOptions | None = None
    """The training file's columns and tags' names, once it is read."""

    def read_training(self) -> tuple[FinetuneConfig, Labelled]:
        read = read_tagged(self.train_file(), self.options.layout)
        self._trained = found = read.layout
        entities = self.options.layout.entities
        if entities is None and self.options.data_version > 1:
            entities = marks_entities(list(chain.from_iterable(read.tags)))
        task = FinetuneConfig(
            "tags",
            "tags",
            USUAL_LENGTH,
            read.tag_set(),
            text_columns=tuple(found.text_columns),
            label_columns=tuple(found.label_columns),
            entities=entities,
        )
        unit = "whole entities" if finds_entities(task) else "single words"
        say(f"The {len(task.labels):,} tags are scored as {unit}.")
        return task, _labelled(read)

    def read(self, path: File, task: FinetuneConfig) -> Labelled:
        trained = self._trained or ColumnOptions(task.text_columns, task.label_columns)
        read, known = read_tagged(path, self.options.layout, trained), set(task.labels)
        read = read.spelt_as(task.labels)
        if unseen := [tag for tag in chain.from_iterable(read.tags) if tag not in known]:
            warn(
                f"{read.name} has tags that the model lacks, such as {shown(unseen[0])}. Words "
                f"with those count as wrong: {len(unseen):,} in all."
            )
        return _labelled(read)

    def encode(self, examples: Labelled, task: FinetuneConfig) -> EncodedSentences:
        (words, tags), vocabulary = zip(*examples.answers, strict=True), self.model.vocabulary
        windows = WordWindows.of(tokenize_inputs(words, vocabulary), task.seq_len, vocabulary)
        ids = {tag: index for index, tag in enumerate(task.labels)}
        classes = [ids.get(tag, NO_TARGET) for tag in chain.from_iterable(tags)]
        # A resumed run must score as it began, or its best epoch would be a matter of chance.
        suffixes = self.options.data_version > 1
        return EncodedSentences(windows, windows.labelled(classes), task, tags, suffixes)

    def fingerprint(self, parts: Sequence[Labelled]) -> str:
        return fingerprint_of([tags for part in parts for _, tags in part.answers])


def _labelled(read: Tagged) -> Labelled:
    texts: list[tuple[str, ...]] = [(" ".join(words),) for words in read.words]
    return Labelled(read.name, texts, list(zip(read.words, read.tags, strict=True)))
