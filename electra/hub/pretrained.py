"""Opening a trained network, from a run, a Hugging Face folder or a name on the Hub."""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError
from tokenizers import Tokenizer

from data_prep.common.console import warn
from data_prep.common.errors import UserError
from data_prep.tokenization.hub import ModelFiles, NoSuchModel, is_hub_name
from data_prep.tokenization.loading import (
    CONFIG_FILE,
    TOKENIZER_FILE,
    load_vocabulary,
)
from data_prep.tokenization.tokenizer import slices
from data_prep.tokenization.vocabulary import VOCAB_FILE, Vocabulary
from electra.config.plan import Plan
from electra.config.schema import Count, Dropout
from electra.hub.weights import read_weights
from electra.model import layout
from electra.model.init import Arrays
from electra.model.layout import Network
from electra.planning.tasks import task_of
from electra.runs.folder import Run

MARK = ".electra-export"
"""This file tells a folder that an export wrote from somebody else's."""
MOST_LAYERS = 1_000
PUBLISHED_DROPOUT = Dropout(0.1, 0.1)
# Padding makes a table's rows a multiple of 8, 64 or 128.
MOST_PADDING_ROWS = 127
_SLICES_AT_ONCE = 32
_VOCABULARY_WIDE = (layout.WORD_EMBEDDINGS, layout.VOCABULARY_BIAS)
_TIED_COPIES = ("generator_lm_head.weight", "cls.predictions.decoder.")
_FIX = "Give a run's folder, a Hugging Face folder, or a name on the Hub."


@dataclass(frozen=True)
class Pretrained:
    """One network, as a Hugging Face folder describes it. Its weights are read on first use."""

    name: str
    config: Mapping[str, Any]
    tokenizer_config: Mapping[str, Any]
    network: Network
    vocabulary: Vocabulary
    _read: Callable[[], Arrays]

    @property
    def max_length(self) -> int:
        """The most tokens that one sequence may have, with [CLS] and [SEP]."""
        return self.fitting_length(self.tokenizer_config.get("model_max_length"))

    def fitting_length(self, stated: object) -> int:
        """A length that the model's files state, if the model has positions for it."""
        longest = self.network.max_positions
        return stated if isinstance(stated, int) and 3 < stated < longest else longest

    @cached_property
    def stored_weights(self) -> Arrays:
        """These include any rows of the embeddings that no token has."""
        return self._read()

    @cached_property
    def weights(self) -> Arrays:
        """The whole encoder and whichever heads there are, under the names of ELECTRA's classes."""
        weights = {
            name: values[: len(self.vocabulary)] if name in _VOCABULARY_WIDE else values
            for name, values in self.stored_weights.items()
            if not name.startswith(_TIED_COPIES)
        }
        for name, shape in layout.encoder_shapes(self.network).items():
            if name not in weights or weights[name].shape != shape:
                raise UserError(
                    f"{self.name} lacks the weight {name} of shape {shape}, which its config.json "
                    "calls for. Get a whole copy of the model."
                )
            if not np.isfinite(weights[name]).all():
                raise UserError(f"{name} of {self.name} is not finite. Use another checkpoint.")
        return weights

    @property
    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for name in sorted(self.weights):
            digest.update(np.ascontiguousarray(self.weights[name]).data)
        return digest.hexdigest()[:12]

    def is_a(self, architecture: str) -> bool:
        """Whether the name of the model's class in Transformers has this text in it."""
        return architecture in str(self.config.get("architectures"))

    def has(self, shapes: layout.Shapes) -> bool:
        found = {name: values.shape for name, values in self.weights.items()}
        return shapes.items() <= found.items()

    def tokenize(self, texts: Iterable[str]) -> list[np.ndarray]:
        """The ids that Transformers gives each text, without the [CLS] and [SEP] around it."""
        # The library takes some hundred bytes for each token, so a long text goes in slices.
        sliced = [[part.decode() for part in slices(text.encode())] for text in texts]
        parts = chain.from_iterable(sliced)
        batches = iter(lambda: list(islice(parts, _SLICES_AT_ONCE)), [])
        ids = (
            np.array(each.ids, np.int32)
            for batch in batches
            for each in self._tokenizer.encode_batch_fast(batch, add_special_tokens=False)
        )
        return [np.concatenate(list(islice(ids, len(text)))) for text in sliced]

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        tokenizer = self.vocabulary.tokenizer()
        tokenizer.encode_special_tokens = bool(self.tokenizer_config.get("split_special_tokens"))
        return tokenizer


