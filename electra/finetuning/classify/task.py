"""A class, several labels or a score for a text: the head, the windows and the scores."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress
from typing import Any

import numpy as np

from electra.config.plan import FinetuneConfig
from electra.data.examples import Examples, TextWindows, tokenize_inputs
from electra.finetuning.classify.files import read_scored_file, read_training_file
from electra.finetuning.kind import Labelled, Scored, TaskKind, class_report, class_scores, score
from electra.finetuning.tables import ColumnOptions, File
from electra.finetuning.task import (
    BEFORE_HEAD_STREAM,
    WITHIN_HEAD_STREAM,
    FinetuneTask,
    Head,
    Outputs,
    cross_entropy,
    label_names,
    label_order,
    stored_labels,
)
from electra.hub.pretrained import Pretrained
from electra.hub.runner import Runner, States
from electra.model import layout
from electra.model.encoder import Encoder
from electra.model.init import Arrays
from electra.model.probabilities import sigmoid
from electra.runtime.loading import tf

HEADS = ("labels", "multi_label")
FIXED_LENGTH = 128
"""Data of version 1 is cut to this length."""
MULTI_LABEL = "multi_label_classification"
"""This is a `problem_type` in Transformers."""
POOLED = "BertForSequenceClassification"
FARTHEST_HEAD = 10.0
"""A head whose weights move a score by more standard deviations was trained in other units."""


class ClassificationHead(Head):
    """Two dense layers read [CLS]. ELECTRA has a GELU between them, and BERT's pooler a tanh."""

    architecture = "ElectraForSequenceClassification"

    @staticmethod
    def shapes(width: int, config: FinetuneConfig) -> layout.Shapes:
        """Where there are no labels, one output gives a score."""
        (dense, output), count = _layers(config.pooler), len(config.labels) or 1
        return layout.dense_shapes(dense, width, width) | layout.dense_shapes(output, width, count)

    @staticmethod
    def output_weights(config: FinetuneConfig) -> tuple[str, str]:
        _, output = _layers(config.pooler)
        return f"{output}.weight", f"{output}.bias"

    @classmethod
    def found_in(cls, model: Pretrained) -> FinetuneConfig | None:
        pooler = model.is_a(POOLED)
        labels = stored_labels(model, f"{_layers(pooler)[1]}.bias")
        several = model.config.get("problem_type") == MULTI_LABEL
        labels = labels if several or len(labels) > 1 else ()
        task = FinetuneConfig("custom", HEADS[several], model.max_length, labels, pooler=pooler)
        return task if model.has(cls.shapes(model.network.width, task)) else None

    def losses(self) -> tf.Tensor:
        logits, targets = self.predictions(), self.batch.targets[..., 0]
        if self.config.labels:
            return cross_entropy(logits, tf.cast(targets, tf.int32))
        return tf.square(logits[..., 0] - targets)

    def predictions(self) -> tf.Tensor:
        states = self.states_at(self.batch.cls_positions)
        logits = _logits(self.encoder, states, self.batch.keys, self.config.pooler)
        return tf.reshape(logits, [self.rows, self.slots, -1])

    @classmethod
    def run(cls, runner: Runner, config: FinetuneConfig, examples: Examples) -> np.ndarray:
        head = States(head=_pooled_logits if config.pooler else _logits)
        found = {number: own[0].copy() for number, own in runner.by_token(head, examples)}
        return np.array([found[number] for number in range(examples.size)])

    @classmethod
    def inherited(
        cls, config: FinetuneConfig, theirs: FinetuneConfig, weights: Arrays
    ) -> Arrays | None:
        if config.labels or theirs.labels:
            return super().inherited(config, theirs, weights)
        matrix, bias = cls.output_weights(config)
        mean, scale = config.target_mean, config.target_scale
        last = {matrix: weights[matrix] / scale, bias: (weights[bias] - mean) / scale}
        return weights | last if max(abs(x).max() for x in last.values()) < FARTHEST_HEAD else None

    @classmethod
    def exported(cls, config: FinetuneConfig, weights: Arrays) -> tuple[FinetuneConfig, Arrays]:
        """The last layer takes over the targets' units, so that Transformers answers in them."""
        mean, scale = config.target_mean, config.target_scale
        matrix, bias = cls.output_weights(config)
        last = {matrix: weights[matrix] * scale, bias: weights[bias] * scale + mean}
        return replace(config, target_mean=0.0, target_scale=1.0), weights | last

    @staticmethod
    def plain_outputs(encoder: Encoder, config: FinetuneConfig, states: tf.Tensor) -> Outputs:
        return {"logits": _logits(encoder, states[:, 0], pooler=config.pooler)}

    @staticmethod
    def export_config(config: FinetuneConfig) -> dict[str, Any]:
        kind = "single_label_classification" if config.labels else "regression"
        own = {"problem_type": MULTI_LABEL if config.head == "multi_label" else kind}
        as_bert = {"architectures": [POOLED], "model_type": "bert"} if config.pooler else {}
        return label_names(config.labels or ("score",)) | own | as_bert


