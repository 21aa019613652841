"""The span of a passage that answers a question: the heads, the windows, and SQuAD's scores."""

from __future__ import annotations

import functools
import re
import string
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from data_prep.common.console import warn
from data_prep.common.errors import UserError
from data_prep.manifest import fingerprint_of
from data_prep.tokenization.tokenizer import Located
from data_prep.tokenization.vocabulary import Vocabulary
from data_prep.tokenization.words import UNSPACED_LETTER
from electra.config.plan import FinetuneConfig, QAConfig
from electra.data.examples import Examples, locating_tokenizer, tokenize
from electra.data.packing import Packed
from electra.finetuning.kind import PREDICTIONS, Labelled, Scored, TaskKind
from electra.finetuning.squad.files import Question, read_questions
from electra.finetuning.squad.spans import best_spans
from electra.finetuning.tables import File
from electra.finetuning.task import (
    TASK_KEY,
    FinetuneTask,
    Head,
    Outputs,
    cross_entropy,
    token_logits,
)
from electra.hub.pretrained import Pretrained
from electra.hub.runner import Runner, States
from electra.model.encoder import Encoder
from electra.model.layout import Shapes, dense_shapes, norm_shapes
from electra.model.probabilities import sigmoid, softmax
from electra.runtime.loading import tf

USUAL_LENGTH = 384
RULED_OUT = -1e9
NO_ANSWER_WEIGHT = 0.5


class SpanHead(Head):
    """A start and an end logit for each token."""

    architecture = "ElectraForQuestionAnswering"

    @staticmethod
    def shapes(width: int, config: FinetuneConfig) -> Shapes:
        return dense_shapes("qa_outputs", width, 2)

    @classmethod
    def found_in(cls, model: Pretrained) -> FinetuneConfig | None:
        task = FinetuneConfig("squad", "span", USUAL_LENGTH)
        return task if model.has(SpanHead.shapes(model.network.width, task)) else None

    @staticmethod
    def plain_outputs(encoder: Encoder, config: FinetuneConfig, states: tf.Tensor) -> Outputs:
        starts, ends = tf.unstack(token_logits(encoder, "qa_outputs", states), axis=2)
        return {"start_logits": starts, "end_logits": ends}

    @staticmethod
    def identity(config: FinetuneConfig) -> dict[str, Any]:
        return asdict(config.answering)

    def __init__(self, encoder: Encoder, config: FinetuneConfig, batch: Packed) -> None:
        super().__init__(encoder, config, batch)
        self.own = batch.example_ids[:, None] == tf.range(1, self.slots + 1)[:, None]
        """This marks each example's tokens. It and `in_passage` are `[rows, slots, length]`."""
        is_last = batch.example_ids != tf.pad(batch.example_ids[:, 1:], [(0, 0), (0, 1)])
        self.in_passage = self.own & ((batch.token_type_ids > 0) & ~is_last)[:, None]
        self.answers = tf.unstack(
            tf.cast(batch.targets, tf.int32) + batch.cls_positions[..., None], axis=2
        )

    def losses(self) -> tf.Tensor:
        pairs = zip(self._logits(), self.answers, strict=True)
        return sum(cross_entropy(_only(self.own, logits), place) for logits, place in pairs) / 2

    def predictions(self) -> tf.Tensor:
        """From each example's [CLS] on, a token's start logit and then its end logit."""
        by_token = tf.stack(self._logits(), -1)[:, 0]
        return self.from_each_cls(by_token, self.config.seq_len)

    @classmethod
    def run(cls, runner: Runner, config: FinetuneConfig, examples: Examples) -> np.ndarray:
        found = np.zeros((examples.size, examples.lengths.max(), 2), np.float32)
        for number, logits in runner.by_token(States(head=_span_logits), examples):
            found[number, : len(logits)] = logits
        return found.reshape(examples.size, -1)

    def token_scores(self, name: str, hidden: tf.Tensor) -> list[tf.Tensor]:
        """Each output of that dense layer, as `[rows, 1, length]`."""
        scores = tf.cast(self.encoder.dense(name, hidden), tf.float32)
        shape = [self.rows, 1, self.length, scores.shape[-1]]
        return tf.unstack(tf.reshape(scores, shape), axis=3)

    def _logits(self) -> list[tf.Tensor]:
        return self.token_scores("qa_outputs", self.hidden)


