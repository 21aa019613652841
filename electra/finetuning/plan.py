"""The plan of a fine-tuning, and the weights that it starts from."""

import math
from dataclasses import replace
from typing import Any

from data_prep.common.console import announce
from data_prep.common.errors import UserError, unknown_name
from electra.config.hardware import Hardware
from electra.config.plan import Budget, FinetuneConfig, PhasePlan, Plan
from electra.config.presets import Settings, load_config, usual_key
from electra.config.schema import Config, Model
from electra.config.units import counted
from electra.data.examples import Examples
from electra.data.packing import Packing
from electra.finetuning.task import head_class, learnt_task
from electra.hub.pretrained import Pretrained, account
from electra.hub.weights import at_ordinary_scale
from electra.model import layout
from electra.model.init import Arrays, random_weights
from electra.planning import costs, rules
from electra.planning.tasks import task_of

RECIPE_NAME = "fine-tuning"
RECIPE = {
    "optimizer": "adamw",
    "beta1": 0.9,
    "beta2": 0.999,
    "decay_power": 1.0,
    "warmup_share": 0.1,
}
"""ELECTRA's published fine-tuning differs from its pretraining in these settings."""
KEYS = (
    *RECIPE,
    *("epsilon", "weight_decay", "clip_norm", "dropout", "decay_share", "word_rate_gain"),
    *("attention_dropout", "global_batch", "micro_batch", "learning_rate", "warmup_steps"),
    *("machine", "gpus", "precision", "xla", "fused_attention", "recompute", "compress_gradients"),
    *("seed", "init_from", "log_every", "save_every"),
)
BATCH = 32
SMALL_DEV_SHARE = 1 / 3
"""A development set of up to this share of the training set is scored after every epoch."""


def fine_tuning_config(name: str, settings: Settings) -> Config:
    """The configuration names no machine, so a run takes what it finds."""
    for key in settings:
        if usual_key(key) not in KEYS:
            raise unknown_name("key for fine-tuning", key, KEYS)
    config = load_config("tiny", settings, name)
    defaults: dict[str, Any] = {k: v for k, v in RECIPE.items() if k not in config.asked}
    recipe = replace(config.recipes["reference"], **defaults)
    asked = {key: value for key, value in config.asked.items() if not key.startswith("phase2.")}
    return replace(config, recipes={RECIPE_NAME: recipe}, asked=asked)


def plan_fine_tuning(
    config: Config,
    model: Pretrained,
    task: FinetuneConfig,
    train: Examples,
    dev: Examples | None,
    budget: Budget,
) -> Plan:
    recipe, asked, network = config.recipes[RECIPE_NAME], config.phases[0], model.network
    dropout = model.config.get("hidden_dropout_prob")
    if "dropout" not in config.asked and isinstance(dropout, int | float) and 0 <= dropout < 1:
        recipe = replace(recipe, dropout=float(dropout))
    batch = min(asked.global_batch or BATCH, train.size)
    packing = Packing(train, batch, config.job.seed)
    amount = budget.amount if budget.unit == "steps" else budget.amount * train.size / batch
    steps, share = math.ceil(round(amount, 6)), recipe.warmup_share or 0.0
    if (asked.warmup_steps or 0) >= steps:
        raise UserError(f"warmup_steps must be under the run's {steps:,} steps. Lower it.")
    rate = asked.learning_rate or rules.fine_tuning_rate(network.width)
    warmup = rules.warmup_steps(share, steps) if asked.warmup_steps is None else asked.warmup_steps
    phase = PhasePlan(
        number=1,
        seq_len=packing.seq_len,
        corpus_rows=train.size,
        corpus_tokens=len(train.ids),
        steps=steps,
        global_batch=batch,
        learning_rate=rate,
        warmup_steps=warmup,
        warmup_share=None,
        packed_rows=math.ceil(batch * len(packing) / train.size),
    )
    evaluations, evaluation_rows = 0, 0
    if dev:
        is_small = len(dev.ids) <= SMALL_DEV_SHARE * len(train.ids)
        evaluations = max(1, round(phase.passes)) if is_small or task.keeps_best else 1
        evaluations = min(evaluations, steps)
        evaluation_rows = math.ceil(len(dev.ids) / phase.seq_len)
    sizes = network.layers, network.width, network.heads, network.embedding_size
    plan = Plan(
        preset=config.name,
        model=Model(*sizes, None, None, rate, rate, network.max_positions),
        vocab_size=network.vocab_size,
        recipe=RECIPE_NAME,
        recipe_settings=recipe,
        seed=config.job.seed,
        phases=(phase,),
        evaluations=evaluations,
        evaluation_rows=evaluation_rows,
        may_restart=False,
        reasons=(),
        fine_tuning=task,
        task=task.head,
    )
    return replace(plan, reasons=_reasons(plan, task, dev, bool(asked.learning_rate)))