class MultiLabelHead(ClassificationHead):
    """An example's targets are the ids of its labels, padded with -1."""

    def losses(self) -> tf.Tensor:
        ids = tf.cast(self.batch.targets, tf.int32)
        truth = tf.reduce_max(tf.one_hot(ids, len(self.config.labels)), axis=2)
        errors = tf.nn.sigmoid_cross_entropy_with_logits(truth, self.predictions())
        return tf.reduce_mean(errors, axis=2)

    @classmethod
    def starting_values(cls, config: FinetuneConfig, train: Examples) -> dict[str, np.ndarray]:
        """Each bias is its label's log-odds, or the encoder would have to learn their rarity."""
        ids = train.targets[train.targets >= 0].astype(int)
        counts = np.bincount(ids, minlength=len(config.labels))
        odds = (counts + 1) / (np.maximum(train.size - counts, 0) + 1)
        return {cls.output_weights(config)[1]: np.log(odds).astype(np.float32)}

    @staticmethod
    def identity(config: FinetuneConfig) -> dict[str, Any]:
        return {"--threshold": config.threshold}


class Classification(FinetuneTask):
    head = ClassificationHead


class MultiLabelClassification(FinetuneTask):
    head = MultiLabelHead


def _layers(pooler: bool) -> tuple[str, str]:
    return (
        ("electra.pooler.dense", "classifier")
        if pooler
        else ("classifier.dense", "classifier.out_proj")
    )


def _logits(
    encoder: Encoder, states: tf.Tensor, keys: tf.Tensor = None, pooler: bool = False
) -> tf.Tensor:
    dense, output = _layers(pooler)
    if pooler:
        hidden = encoder.ops.tanh(encoder.dense(dense, states))
    else:
        hidden = encoder.dense_gelu(dense, encoder.dropped(states, keys, BEFORE_HEAD_STREAM))
    hidden = encoder.dropped(hidden, keys, WITHIN_HEAD_STREAM)
    # A score in the user's units may be too large for 16 bits.
    return replace(encoder, dtype="float32").dense(output, hidden)


_pooled_logits = partial(_logits, pooler=True)


def pooled(task: FinetuneConfig, windows: TextWindows, outputs: np.ndarray) -> np.ndarray:
    """For each input, its logits or its score in the targets' units, from those of its windows.

    What gives a text its label often stands in one window. So the surest window decides a class,
    and a text has each label that any window has. A score is the mean of the windows' scores.
    """
    from scipy.special import log_softmax

    own = windows.by_input(outputs)
    if not task.labels:
        means = np.array([each.mean(axis=0) for each in own], np.float64)
        return means * task.target_scale + task.target_mean
    if task.head == "multi_label":
        return np.array([each.max(axis=0) for each in own])
    certainty = windows.by_input(log_softmax(outputs.astype(np.float64), axis=1).max(axis=1))
    return np.array([each[sure.argmax()] for each, sure in zip(own, certainty, strict=True)])


def label_probabilities(logits: np.ndarray) -> np.ndarray:
    """Each label is judged by itself where a text may have several."""
    return sigmoid(logits.astype(np.float64))


