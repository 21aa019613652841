"""The commands as Python functions.

Each hands its arguments to the command's own parser, so the two check the same things, and either
resumes a run that the other began.
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, NoReturn

from pydantic import TypeAdapter

from data_prep.commands import build as build_command
from data_prep.commands import subset as subset_command
from data_prep.common.errors import UserError
from electra.commands import plan as plan_command
from electra.commands import pretrain as pretrain_command
from electra.commands.options import Request
from electra.downstream import predictor
from electra.downstream.predictor import Predictor
from electra.planning import display
from electra.report.snapshot import Snapshot
from electra.runs import folder as runs

Location = str | os.PathLike[str]
Settings = Mapping[str, str | float | bool]


@dataclass(frozen=True)
class Shards(os.PathLike[str]):
    """A set of shards. It serves as the path of its folder."""

    folder: Path
    documents: int | None
    text_tokens: int
    vocab_size: int

    def __fspath__(self) -> str:
        return str(self.folder)


@dataclass(frozen=True)
class Phase:
    seq_len: int
    corpus_tokens: int
    passes: float
    steps: int
    global_batch: int
    micro_batch: int
    learning_rate: float
    warmup_steps: int
    seconds: float


@dataclass(frozen=True)
class Plan:
    """The keys of `electra plan --json`. As a string, it is what that command prints."""

    phases: tuple[Phase, ...]
    seconds: float
    seconds_source: Literal["measured", "published", "modelled"]
    recipe: str
    reasons: tuple[str, ...]
    text: str = field(repr=False)

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Run(os.PathLike[str]):
    """A run as `pretrain` left it. It serves as the path of its folder."""

    folder: Path
    finished: bool
    step: int
    scores: dict[str, float]
    """The latest on held-out text. Empty before the first evaluation."""

    def __fspath__(self) -> str:
        return str(self.folder)


def subset(
    *sources: Location,
    pages: int | Literal["all"] | None = None,
    out: Location | None = None,
    sample: Literal["first", "random"] = "first",
    seed: int | None = None,
    titles: Location | None = None,
    category: str | None = None,
    wiki: str | None = None,
    mirror: str | None = None,
) -> Path:
    """Take some of a wiki's articles into a dump of their own, as `data_prep subset` does."""
    choice = _flags(pages=pages, sample=sample, seed=seed, titles=titles, category=category)
    places = _flags(out=out, wiki=wiki, mirror=mirror)
    return subset_command.run(_parse(subset_command, [*choice, *places], *sources))


def build(
    *sources: Location,
    out: Location | None = None,
    vocab: Location | None = None,
    cased: bool = False,
    seq_lens: Sequence[int] = (128, 512),
    held_out: float | None = None,
    format: Literal["packed", "nvidia"] = "packed",
    workers: int | None = None,
) -> Shards:
    """Tokenize and pack text into shards, as `data_prep build` does."""
    flags = _flags(out=out, vocab=vocab, held_out=held_out, format=format, workers=workers)
    flags += ["--cased"] * cased + ["--seq-len", *map(str, seq_lens)]
    made = build_command.run(_parse(build_command, flags, *sources))
    return Shards(made.folder, made.documents, made.text_tokens, made.vocab_size)


def plan(
    preset: Location,
    data: Location | None = None,
    *,
    corpus_tokens: float | None = None,
    epochs: float | None = None,
    tokens: float | None = None,
    steps: int | None = None,
    time: str | None = None,
    settings: Settings | None = None,
) -> Plan:
    """Plan for the preset's machine, as `electra plan` does. This loads no TensorFlow."""
    flags = _flags(settings, data=data, epochs=epochs, tokens=tokens, steps=steps, time=time)
    args = _parse(plan_command, [*flags, *_flags(corpus_tokens=corpus_tokens)], preset)
    request = Request.of(args, args.preset)
    planned, expected = plan_command.plan_and_estimate(request, *request.corpus(args.corpus_tokens))
    text = display.plan_with_eta(planned, expected)
    return TypeAdapter(Plan).validate_python(display.plan_json(planned, expected) | {"text": text})


def pretrain(
    preset: Location,
    data: Location | None = None,
    *,
    out: Location | None = None,
    epochs: float | None = None,
    tokens: float | None = None,
    steps: int | None = None,
    time: str | None = None,
    settings: Settings | None = None,
    init_from: Location | None = None,
    workers: int | None = None,
    stop_after: int | None = None,
) -> Run:
    """Train every phase and export, as `electra pretrain` does. The same call resumes."""
    flags = _flags(settings, data=data, epochs=epochs, tokens=tokens, steps=steps, time=time)
    flags += _flags(init_from=init_from, workers=workers, stop_after=stop_after)
    request = Request.of(_parse(pretrain_command, flags, preset), os.fspath(preset))
    described = runs.describe_request(request.config, request.budget, request.shards())
    run = runs.Run(Path(out)) if out else runs.Run.default_for(described)
    _run_apart(["pretrain", *flags, *_flags(out=run.folder), "--", os.fspath(preset)])
    now = Snapshot.of(run)
    return Run(run.folder, now.state == "finished", now.step, now.scores)


def load(model: Location) -> Predictor:
    """Open a run, a Hugging Face folder, or a name on the Hub."""
    return predictor.load(os.fspath(model))


def token_log_probs(hidden: Any, table: Any, tokens: Any, bias: Any = None) -> Any:
    """`log_softmax(hidden @ tableᵀ + bias)` at `tokens`: a float32 tensor, with a gradient.

    `hidden` is `[..., width]`, `table` is `[vocabulary, width]` and `tokens` is `[...]`, all of
    known shapes. Only some of the positions have their logits in memory at any time.
    """
    from electra.model import log_probs

    return log_probs.token_log_probs(hidden, table, tokens, bias)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(message)


def _parse(command: ModuleType, flags: list[str], *paths: Location) -> argparse.Namespace:
    parser = _Parser()
    command.add_arguments(parser)
    return parser.parse_args([*flags, "--", *map(_word, paths)] if paths else flags)


def _flags(settings: Settings | None = None, **options: object) -> list[str]:
    pairs = [*options.items(), *(("set", f"{k}={v}") for k, v in (settings or {}).items())]
    return [f"--{k.replace('_', '-')}={_word(v)}" for k, v in pairs if v is not None]


def _word(value: object) -> str:
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def _run_apart(words: list[str]) -> None:
    """TensorFlow's devices are set once for a process, and a failing worker ends its process."""
    command = [sys.executable, "-P", "-m", "electra", *words]
    said = ""
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, errors="replace") as child:
        assert child.stderr
        try:
            for line in child.stderr:
                if said or line.startswith("error: "):
                    said += line
                else:
                    sys.stderr.write(line)
        except KeyboardInterrupt:
            child.terminate()  # It saves first.
            child.communicate()
            raise
    if child.returncode:
        ending = f"Training ended with status {child.returncode}. The same call resumes."
        raise UserError(said.removeprefix("error: ").strip() or ending)
