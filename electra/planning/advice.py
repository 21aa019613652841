"""What a user should know before starting a run. A plan shows it first."""

from collections.abc import Iterator

from electra.config.plan import PhasePlan, Plan
from electra.config.schema import Config
from electra.data.dataset import CorpusStats
from electra.planning import costs, rules
from electra.planning.sizes import size_advice
from electra.units import format_amount as amount

USEFUL_PASSES = 40
MANY_PASSES = 100
FEW_UPDATES = 200
RISKY_RATE_GAIN = 4
TESTED_SIZES = "tiny", "small"


def advice(plan: Plan, config: Config, corpus: CorpusStats, full_share: float) -> Iterator[str]:
    corpus_tokens = plan.phases[0].corpus_tokens
    on_size = size_advice(costs.encoder_weights(plan.model), corpus_tokens, plan.tokens)
    if on_size and not config.job.init_from:  # That model has had other text too.
        yield on_size
    if corpus.caveat:
        yield f"{amount(corpus_tokens)} tokens is an estimate, {corpus.caveat}"
    yield from overfitting_warnings(plan)
    for phase in plan.phases:
        yield from _doubts(phase, plan, config)
    if plan.recipe == "reference":
        if config.job.model != "base" or full_share < 0.999:
            yield "NVIDIA published this recipe for base at its full budget. Here it is untested."
    elif plan.recipe_settings.shared_encoder:
        yield "These settings were tuned on a BERT of 2 layers, with 1M tokens of text."
    elif config.job.model not in TESTED_SIZES or plan.tokens > 1.01 * rules.LARGEST_TESTED_TOKENS:
        yield (
            f"This recipe was tested on {' and '.join(TESTED_SIZES)}, up to "
            f"{amount(rules.LARGEST_TESTED_TOKENS)} tokens. Here it is extrapolated."
        )


def overfitting_warnings(plan: Plan) -> Iterator[str]:
    """For the corpus, and each source of a mixture, if the run would learn it by heart."""
    passes_before = plan.tokens_before / plan.phases[0].corpus_tokens
    if (passes := passes_before + sum(phase.passes for phase in plan.phases)) > MANY_PASSES:
        yield (
            f"{amount(passes)} epochs will overfit: little is gained after about {USEFUL_PASSES}. "
            "More text helps more than more steps."
        )
    for source in plan.sources:
        if (passes := source.passes(plan.tokens_before + plan.tokens)) > USEFUL_PASSES:
            most = 100 * source.share * USEFUL_PASSES / passes
            yield (
                f"{source.name} is repeated {amount(passes)} times and may overfit: little is "
                f"gained after about {USEFUL_PASSES} epochs. Train on fewer tokens, or lower its "
                f"share to under {most:.2g}% with --weights."
            )


def _doubts(phase: PhasePlan, plan: Plan, config: Config) -> Iterator[str]:
    """Where a value that the user set is likely to spoil the run."""
    settings, batch = config.phases[phase.number - 1], phase.global_batch
    own_batch = rules.global_batch(settings, phase.seq_len, phase.steps * batch)
    if settings.global_batch and phase.steps < FEW_UPDATES and batch > 2 * own_batch:
        yield (
            f"Phase {phase.number}'s batch size of {batch:,} leaves too few updates to learn much. "
            f"The planner's is {own_batch:,}."
        )
    own_rate = rules.learning_rate(
        settings, config.phases[0], batch * phase.seq_len, plan.model, plan.recipe_settings
    )
    if phase.learning_rate > RISKY_RATE_GAIN * own_rate:
        yield (
            f"Phase {phase.number}'s learning rate of {phase.learning_rate:g} may well diverge. "
            f"The planner's is {own_rate:g}."
        )
