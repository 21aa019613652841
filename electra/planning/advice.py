"""What a user should know before starting a run, such as which size of model suits it."""

from bisect import bisect
from collections.abc import Iterator

from data_prep.build.estimating import ALL_PAGES, tokens_in_pages
from electra.config import library
from electra.config.plan import PhasePlan, Plan
from electra.config.schema import EMBEDDING, Config, Model
from electra.config.units import counted
from electra.config.units import format_amount as amount
from electra.data.dataset import CorpusStats
from electra.planning import costs, rules
from electra.planning.law import shipped_law

USEFUL_EPOCHS = 40
"""Repeating text more often gains little (Muennighoff et al., 2023)."""
FEW_UPDATES = 200
RISKY_RATE_GAIN = 4


def advice(plan: Plan, config: Config, corpus: CorpusStats, full_share: float) -> Iterator[str]:
    corpus_tokens = plan.phases[0].corpus_tokens
    on_size = size_advice(costs.encoder_weights(plan.model), corpus_tokens, plan.tokens)
    if on_size and not config.job.init_from:  # A model to start from has seen more text.
        yield on_size
    if corpus.caveat:
        yield f"{amount(corpus_tokens)} tokens is an estimate, {corpus.caveat}"
    for phase in plan.phases:
        yield from _doubts(phase, plan, config)
    if plan.recipe == "reference":
        if config.job.model != "base" or full_share < 0.999:
            yield "NVIDIA published this recipe for base at its full budget. Here it is untested."
    elif plan.recipe_settings.shared_encoder and not plan.recipe_settings.is_one_pass:
        yield "These settings were tried on a BERT of 2 layers, with 2M tokens of text."
    elif plan.task == EMBEDDING:
        yield "These settings were tried on an embedder of 6 layers, with 60K tokens of text."


def overfitting_warnings(plan: Plan) -> Iterator[str]:
    """Warn if the run would learn its corpus, or a source of its mixture, by heart."""
    tokens = plan.phases[0].corpus_tokens
    epochs = plan.tokens_before / tokens + plan.epochs
    if round(epochs) > USEFUL_EPOCHS and not plan.fine_tuning:
        wanted = tokens * epochs / USEFUL_EPOCHS
        pages = max(1, bisect(range(ALL_PAGES), wanted, key=tokens_in_pages))
        wiki = f", as in {counted(float(pages), 'English article')}" * (pages < ALL_PAGES)
        yield (
            f"{amount(epochs)} epochs may overfit: little is gained after about {USEFUL_EPOCHS}. "
            f"A run this long wants {amount(wanted)} tokens of text or more{wiki}."
        )
    for source in plan.sources:
        if (epochs := source.passes(plan.tokens_before + plan.tokens)) > USEFUL_EPOCHS:
            most = 100 * source.share * USEFUL_EPOCHS / epochs
            yield (
                f"{source.name} is repeated {amount(epochs)} times and may overfit: little is "
                f"gained after about {USEFUL_EPOCHS} epochs. Train on fewer tokens, or lower its "
                f"share to under {most:.2g}% with --weights."
            )


def _doubts(phase: PhasePlan, plan: Plan, config: Config) -> Iterator[str]:
    """Point out each value that the user set and that is likely to spoil the run."""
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


CORPUS_TOKENS_PER_WEIGHT = 1.0
TOKENS_SEEN_PER_WEIGHT = 20.0
"""For sizes past the law's. With fewer, a smaller model does better (Hoffmann et al., 2022)."""


def shipped_sizes() -> dict[str, int]:
    """Return the weights in the layers of each model in `configs/`, smallest first."""
    sizes = {
        name: costs.encoder_weights(Model(**library.shipped("model", name)))
        for name in library.names("model")
    }
    return dict(sorted(sizes.items(), key=lambda item: item[1]))


def shortfall(weights: float, corpus_tokens: float, tokens_seen: float) -> str | None:
    """Say why a model with so many `weights` in its layers is too large, or return None."""
    layers = f"layers with {amount(weights)} weights"
    if corpus_tokens < (needed := CORPUS_TOKENS_PER_WEIGHT * weights):
        return (
            f"{amount(corpus_tokens)} tokens is too little text for {layers}, which want "
            f"{amount(needed)} tokens or more"
        )
    if weights > shipped_law().most_weights and tokens_seen < (
        needed := TOKENS_SEEN_PER_WEIGHT * weights
    ):
        return (
            f"{amount(tokens_seen)} tokens is too little training for {layers}, which want "
            f"{amount(needed)} tokens or more"
        )
    return None


def suited_size(corpus_tokens: float, tokens_seen: float) -> str:
    """The largest size that has enough text and training, or else the smallest."""
    sizes = shipped_sizes()
    suited = [name for name, n in sizes.items() if not shortfall(n, corpus_tokens, tokens_seen)]
    return suited[-1] if suited else next(iter(sizes))


def size_advice(weights: int, corpus_tokens: int, tokens_seen: float) -> str | None:
    if not (problem := shortfall(weights, corpus_tokens, tokens_seen)):
        return None
    size = suited_size(corpus_tokens, tokens_seen)
    if shipped_sizes()[size] < weights:
        return f"{problem}: `{size}` suits it better."
    is_short_of_text = corpus_tokens < CORPUS_TOKENS_PER_WEIGHT * weights
    return f"{problem}: add more text." if is_short_of_text else None
