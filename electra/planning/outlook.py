"""What a plan is worth by the law, and what more time, more text or another size would buy.

The plan, the terminal and the report all take their advice on the budget from here.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from electra.config import library
from electra.config.plan import Plan
from electra.config.schema import AUTO_SIZE, PRETRAINING, Model
from electra.config.units import format_amount as amount
from electra.planning import costs
from electra.planning.advice import shipped_sizes, shortfall, suited_size
from electra.planning.estimate import Estimate, modelled_speeds
from electra.planning.law import CHANCE, USUAL_VOCAB_SIZE, Point, Prediction, shipped_law

OTHER_RECIPE_SPREAD = 0.06
"""The law's runs trained in one pass. With a generator of its own, a model detects less well."""
FAR_DOUBLINGS = 3


@dataclass(frozen=True)
class Alternative:
    change: str
    options: str
    """For `electra plan` and `electra pretrain`, in place of the plan's own budget."""
    seconds: float
    predicted_quality: Prediction
    points: float
    """The expected gain in the mean few-shot score."""


def point_of(plan: Plan) -> Point:
    weights, tokens = costs.encoder_weights(plan.model), plan.tokens_before + plan.tokens
    return Point(weights, plan.vocab_size, plan.phases[0].corpus_tokens, tokens)


def is_predictable(plan: Plan) -> bool:
    """The law knows only runs that start afresh, which are the ones that count words."""
    recipe = plan.recipe_settings
    is_fresh = recipe.counted_tokens > 0 or plan.recipe == "reference"
    return plan.task == PRETRAINING and is_fresh and not plan.adaptation


def predicted_quality(plan: Plan, point: Point | None = None) -> Prediction:
    """At the plan's end, or with its recipe at another `point`."""
    value, low, high = shipped_law().predict(point or point_of(plan))
    if plan.recipe == "reference":  # On a small budget it stays at chance.
        low = CHANCE
    elif not plan.recipe_settings.is_one_pass:
        low = max(CHANCE, low - OTHER_RECIPE_SPREAD)
    return Prediction(round(value, 3), round(low, 3), round(high, 3))


def points_from_doubling(plan: Plan) -> float:
    return _points_gained(point := point_of(plan), point.longer(2))


def _points_gained(own: Point, instead: Point) -> float:
    """The law favours ever more weights, so it gets only those that the advice on size allows."""

    def usable(run: Point) -> Point:
        if not shortfall(run.weights, run.corpus_tokens, run.tokens):
            return run
        suited = shipped_sizes()[suited_size(run.corpus_tokens, run.tokens)]
        return replace(run, weights=min(run.weights, suited))

    return shipped_law().points_gained(usable(own), usable(instead))


def alternatives(plan: Plan, expected: Estimate) -> Iterator[Alternative]:
    own, seconds = point_of(plan), plan.time_limit or expected.seconds(plan)
    training = expected.training_seconds(plan.steps_left(0))
    # With another budget, `auto` might choose another size.
    named = {weights: name for name, weights in shipped_sizes().items()}
    own_size = named.get(int(own.weights)) if plan.preset == AUTO_SIZE else None

    def alternative(change: str, options: str, seconds: float, point: Point) -> Alternative:
        points = round(_points_gained(own, point), 1) + 0.0  # This turns -0.0 into 0.0.
        return Alternative(change, options, seconds, predicted_quality(plan, point), points)

    def budget(tokens: float, seconds: float, size: str | None = own_size) -> str:
        option = f"--tokens {tokens:.3g}".replace("e+0", "e").replace("e+", "e")
        if plan.time_limit:
            option = (
                f"--time {seconds / 3600:g}h"
                if seconds % 3600 == 0
                else f"--time {seconds / 60:.4g}m"
            )
        return f"--set model={size} " * bool(size) + option

    longer = 2 * seconds if plan.time_limit else seconds + training
    twice = own.longer(1 + (longer - seconds) / training)
    yield alternative("Twice the time", budget(twice.tokens, longer), longer, twice)
    wider = replace(own, corpus_tokens=2 * own.corpus_tokens)
    options = f"--corpus-tokens {wider.corpus_tokens:.0f} {budget(own.tokens, seconds)}"
    if plan.preset != AUTO_SIZE or plan.vocab_size != USUAL_VOCAB_SIZE:
        options += f" --set vocab_size={plan.vocab_size}"  # Without the shards, it is not known.
    yield alternative("Twice the text", options, seconds, wider)
    sizes = dict(_other_sizes(plan, expected))
    name = max(sizes, key=lambda each: _points_gained(own, sizes[each]))
    options = budget(sizes[name].tokens, seconds, name)
    yield alternative(f"The size {name}", options, seconds, sizes[name])


def _other_sizes(plan: Plan, expected: Estimate) -> Iterator[tuple[str, Point]]:
    """The next size down and the next one up, each with the tokens that it sees in the time.

    A larger size that `auto` would refuse is offered only where there is no other.
    """
    own, sizes = point_of(plan), shipped_sizes()
    below = [name for name, weights in sizes.items() if weights < own.weights]
    above = [name for name, weights in sizes.items() if weights > own.weights]
    for name in below[-1:] + above[:1]:
        model = Model(**library.shipped("model", name))
        if plan.recipe_settings.is_one_pass:
            model = replace(model, generator_hidden_size=model.hidden_size)
        ours, theirs = (
            modelled_speeds(each, expected.hardware)[0]
            for each in (plan, replace(plan, model=model))
        )
        point = replace(own.longer(theirs / ours), weights=sizes[name])
        is_short = shortfall(sizes[name], plan.phases[0].corpus_tokens, point.tokens)
        if not (is_short and below and name in above):
            yield name, point


def prediction_in_words(plan: Plan) -> str:
    own, (value, low, high) = point_of(plan), predicted_quality(plan)
    run = shipped_law().nearest(own)
    ratios = {"the weights": own.weights / run.weights, "the tokens": own.tokens / run.tokens}
    apart = [f"{amount(ratio)} × {name}" for name, ratio in ratios.items() if abs(ratio - 1) > 0.05]
    if not plan.recipe_settings.is_one_pass:
        apart.append("another recipe")
    is_far = own.doublings_from(run) > FAR_DOUBLINGS or not plan.recipe_settings.is_one_pass
    doubt = " So far away, its figures are guesses." * is_far
    if plan.recipe == "reference":
        doubt += " On a small budget, NVIDIA's recipe stays at the low end."
    return (
        f"Predicted quality {value:.3f}, likely {low:.3f} to {high:.3f}. The nearest scored run, "
        f"`{run.size}` on {amount(run.tokens)} tokens, has {run.quality:.3f}, and {run.few_shot} "
        f"on the few-shot tasks. This plan has {', '.join(apart) or 'its size and budget'}.{doubt}"
    )