def open_model(name: str) -> Pretrained:
    """A pretraining run, or its export, stands for its discriminator."""
    if Run(Path(name)).has_plan:
        return _networks_of_run(name)[-1]
    return _open_files(name)


def open_generator(name: str) -> Pretrained | None:
    """The generator that was trained with `name`, where it lies beside it as is the custom."""
    if Run(Path(name)).has_plan:
        *others, _ = _networks_of_run(name)
        return others[0] if others else None
    own = own_folder(name)
    own = own if is_hub_name(own) else str(Path(own).resolve())
    sibling = re.sub(r"discriminator$", "generator", own)
    try:
        exists = sibling != own and ModelFiles(sibling).find("config.json")
    except NoSuchModel:
        return None
    return _open_files(sibling) if exists else None


def own_folder(name: str) -> str:
    inner = Path(name, "discriminator")
    return str(inner) if inner.is_dir() and not Path(name, "config.json").exists() else name


def account(source: str, loaded: Iterable[str], new: Iterable[str], unused: Iterable[str]) -> str:
    """Which weights a run starts from, by module."""
    groups = {f"Loaded from {source}": loaded, "New": new, "Not used": unused}
    lines = []
    for title, names in groups.items():
        modules = sorted(
            {re.sub(r"(\.layer\..*|(?<=embeddings)\..*|\.\w+)$", "", n) for n in names}
        )
        lines.append(f"{title}: {', '.join(modules) or 'nothing'}.")
    return "\n".join(lines)


def trained_networks(
    plan: Plan, stored: Mapping[str, np.ndarray], vocabulary: Vocabulary, name: str = ""
) -> dict[str, Pretrained]:
    """A run's networks, by their folders in its export. A fine-tuned one has the empty name."""
    tokenizer: dict[str, Any] = {"model_max_length": plan.model.max_positions}
    if plan.fine_tuning:  # Fine-tuning read a [SEP] inside a text as ordinary characters.
        tokenizer = {"model_max_length": plan.fine_tuning.seq_len, "split_special_tokens": True}
    networks, dropout = {}, plan.recipe_settings.dropouts
    for folder, (architecture, network, weights, more) in task_of(plan).exports(stored).items():
        config = model_config(architecture, network, vocabulary.pad_id, dropout) | dict(more)
        networks[folder] = Pretrained(name, config, tokenizer, network, vocabulary, weights.copy)
    return networks


def model_config(
    architecture: str, network: Network, pad_id: int, dropout: Dropout = PUBLISHED_DROPOUT
) -> dict[str, Any]:
    """The content of config.json."""
    return {
        "architectures": [architecture],
        "model_type": "electra",
        "vocab_size": network.vocab_size,
        "embedding_size": network.embedding_size,
        "hidden_size": network.width,
        "num_hidden_layers": network.layers,
        "num_attention_heads": network.heads,
        "max_position_embeddings": network.max_positions,
        **_fixed_settings(network.width),
        "hidden_dropout_prob": dropout.hidden,
        "attention_probs_dropout_prob": dropout.attention,
        "pad_token_id": pad_id,
        "tie_word_embeddings": True,
    }


def _fixed_settings(width: int) -> dict[str, Any]:
    """The encoder here has these, and runs no model that differs in one."""
    return {
        "intermediate_size": layout.FEED_FORWARD_RATIO * width,
        "hidden_act": "gelu",
        "layer_norm_eps": layout.LAYER_NORM_EPSILON,
        "position_embedding_type": "absolute",
        "type_vocab_size": layout.SEGMENTS,
        "is_decoder": False,
    }


