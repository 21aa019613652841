"""From the options of `electra finetune` to a task, its training examples and its evaluation set."""

import math
from argparse import Namespace
from contextlib import suppress
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from data_prep.common.errors import UserError
from electra.config.plan import FinetuneConfig, QAConfig
from electra.data.examples import Examples
from electra.downstream.exams import (
    EvalSet,
    QuestionEvalSet,
    SentenceEvalSet,
    read_sentences,
    read_windows,
)
from electra.downstream.start import QUESTION_LENGTH
from electra.hub.export import TASK_KEY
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
from electra.units import parse_amount, parse_count

SENTENCE_LENGTH = 128
SHORTEST_LENGTH = 16
SQUAD_EPOCHS = 2
LAYER_DECAY = 0.8
MOST_CANDIDATES = 100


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
            **({} if task.head == "labels" else asdict(task.answering)),
        }


def read_eval_set(
    args: Namespace, model: Pretrained, own: FinetuneConfig
) -> tuple[FinetuneConfig, EvalSet]:
    """Only the development set, for a model that has learnt the task `own`."""
    if (own.head == "labels") != (args.kind == "glue"):
        other = "glue" if args.kind == "squad" else "squad"
        raise UserError(f"{model.name} has another head. Score it with `electra finetune {other}`.")
    task, dev = with_options(own, args, model), dev_file(args)
    if args.kind == "glue":
        read = _sentences_for(task, args, dev)
        return task, SentenceEvalSet.of(read.dev, read.metrics, task, model.vocabulary)
    if not dev:
        raise _no_file(args, "dev")
    questions = read_questions(dev)
    if TASK_KEY not in model.config and not args.squad_version:
        may_abstain = not all(each.answers for each in questions)
        task = replace(task, answering=replace(task.answering, may_abstain=may_abstain))
    return task, QuestionEvalSet.of(questions, dev, task, model.vocabulary)


def _sentences_for(task: FinetuneConfig, args: Namespace, dev: Path | None) -> SentenceTask:
    """The development sets, with the ids that a model's own labels have."""
    if not args.task:
        if not dev:
            raise _no_file(args, "dev")
        return read_scored(dev, task.labels, args.text_columns, args.label_column)
    _check_no_columns(args)
    if not (read := read_glue_scored(args.task, args.data, args.dev)):
        raise _no_file(args, "dev")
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


def read_finetune_data(args: Namespace, model: Pretrained) -> FinetuneData:
    return (_question_data if args.kind == "squad" else _sentence_data)(args, model)


def _sentence_task(args: Namespace) -> SentenceTask:
    if args.task:
        _check_no_columns(args)
        return read_glue(args.task, args.data, args.train, args.dev)
    train, dev = find_file(args, args.train, "train"), dev_file(args)
    if not train:
        raise _no_file(args, "train")
    return read_own(train, dev, args.text_columns, args.label_column, args.regression)


def _check_no_columns(args: Namespace) -> None:
    if args.text_columns or args.label_column or args.regression is not None:
        raise UserError("A task of GLUE has its own columns. To choose them, leave out --task.")


def dev_file(args: Namespace) -> Path | None:
    return find_file(args, args.dev, "dev", "validation")


def find_file(args: Namespace, given: Path | None, *stems: str) -> Path | None:
    """The file that was named, else the one that has a customary name in --data."""
    if given or not args.data:
        return given
    if not args.data.is_dir():
        raise UserError(f"--data {args.data} is not a folder. Name a file with --train or --dev.")
    if args.kind != "squad":
        return glue.find_file(args.data, *stems)
    versions = [args.squad_version] if args.squad_version else ["1.1", "2.0"]
    return glue.find_file(args.data, *(f"{stems[0]}-v{each}" for each in versions), *stems)


def with_options(task: FinetuneConfig, args: Namespace, model: Pretrained) -> FinetuneConfig:
    """`task`, with the length and the way of answering that the user asked for."""
    longest = model.network.max_positions
    seq_len = parse_count(args.seq_len, "--seq-len") if args.seq_len else min(task.seq_len, longest)
    if not SHORTEST_LENGTH <= seq_len <= longest:
        raise UserError(
            f"--seq-len cannot be {seq_len}. {model.name} takes {SHORTEST_LENGTH} to {longest}."
        )
    given: dict[str, Any] = {
        field.name: _answering_value(field.name, str(value))
        for field in fields(QAConfig)
        if (value := getattr(args, field.name, None)) is not None
    }
    if version := getattr(args, "squad_version", None):
        given["may_abstain"] = version == "2.0"
    return replace(task, seq_len=seq_len, answering=replace(task.answering, **given))


def _sentence_data(args: Namespace, model: Pretrained) -> FinetuneData:
    read, vocabulary = _sentence_task(args), model.vocabulary
    pairs = len(read.train.texts[0]) == 2
    task = FinetuneConfig(
        read.name, "labels", SENTENCE_LENGTH, read.labels, pairs, layer_decay=_decay(args)
    )
    task = with_options(task, args, model)
    train = read_sentences(read.train, task, vocabulary)
    is_scored = read.dev and not args.no_eval
    eval_set = SentenceEvalSet.of(read.dev, read.metrics, task, vocabulary) if is_scored else None
    return FinetuneData(task, read.train.path, train, eval_set, read.epochs)


def _question_data(args: Namespace, model: Pretrained) -> FinetuneData:
    path, dev = find_file(args, args.train, "train"), None if args.no_eval else dev_file(args)
    if not path:
        raise _no_file(args, "train")
    questions, eval_set = read_questions(path), None
    unanswerable = sum(not each.answers for each in questions)
    if unanswerable and args.squad_version == "1.1":
        raise UserError(
            f"{path} has {unanswerable:,} questions with no answer, which SQuAD 1.1 does not "
            "allow. Ask for version 2.0."
        )
    task = FinetuneConfig(
        "squad",
        "joint_span" if args.joint_head else "span",
        QUESTION_LENGTH,
        answering=QAConfig(may_abstain=unanswerable > 0),
        layer_decay=_decay(args),
    )
    task = with_options(task, args, model)
    if dev:
        eval_set = QuestionEvalSet.of(read_questions(dev), dev, task, model.vocabulary)
    train = read_windows(questions, path, task, model.vocabulary).examples
    return FinetuneData(task, path, train, eval_set, SQUAD_EPOCHS)


def _decay(args: Namespace) -> float:
    decay = parse_amount(args.layer_decay, "--layer-decay") if args.layer_decay else LAYER_DECAY
    if decay > 1:
        raise UserError(f"--layer-decay cannot be {decay:g}. Give at most 1, which is no decay.")
    return decay


def _answering_value(key: str, text: str) -> float:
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


def _no_file(args: Namespace, stem: str) -> UserError:
    usual = f"{stem}-v{args.squad_version or '1.1'}.json" if args.kind == "squad" else f"{stem}.csv"
    where = f"There is no {usual} or its like in {args.data}. " if args.data else ""
    return UserError(f"{where}Name the examples with --{stem} FILE, or their folder with --data.")
