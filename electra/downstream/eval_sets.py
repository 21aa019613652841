"""A task's files as examples: those to train on, and those to be scored on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from data_prep.common.console import warn
from data_prep.vocab import Vocabulary
from electra.config.plan import FinetuneConfig
from electra.data.examples import Examples, sentence_examples
from electra.downstream.metrics import METRICS, squad_scores
from electra.downstream.windows import Windows
from electra.task_files.questions import Question
from electra.task_files.sentences import Sentences
from electra.tasks.finetuning.evaluator import EvalResult


@dataclass(frozen=True)
class SentenceEvalSet:
    examples: Examples
    labels: tuple[str, ...]
    metrics: tuple[str, ...]
    sets: Mapping[str, Sentences]

    @classmethod
    def of(
        cls,
        sets: Mapping[str, Sentences],
        metrics: tuple[str, ...],
        task: FinetuneConfig,
        vocabulary: Vocabulary,
    ) -> "SentenceEvalSet":
        parts = [read_sentences(each, task, vocabulary) for each in sets.values()]
        joined = Examples._make(map(np.concatenate, zip(*parts, strict=True)))
        return cls(joined, task.labels, metrics, sets)

    def compute_metrics(self, outputs: np.ndarray) -> EvalResult:
        said = outputs.argmax(axis=1) if self.labels else outputs[:, 0]
        ends = np.cumsum([len(each.texts) for each in self.sets.values()])
        scores, predictions = {}, {}
        for (name, truth), own in zip(self.sets.items(), np.split(said, ends[:-1]), strict=True):
            for metric in self.metrics:
                scores[f"{name}_{metric}".lstrip("_")] = METRICS[metric](own, truth.targets)
            named = np.array(self.labels)[own] if self.labels else own
            predictions[name or "dev"] = named.tolist()
        return EvalResult(scores, {"predictions.json": predictions})


@dataclass(frozen=True)
class QuestionEvalSet:
    windows: Windows

    @classmethod
    def of(
        cls, questions: Sequence[Question], path: Path, task: FinetuneConfig, vocabulary: Vocabulary
    ) -> "QuestionEvalSet":
        if not task.answering.may_abstain and not all(each.answers for each in questions):
            warn(
                f"{path} has questions with no answer, but this model answers every one. Train it "
                "on such questions, or give --squad-version 2.0."
            )
        return cls(read_windows(questions, path, task, vocabulary))

    @property
    def examples(self) -> Examples:
        return self.windows.examples

    def compute_metrics(self, outputs: np.ndarray) -> EvalResult:
        questions = self.windows.questions
        replies = dict(zip((q.id for q in questions), self.windows.replies(outputs), strict=True))
        answers = {name: reply.answer.text for name, reply in replies.items()}
        n_best = {name: [c._asdict() for c in reply.n_best] for name, reply in replies.items()}
        files = {"predictions.json": answers, "nbest_predictions.json": n_best}
        return EvalResult(squad_scores(questions, answers), files)  # type: ignore[arg-type]


def read_sentences(sentences: Sentences, task: FinetuneConfig, vocabulary: Vocabulary) -> Examples:
    examples, cut = sentence_examples(sentences.texts, sentences.targets, vocabulary, task.seq_len)
    if cut:
        warn(
            f"{cut:,} of the {examples.size:,} examples in {sentences.path} are cut to "
            f"{task.seq_len} tokens. --seq-len sets that length."
        )
    return examples


def read_windows(
    questions: Sequence[Question], path: Path, task: FinetuneConfig, vocabulary: Vocabulary
) -> Windows:
    windows = Windows.of(questions, task, vocabulary)
    among = f"of the {len(questions):,} questions in {path}"
    if windows.cut_questions:
        warn(
            f"{windows.cut_questions:,} {among} lose their ends. A question has at most "
            "--max-query-length tokens, and half of --seq-len."
        )
    if windows.unreachable_answers:
        warn(
            f"{windows.unreachable_answers:,} {among} have an answer that no window holds whole. "
            "Raise --seq-len, or lower --doc-stride."
        )
    return windows