class JointSpanHead(SpanHead):
    """NVIDIA's head, after XLNet's: the end depends on the start, and no answer has a logit."""

    architecture = "ElectraModel"  # Transformers has no class with this head.

    @staticmethod
    def shapes(width: int, config: FinetuneConfig) -> Shapes:
        return {
            **dense_shapes("joint_head.start", width, 1),
            **dense_shapes("joint_head.end.dense", 2 * width, width),
            **norm_shapes("joint_head.end.LayerNorm", width),
            **dense_shapes("joint_head.end.out_proj", width, 1),
            **dense_shapes("joint_head.no_answer.dense", 2 * width, width),
            **dense_shapes("joint_head.no_answer.out_proj", width, 1),
        }

    @staticmethod
    def plain_outputs(encoder: Encoder, config: FinetuneConfig, states: tf.Tensor) -> Outputs:
        return {}

    def losses(self) -> tf.Tensor:
        first, last = self.answers
        starts = self._starts()
        span = cross_entropy(starts, first) + cross_entropy(self._ends_after(first), last)
        is_empty = tf.cast(first == self.batch.cls_positions, tf.float32)
        no_answer = tf.nn.sigmoid_cross_entropy_with_logits(is_empty, self._no_answer(starts))
        return span / 2 + NO_ANSWER_WEIGHT * self.config.answering.may_abstain * no_answer

    def predictions(self) -> tf.Tensor:
        """A token has its score as a start, the no-answer logit, and one as each start's end."""
        starts, beam = self._starts(), self.config.answering.beam
        # A sequence may be shorter than the beam.
        padding = [(0, 0), (0, 0), (0, beam)]
        padded = tf.pad(_only(self.in_passage, starts), padding, constant_values=RULED_OUT)
        places = tf.minimum(tf.math.top_k(padded, beam).indices, self.length - 1)
        ends = map(self._ends_after, tf.unstack(places, beam, axis=2))
        no_answer = tf.broadcast_to(self._no_answer(starts)[..., None], tf.shape(starts))
        scores = tf.stack([starts, no_answer, *ends], -1)
        by_token = tf.reduce_sum(tf.where(self.own[..., None], scores, 0.0), axis=1)
        return self.from_each_cls(by_token, self.config.seq_len)

    @classmethod
    def run(cls, runner: Runner, config: FinetuneConfig, examples: Examples) -> np.ndarray:
        """Its ends depend on its starts, so it is traced whole, as a `Head` is by default."""
        return super(SpanHead, cls).run(runner, config, examples)

    def _starts(self) -> tf.Tensor:
        return self._log_probs("joint_head.start", self.hidden)

    def _ends_after(self, starts: tf.Tensor) -> tf.Tensor:
        each_tokens = tf.gather(starts, tf.maximum(self.batch.example_ids - 1, 0), batch_dims=1)
        joined = tf.concat([self.hidden, self.states_at(each_tokens)], axis=1)
        hidden = tf.tanh(self.encoder.dense("joint_head.end.dense", joined))
        hidden = self.encoder.norm("joint_head.end.LayerNorm", hidden)
        return self._log_probs("joint_head.end.out_proj", hidden)

    def _no_answer(self, starts: tf.Tensor) -> tf.Tensor:
        by_row = tf.reshape(self.hidden, [self.rows, self.length, -1])
        expected = tf.matmul(tf.cast(tf.exp(starts), by_row.dtype), by_row)
        expected = tf.reshape(expected, [self.rows * self.slots, -1])
        joined = tf.concat([expected, self.states_at(self.batch.cls_positions)], axis=1)
        hidden = tf.tanh(self.encoder.dense("joint_head.no_answer.dense", joined))
        logits = self.encoder.dense("joint_head.no_answer.out_proj", hidden)
        return tf.reshape(tf.cast(logits, tf.float32), [self.rows, self.slots])

    def _log_probs(self, name: str, hidden: tf.Tensor) -> tf.Tensor:
        allowed = self.in_passage | (self.own & (self.batch.positions == 0)[:, None])
        return tf.nn.log_softmax(_only(allowed, self.token_scores(name, hidden)[0]))


class QuestionAnswering(FinetuneTask):
    head = SpanHead


class JointQuestionAnswering(FinetuneTask):
    head = JointSpanHead


def _span_logits(encoder: Encoder, hidden: tf.Tensor) -> tf.Tensor:
    return encoder.dense("qa_outputs", hidden)


def _only(allowed: tf.Tensor, scores: tf.Tensor) -> tf.Tensor:
    return tf.where(allowed, scores, RULED_OUT)


HEADS = ("span", "joint_span")
CONTROL_TOKENS = 3
UNSPACED_SHARE = 0.2
# The official scores ignore only ASCII punctuation and English articles.
_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(?:an?|the)\b")


class Candidate(NamedTuple):
    text: str
    start: int | None
    """It counts the passage's characters, and is None for the empty answer."""
    score: float
    probability: float


class Reply(NamedTuple):
    answer: Candidate
    n_best: list[Candidate]
    no_answer_score: float
    """The answer is empty where this is over the threshold, if the model may abstain."""


