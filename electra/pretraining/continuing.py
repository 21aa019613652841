"""Planning a run that goes on from a trained model: its settings, its checks and its score."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from data_prep.common.errors import UserError
from data_prep.tokenization.vocabulary import DEFAULT_VOCABULARY, Vocabulary
from electra.config.plan import Adaptation, Plan
from electra.config.presets import PHASES, load_config
from electra.config.schema import EMBEDDING, PRETRAINING, Config, Recipe
from electra.data.dataset import Dataset
from electra.hub.pretrained import Pretrained, open_generator, open_model, own_folder
from electra.hub.sentence_modules import module_files, read_modules
from electra.model import layout
from electra.planning.rules import fine_tuning_rate
from electra.runs.folder import Run, check_same_vocabulary

NO_PRESET = "domain-adaptation"
"""The name of a run that was given a model to start from, and no preset."""
PASSES = (1.0, 0.0)
"""Each phase's, in such a run."""

# The reduced recipe is for random weights. Its rates and decay would wipe out what a model knows.
GENTLE_RECIPE = {
    "init": "published",
    "optimizer": "adamw",
    "word_rate_gain": 1.0,
    "weight_decay": 0.01,
    "dropout": 0.1,
    "mask_prob": 0.15,
    "match_weight": 0.0,
    "summary_weight": 0.0,
    "short_share": 0.0,
    "spares_embeddings": False,
}
# With detection at full weight, a BERT fine-tunes worse than before. So its one encoder learns from
# BERT's own masks, and detection trains little but its head. benchmarks/adaptation.py measures it.
BERT_RECIPE = GENTLE_RECIPE | {
    "shared_encoder": True,
    "embeddings": "shared",
    "disc_weight": 0.05,
    "dropout": 0.0,
    "hide_prob": 0.85,
}


def gentle_rate(width: int) -> float:
    return 0.5 * fine_tuning_rate(width)


def embedder_rate(width: int) -> float:
    return 0.1 * fine_tuning_rate(width)


def bert_rate(width: int) -> float:
    """From the 5e-4 that was tried at a width of 128 to the 1e-4 that BERT-base was trained at."""
    return float(f"{1e-4 * (768 / max(128, width)) ** 0.9:.2g}")


def config_for(preset: str | None, settings: Mapping[str, Any]) -> Config:
    """A model to start from stands in for the preset, since it has a shape of its own."""
    if preset is not None:
        return load_config(preset, settings)
    config = load_config("base", settings, NO_PRESET)
    if not config.job.init_from:
        raise UserError(
            "Name a preset, such as demo, or a model to go on from, with --init-from. "
            "`electra presets` lists the presets."
        )
    phases = (
        phase
        if {f"{name}.passes", f"{name}.steps"} & config.asked.keys()
        else replace(phase, passes=passes)
        for name, phase, passes in zip(PHASES, config.phases, PASSES, strict=True)
    )
    return replace(config, phases=tuple(phases))


def is_foreign(init_from: str | None) -> bool:
    """Whether it names anything but a pretraining run, whose own recipe can go on."""
    if not init_from:
        return False
    run = Run(Path(init_from))
    return not run.has_plan or run.plan().task != PRETRAINING


def vocabulary_for(config: Config) -> tuple[str | None, bool]:
    """What missing shards are built with, and whether it is cased.

    None leaves it to the text whether BERT's will do.
    """
    job = config.job
    if "vocab" in config.asked:
        return job.vocab, job.cased and "cased" in config.asked
    if job.init_from:
        return own_folder(job.init_from), False
    return None if job.vocab == DEFAULT_VOCABULARY and not job.cased else job.vocab, job.cased


def check_can_continue(init_from: str | None, dataset: Dataset) -> None:
    if init_from and is_foreign(init_from):
        model = open_model(init_from)
        check_vocabulary_extends(model.name, model.vocabulary, dataset)


def check_vocabulary_extends(model: str, old: Vocabulary, dataset: Dataset) -> None:
    """The shards have the model's vocabulary, perhaps with more tokens after it."""
    new = dataset.vocabulary()
    if replace(new, tokens=new.tokens[: len(old)]) != old:
        check_same_vocabulary(model, old, dataset)


def check_can_share_encoder(plan: Plan) -> None:
    recipe, networks = plan.recipe_settings, layout.networks(plan.model, plan.vocab_size)
    if recipe.is_one_pass and not recipe.shared_encoder:
        raise UserError(
            "replacements=bigram needs shared_encoder, as in the reduced recipe. Set "
            "recipe=reduced and leave shared_encoder out, or --set replacements=generator."
        )
    if recipe.shared_encoder and (recipe.embeddings != "shared" or len({*networks.values()}) > 1):
        raise UserError(
            "shared_encoder needs a generator of the discriminator's size, and embeddings=shared. "
            "Set those, or --set shared_encoder=false with replacements=generator."
        )


def open_pair(name: str) -> tuple[Pretrained | None, Pretrained]:
    """The generator, if there is one that can share the embeddings, and the discriminator."""
    generator, model = open_generator(name), open_model(name)
    if generator:
        alike = replace(generator.network, width=model.network.width, heads=model.network.heads)
        if alike != model.network or generator.vocabulary != model.vocabulary:
            return None, model
    return generator, model


