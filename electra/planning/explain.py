"""The planner's working, in sentences."""

from collections.abc import Iterator, Mapping

from electra.config.plan import Budget, PhasePlan, Plan
from electra.config.schema import Config, Phase, Recipe
from electra.data.dataset import CorpusStats
from electra.planning import costs, rules
from electra.units import counted
from electra.units import format_amount as amount

OPTIMIZERS = {"adamw": "AdamW", "lamb": "LAMB", "muon": "Muon"}
USEFUL_PASSES = 40
MANY_PASSES = 100
FEW_UPDATES = 200
RISKY_RATE_GAIN = 4
FEWEST_TOKENS_PER_WEIGHT = 1.0


def budget_reasons(
    config: Config,
    corpus: CorpusStats,
    budget: Budget | None,
    phases: tuple[PhasePlan, ...],
    recipe: str,
    fitted: Mapping[str, float],
    full_share: float,
) -> Iterator[str]:
    first = phases[0]
    padding = 1 - first.corpus_tokens / (first.corpus_rows * first.seq_len)
    yield (
        f"There are {first.corpus_tokens:,} training tokens in {corpus.source}: "
        f"{first.corpus_rows:,} rows of {first.seq_len}"
        + (f", of which {padding:.0%} is padding and not counted." if padding >= 0.02 else ".")
    )
    tokens, passes = sum(p.tokens for p in phases), sum(p.passes for p in phases)
    # Under a time limit the steps are not known until they have been timed.
    is_timed = budget is not None and budget.unit == "time"
    if budget and not is_timed:
        unit = budget.unit.removesuffix("s") if budget.amount == 1 else budget.unit
        asked, done = f"{budget.amount:,.15g} {unit}", counted(passes, "pass")
        yield f"{asked} is {done} over this corpus, or {amount(tokens)} tokens."

    planned = {phase.number: phase for phase in phases}
    for number, settings in enumerate(config.phases, start=1):
        if number in planned:
            phase = planned[number]
            if not is_timed:
                yield _length_of(phase, settings, own_budget=budget is None)
            yield _batch_and_rate(phase, settings)
            yield from _doubts(phase, settings, config, config.recipes[recipe])
        else:
            yield f"Phase {number} is left out: {_why_left_out(settings, budget)}."

    optimizer = OPTIMIZERS[config.recipes[recipe].optimizer]
    yield f"The recipe is `{recipe}`, with {optimizer}, {_why_that_recipe(config, full_share)}."
    if "mask_prob" in fitted:
        yield f"It masks {fitted['mask_prob']:.0%} of the tokens: the smaller the budget, the more."
    if fitted.get("weight_decay", 0) > config.recipes[recipe].weight_decay:
        yield (
            f"Its weight decay of {fitted['weight_decay']:g} follows the steps in a pass, so that "
            "repeated text is not learnt by heart."
        )
    yield from _limits(config, recipe, tokens, full_share)
    if passes > MANY_PASSES:
        yield (
            f"{amount(passes)} passes will overfit: little is gained after about {USEFUL_PASSES}. "
            "More text helps more than more steps."
        )
    advice = size_advice(costs.encoder_weights(config.model), first.corpus_tokens)
    if advice and not config.job.init_from:  # That model has had other text too.
        yield advice


def repetition_warnings(plan: Plan) -> Iterator[str]:
    """For each source of a mixture that the run would learn by heart."""
    for source in plan.sources:
        if (passes := source.passes(plan.tokens)) > USEFUL_PASSES:
            most = 100 * source.share * USEFUL_PASSES / passes
            yield (
                f"{source.name} is repeated {amount(passes)} times and may overfit: little is "
                f"gained after about {USEFUL_PASSES} passes. Train on fewer tokens, or lower its "
                f"share to under {most:.2g}% with --weights."
            )


def size_advice(encoder_weights: int, corpus_tokens: int) -> str | None:
    """A warning where the corpus has fewer tokens than the discriminator's layers have weights."""
    if corpus_tokens >= FEWEST_TOKENS_PER_WEIGHT * encoder_weights:
        return None
    sizes = costs.shipped_sizes()
    fitting = [name for name, n in sizes.items() if corpus_tokens >= FEWEST_TOKENS_PER_WEIGHT * n]
    size = fitting[-1] if fitting else next(iter(sizes))
    fix = f"`{size}` suits it better" if sizes[size] < encoder_weights else "add more text"
    return (
        f"{amount(corpus_tokens)} tokens is too little text for layers with "
        f"{amount(encoder_weights)} weights, by the rule of thumb of a token a weight: {fix}."
    )


