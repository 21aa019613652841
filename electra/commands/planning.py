"""The presets, and a plan before any training."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

from pydantic import TypeAdapter

from data_prep.common.errors import UserError
from data_prep.common.options import Json, Name, Parser, as_text, command, section
from data_prep.common.program import show
from electra.commands import options
from electra.config import library, nvidia
from electra.data.dataset import Location
from electra.planning import display
from electra.planning.unbuilt import preset_for, unbuilt_corpus
from electra.pretraining.continuing import config_for
from electra.pretraining.request import PretrainRequest, on_this_machine
from electra.training.request import budget_of, train_options

UNBUILT = section("Before there are shards (--data also takes a dump)")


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
class Quality:
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Alternative:
    change: str
    options: str
    seconds: float
    predicted_quality: Quality
    points: float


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
    predicted_quality: Quality | None = None
    alternatives: tuple[Alternative, ...] = ()

    def __str__(self) -> str:
        return self.text


@command
def presets() -> dict[str, str]:
    """List the presets, each with its description."""
    names = sorted(library.names("preset"), key=nvidia.preset_names().__contains__)
    about = {name: library.shipped("preset", name)["description"] for name in names}
    width = max(map(len, names))
    show("\n".join(f"{name:{width}}  {text}" for name, text in about.items()))
    return about


@command
def plan(
    preset: options.Preset = None,
    data: options.Data = None,
    *,
    weights: options.Weights = (),
    corpus_tokens: Annotated[options.Tokens, UNBUILT, "A corpus of N tokens."] = None,
    pages: Annotated[
        int | Literal["all"] | None,
        Parser(as_text, "N"),
        UNBUILT,
        "A wiki's first N articles, or all.",
    ] = None,
    wiki: Annotated[Name, UNBUILT, "The wiki of --pages. Default: enwiki."] = None,
    epochs: options.Epochs = None,
    tokens: options.Tokens = None,
    steps: options.Steps = None,
    time: options.Time = None,
    settings: options.Settings = None,
    precision: options.Precision = None,
    gpu: options.Gpu = None,
    gpus: options.Gpus = None,
    init_from: options.InitFrom = None,
    measure: Annotated[bool, "Time real steps here, in place of the preset's machine."] = False,
    explain: Annotated[bool, "Show the working, as formulas."] = False,
    json: Json = False,
) -> Plan:
    """Work out the steps, batch sizes, learning rates and ETA from the size of the corpus.

    With no budget, it plans the preset's epochs, or as many of them as pay.
    Only --measure loads TensorFlow.
    """
    given = dict(locals())
    unbuilt = unbuilt_corpus(corpus_tokens, pages, wiki, given["data"] or ())
    preset = preset_for(given["preset"], unbuilt, options.settings_of(given).get("init_from"))
    return shown_plan(replace(plan_request(preset, given), unbuilt=unbuilt), measure, json, explain)


def shown_plan(request: PretrainRequest, measure: bool, json: bool, explain: bool = False) -> Plan:
    planned, expected = request.plan_and_estimate(measure)
    facts = display.plan_json(planned, expected)
    text = display.plan_with_eta(planned, expected, explain)
    show(facts if json else text)
    return TypeAdapter(Plan).validate_python(facts | {"text": text})


def plan_request(
    preset: str | None, given: Mapping[str, Any], defaults: Mapping[str, Any] | None = None
) -> PretrainRequest:
    """Make it from a command's options, whose settings win over `defaults`."""
    config = config_for(preset, {**(defaults or {}), **options.settings_of(given)})
    return PretrainRequest(
        config=on_this_machine(config),
        options=train_options(given),
        budget=budget_of(given),
        location=location_of(given),
        started=options.started(),
        eval_data=given.get("eval_data") or (),
    )


def location_of(given: Mapping[str, Any]) -> Location | None:
    """The shards that --data and --weights name."""
    if given["weights"] and not given["data"]:
        raise UserError("--weights are the shares of a mixture. Name its sets with --data.")
    return Location(given["data"], given["weights"]) if given["data"] else None