def _reasons(
    plan: Plan, task: FinetuneConfig, dev: Examples | None, set_rate: bool
) -> tuple[str, ...]:
    phase, evaluations = plan.phases[0], plan.evaluations
    word_gain = plan.recipe_settings.word_rate_gain
    scored = {"dev": "development", "train": "training"}.get(task.evaluated_on, "selection")
    filled = phase.tokens_per_step / (phase.rows * phase.seq_len)
    words = f", and the word table {word_gain:g} times its layer's" if word_gain != 1 else ""
    when = "at the end" if evaluations == 1 else f"{evaluations:,} times"
    when += ", and the best weights are kept" if task.keeps_best and evaluations > 1 else ""
    return (
        f"The training set has {phase.corpus_rows:,} sequences and {phase.corpus_tokens:,} tokens. "
        f"At {phase.global_batch:,} a step, {counted(phase.passes, 'epoch')} will take "
        f"{counted(phase.steps, 'step')}.",
        f"A step's sequences are packed into {phase.rows:,} × {phase.seq_len} places, and fill "
        f"{filled:.0%} of them. None sees another.",
        f"The head's learning rate, {phase.learning_rate:g}, "
        f"{'is as set' if set_rate else 'follows the width of the model'}. Each layer below has "
        f"{task.layer_decay:g} times that of the one above{words}.",
        f"The {dev.size:,} sequences of the {scored} set are scored {when}."
        if dev
        else "There is no development set, so nothing is scored. --dev names one.",
    )


def for_fused_attention(plan: Plan, config: Config, hardware: Hardware) -> Plan:
    """Where only its dropout stands in the way, attention goes without. See docs/results.md."""
    is_asked = {"dropout", "attention_dropout"} & config.asked.keys()
    without = replace(plan, recipe_settings=replace(plan.recipe_settings, attention_dropout=0.0))
    return without if costs.fuses_attention(without, hardware) and not is_asked else plan


def task_weights(
    plan: Plan, model: Pretrained, at_random: bool, train: Examples | None = None
) -> Arrays:
    """The model's encoder, and its head too if that is for the same labels."""
    weights = random_weights(task_of(plan).weight_shapes(), plan.seed)
    if train and plan.fine_tuning:
        weights |= head_class(plan.task).starting_values(plan.fine_tuning, train)
    if at_random:
        announce(f"Every weight is random, as asked. {model.name} gave its shape and vocabulary.")
        return weights
    stored = {name: model.weights[name] for name in weights.keys() & model.weights.keys()}
    ours, theirs, loaded = plan.fine_tuning, learnt_task(model), None
    if ours and theirs and (ours.head, ours.pooler) == (theirs.head, theirs.pooler):
        if ours.data_version > 1:
            loaded = head_class(ours.head).inherited(ours, theirs, stored)
        elif ours.labels == theirs.labels:
            loaded = stored
    loaded = loaded or {name: stored[name] for name in layout.encoder_shapes(model.network)}
    announce(account(model.name, loaded, weights.keys() - loaded, model.weights.keys() - loaded))
    weights |= loaded
    # A gain on the word table's learning rate is meant for the table as it is stored.
    return at_ordinary_scale(weights) if plan.recipe_settings.word_rate_gain == 1 else weights