class _Window(NamedTuple):
    question: int
    passage: Located
    shift: int
    """Adding this to a position in the example gives a token of the passage."""


@dataclass(frozen=True)
class Windows:
    task: FinetuneConfig
    questions: Sequence[Question]
    examples: Examples
    cut_questions: int
    """So many questions were too long, and lost their ends."""
    unreachable_answers: int
    """So many answers lie whole in no window."""
    _windows: list[_Window]

    @classmethod
    def of(
        cls, questions: Sequence[Question], task: FinetuneConfig, vocabulary: Vocabulary
    ) -> Windows:
        locate = functools.cache(locating_tokenizer(vocabulary))
        longest_query = min(task.answering.max_query_length, task.seq_len // 2)
        queries = tokenize([each.text for each in questions], vocabulary)
        windows, texts, targets, unreachable = [], [], [], 0
        for number, (question, whole_query) in enumerate(zip(questions, queries, strict=True)):
            query, passage = whole_query[:longest_query], locate(question.context)
            room = task.seq_len - CONTROL_TOKENS - len(query)
            first, last = _answer_tokens(question, passage)
            reached = not question.answers
            for start in _window_starts(len(passage.ids), room, task):
                shift, holds = start - len(query) - 2, start <= first <= last < start + room
                windows.append(_Window(number, passage, shift))
                texts.append([query, passage.ids[start : start + room]])
                # A window without the answer points at its [CLS].
                targets.append((first - shift, last - shift) if holds else (0, 0))
                reached |= holds
            unreachable += not reached
        examples = Examples.of(texts, np.array(targets), vocabulary)
        cut = sum(len(query) > longest_query for query in queries)
        return cls(task, questions, examples, cut, unreachable, windows)

    def score(self, outputs: np.ndarray) -> Scored:
        """The files have the forms that SQuAD's official script reads."""
        replies = dict(zip((q.id for q in self.questions), self.replies(outputs), strict=True))
        answers = {name: reply.answer.text for name, reply in replies.items()}
        n_best = {name: [c._asdict() for c in reply.n_best] for name, reply in replies.items()}
        odds = {name: reply.no_answer_score for name, reply in replies.items()}
        files = {PREDICTIONS: answers, "nbest_predictions.json": n_best, "null_odds.json": odds}
        return Scored(squad_scores(self.questions, answers), files=files)

    def replies(self, outputs: np.ndarray) -> list[Reply]:
        """Each question's reply, from the head's predictions for its windows."""
        spans: list[list[tuple[float, int, int]]] = [[] for _ in self.questions]
        nulls = np.full(len(self.questions), np.inf)
        positions = map(range, self.examples.first_lengths, self.examples.lengths - 1)
        for (number, passage, shift), row, own in zip(
            self._windows, outputs, positions, strict=True
        ):
            no_answer, best = best_spans(row, own, self.task)
            nulls[number] = min(nulls[number], no_answer)
            spans[number] += [
                (score, passage.starts[first + shift], passage.stops[last + shift])
                for score, first, last in best
            ]
        return list(map(self._reply, self.questions, spans, nulls.tolist()))

    def _reply(self, question: Question, spans: list[tuple[float, int, int]], null: float) -> Reply:
        settings = self.task.answering
        best: dict[str, tuple[int, float]] = {}
        for score, start, stop in sorted(spans, reverse=True):
            if len(best) < settings.n_best:
                best.setdefault(question.context[start:stop], (int(start), score))
        scores = np.array([score for _, score in best.values()])
        shares = softmax(scores).tolist()
        n_best = [Candidate(t, *best[t], share) for t, share in zip(best, shares, strict=True)]

        # The joint head has a logit of its own for this. The plain one weighs [CLS] as a span.
        margin = null - (n_best[0].score if n_best and self.task.head == "span" else 0.0)
        if not n_best or (settings.may_abstain and margin > settings.null_threshold):
            empty = Candidate("", None, null, float(sigmoid(margin)))
            return Reply(empty, [empty, *n_best], margin)
        return Reply(n_best[0], n_best, margin)


def _answer_tokens(question: Question, passage: Located) -> tuple[int, int]:
    if not question.answers:
        return -1, -1
    answer = question.answers[0]
    first = passage.stops.searchsorted(answer.start, "right")
    return int(first), int(passage.starts.searchsorted(answer.start + len(answer.text))) - 1


def _window_starts(tokens: int, room: int, task: FinetuneConfig) -> Iterator[int]:
    """The stride shrinks if it must, so that windows overlap by the length of an answer."""
    overlap = min(task.answering.max_answer_length, room // 2)
    stride = min(task.answering.doc_stride, room - overlap)
    yield from range(0, max(0, tokens - room) + stride, stride)


def squad_scores(questions: Sequence[Question], predictions: Mapping[str, str]) -> dict[str, float]:
    """An empty prediction says that there is no answer. A missing one is wrong."""
    scores = np.array([_best_scores(each, predictions.get(each.id)) for each in questions])
    answerable = np.array([bool(each.answers) for each in questions], bool)
    groups = {"": scores.reshape(-1, 2)}
    if not answerable.all():
        parts = {"has_answer_": scores[answerable], "no_answer_": scores[~answerable]}
        groups |= {prefix: part for prefix, part in parts.items() if len(part)}
    return {
        f"{prefix}{name}": float(100 * group[:, column].sum() / (len(group) or 1))
        for prefix, group in groups.items()
        for column, name in enumerate(("exact_match", "f1"))
    }


def _best_scores(question: Question, prediction: str | None) -> tuple[float, float]:
    if prediction is None:
        return 0.0, 0.0
    is_unspaced = _is_unspaced(question.context)
    said = _words(prediction, is_unspaced)
    accepted = [words for each in question.answers if (words := _words(each.text, is_unspaced))]
    if not accepted:
        return float(not said), float(not said)
    overlaps = (
        2 * (Counter(said) & Counter(words)).total() / (len(said) + len(words))
        for words in accepted
    )
    return float(said in accepted), max(overlaps)


def _is_unspaced(passage: str) -> bool:
    """An English passage that quotes a Chinese name keeps the official score."""
    return len(UNSPACED_LETTER.findall(passage)) > UNSPACED_SHARE * len(passage)


def _words(answer: str, is_unspaced: bool) -> list[str]:
    """As in MLQA and CMRC, a character of a script without spaces counts as a word."""
    if is_unspaced:
        bare = "".join(each for each in answer if unicodedata.category(each)[0] != "P")
        answer = UNSPACED_LETTER.sub(r" \g<0> ", bare)
    return _ARTICLES.sub(" ", answer.lower().translate(_PUNCTUATION)).split()


class Squad(TaskKind):
    """An example's texts are its question and its passage, and its answer is a `Question`."""

    heads = HEADS
    epochs = 2
    usual_ending = "-v1.1.json"
    convention = "SQuAD"
    kept_together = slice(1, None)

    def read_training(self) -> tuple[FinetuneConfig, Labelled]:
        read = self.read(self.train_file())
        unanswerable = sum(not each.answers for each in read.answers)
        if unanswerable and self.options.squad_version == "1.1":
            raise UserError(
                f"{read.name} has {unanswerable:,} questions with no answer, which SQuAD 1.1 does "
                "not allow. Ask for version 2.0."
            )
        head, answering = HEADS[self.options.joint_head], QAConfig(may_abstain=unanswerable > 0)
        return FinetuneConfig("squad", head, USUAL_LENGTH, answering=answering), read

    def read(self, path: File, task: FinetuneConfig | None = None) -> Labelled:
        questions = read_questions(path, self.options.layout.table)
        return Labelled(str(path), [(each.text, each.context) for each in questions], questions)

    def encode(self, examples: Labelled, task: FinetuneConfig) -> Windows:
        questions = examples.answers
        windows = Windows.of(questions, task, self.model.vocabulary)
        among = f"of the {len(questions):,} questions in {examples.name}"
        if not task.answering.may_abstain and not all(each.answers for each in questions):
            warn(
                f"{examples.name} has questions with no answer, but this model answers every one. "
                "Train it on such questions, or give --squad-version 2.0."
            )
        if windows.cut_questions:
            warn(
                f"{windows.cut_questions:,} {among} lose their ends. A question has at most "
                "--max-query-length tokens, and half of --seq-len."
            )
        if windows.unreachable_answers:
            warn(
                f"{windows.unreachable_answers:,} {among} have an answer that no window holds "
                "whole. Raise --seq-len, or lower --doc-stride."
            )
        return windows

    def for_scoring(self, task: FinetuneConfig, examples: Labelled) -> FinetuneConfig:
        """A model from Transformers does not say whether it may abstain."""
        if TASK_KEY in self.model.config or self.options.squad_version:
            return task
        may_abstain = not all(each.answers for each in examples.answers)
        return replace(task, answering=replace(task.answering, may_abstain=may_abstain))

    def fingerprint(self, parts: Sequence[Labelled]) -> str:
        return fingerprint_of([(each.id, each.text) for part in parts for each in part.answers])

    def in_folder(self, *stems: str) -> Path | None:
        versions = [self.options.squad_version] if self.options.squad_version else ["1.1", "2.0"]
        return super().in_folder(*(f"{stems[0]}-v{each}" for each in versions), *stems)