def fitted_to_start(config: Config) -> Config:
    """`config` with what the model that it starts from decides."""
    source = config.job.init_from
    if source and is_foreign(source):
        may_embed = config.asked.get("objective", EMBEDDING) == EMBEDDING
        return continuing(config, *open_pair(source), _pooling_of(source) if may_embed else None)
    if not source:
        return config
    if config.name == NO_PRESET:
        return _like_run(config, Run(Path(source)))
    # That decides whether the generator has weights of its own.
    theirs = Run(Path(source)).plan().recipe_settings.replacements
    return replace(config, asked={"replacements": theirs} | config.asked)


def _pooling_of(source: str) -> str | None:
    """None unless it is a sentence embedder. The mean stands in for the rarer poolings."""
    with suppress(UserError):  # The export keeps even the modules that `embed` cannot run.
        if not (modules := read_modules(source)):
            return None
        if modules.poolings == ("cls",):
            return "cls"
    return "mean"


def continuing(
    config: Config, generator: Pretrained | None, model: Pretrained, pooling: str | None = None
) -> Config:
    """`config` with the model's dimensions, and suitable values for what the user left unset."""
    sizes = _sizes(config, generator, model)
    as_bert = replace(config.recipes["reduced"], **_unset(config, BERT_RECIPE))
    is_bert = model.config.get("model_type", "bert") == "bert"
    # The published recipe is for random weights too, whatever the budget.
    job = replace(config.job, recipe="reduced") if config.job.recipe == "auto" else config.job
    if pooling:
        job = replace(job, objective=EMBEDDING)
        recipe = GENTLE_RECIPE | {"dropout": 0.0, "pooling": pooling}
        rate = embedder_rate(model.network.width)
    elif is_bert and "generator_heads" in sizes and as_bert.shared_encoder and _can_share(as_bert):
        recipe, rate = BERT_RECIPE, bert_rate(model.network.width)
    else:
        recipe, rate = GENTLE_RECIPE, gentle_rate(model.network.width)
    rates = _unset(config, {"adamw_rate": rate, "muon_rate": rate})
    chosen = _unset(config, recipe)
    return replace(
        config,
        job=job,
        model=replace(config.model, **sizes, **rates),
        recipes=config.recipes | {"reduced": replace(config.recipes["reduced"], **chosen)},
        asked=config.asked | chosen | rates,
    )


def judged_against_start(plan: Plan, source: str | None) -> Plan:
    """`plan` with its `adaptation`, if its weights go back to a published model."""
    is_embedder = bool(source and module_files(source))
    if plan.task == EMBEDDING and not (is_embedder and is_foreign(source)):
        raise UserError(
            "objective=embedding goes on from a sentence-transformers model. Name one with "
            "--init-from, or leave that setting out."
        )
    if not source:
        return plan
    if is_foreign(source):
        generator, model = open_pair(source)
        has_head = {
            "generator": layout.VOCABULARY_BIAS in (generator or model).weights,
            "discriminator": layout.DETECTOR_BIAS.removeprefix("discriminator.") in model.weights,
        }
        new_heads = tuple(role for role, is_there in has_head.items() if not is_there)
    elif earlier := Run(Path(source)).plan().adaptation:
        new_heads = earlier.new_heads
    else:
        return plan
    score = "masked_lm_loss" if "discriminator" in new_heads else "quality"
    if plan.task == EMBEDDING:
        score = "embedding_loss"
    elif is_embedder:
        doubt = f"{source} is a sentence embedder, and objective={plan.task} spoils its vectors."
        plan = replace(plan, advice=(*plan.advice, doubt))
    reason = (
        f"The run goes on from {source}, and has its shape. It exports the checkpoint that "
        "scores best on held-out text, which is step 0 if training does harm."
    )
    return replace(plan, adaptation=Adaptation(score, new_heads), reasons=(*plan.reasons, reason))


def _sizes(config: Config, generator: Pretrained | None, model: Pretrained) -> dict[str, Any]:
    network, own_generator = model.network, (generator or model).network
    sizes = {
        "layers": network.layers,
        "hidden_size": network.width,
        "heads": network.heads,
        "embedding_size": network.embedding_size,
        "max_positions": network.max_positions,
    }
    of_generator = {
        "generator_hidden_size": own_generator.width,
        "generator_heads": own_generator.heads,
    }
    # Where the generator would be the model itself, the user may ask for a new one instead.
    if generator or all(config.asked.get(key, n) == n for key, n in of_generator.items()):
        sizes |= of_generator
    for key, value in sizes.items():
        if config.asked.get(key, value) != value:
            raise UserError(
                f"{model.name} has {key} {value}, but this run sets {getattr(config.model, key)}. "
                "Leave that setting out."
            )
    return sizes


def _can_share(recipe: Recipe) -> bool:
    return recipe.embeddings == "shared" and recipe.init == "published"


def _like_run(config: Config, run: Run) -> Config:
    """With the run's model and recipe, apart from what the user set."""
    theirs = run.plan()
    name: Any = theirs.recipe if config.job.recipe == "auto" else config.job.recipe
    recipe = _unset(config, asdict(theirs.recipe_settings)) if name == theirs.recipe else {}
    return replace(
        config,
        job=replace(config.job, recipe=name),
        model=replace(config.model, **_unset(config, asdict(theirs.model))),
        recipes=config.recipes | {name: replace(config.recipes[name], **recipe)},
        asked=config.asked | recipe,
    )


def _unset(config: Config, values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key not in config.asked}
