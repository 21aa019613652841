"""From the options of `electra finetune` to a task, and its training and evaluation sets."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from data_prep.common.errors import UserError
from electra.config.plan import FinetuneConfig, QAConfig
from electra.data.examples import Examples
from electra.downstream.eval_sets import (
    QuestionEvalSet,
    SentenceEvalSet,
    read_sentences,
    read_windows,
)
from electra.downstream.start import QUESTION_LENGTH
from electra.hub.pretrained import Pretrained
from electra.task_files import glue
from electra.task_files.questions import read_questions
from electra.task_files.sentences import (
    SentenceTask,
    label_ids,
    read_glue,
    read_glue_scored,
    read_own,
    read_scored,
)
from electra.tasks.finetuning.evaluator import EvalSet
from electra.tasks.finetuning.task import TASK_KEY
from electra.tasks.registry import head_class
from electra.units import parse_count

SENTENCE_LENGTH = 128
SHORTEST_LENGTH = 16
SQUAD_EPOCHS = 2
LAYER_DECAY = 0.8
MOST_CANDIDATES = 100
HEADS_OF_KIND = {"glue": ("labels",), "squad": ("span", "joint_span")}


@dataclass(frozen=True)
class TaskOptions:
    """Which files to read, and how. What is None is taken from the files, or from the model."""

    kind: Literal["glue", "squad"]
    data: Path | None = None
    train: Path | None = None
    dev: Path | None = None
    no_eval: bool = False
    seq_len: int | None = None
    layer_decay: float | None = None
    task: str | None = None
    """One of GLUE's."""
    text_columns: Sequence[str] = ()
    label_column: str | None = None
    regression: bool | None = None
    squad_version: str | None = None
    joint_head: bool = False
    answering: Mapping[str, Any] = field(default_factory=dict)
    """Fields of `QAConfig`."""


@dataclass(frozen=True)
class FinetuneData:
    task: FinetuneConfig
    source: Path
    train: Examples
    eval_set: EvalSet | None
    epochs: int
    """The task's custom."""

    def identity(self) -> dict[str, Any]:
        """What a resume must repeat."""
        task = self.task
        return {
            "training examples": self.train.fingerprint,
            "--seq-len": task.seq_len,
            "development examples": self.eval_set.examples.fingerprint if self.eval_set else "none",
            **{"head": task.head, "labels": list(task.labels), "layer_decay": task.layer_decay},
            **head_class(task.head).identity(task),
        }


def read_eval_set(
    options: TaskOptions, model: Pretrained, own: FinetuneConfig
) -> tuple[FinetuneConfig, EvalSet]:
    """Only the development set, for a model that has learnt the task `own`."""
    if own.head not in HEADS_OF_KIND[options.kind]:
        other = "glue" if options.kind == "squad" else "squad"
        raise UserError(f"{model.name} has another head. Score it with `electra finetune {other}`.")
    task, dev = with_options(own, options, model), dev_file(options)
    if options.kind == "glue":
        read = _sentences_for(task, options, dev)
        return task, SentenceEvalSet.of(read.dev, read.metrics, task, model.vocabulary)
    if not dev:
        raise _no_file(options, "dev")
    questions = read_questions(dev)
    if TASK_KEY not in model.config and not options.squad_version:
        may_abstain = not all(each.answers for each in questions)
        task = replace(task, answering=replace(task.answering, may_abstain=may_abstain))
    return task, QuestionEvalSet.of(questions, dev, task, model.vocabulary)


def _sentences_for(task: FinetuneConfig, options: TaskOptions, dev: Path | None) -> SentenceTask:
    """The development sets, with the ids that a model's own labels have."""
    if not options.task:
        if not dev:
            raise _no_file(options, "dev")
        return read_scored(dev, task.labels, options.text_columns, options.label_column)
    _check_no_columns(options)
    if not (read := read_glue_scored(options.task, options.data, options.dev)):
        raise _no_file(options, "dev")
    ids = label_ids(task.labels)
    order = [ids.get(name, ids.get(str(index))) for index, name in enumerate(read.labels)]
    if None in order or len(order) != len(task.labels):
        theirs, ours = (", ".join(each.labels) or "scores" for each in (task, read))
        raise UserError(f"The model gives {theirs}, but {read.name} has {ours}. Check --task.")
    if order == list(range(len(order))):
        return read
    renumbered = {n: replace(s, targets=np.array(order)[s.targets]) for n, s in read.dev.items()}
    # That score is of class 1, which is now another.
    return replace(read, dev=renumbered, metrics=tuple(m for m in read.metrics if m != "f1"))


def read_finetune_data(options: TaskOptions, model: Pretrained) -> FinetuneData:
    return (_question_data if options.kind == "squad" else _sentence_data)(options, model)


