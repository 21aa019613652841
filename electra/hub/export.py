"""Writing a run's networks as Hugging Face folders, with neither PyTorch nor TensorFlow."""

import re
import shutil
from collections.abc import Mapping
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save

from data_prep.common.console import announce, say, warn
from data_prep.common.errors import UserError
from data_prep.common.files import atomic_write, write_json
from data_prep.tokenization.hub import ModelFiles
from data_prep.tokenization.loading import CONFIG_FILE, tokenizer_files
from data_prep.tokenization.vocabulary import VOCAB_FILE, Vocabulary
from electra.config.plan import Plan
from electra.hub.card import model_card
from electra.hub.pretrained import MARK, Pretrained, trained_networks
from electra.hub.sentence_modules import MODULES_FILE, module_files
from electra.hub.weights import at_ordinary_scale, with_berts_head
from electra.planning.tasks import TASKS, task_class
from electra.runs import dllog
from electra.runs.folder import AS_BERT, Run

SAVED_MODEL = "saved_model"
RUN_FILE = ".electra-run"
"""It holds the fingerprint of the run that an export came from."""
_WEIGHTS_FILE = "model.safetensors"
_HAS_MODULES = "electra_sentence_modules"
"""This key of config.json says that the export, and not the user, wrote modules.json."""


def export_run(run: Run, out: Path | None = None) -> list[Path]:
    """Export the weights that a finished run scored, or the newest or best ones of another."""
    checkpoint = run.trained()
    step = checkpoint.progress.step
    result = run.result() or {"steps": step, "scores": dllog.scores_at(run.log, step)}
    if not run.result() and run.best.newest_step() == step:
        result["best_step"] = step
    if out and out.resolve() != run.export.resolve():
        _check_loses_no_model(run, checkpoint.weights, out)
    if out and any((out / part / MARK).exists() for part in ("", "discriminator")):
        say(f"Replacing the earlier export in {out}.")
    folders = write_export(run, checkpoint.weights, result, out)
    announce(f"Exported step {step:,} of {run.folder} to {' and '.join(map(str, folders))}")
    return folders[-2:]  # An adapted BERT's further folder is not one of the run's networks.


def _check_loses_no_model(run: Run, weights: Mapping[str, np.ndarray], out: Path) -> None:
    """Another run's export may be the only copy of its model, so it is never replaced."""
    for folder in (out.resolve(), *out.resolve().parents):
        if folder == (other := Run(folder.parent)).export and other.has_plan:
            raise UserError(f"{out} is kept for the model of {other.folder}. Give another --out.")
    for name, model in _networks(run.plan(), weights, run.vocabulary()).items():
        if not ((folder := out / name) / MARK).exists():
            continue
        if _differs(folder / VOCAB_FILE, model.vocabulary.to_bytes()):
            raise UserError(f"{folder} is a model of another vocabulary. Give another --out.")
        origin = folder / RUN_FILE
        is_own = origin.exists() and origin.read_bytes() == run.fingerprint().encode()
        if not is_own and _differs(folder / _WEIGHTS_FILE, _weights_file(model)):
            raise UserError(
                f"{folder} holds a model that is not known to come from {run.folder}, and may be "
                "its only copy. Give another --out, or delete that folder."
            )


def _differs(path: Path, content: bytes) -> bool:
    return path.exists() and path.read_bytes() != content


def write_export(
    run: Run, weights: Mapping[str, np.ndarray], result: Mapping[str, Any], out: Path | None = None
) -> list[Path]:
    """Export the weights that `result` describes in the form of result.json, with their card."""
    out = out or run.export
    modules = {name: path.read_bytes() for name, path in module_files(str(run.folder)).items()}
    card = model_card(run, result, is_embedder=bool(modules))
    folders = export_networks(run.plan(), weights, run.vocabulary(), out, card, modules)
    for folder in folders:
        with atomic_write(folder / RUN_FILE) as file:
            file.write(run.fingerprint().encode())
    return folders