def _networks_of_run(name: str) -> list[Pretrained]:
    run = Run(Path(name))
    try:
        stored = run.trained().weights
    except UserError:
        # People delete checkpoints to save space, and the export has the weights that were scored.
        if not (run.result() and run.export.exists()):
            raise
        return [_open_files(str(run.export / part)) for part in task_of(run.plan()).export_folders]
    return list(trained_networks(run.plan(), stored, run.vocabulary(), name).values())


def _open_files(name: str) -> Pretrained:
    if Path(name).is_file():
        raise UserError(f"{name} is a file. {_FIX}")
    if not Path(name).exists() and not is_hub_name(name):
        raise UserError(f"There is no model at {name}. {_FIX}")
    files = ModelFiles(own_folder(name))
    config = files.json("config.json")
    if config is None and Path(name).is_dir():
        raise UserError(f"There is no run in {name}, and no config.json. {_FIX}")
    if config is None:
        raise files.not_found("config.json")
    # BERT's first configurations name no type.
    if (kind := config.get("model_type", "bert")) not in ("electra", "bert"):
        raise UserError(f"{name} is a model of type {kind}. Give an ELECTRA or a BERT model.")
    vocabulary = _vocabulary(files)
    network = _network(name, config, vocabulary)
    _check_spare_rows(files, config, vocabulary)
    tokenizer = files.json(CONFIG_FILE) or {}
    return Pretrained(
        files.name, config, tokenizer, network, vocabulary, lambda: read_weights(files)
    )


def _vocabulary(files: ModelFiles) -> Vocabulary:
    if not files.find(VOCAB_FILE, TOKENIZER_FILE):
        raise UserError(
            f"{files.name} has neither {VOCAB_FILE} nor {TOKENIZER_FILE}. Save its tokenizer there."
        )
    return load_vocabulary(files.name)


def _check_spare_rows(files: ModelFiles, config: Mapping[str, Any], vocabulary: Vocabulary) -> None:
    """Published models have rows that no token uses, but a wrong vocabulary looks the same."""
    rows = int(config["vocab_size"])
    if not (spare := rows - len(vocabulary)):
        return
    sizes = (
        f"{files.name} has embeddings for {rows} tokens, but its tokenizer has {len(vocabulary)}"
    )
    fix = "put the vocabulary that it was trained with in its folder"
    has_other_ids = config.get("pad_token_id") not in (None, 0, vocabulary.pad_id)
    if spare < 0 or has_other_ids or Path(files.name, MARK).exists():
        raise UserError(f"{sizes}. {fix.capitalize()}.")
    if spare > MOST_PADDING_ROWS or rows % 8:
        warn(
            f"{sizes}. As in Transformers, the other {spare:,} rows go unused. If its authors "
            f"describe no such rows, the results are meaningless: {fix}."
        )


def _network(name: str, config: Mapping[str, Any], vocabulary: Vocabulary) -> Network:
    def size(key: str, default: int | None = None) -> int:
        try:
            return TypeAdapter(Count).validate_python(config.get(key, default))
        except ValidationError:
            raise UserError(f"The config.json of {name} lacks a valid {key}. Fix it.") from None

    width, heads = size("hidden_size"), size("num_attention_heads")
    for key, value in _fixed_settings(width).items():
        if config.get(key, value) != value:
            raise UserError(
                f"{name} has {key} {config[key]!r}, where ELECTRA has {value!r}. Use another."
            )
    if width % heads or size("num_hidden_layers") > MOST_LAYERS:
        raise UserError(f"The config.json of {name} has impossible layers or heads. Fix it.")
    return Network(
        size("num_hidden_layers"),
        width,
        heads,
        size("embedding_size", width),
        min(size("vocab_size"), len(vocabulary)),
        size("max_position_embeddings"),
    )