def _sentence_task(options: TaskOptions) -> SentenceTask:
    if options.task:
        _check_no_columns(options)
        return read_glue(options.task, options.data, options.train, options.dev)
    train, dev = find_file(options, options.train, "train"), dev_file(options)
    if not train:
        raise _no_file(options, "train")
    return read_own(train, dev, options.text_columns, options.label_column, options.regression)


def _check_no_columns(options: TaskOptions) -> None:
    if options.text_columns or options.label_column or options.regression is not None:
        raise UserError("A task of GLUE has its own columns. To choose them, leave out --task.")


def dev_file(options: TaskOptions) -> Path | None:
    return find_file(options, options.dev, "dev", "validation")


def find_file(options: TaskOptions, given: Path | None, *stems: str) -> Path | None:
    """The file that was named, else the one that has a customary name in --data."""
    if given or not options.data:
        return given
    if not options.data.is_dir():
        raise UserError(
            f"--data {options.data} is not a folder. Name a file with --train or --dev."
        )
    if options.kind != "squad":
        return glue.find_file(options.data, *stems)
    versions = [options.squad_version] if options.squad_version else ["1.1", "2.0"]
    return glue.find_file(options.data, *(f"{stems[0]}-v{each}" for each in versions), *stems)


def with_options(task: FinetuneConfig, options: TaskOptions, model: Pretrained) -> FinetuneConfig:
    """`task`, with the length and the way of answering that the user asked for."""
    longest = model.network.max_positions
    seq_len = options.seq_len or min(task.seq_len, longest)
    if not SHORTEST_LENGTH <= seq_len <= longest:
        raise UserError(
            f"--seq-len cannot be {seq_len}. {model.name} takes {SHORTEST_LENGTH} to {longest}."
        )
    given = dict(options.answering)
    if options.squad_version:
        given["may_abstain"] = options.squad_version == "2.0"
    return replace(task, seq_len=seq_len, answering=replace(task.answering, **given))


def _sentence_data(options: TaskOptions, model: Pretrained) -> FinetuneData:
    read, vocabulary = _sentence_task(options), model.vocabulary
    pairs = len(read.train.texts[0]) == 2
    task = FinetuneConfig(
        read.name, "labels", SENTENCE_LENGTH, read.labels, pairs, layer_decay=_decay(options)
    )
    task = with_options(task, options, model)
    train = read_sentences(read.train, task, vocabulary)
    is_scored = read.dev and not options.no_eval
    eval_set = SentenceEvalSet.of(read.dev, read.metrics, task, vocabulary) if is_scored else None
    return FinetuneData(task, read.train.path, train, eval_set, read.epochs)


def _question_data(options: TaskOptions, model: Pretrained) -> FinetuneData:
    path, dev = (
        find_file(options, options.train, "train"),
        None if options.no_eval else dev_file(options),
    )
    if not path:
        raise _no_file(options, "train")
    questions, eval_set = read_questions(path), None
    unanswerable = sum(not each.answers for each in questions)
    if unanswerable and options.squad_version == "1.1":
        raise UserError(
            f"{path} has {unanswerable:,} questions with no answer, which SQuAD 1.1 does not "
            "allow. Ask for version 2.0."
        )
    task = FinetuneConfig(
        "squad",
        "joint_span" if options.joint_head else "span",
        QUESTION_LENGTH,
        answering=QAConfig(may_abstain=unanswerable > 0),
        layer_decay=_decay(options),
    )
    task = with_options(task, options, model)
    if dev:
        eval_set = QuestionEvalSet.of(read_questions(dev), dev, task, model.vocabulary)
    train = read_windows(questions, path, task, model.vocabulary).examples
    return FinetuneData(task, path, train, eval_set, SQUAD_EPOCHS)


def _decay(options: TaskOptions) -> float:
    decay = options.layer_decay or LAYER_DECAY
    if decay > 1:
        raise UserError(f"--layer-decay cannot be {decay:g}. Give at most 1, which is no decay.")
    return decay


def parse_answering(key: str, text: str) -> float:
    flag = f"--{key.replace('_', '-')}"
    if key == "null_threshold":
        with suppress(ValueError):
            if math.isfinite(float(text)):
                return float(text)
        raise UserError(f"{flag} cannot be {text!r}. Give a number, such as -2.5.")
    count = parse_count(text, flag)
    if key in ("n_best", "beam") and count > MOST_CANDIDATES:
        raise UserError(f"{flag} cannot be {count:,}. Give at most {MOST_CANDIDATES}.")
    return count


def _no_file(options: TaskOptions, stem: str) -> UserError:
    usual = (
        f"{stem}-v{options.squad_version or '1.1'}.json"
        if options.kind == "squad"
        else f"{stem}.csv"
    )
    where = f"There is no {usual} or its like in {options.data}. " if options.data else ""
    return UserError(f"{where}Name the examples with --{stem} FILE, or their folder with --data.")