def export_networks(
    plan: Plan,
    stored: Mapping[str, np.ndarray],
    vocabulary: Vocabulary,
    out: Path,
    card: str | None = None,
    modules: Mapping[str, bytes] | None = None,
) -> list[Path]:
    """Return each network's folder. The last one gets the files of sentence `modules`."""
    networks = _networks(plan, stored, vocabulary)
    others = {name for task in TASKS for name in task_class(task).export_folders} - networks.keys()
    if any((out / name / MARK).exists() for name in others):
        raise UserError(f"{out} holds the export of another kind of run. Give another --out.")
    folders = [out / name for name in networks]
    for folder in folders:
        is_empty = not (folder.exists() and any(folder.iterdir()))
        # `save_pretrained` leaves the mark in a folder whose weights it replaces.
        if not is_empty and (
            not (folder / MARK).exists() or "transformers_version" in _config(folder)
        ):
            raise UserError(f"{folder} holds files that no export wrote. Give another --out.")
    for folder, model in zip(folders, networks.values(), strict=True):
        _write_network(folder, model, card, (folder == folders[-1] and modules) or {})
    return folders


def _networks(
    plan: Plan, stored: Mapping[str, np.ndarray], vocabulary: Vocabulary
) -> dict[str, Pretrained]:
    """An adapted BERT also goes out as a BERT, whose classifier learns more from few labels."""
    networks, recipe = trained_networks(plan, stored, vocabulary), plan.recipe_settings
    is_bert = plan.model.embedding_size == plan.model.hidden_size and "generator" in networks
    if not (is_bert and plan.adaptation and recipe.shared_encoder and not recipe.is_one_pass):
        return networks
    generator = networks["generator"]
    config = {**generator.config, "architectures": ["BertForMaskedLM"], "model_type": "bert"}
    weights = with_berts_head(at_ordinary_scale(generator.stored_weights))
    return {AS_BERT: replace(generator, config=config, _read=weights.copy), **networks}


def _config(folder: Path) -> Mapping[str, Any]:
    try:
        return ModelFiles(str(folder)).json("config.json") or {}
    except UserError:  # A new export mends a damaged one.
        return {}


def _write_network(
    folder: Path, model: Pretrained, card: str | None, modules: Mapping[str, bytes]
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MARK).touch()
    if _HAS_MODULES in _config(folder) and not modules:
        (folder / MODULES_FILE).unlink(missing_ok=True)
    # Nothing loads a folder without its configuration, so that comes last.
    (folder / "config.json").unlink(missing_ok=True)
    if (folder / SAVED_MODEL).exists():  # It holds the weights that are being replaced.
        shutil.rmtree(folder / SAVED_MODEL)

    files = {
        _WEIGHTS_FILE: _weights_file(model),
        VOCAB_FILE: model.vocabulary.to_bytes(),
        **modules,
    }
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        with atomic_write(folder / name) as file:
            file.write(content)
    tokenizer = tokenizer_files(model.vocabulary, model.max_length)
    tokenizer[CONFIG_FILE] |= model.tokenizer_config
    for name, settings in tokenizer.items():
        write_json(folder / name, settings)
    if card:
        _write_card(folder, card.encode(errors="replace"))
    write_json(
        folder / "config.json", {**model.config, **({_HAS_MODULES: True} if modules else {})}
    )


def _weights_file(model: Pretrained) -> bytes:
    prefix = f"{model.config['model_type']}."
    tensors = at_ordinary_scale(model.stored_weights).items()
    return save({re.sub(r"^electra\.", prefix, k): v for k, v in tensors}, {"format": "pt"})


def _write_card(folder: Path, card: bytes) -> None:
    """The mark holds the card's hash, which tells whether somebody has edited it since."""
    path, mark = folder / "README.md", folder / MARK
    if path.exists() and sha256(path.read_bytes()).hexdigest() != mark.read_text():
        warn(f"{path} has your own changes, so it is kept. Delete it to get a new model card.")
        return
    with atomic_write(path) as file:
        file.write(card)
    mark.write_text(sha256(card).hexdigest())
