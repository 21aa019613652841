"""Pretraining on from a Hugging Face model: the settings that suit one, and its weights."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from data_prep.common.errors import UserError
from electra.config.plan import Plan
from electra.config.schema import PRETRAINING, Config
from electra.data.dataset import Dataset
from electra.hub.pretrained import Pretrained, open_generator, open_model, own_folder
from electra.model import layout
from electra.model.init import Arrays, initial_weights, logit, unigram_distribution
from electra.planning.rules import fine_tuning_rate
from electra.runs.folder import Run, check_same_vocabulary

# The reduced recipe is for random weights. Its rates and decay would wipe out what a model knows.
GENTLE_RECIPE = {
    "init": "published",
    "optimizer": "adamw",
    "word_rate_gain": 1.0,
    "weight_decay": 0.01,
    "dropout": 0.1,
    "mask_prob": 0.15,
    "match_weight": 0.0,
}
SHARE_OF_FINE_TUNING_RATE = 0.5
REASON = (
    "The run goes on from {}, so the networks have that model's shape. What you left unset of the "
    "recipe is gentle: AdamW at a low rate, with the published masks, dropout and decay."
)


def is_foreign(init_from: str | None) -> bool:
    """Whether it names anything but a pretraining run, whose own recipe can go on."""
    if not init_from:
        return False
    run = Run(Path(init_from))
    return not run.has_plan or run.plan().task != PRETRAINING


def vocabulary_for(config: Config) -> str:
    """What missing shards are built with: a model's own vocabulary, unless the user named one."""
    source = config.job.init_from
    return own_folder(source) if source and "vocab" not in config.asked else config.job.vocab


def check_can_continue(init_from: str | None, dataset: Dataset) -> None:
    if init_from and is_foreign(init_from):
        model = open_model(init_from)
        check_same_vocabulary(model.name, model.vocabulary, dataset)


def open_pair(name: str) -> tuple[Pretrained | None, Pretrained]:
    """The generator, if there is one that can share the embeddings, and the discriminator."""
    generator, model = open_generator(name), open_model(name)
    if generator:
        alike = replace(generator.network, width=model.network.width, heads=model.network.heads)
        if alike != model.network or generator.vocabulary != model.vocabulary:
            return None, model
    return generator, model


def continuing(config: Config, generator: Pretrained | None, model: Pretrained) -> Config:
    """`config` with the model's dimensions, and gentle values for what the user left unset."""
    network = model.network
    sizes: dict[str, Any] = {
        "layers": network.layers,
        "hidden_size": network.width,
        "heads": network.heads,
        "embedding_size": network.embedding_size,
        "max_positions": network.max_positions,
    }
    if generator:
        sizes["generator_hidden_size"] = generator.network.width
        sizes["generator_heads"] = generator.network.heads
    for key, value in sizes.items():
        if config.asked.get(key, value) != value:
            raise UserError(
                f"{model.name} has {key} {value}, but this run sets {getattr(config.model, key)}. "
                "Leave that setting out."
            )
    rate = SHARE_OF_FINE_TUNING_RATE * fine_tuning_rate(network.width)
    rates: dict[str, Any] = {k: rate for k in ("adamw_rate", "muon_rate") if k not in config.asked}
    chosen: dict[str, Any] = {k: v for k, v in GENTLE_RECIPE.items() if k not in config.asked}
    reduced = replace(config.recipes["reduced"], **chosen)
    return replace(
        config,
        # The published recipe is for random weights too, whatever the budget.
        job=replace(config.job, recipe="reduced") if config.job.recipe == "auto" else config.job,
        model=replace(config.model, **sizes, **rates),
        recipes=config.recipes | {"reduced": reduced},
        asked=config.asked | chosen | rates,
    )


def continued_weights(
    plan: Plan, generator: Pretrained | None, model: Pretrained, token_counts: np.ndarray
) -> tuple[Arrays, set[str]]:
    """Every stored weight, and the names of those that were loaded."""
    recipe = replace(plan.recipe_settings, init="published")
    weights = initial_weights(plan.model, recipe, token_counts, plan.seed)
    frequencies = np.log(unigram_distribution(token_counts))
    weights[f"generator.{layout.VOCABULARY_BIAS}"][:] = frequencies
    weights[layout.DETECTOR_BIAS][:] = logit(recipe.mask_prob)

    tables = {n: w for n, w in model.weights.items() if n.startswith(f"{layout.EMBEDDINGS}.")}
    sources = {"generator": generator.weights if generator else tables}
    sources["discriminator"] = dict(model.weights)
    if recipe.embeddings == "disentangled":
        for table in (layout.WORD_EMBEDDINGS, layout.POSITIONS):
            sources["discriminator"][table] = tables[table] - sources["generator"][table]
    elif not all(np.array_equal(sources["generator"][n], table) for n, table in tables.items()):
        raise own_embeddings(model.name)
    loaded = {
        stored: values
        for role, source in sources.items()
        for name, values in source.items()
        if (stored := f"{role}.{name}") in weights and weights[stored].shape == values.shape
    }
    return weights | loaded, set(loaded)


def own_embeddings(name: str) -> UserError:
    return UserError(
        f"The networks in {name} have their own embeddings, which sharing would lose. "
        "Add --set embeddings=disentangled."
    )