@dataclass(frozen=True)
class EncodedTexts:
    task: FinetuneConfig
    windows: TextWindows
    targets: np.ndarray
    metrics: Sequence[str]

    @cached_property
    def examples(self) -> Examples:
        return self.windows.labelled(
            (self.targets - self.task.target_mean) / self.task.target_scale
        )

    def score(self, outputs: np.ndarray) -> Scored:
        labels, outputs = self.task.labels, pooled(self.task, self.windows, outputs)
        if self.task.head == "multi_label":
            return self._score_several(outputs)
        chosen = outputs.argmax(axis=1) if labels else outputs[:, 0]
        scores = {metric: score(metric, chosen, self.targets) for metric in self.metrics}
        if not labels:
            return Scored(scores, chosen.tolist())
        said, truth = ([labels[n] for n in each] for each in (chosen, self.targets))
        by_class = class_scores(dict(enumerate(said)), dict(enumerate(truth)))
        return Scored(scores, said, class_report(by_class, said, truth))

    def _score_several(self, logits: np.ndarray) -> Scored:
        labels, holds = self.task.labels, label_probabilities(logits) >= self.task.threshold
        said = [list(compress(labels, row)) for row in holds.tolist()]
        truth = [[labels[n] for n in row if n >= 0] for row in self.targets.tolist()]
        found = class_scores(
            *({(n, x): x for n, own in enumerate(side) for x in own} for side in (said, truth))
        )
        exact = sum(set(a) == set(b) for a, b in zip(said, truth, strict=True))
        scores = {"micro_f1": found.micro["f1"], "macro_f1": found.macro_f1}
        return Scored(scores | {"accuracy": 100 * exact / len(truth)}, said, class_report(found))


class Classify(TaskKind):
    heads = HEADS
    _trained: ColumnOptions | None = None
    """The training file's columns and labels' names, once it is read."""

    def read_training(self) -> tuple[FinetuneConfig, Labelled]:
        read = read_training_file(self.train_file(), self.options.layout)
        self._trained = found = read.layout
        task = FinetuneConfig(
            "custom",
            HEADS[bool(found.multi_label)],
            self.usual_length,
            read.labels,
            pairs=len(found.text_columns) == 2,
            text_columns=tuple(found.text_columns),
            label_columns=tuple(found.label_columns),
        )
        return task, read.examples

    def read(self, path: File, task: FinetuneConfig) -> Labelled:
        several = task.head == "multi_label"
        stored = ColumnOptions(task.text_columns, task.label_columns, multi_label=several)
        return read_scored_file(path, task.labels, self.options.layout, self._trained or stored)

    def encode(self, examples: Labelled, task: FinetuneConfig) -> EncodedTexts:
        vocabulary, first_only = self.model.vocabulary, self.options.data_version == 1
        inputs = tokenize_inputs(examples.texts, vocabulary)
        windows = TextWindows.of(inputs, task.seq_len, vocabulary, first_only)
        return EncodedTexts(task, windows, np.array(examples.answers), self.metrics(task))

    @property
    def usual_length(self) -> int:
        """This is only a limit. The sequences are as long as the longest example."""
        return self.model.network.max_positions if self.options.data_version > 1 else FIXED_LENGTH

    def metrics(self, task: FinetuneConfig) -> Sequence[str]:
        return ("accuracy", "macro_f1") if task.labels else ("pearson", "spearman")

    def strata(self, examples: Labelled, task: FinetuneConfig) -> list[int] | None:
        return examples.answers if task.labels and task.head == "labels" else None

    def fitted(self, task: FinetuneConfig, train: Labelled) -> FinetuneConfig:
        if self.options.data_version == 1:
            return task
        theirs = self.model.is_a(POOLED) and ClassificationHead.found_in(self.model)
        if theirs and theirs.head == task.head:
            task = replace(task, pooler=label_order(task.labels, theirs.labels) is not None)
        if task.labels or self.convention:
            return task
        mean, scale = float(np.mean(train.answers)), float(np.std(train.answers))
        return replace(task, target_mean=mean, target_scale=scale or 1.0)
