"""The commands as Python functions.

Each makes the request that its command makes, so the two check the same things, and either resumes
a run that the other began.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic
from typing import Any, Literal, TypeVar

from pydantic import TypeAdapter

from data_prep import subsetting
from data_prep.build import build as build_shards
from data_prep.build.settings import RECORD_FORMATS
from data_prep.build.settings import Settings as BuildSettings
from data_prep.common.console import say
from data_prep.common.errors import UserError
from data_prep.summary import as_text
from electra.config.presets import load_config
from electra.downstream import predictor
from electra.downstream.predictor import Predictor
from electra.model import log_probs
from electra.planning import display
from electra.report.snapshot import Snapshot
from electra.requests.planning import PlanRequest, budget_of, location_of
from electra.requests.pretraining import PretrainRequest
from electra.requests.training import TrainOptions
from electra.requests.unbuilt import Unbuilt
from electra.runs import folder as runs
from electra.units import optional_count, parse_count
from electra.worker import train_in_subprocess

Location = str | os.PathLike[str]
Number = TypeVar("Number", int, float)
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
class Source:
    """One set of shards in a mixture."""

    name: str
    corpus_tokens: int
    share: float
    passes: float


@dataclass(frozen=True)
class Plan:
    """The keys of `electra plan --json`. As a string, it is what that command prints."""

    phases: tuple[Phase, ...]
    seconds: float
    seconds_source: Literal["measured", "published", "modelled"]
    recipe: str
    reasons: tuple[str, ...]
    text: str = field(repr=False)
    sources: tuple[Source, ...] = ()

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
    namespaces: Sequence[str | int] = (),
) -> Path:
    """Take some of a wiki's articles into a dump of their own, as `data_prep subset` does."""
    request = subsetting.SubsetRequest(
        [os.fspath(each) for each in sources],
        None if pages is None else subsetting.page_count(str(pages)),
        _path(out),
        sample=sample,
        seed=None if seed is None else _number(int, seed, "--seed"),
        titles=None if titles is None else os.fspath(titles),
        category=() if category is None else [category],
        wiki=None if wiki is None else subsetting.wiki_name(wiki),
        mirror=mirror,
        namespaces=_strings(namespaces),
    )
    return subsetting.subset(request)


def build(
    *sources: Location,
    out: Location | None = None,
    vocab: Location | None = None,
    cased: bool = False,
    accents: Literal["auto", "keep", "strip"] = "auto",
    namespaces: Sequence[str | int] = (),
    seq_lens: Sequence[int] = (128, 512),
    held_out: float | None = None,
    dedup: Literal["exact", "near", "none"] = "exact",
    exclude: Location | Sequence[Location] = (),
    format: Literal["packed", "nvidia"] = "packed",
    text_key: str | Sequence[str] = (),
    include: str | Sequence[str] = (),
    ignore: str | Sequence[str] = (),
    documents: Literal["auto", "blank-lines", "lines", "files"] = "auto",
    workers: int | None = None,
) -> Shards:
    """Tokenize and pack text into shards, as `data_prep build` does."""
    if format not in RECORD_FORMATS:
        raise UserError(f"--format cannot be {format!r}. Give {' or '.join(RECORD_FORMATS)}.")
    excluded = [exclude] if isinstance(exclude, str | os.PathLike) else exclude
    if not seq_lens:
        raise UserError("--seq-len is empty. Give at least one length, such as 128.")
    share = BuildSettings.held_out if held_out is None else _number(float, held_out, "--held-out")
    made = build_shards(
        [os.fspath(each) for each in sources],
        out=_path(out),
        workers=optional_count(workers, "--workers"),
        vocab=BuildSettings.vocab if vocab is None else os.fspath(vocab),
        seq_lens=[parse_count(str(each), "--seq-len") for each in seq_lens],
        cased=bool(cased),
        accents=accents,
        namespaces=_strings(namespaces),
        held_out=share,
        dedup=dedup,
        exclude=[os.fspath(each) for each in excluded],
        record_format=format,
        text_keys=_strings(text_key),
        include=_strings(include),
        ignore=_strings(ignore),
        documents=documents,
    )
    say(as_text(made))
    return Shards(made.folder, made.documents, made.text_tokens, made.vocab_size)


