"""Answer a question, classify, fill a mask, or show which tokens look replaced.

A fine-tuned model does its task. A pretrained one fills each [MASK] with its generator, and gives a
text without one to its discriminator.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from data_prep.common.errors import UserError
from data_prep.common.program import GATHERS
from data_prep.vocab.vocabulary import CONTINUATION, MASK
from electra.downstream.predictor import Guess, Predictor, load
from electra.task_files.questions import read_questions
from electra.task_files.unlabelled import read_texts
from electra.units import parse_count

Result = tuple[str, dict[str, Any]]
"""As a line for a person, and for JSON."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(**{GATHERS: "texts"})
    add = parser.add_argument
    add("model", metavar="MODEL", help="a run, a Hugging Face folder or a name on the Hub")
    add("texts", nargs="*", metavar="TEXT", help="for a model of pairs, each two are a pair")
    add("--question", action="append", default=[], help="may be repeated")
    add("--context", help="the passage that the questions are about")
    add("--null-threshold", type=float, metavar="X", help="abstain over this no-answer score")
    add("--file", type=Path, help="a text on each line, a table, or questions as in SQuAD")
    add("--text-columns", nargs="+", default=(), metavar="NAME", help="of a table")
    add("--pairs", action="store_true", help="pair the texts, for a model that does not say")
    add("--top", default="5", metavar="N", help="tokens to show for a mask (default: 5)")
    add("--json", action="store_true", help="print a line of JSON for each input")


def run(args: argparse.Namespace) -> None:
    asks = args.question or args.context is not None
    if sum(map(bool, (args.texts, asks, args.file))) != 1:
        raise UserError("Give one of these: texts, --question with --context, or --file.")
    for text in (*args.texts, *args.question, args.context or "."):
        if not text.strip() or text != text.encode(errors="replace").decode():
            raise UserError(f"The argument {text!r} is blank or is not UTF-8. Mend it.")
    predictor = load(args.model)
    head = predictor.task.head if predictor.task else None
    if asks or head in ("span", "joint_span"):
        results = _answers(predictor, args)
    else:
        results = _labels(predictor, args) if head else _tokens(predictor, args)
    for line, content in results:
        print(json.dumps(content) if args.json else line)


def _answers(predictor: Predictor, args: argparse.Namespace) -> Iterator[Result]:
    if args.file:
        read = read_questions(args.file, labelled=False)
        names, asked = [each.id for each in read], [(each.text, each.context) for each in read]
    elif args.question and args.context:
        asked = [(question, args.context) for question in args.question]
        names = [str(number + 1) for number in range(len(asked))]
    else:
        raise UserError("To have a question answered, give both --question and --context.")
    replies = predictor.answer(asked, args.null_threshold)
    for name, (question, _), reply in zip(names, asked, replies, strict=True):
        best = reply.answer
        content = {
            **{"id": name, "question": question, "answer": best.text, "start": best.start},
            **{"probability": best.probability, "no_answer_score": reply.no_answer_score},
            "n_best": [each._asdict() for each in reply.n_best],
        }
        yield " ".join(best.text.split()) or "(no answer)", content


def _labels(predictor: Predictor, args: argparse.Namespace) -> Iterator[Result]:
    assert predictor.task
    pairs = args.pairs or predictor.task.pairs
    if args.file:
        texts = read_texts(args.file, args.text_columns, pairs)
    elif pairs and len(args.texts) % 2:
        raise UserError(f"{args.model} takes pairs of texts. Give two for each.")
    else:
        size = 2 if pairs else 1
        texts = [tuple(args.texts[n : n + size]) for n in range(0, len(args.texts), size)]
    for text, (label, shares) in zip(texts, predictor.classify(texts), strict=True):
        if isinstance(label, str):
            content = {"texts": text, "label": label, "probabilities": shares}
            yield f"{label}\t{shares[label]:.3f}", content
        else:
            yield f"{label:.3f}", {"texts": text, "score": label}


def _tokens(predictor: Predictor, args: argparse.Namespace) -> Iterator[Result]:
    top = parse_count(args.top, "--top")
    texts = args.texts or [text for (text,) in read_texts(args.file, args.text_columns, False)]
    masked, whole = ([text for text in texts if (MASK in text) == has] for has in (True, False))
    filled = iter(predictor.fill_mask(masked, top) if masked else ())
    judged = iter(predictor.detect(whole) if whole else ())
    for text in texts:
        if MASK in text:
            masks = next(filled)
            line = " | ".join(", ".join(f"{t} {p:.0%}" for t, p in guesses) for guesses in masks)
            yield line, {"text": text, "masks": [[g._asdict() for g in each] for each in masks]}
        else:
            tokens = next(judged)
            yield _marked(tokens), {"text": text, "tokens": [each._asdict() for each in tokens]}


def _marked(tokens: list[Guess]) -> str:
    """Those that are more likely replaced than not, or else the most suspect one."""
    least = min(0.5, max((each.probability for each in tokens), default=0.0))
    words = (f"[{token} {p:.0%}]" if p >= least else token for token, p in tokens)
    return " ".join(words).replace(f" {CONTINUATION}", "")
