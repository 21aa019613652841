"""How a sentence-transformers model makes one vector of a text: its pooling and further modules."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from data_prep.common.console import warn
from data_prep.common.errors import UserError
from data_prep.tokenization import hub
from electra.hub.pretrained import own_folder
from electra.hub.weights import read_tensors
from electra.runs.folder import Run

MODULES_FILE = "modules.json"
_ENCODER_FILE, _SETTINGS_FILE = "sentence_bert_config.json", "config_sentence_transformers.json"
_WEIGHTLESS = (".Pooling", ".Normalize", ".Dropout")

Step = Callable[[np.ndarray], np.ndarray]

POOLINGS: dict[str, Step] = {
    "cls": lambda states: states[0],
    "max": lambda states: states.max(axis=0),
    "mean": lambda states: states.mean(axis=0),
    "mean_sqrt_len_tokens": lambda states: states.sum(axis=0) / len(states) ** 0.5,
    "weightedmean": lambda states: np.average(states, 0, 1 + np.arange(len(states))),
    "lasttoken": lambda states: states[-1],
}
"""Each makes a vector of `[tokens, width]` states."""

# Most published models have a flag for each pooling, and join the chosen ones in this order.
_FLAGS = "cls_token max_tokens mean_tokens mean_sqrt_len_tokens weightedmean_tokens lasttoken"
_ACTIVATIONS: dict[str, Step] = {
    "Identity": lambda values: values,
    "Tanh": np.tanh,
    "ReLU": lambda values: np.maximum(values, 0),
}


@dataclass(frozen=True)
class SentenceModules:
    """The defaults are what sentence-transformers does with a plain encoder."""

    poolings: tuple[str, ...] = ("mean",)
    steps: tuple[Step, ...] = ()
    """These follow the pooling, and each maps `[texts, width]` vectors to others."""
    max_length: object = None
    lowers: bool = False
    prompt: str = ""
    """This goes before every text."""


def unit_length(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def read_modules(name: str) -> SentenceModules | None:
    """The modules of a model, if sentence-transformers wrote it or the one that it came from."""
    if not (files := module_files(name)):
        return None
    try:
        return _modules(files)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        cause = str(error) if isinstance(error, _Unsupported) else "a missing or damaged module"
        raise UserError(
            f"The {MODULES_FILE} of {name} has {cause}, so its vectors cannot be matched here. Use "
            "sentence-transformers, or give --pooling to pool the encoder's states alone."
        ) from None


def module_files(name: str) -> dict[str, Path]:
    """The files that sentence-transformers adds to a model, by their names in its folder."""
    if (run := Run(Path(name))).has_plan:
        if run.plan().fine_tuning:
            return {}
        source = str(run.export) if run.export.exists() else run.request().get("init_from")
        return module_files(source) if source else {}
    name = own_folder(name)
    if not (listing := _find(name, MODULES_FILE)):
        return {}
    try:
        kinds = {each["path"]: str(each.get("type")) for each in json.loads(listing.read_bytes())}
        # A folder's name comes from a stranger's file, and an export writes under it.
        inner = [folder for folder in kinds if re.fullmatch(r"\w[\w.-]*", folder)]
    except (KeyError, TypeError, ValueError):
        raise UserError(f"{listing} is damaged. Get a whole copy of the model.") from None
    wanted = [MODULES_FILE, _ENCODER_FILE, _SETTINGS_FILE]
    for folder in inner:
        # Asking the Hub for a file that is not there takes a tenth of a second.
        weights = () if kinds[folder].endswith(_WEIGHTLESS) else hub.WEIGHT_FILES
        wanted += [f"{folder}/{file}" for file in ("config.json", *weights)]
    return {file: path for file in wanted if (path := _find(name, file))}


def _find(name: str, file: str) -> Path | None:
    """A program that cached only the encoder has not asked the Hub for these files."""
    found = hub.ModelFiles(name).find(file) if Path(name).is_dir() else None
    if not hub.is_hub_name(name):
        return found
    if (found := hub.cached(name, file)) or hub.is_offline():
        return found
    try:
        return hub.download(name, file)
    except UserError as error:
        if file != MODULES_FILE:
            raise
        warn(f"{name} is taken for a plain encoder, with no pooling of its own. {error}")
        return None


class _Unsupported(ValueError):
    """Its message names what sentence-transformers would do, and this program does not."""


def _modules(files: Mapping[str, Path]) -> SentenceModules:
    def settings(file: str) -> dict[str, Any]:
        return hub.read_json_object(files[file]) if file in files else {}

    listed = json.loads(files[MODULES_FILE].read_bytes())
    kinds = [re.sub(r"^sentence_transformers\..*\.", "", each["type"]) for each in listed]
    if kinds[:2] != ["Transformer", "Pooling"] or listed[0]["path"]:
        raise _Unsupported(f"the modules {', '.join(kinds)}, not an encoder and then a pooling")
    pooling = hub.read_json_object(files[f"{listed[1]['path']}/config.json"])
    steps = [
        _step(kind, settings(f"{each['path']}/config.json"), files, each["path"])
        for kind, each in zip(kinds[2:], listed[2:], strict=True)
    ]
    encoder, general = settings(_ENCODER_FILE), settings(_SETTINGS_FILE)
    if width := general.get("truncate_dim"):
        steps.append(lambda vectors: vectors[:, :width])
    default = general.get("default_prompt_name")
    prompt = general["prompts"][default] if default else ""
    if prompt and not pooling.get("include_prompt", True):
        raise _Unsupported("a pooling that leaves out its prompt")
    length, lowers = encoder.get("max_seq_length"), bool(encoder.get("do_lower_case"))
    return SentenceModules(_poolings(pooling), tuple(steps), length, lowers, prompt)


def _poolings(config: Mapping[str, Any]) -> tuple[str, ...]:
    flags = zip(POOLINGS, _FLAGS.split(), strict=True)
    flagged = [name for name, flag in flags if config.get(f"pooling_mode_{flag}")]
    named = config.get("pooling_mode") or flagged or "mean"
    poolings = (named,) if isinstance(named, str) else tuple(named)
    if unknown := set(poolings) - POOLINGS.keys():
        raise _Unsupported(f"the pooling {unknown.pop()}")
    return poolings


def _step(kind: str, config: Mapping[str, Any], files: Mapping[str, Path], folder: str) -> Step:
    ends = {config.get(f"module_{end}_name") for end in ("input", "output")}
    if config.get("use_residual") or ends - {None, "sentence_embedding"}:
        raise _Unsupported(f"a {kind} module with unusual connections")
    if kind == "Normalize":
        return unit_length
    if kind == "Dropout":
        return _ACTIVATIONS["Identity"]
    if kind != "Dense":
        raise _Unsupported(f"a {kind} module")
    function = re.sub(r"^torch\..*\.", "", config.get("activation_function", "Tanh"))
    if function not in _ACTIVATIONS:
        raise _Unsupported(f"a Dense module with {function}")
    stored = [path for file in hub.WEIGHT_FILES if (path := files.get(f"{folder}/{file}"))]
    weights = read_tensors(stored[0])
    matrix, bias = weights["linear.weight"], weights.get("linear.bias", 0)
    return lambda vectors: _ACTIVATIONS[function](vectors @ matrix.T + bias)
