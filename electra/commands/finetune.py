"""Fine-tune a model to answer questions, or to label texts. The same command resumes."""

import argparse
from dataclasses import fields
from pathlib import Path

from data_prep.common.console import warn
from data_prep.common.errors import UserError
from electra.commands.options import (
    add_setting_options,
    add_training_options,
    exit_with,
    settings_of,
    train_options,
)
from electra.config import nvidia_squad
from electra.config.plan import QAConfig
from electra.config.presets import Settings, parse_setting
from electra.downstream import reading
from electra.downstream.planning import fine_tuning_config
from electra.downstream.reading import TaskOptions
from electra.downstream.scoring import score_only
from electra.requests.finetuning import FinetuneRequest
from electra.requests.planning import budget_of
from electra.task_files import glue
from electra.train import train
from electra.units import parse_amount, parse_count


def add_arguments(parser: argparse.ArgumentParser) -> None:
    kinds = parser.add_subparsers(required=True, dest="kind", metavar="KIND")
    about = "questions about passages: SQuAD 1.1 or 2.0, or your own"
    _add_squad_options(
        kinds.add_parser("squad", help=about, description=f"Learn to answer {about}")
    )
    about = "texts or pairs: a task of GLUE, or your own CSV, TSV or JSON lines"
    _add_glue_options(kinds.add_parser("glue", help=about, description=f"Learn to label {about}"))


def run(args: argparse.Namespace) -> None:
    if args.words:
        _adopt_nvidias_words(args)
    if args.eval_only and args.no_eval:
        raise UserError("--eval-only and --no-eval leave nothing to do. Give only one.")
    name = "squad" if args.kind == "squad" else glue.find_task(args.task).name if args.task else ""
    config, options = fine_tuning_config(name or "custom", _settings(args)), train_options(args)
    if not config.job.init_from:
        raise UserError(
            "Name the model to start from with --init-from: a run's folder, a Hugging Face "
            "folder, or a name on the Hub."
        )
    if args.eval_only:
        if unused := [f"--{name}" for name in ("train", "workers") if getattr(args, name)]:
            warn(f"--eval-only scores on one device, and has no use for {' or '.join(unused)}.")
        score_only(_task_options(args), config, options.out, options.devices, bool(args.words))
    else:
        task, budget = _task_options(args), budget_of(vars(args))
        exit_with(train(FinetuneRequest(config, task, options, budget, args.random_weights)))


def _adopt_nvidias_words(args: argparse.Namespace) -> None:
    """Options win over them."""
    for key, value in nvidia_squad.translate(args.words).items():
        if getattr(args, key) is None and not (
            key in ("epochs", "steps") and budget_of(vars(args))
        ):
            setattr(args, key, value)


def _settings(args: argparse.Namespace) -> Settings:
    """--set has the last word, since messages advise adding it to a command."""
    settings = settings_of(args)
    if args.batch_size is not None:
        settings["global_batch"] = parse_count(args.batch_size, "--batch-size")
    if args.learning_rate is not None:
        settings["learning_rate"] = parse_amount(args.learning_rate, "--learning-rate")
    if args.warmup_share is not None:
        settings["warmup_share"] = args.warmup_share
    return settings | dict(map(parse_setting, args.set))


def _task_options(args: argparse.Namespace) -> TaskOptions:
    given = {name: value for name, value in vars(args).items() if value is not None}
    chosen = {each.name: given[each.name] for each in fields(TaskOptions) if each.name in given}
    for name, parse in (("seq_len", parse_count), ("layer_decay", parse_amount)):
        if name in chosen:
            chosen[name] = parse(str(chosen[name]), f"--{name.replace('_', '-')}")
    keys = (each.name for each in fields(QAConfig) if each.name in given)
    answering = {key: reading.parse_answering(key, str(given[key])) for key in keys}
    return TaskOptions(**chosen, answering=answering)


def _add_shared_options(parser: argparse.ArgumentParser, epochs: str, seq_len: int) -> None:
    add = parser.add_argument_group("data").add_argument
    add("--data", type=Path, metavar="DIR", help="a folder with the files under their usual names")
    add("--train", type=Path, metavar="FILE", help="the examples to learn from")
    add("--dev", type=Path, metavar="FILE", help="the examples to be scored on")
    add("--seq-len", metavar="N", help=f"the most tokens in an example (default: {seq_len})")
    add("--eval-only", action="store_true", default=None, help="only score a fine-tuned model")
    add("--no-eval", action="store_true", default=None, help="only train")

    add = parser.add_argument_group("recipe").add_argument
    add("--epochs", metavar="E", help=f"default: {epochs}")
    add("--steps", metavar="S", help="updates, in place of epochs")
    add("--batch-size", metavar="N", help="examples in an update, over all workers (default: 32)")
    add("--learning-rate", metavar="RATE", help="the head's (default: by the model's width)")
    add("--layer-decay", metavar="SHARE", help="of the rate, for each layer down (default: 0.8)")
    add("--warmup-share", metavar="SHARE", help="of the steps (default: 0.1)")
    add("--random-weights", action="store_true", help="a baseline: take only the model's shape")
    add_setting_options(parser, "such as dropout=0, weight_decay=0 or micro_batch=4")
    parser.add_argument("--gpus", metavar="N", help="use up to this many (default: 1)")
    add_training_options(parser)


def _add_squad_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("words", nargs="*", metavar="WORD", help="NVIDIA's run_squad.sh arguments")
    _add_shared_options(parser, str(reading.SQUAD_EPOCHS), reading.QUESTION_LENGTH)
    add, default = parser.add_argument_group("answers").add_argument, QAConfig()
    add("--squad-version", choices=("1.1", "2.0"), help="2.0 may abstain (default: as the data)")
    add("--joint-head", action="store_true", default=None, help="NVIDIA's, not Transformers'")
    meanings = {
        "doc_stride": "the most tokens from one window's start to the next",
        "max_query_length": "the most tokens in a question",
        "max_answer_length": "the most tokens in an answer",
        "n_best": "answers kept for each question",
        "beam": "starts that the joint head tries",
        "null_threshold": "abstain where the no-answer score is over this",
    }
    for key, meaning in meanings.items():
        flag = f"--{key.replace('_', '-')}"
        add(flag, metavar="N", help=f"{meaning} (default: {getattr(default, key):g})")


def _add_glue_options(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(words=())
    parser.add_argument("--task", help=f"{', '.join(glue.TASKS)}; leave it out for your own")
    _add_shared_options(parser, "3, or 10 for RTE and STS-B", reading.SENTENCE_LENGTH)
    add = parser.add_argument_group("your own task (default: found from the file)").add_argument
    add("--text-columns", nargs="+", default=(), metavar="NAME", help="one, or two for a pair")
    add("--label-column", metavar="NAME")
    add("--regression", action=argparse.BooleanOptionalAction, help="the labels are scores")