def plan(
    preset: Location,
    data: Location | Sequence[Location] | None = None,
    *,
    weights: Sequence[float] = (),
    corpus_tokens: float | None = None,
    epochs: float | None = None,
    tokens: float | None = None,
    steps: int | None = None,
    time: str | None = None,
    settings: Settings | None = None,
) -> Plan:
    """Plan for the preset's machine, as `electra plan` does. This loads no TensorFlow."""
    budget = {"epochs": epochs, "tokens": tokens, "steps": steps, "time": time}
    request = _plan_request(preset, data, weights, settings, budget, corpus_tokens)
    planned, expected = request.plan_and_estimate()
    text = display.plan_with_eta(planned, expected)
    return TypeAdapter(Plan).validate_python(display.plan_json(planned, expected) | {"text": text})


def pretrain(
    preset: Location,
    data: Location | Sequence[Location] | None = None,
    *,
    weights: Sequence[float] = (),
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
    budget = {"epochs": epochs, "tokens": tokens, "steps": steps, "time": time}
    if init_from is not None:
        settings = {**(settings or {}), "init_from": os.fspath(init_from)}
    options = TrainOptions(
        _path(out),
        optional_count(stop_after, "--stop-after"),
        workers=optional_count(workers, "--workers"),
    )
    request = PretrainRequest(_plan_request(preset, data, weights, settings, budget), options)
    folder, status = train_in_subprocess(request)
    if status or not folder:
        raise UserError(f"Training ended with status {status}. The same call resumes.")
    now = Snapshot.of(runs.Run(folder))
    return Run(folder, now.state == "finished", now.step, now.scores)


def load(model: Location) -> Predictor:
    """Open a run, a Hugging Face folder, or a name on the Hub."""
    return predictor.load(os.fspath(model))


def token_log_probs(hidden: Any, table: Any, tokens: Any, bias: Any = None) -> Any:
    """`log_softmax(hidden @ tableᵀ + bias)` at `tokens`: a float32 tensor, with a gradient.

    `hidden` is `[..., width]`, `table` is `[vocabulary, width]` and `tokens` is `[...]`, all of
    known shapes. Only some of the positions have their logits in memory at any time.
    """
    return log_probs.token_log_probs(hidden, table, tokens, bias)


def _plan_request(
    preset: Location,
    data: Location | Sequence[Location] | None,
    weights: Sequence[float],
    settings: Settings | None,
    budget: Mapping[str, object],
    corpus_tokens: float | None = None,
) -> PlanRequest:
    # As text, since a run is known by its settings, and the command line's are text.
    as_typed = {key.strip(): str(value).strip() for key, value in (settings or {}).items()}
    config = load_config(os.fspath(preset), as_typed)
    tokens = optional_count(corpus_tokens, "--corpus-tokens")
    folders = [data] if isinstance(data, str | os.PathLike) else data or []
    location = location_of(
        [Path(each) for each in folders], [_number(float, each, "--weights") for each in weights]
    )
    return PlanRequest(
        config, budget_of(budget), location, tokens and Unbuilt(tokens), started=monotonic()
    )


def _strings(given: str | int | Sequence[str | int]) -> list[str]:
    return [str(given)] if isinstance(given, str | int) else list(map(str, given))


def _path(location: Location | None) -> Path | None:
    return None if location is None else Path(location)


def _number(kind: type[Number], value: object, flag: str) -> Number:
    try:
        return kind(str(value))
    except ValueError:
        wanted = "a whole number" if kind is int else "a number"
        raise UserError(f"{flag} cannot be {value!r}. Give {wanted}.") from None
