"""Which size of model suits a corpus and a budget."""

from electra.config import library
from electra.config.schema import Model
from electra.planning import costs
from electra.units import format_amount as amount

CORPUS_TOKENS_PER_WEIGHT = 1.0
TOKENS_SEEN_PER_WEIGHT = 20.0
"""With fewer, a smaller model reaches a lower loss on the same compute (Hoffmann et al., 2022)."""
TESTED_WEIGHTS, TESTED_TOKENS_SEEN_PER_WEIGHT = 10e6, 1.0
"""Up to that size, fine-tuned scores show that far fewer will do. docs/recipes.md has them."""
LONGEST_UNASKED_SECONDS = 48 * 3600
"""`auto` chooses no size that takes longer, unless the user set the budget."""


def shipped_sizes() -> dict[str, int]:
    """`encoder_weights` of each model in `configs/`, smallest first."""
    sizes = {
        name: costs.encoder_weights(Model(**library.shipped("model", name)))
        for name in library.names("model")
    }
    return dict(sorted(sizes.items(), key=lambda item: item[1]))


def shortfall(weights: int, corpus_tokens: int, tokens_seen: float) -> str | None:
    """Why a model with so many `weights` in its layers is too large, if it is."""
    layers = f"layers with {amount(weights)} weights"
    if corpus_tokens < (needed := CORPUS_TOKENS_PER_WEIGHT * weights):
        return (
            f"{amount(corpus_tokens)} tokens is too little text for {layers}, which want "
            f"{amount(needed)} tokens or more"
        )
    is_tested = weights <= TESTED_WEIGHTS
    per_weight = TESTED_TOKENS_SEEN_PER_WEIGHT if is_tested else TOKENS_SEEN_PER_WEIGHT
    if tokens_seen < (needed := per_weight * weights):
        return (
            f"{amount(tokens_seen)} tokens is too little training for {layers}, which want "
            f"{amount(needed)} tokens or more"
        )
    return None


def size_advice(weights: int, corpus_tokens: int, tokens_seen: float) -> str | None:
    if not (problem := shortfall(weights, corpus_tokens, tokens_seen)):
        return None
    sizes = shipped_sizes()
    suited = [name for name, n in sizes.items() if not shortfall(n, corpus_tokens, tokens_seen)]
    size = suited[-1] if suited else next(iter(sizes))
    if sizes[size] < weights:
        return f"{problem}: `{size}` suits it better."
    is_short_of_text = corpus_tokens < CORPUS_TOKENS_PER_WEIGHT * weights
    return f"{problem}: add more text." if is_short_of_text else None
