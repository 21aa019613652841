"""Explains a plan: its reasons in sentences, and its working in formulas."""

from collections.abc import Iterator

from electra.config.plan import Budget, PhasePlan, Plan
from electra.config.schema import Config, Phase
from electra.config.units import counted
from electra.config.units import format_amount as amount
from electra.data.dataset import CorpusStats
from electra.planning import rules

OPTIMIZERS = {"adamw": "AdamW", "lamb": "LAMB", "muon": "Muon"}


def reasons(
    plan: Plan, config: Config, corpus: CorpusStats, budget: Budget | None
) -> Iterator[str]:
    first = plan.phases[0]
    padding = 1 - first.corpus_tokens / (first.corpus_rows * first.seq_len)
    yield (
        f"There are {'about ' if corpus.caveat else ''}{first.corpus_tokens:,} training tokens in "
        f"{corpus.source}: {counted(first.corpus_rows, 'sequence')} of {first.seq_len}"
        + (f", of which {padding:.0%} is padding and not counted." if padding >= 0.02 else ".")
    )
    if budget and budget.unit != "time":  # Under --time, only a timing tells the steps.
        unit = budget.unit.removesuffix("s") if budget.amount == 1 else budget.unit
        epochs = counted(plan.epochs, "epoch")
        seen = "" if budget.unit == "tokens" else f", or {amount(plan.tokens)} tokens"
        yield f"{budget.amount:,.15g} {unit} is {epochs} over this corpus{seen}."

    planned = {phase.number: phase for phase in plan.phases}
    for number, settings in enumerate(config.phases, start=1):
        if not (phase := planned.get(number)):
            yield f"Phase {number} is left out: {_why_left_out(settings, budget)}."
        elif settings.steps:
            yield (
                f"Phase {number}: {counted(phase.steps, 'step')}, as set, is "
                f"{counted(phase.passes, 'epoch')} over this corpus."
            )
        elif not budget and _reaches_cap(phase, settings):
            yield (
                f"Phase {number} stops at NVIDIA's {amount(rules.reference_tokens(settings))} "
                f"tokens, which is {phase.passes:.3g} of the preset's {settings.passes:g} epochs."
            )


def working(plan: Plan, config: Config, full_share: float) -> Iterator[str]:
    for phase in plan.phases:
        settings, name = config.phases[phase.number - 1], f"Phase {phase.number}:"
        if not (settings.steps or plan.time_limit):
            yield (
                f"{name} steps = epochs × sequences ÷ batch size = {amount(phase.passes)} × "
                f"{phase.corpus_rows:,} ÷ {phase.global_batch:,} = {phase.steps:,}."
            )
        yield f"{name} batch size = {_batch_size(phase, settings)}."
        yield f"{name} learning rate = {_learning_rate(phase, plan, config)}."
        share = f"{phase.warmup_share:.0%} of the steps" if phase.warmup_share is not None else ""
        yield f"{name} warm-up = {share or counted(phase.warmup_steps, 'step') + ', as set'}."
    optimizer = OPTIMIZERS[plan.recipe_settings.optimizer]
    why = _why_that_recipe(config, full_share)
    yield f"The recipe is `{plan.recipe}`, with {optimizer}, {why}."
    if plan.recipe == "reduced":
        yield from _fitted_settings(plan, config, full_share)


def _reaches_cap(phase: PhasePlan, settings: Phase) -> bool:
    return settings.passes * phase.corpus_rows * phase.seq_len >= rules.reference_tokens(settings)


def _batch_size(phase: PhasePlan, settings: Phase) -> str:
    batch = f"{phase.global_batch:,}"
    if settings.global_batch:
        return f"{batch}, as set"
    if phase.global_batch == settings.reference_batch:
        return f"{batch}, which is NVIDIA's"
    if phase.global_batch * phase.seq_len <= rules.SMALLEST_BATCH_TOKENS:
        return f"{rules.SMALLEST_BATCH_TOKENS:,} tokens ÷ {phase.seq_len} = {batch}, the minimum"
    full, tokens = rules.full_batch(settings, phase.seq_len), phase.tokens
    if phase.global_batch != rules.global_batch(settings, phase.seq_len, tokens / phase.seq_len):
        # Under --steps and --time, the batch was settled before the steps were.
        share = (phase.global_batch / full) ** (1 / rules.BATCH_EXPONENT)
        tokens = round(share * rules.reference_tokens(settings))
    exact = round(full * (tokens / rules.reference_tokens(settings)) ** rules.BATCH_EXPONENT)
    result = batch if exact == phase.global_batch else f"{exact:,}, rounded to {batch}"
    return (
        f"NVIDIA's × (planned tokens ÷ NVIDIA's tokens)^{rules.BATCH_EXPONENT} = {full:,} × "
        f"({amount(tokens)} ÷ {amount(rules.reference_tokens(settings))})^{rules.BATCH_EXPONENT} "
        f"≈ {result}"
    )


