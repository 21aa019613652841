"""The command and the versions that make a run again. They stay in its run.json."""

import platform
import shlex
from collections.abc import Iterator, Mapping
from importlib.metadata import distributions
from typing import Any

from electra.config.plan import Plan
from electra.pretraining.continuing import NO_PRESET
from electra.runs.folder import Run

PACKAGES = "electra-pretraining", "tensorflow", "tensorflow-text", "tokenizers", "numpy", "horovod"
_FLAGS = {
    "seq_lens": "seq_len",
    "record_format": "format",
    "text_keys": "text_key",
    "namespaces": "namespace",
}
"""The settings of a set of shards that are named otherwise than their flags."""


def versions() -> dict[str, str]:
    installed = {name: each.version for name in PACKAGES for each in distributions(name=name)}
    return {"python": platform.python_version(), **installed}


def command(run: Run, plan: Plan) -> str:
    """One line for a shell. It is made from the settings, so a run from Python has one too."""
    record = run.record()
    if plan.fine_tuning:
        arguments, rate = record["arguments"], plan.recipe_settings.attention_dropout
        chosen = {} if rate is None else {"attention_dropout": rate}  # A GPU may have chosen it.
        return shlex.join(_finetune(arguments | {"settings": chosen | arguments["settings"]}))
    budget = [
        word
        for flag, amount in record["request"].items()
        if flag.startswith("--")
        for word in (flag, f"{amount:.15g}" + "s" * (flag == "--time"))
    ]
    if "extends" in record:
        return shlex.join(["electra", "extend", record["extends"]["run"], *budget])
    location, corpus, config = run.data_location(), run.corpus() or {}, record["config"]
    # Records that another program wrote have no sources to build from.
    sets = zip(corpus.get("mixture", [corpus]), location.folders, strict=False)
    builds = [_build(shards, str(folder)) for shards, folder in sets if shards.get("sources")]
    pretrain = ["electra", "pretrain", *[config["extends"]] * (plan.preset != NO_PRESET)]
    pretrain += (word for folder in location.folders for word in ("--data", str(folder)))
    pretrain += (word for each in plan.eval_sets for word in ("--eval-data", each.folder))
    pretrain += _flags({"weights": (location.folders[1:] and location.weights) or None})
    return " && ".join(map(shlex.join, [*builds, [*pretrain, *budget, *_set(config["settings"])]]))


def _build(shards: Mapping[str, Any], out: str) -> list[str]:
    sources = dict.fromkeys(source.get("given", source["path"]) for source in shards["sources"])
    settings = {_FLAGS.get(key, key): value for key, value in shards["settings"].items()}
    table = settings.pop("table", {})
    # Only a table's switches have a negative form. The others are off unless they are given.
    settings = {key: value for key, value in settings.items() if value != [] and value is not False}
    settings |= table | {"out": out}
    if identity := settings.get("filter"):  # It is the function's name, and a hash of its code.
        settings["filter"] = identity.rpartition(" ")[0]
    excluded = (word for path in settings.pop("exclude", ()) for word in ("--exclude", path))
    return ["data_prep", "build", *sources, *_flags(settings), *excluded]


def _finetune(arguments: Mapping[str, Any]) -> list[str]:
    options = {key: value for key, value in arguments.items() if key not in ("kind", "settings")}
    return [
        "electra",
        "finetune",
        arguments["kind"],
        *_flags(options),
        *_set(arguments["settings"]),
    ]


def _flags(options: Mapping[str, Any]) -> Iterator[str]:
    for key, value in options.items():
        name = key.replace("_", "-")
        if value is True:
            yield f"--{name}"
        elif value is False:
            yield f"--no-{name}"
        elif isinstance(value, list | tuple):
            yield from (f"--{name}", *map(str, value))
        elif value is not None:
            yield from (f"--{name}", str(value))


def _set(settings: Mapping[str, Any]) -> Iterator[str]:
    for key, value in settings.items():
        yield from ("--init-from", value) if key == "init_from" else ("--set", f"{key}={value}")
