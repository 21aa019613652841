"""Plans more training for a finished run, on the sequences that come next."""

import math
from collections.abc import Sequence
from dataclasses import replace

from electra.config.plan import Budget, PhasePlan, Plan
from electra.config.units import counted, format_amount
from electra.data.dataset import CorpusStats
from electra.planning import rules
from electra.planning.planner import share_steps, with_evaluations

REPEAT_DECAY_FROM = 2.0
"""An extension starts from before the decay if it has this many times the steps so given up."""
RATE_EXPONENT = 0.5
WARMUP_SHARE = 0.1


def rows_seen(plan: Plan, steps: Sequence[int]) -> tuple[int, ...]:
    """Count the sequences that each phase has read after `steps`, with those of earlier runs."""
    own = {p.number: n * p.global_batch for p, n in zip(plan.phases, steps, strict=True)}
    numbers = range(1, max(len(plan.rows_before), *own) + 1)
    return tuple(plan.first_row(number) + own.get(number, 0) for number in numbers)


def plan_extension(
    parent: Plan, corpus: CorpusStats, budget: Budget, seconds: float, decay_step: int | None
) -> Plan:
    """Plan more of a run that took `seconds`, and that kept a checkpoint at `decay_step`.

    Its `from_step` says which of the parent's checkpoints it starts from.
    """
    steps = _steps_for(parent, budget, seconds)
    goes_back = decay_step is not None and sum(steps) >= REPEAT_DECAY_FROM * (
        parent.steps - decay_step
    )
    plan = replace(
        parent.with_steps(steps),
        rows_before=rows_seen(parent, [phase.steps for phase in parent.phases]),
        from_step=decay_step if goes_back else parent.steps,
        time_limit=budget.amount if budget.unit == "time" else None,
        may_restart=False,
        ends_when_level=False,
    )
    # After its decay, a model loses more to a high learning rate than a short run can win back.
    share = min(1.0, plan.tokens / plan.tokens_before) ** RATE_EXPONENT
    share = max(share, parent.rate_share) if goes_back else share
    phases: list[PhasePlan] = []
    for phase in filter(lambda each: each.steps, plan.phases):
        warmup = 0.0 if goes_back and share == parent.rate_share and not phases else WARMUP_SHARE
        phases.append(
            replace(
                phase,
                learning_rate=float(f"{phase.learning_rate * share / parent.rate_share:.2g}"),
                warmup_steps=rules.warmup_steps(warmup, phase.steps),
                warmup_share=warmup,
            )
        )
    plan = replace(plan, phases=tuple(phases), rate_share=share)
    return replace(
        with_evaluations(plan, corpus),
        advice=(),
        reasons=_reasons(plan, parent, goes_back),
        working=(),
    )


def _steps_for(parent: Plan, budget: Budget, seconds: float) -> list[int]:
    """The phases share the steps as the parent's did. Steps under a time limit are fitted later."""
    whole = {
        "steps": parent.steps,
        "tokens": parent.tokens,
        "epochs": parent.epochs,
        "time": seconds,
    }[budget.unit]
    least = len(parent.phases) if budget.unit == "time" else 1
    total = max(least, math.floor(parent.steps * budget.amount / whole + 0.5))
    return share_steps([phase.steps for phase in parent.phases], total)


def _reasons(plan: Plan, parent: Plan, goes_back: bool) -> tuple[str, ...]:
    epochs = counted(plan.tokens_before / plan.phases[0].corpus_tokens, "epoch")
    if goes_back:
        start = (
            f"It starts from step {plan.from_step:,} of {parent.steps:,}, the last before the "
            "learning rate fell, and decays again at its own end. So its scores start lower."
        )
    else:
        start = (
            f"It starts from the last step, and warms up to {plan.rate_share:.0%} of the first "
            f"run's learning rate: min(1, new tokens ÷ earlier tokens)^{RATE_EXPONENT}."
        )
    return (
        f"This run extends one that saw {format_amount(plan.tokens_before)} tokens, or {epochs}. "
        "It has the same recipe and batch sizes, and reads the sequences that come next.",
        start,
    )