def _learning_rate(phase: PhasePlan, plan: Plan, config: Config) -> str:
    settings, recipe = config.phases[phase.number - 1], plan.recipe_settings
    rate, batch_tokens = f"{phase.learning_rate:g}", phase.global_batch * phase.seq_len
    if settings.learning_rate:
        return f"{rate}, as set"
    if recipe.optimizer == "lamb":
        return (
            f"NVIDIA's × min(1, batch size ÷ NVIDIA's)^{rules.RATE_EXPONENT} = "
            f"{settings.reference_learning_rate:g} × min(1, {phase.global_batch:,} ÷ "
            f"{rules.full_batch(settings, phase.seq_len):,})^{rules.RATE_EXPONENT} ≈ {rate}"
        )
    key = f"{recipe.optimizer}_rate"
    factor = f" × {rules.LATER_PHASE_RATE:g}" * (phase.number > 1)
    return (
        f"{key}{factor} × min({rules.LARGEST_RATE_GAIN:g}, (tokens in a batch ÷ "
        f"{rules.SMALLEST_BATCH_TOKENS:,})^{rules.RATE_EXPONENT}) = {getattr(plan.model, key):g}"
        f"{factor} × {rules.rate_gain(batch_tokens):.3g} ≈ {rate}"
    )


def _why_that_recipe(config: Config, full_share: float) -> str:
    if config.job.recipe == "auto":
        share = "under 0.01%" if full_share < 1e-4 else f"{amount(100 * full_share)}%"
        return (
            f"since the run sees {share} of NVIDIA's tokens. From {rules.BLENDED_FROM:.0%} its "
            f"settings move towards NVIDIA's, and reach them at {rules.REFERENCE_RECIPE_FROM:.0%}"
        )
    is_ours = config.job.recipe == "reduced" and "recipe" not in config.asked
    return "since the weights are not random" if is_ours and config.job.init_from else "as set"


def _fitted_settings(plan: Plan, config: Config, full_share: float) -> Iterator[str]:
    recipe, own, first = plan.recipe_settings, config.recipes["reduced"], plan.phases[0]
    if recipe.mask_prob != own.mask_prob:
        yield (
            f"mask_prob = {recipe.mask_prob:g}. It falls with log(tokens seen), from "
            f"{own.mask_prob:g} at {amount(rules.MOST_MASKS_UP_TO)} to NVIDIA's "
            f"{config.recipes['reference'].mask_prob:g}."
        )
    if recipe.weight_decay > own.weight_decay:
        is_blended = config.job.recipe == "auto" and rules.way_to_reference(full_share)
        yield (
            f"weight_decay = min({rules.LARGEST_WEIGHT_DECAY:g}, 1 ÷ (learning rate × steps in "
            f"{rules.EPOCHS_REMEMBERED} epochs)){', moved towards 0.01,' if is_blended else ''} ≈ "
            f"{recipe.weight_decay:g}, with {first.steps / first.passes:,.0f} steps an epoch. It "
            "keeps the model from memorising repeated text."
        )
    if recipe.counted_tokens:
        counted_tokens = amount(min(recipe.counted_tokens, first.corpus_tokens))
        yield f"The word embeddings start from co-occurrence counts over {counted_tokens} tokens."


def _why_left_out(settings: Phase, budget: Budget | None) -> str:
    if settings.steps == 0 or settings.passes == 0:
        return "it is set to 0 epochs or steps"
    if budget == Budget("steps", 1):
        return "there is only one step"
    return f"the shards have no longer sequences, such as of length {settings.reference_seq_len}"