def _why_that_recipe(config: Config, full_share: float) -> str:
    if config.job.recipe == "auto":
        return (
            f"since the budget is {_percent(full_share)} of NVIDIA's, whose recipe is the "
            f"default from {rules.REFERENCE_RECIPE_FROM:.0%}"
        )
    is_ours = config.job.recipe == "reduced" and "recipe" not in config.asked
    return "since the weights are not random" if is_ours and config.job.init_from else "as set"


def _percent(share: float) -> str:
    return "under 0.01%" if share < 1e-4 else f"{amount(100 * share)}%"


def _length_of(phase: PhasePlan, settings: Phase, own_budget: bool) -> str:
    start = f"Phase {phase.number}:"
    if settings.steps:
        return (
            f"{start} {counted(phase.steps, 'step')}, as set, is {counted(phase.passes, 'pass')} "
            "over this corpus."
        )
    cap = rules.reference_tokens(settings)
    if own_budget and settings.passes * phase.corpus_rows * phase.seq_len >= cap:
        return (
            f"{start} {settings.passes:g} passes would reach NVIDIA's budget of {amount(cap)} "
            f"tokens, so it stops there: {phase.steps:,} steps, or {counted(phase.passes, 'pass')}."
        )
    return (
        f"{start} {counted(phase.passes, 'pass')} × {phase.corpus_rows:,} rows ÷ "
        f"{phase.global_batch:,} rows a step = {counted(phase.steps, 'step')}, or "
        f"{amount(phase.tokens)} tokens."
    )


def _batch_and_rate(phase: PhasePlan, settings: Phase) -> str:
    batch_tokens = phase.global_batch * phase.seq_len
    if settings.global_batch:
        batch = "is as set"
    elif phase.global_batch == settings.reference_batch:
        batch = "is NVIDIA's"
    elif batch_tokens <= rules.SMALLEST_BATCH_TOKENS:
        batch = "is the smallest that is planned, to leave the most updates"
    else:
        batch = (
            f"is NVIDIA's {settings.reference_batch:,} shrunk with the budget to the power "
            f"{rules.BATCH_EXPONENT}, to leave enough updates"
        )
    rate = "follows the batch and the model"
    if settings.learning_rate:
        rate = "is as set"
    elif phase.learning_rate == settings.reference_learning_rate:
        rate = "is NVIDIA's"
    warmup = f"{counted(phase.warmup_steps, 'step')}, as set"
    if phase.warmup_share is not None:
        warmup = f"{phase.warmup_share:.0%} of the steps"
    return (
        f"Phase {phase.number}'s batch of {phase.global_batch:,} {batch}; its rate of "
        f"{phase.learning_rate:g} {rate}, after a warm-up of {warmup}."
    )


def _doubts(phase: PhasePlan, settings: Phase, config: Config, recipe: Recipe) -> Iterator[str]:
    """Where a value that the user set is likely to spoil the run."""
    batch_tokens = phase.global_batch * phase.seq_len
    own_batch = rules.global_batch(settings, phase.seq_len, phase.steps * phase.global_batch)
    if settings.global_batch and phase.steps < FEW_UPDATES and phase.global_batch > 2 * own_batch:
        yield f"That batch leaves too few updates to learn much. The planner's is {own_batch:,}."
    own_rate = rules.learning_rate(settings, config.phases[0], batch_tokens, config.model, recipe)
    if phase.learning_rate > RISKY_RATE_GAIN * own_rate:
        yield f"That rate may well diverge. The planner's is {own_rate:g}."


def _why_left_out(settings: Phase, budget: Budget | None) -> str:
    if settings.steps == 0 or settings.passes == 0:
        return "it is set to nothing"
    if budget == Budget("steps", 1):
        return "there is only one step"
    return f"there are no longer rows, such as of length {settings.reference_seq_len}, to train on"


def _limits(config: Config, recipe: str, tokens: int, full_share: float) -> Iterator[str]:
    if recipe == "reference":
        if config.job.model != "base" or full_share < 0.999:
            yield "NVIDIA published it for base at the full budget; here it is extrapolated."
    elif config.job.model != "tiny" or tokens > 1.01 * rules.LARGEST_TESTED_TOKENS:
        yield (
            "These rules were tuned on tiny, up to "
            f"{amount(rules.LARGEST_TESTED_TOKENS)} tokens; here they are extrapolated."
        )
