"""Makes a plan from the tokens in the shards, with a sentence for each step of the working."""

import math
from dataclasses import dataclass, replace

from data_prep.common.errors import UserError
from electra.config.plan import (
    EVALUATION_SHARE,
    QUALITY_COST,
    TRAINING_ROWS_SCORED,
    Budget,
    PhasePlan,
    Plan,
)
from electra.config.schema import PRETRAINING, Config, Phase, Recipe
from electra.data.dataset import CorpusStats, RowCounts
from electra.planning import explain, rules
from electra.planning.advice import advice
from electra.planning.rules import fitted_to_budget, recipe_for

EVALUATION_ROW_COST = 1.1 * (1 + TRAINING_ROWS_SCORED)
"""Scoring a sequence takes five forward passes, and costs this many times training on one."""
MOST_EVALUATIONS = 10
FEWEST_EVALUATION_TOKENS = 16_384
SCORED_SHARE_OF_CORPUS = 1e-4


@dataclass(frozen=True)
class _Stage:
    """A phase that will run, with its data."""

    number: int
    settings: Phase
    seq_len: int
    data: RowCounts

    @property
    def tokens_per_row(self) -> float:
        return self.data.tokens / self.data.rows

    @property
    def own_rows(self) -> float:
        """Count the sequences in the preset's own epochs, up to the reference budget."""
        cap = rules.reference_tokens(self.settings) / self.seq_len
        return min(self.settings.passes * self.data.rows, cap)

    def batch_for(self, rows: float) -> int:
        return self.settings.global_batch or rules.global_batch(self.settings, self.seq_len, rows)

    def steps_for(self, rows: float) -> int:
        return self.settings.steps or max(1, round(rows / self.batch_for(rows)))


def plan_budget(
    config: Config,
    corpus: CorpusStats,
    budget: Budget | None = None,
    tokens_per_second: float = 0.0,
) -> Plan:
    """Plan `budget`, or else the preset's epochs. A budget in time needs the expected speed."""
    stages = [
        _Stage(number, settings, length, corpus.by_length[length])
        for number, (settings, length) in enumerate(
            zip(config.phases, phase_lengths(config, corpus), strict=True), start=1
        )
        if length
    ]
    if budget and any(stage.settings.steps for stage in stages):
        raise UserError(f"--{budget.unit} and the setting `steps` both fix the budget. Keep one.")

    rows = _share_rows(stages, budget, tokens_per_second)
    batches = [stage.batch_for(count) for stage, count in zip(stages, rows, strict=True)]
    steps = [stage.steps_for(count) for stage, count in zip(stages, rows, strict=True)]
    if budget and budget.unit == "steps":
        steps = share_steps(steps, int(budget.amount))

    slots = sum(n * batch * s.seq_len for s, n, batch in zip(stages, steps, batches, strict=True))
    full_tokens = sum(rules.reference_tokens(stage.settings) for stage in stages)
    full_share = slots / full_tokens
    config = rules.suited_to_size(config, full_share)
    name, recipe = recipe_for(config, full_share)
    phases = tuple(
        _plan_phase(stage, count, batch, config, recipe)
        for stage, count, batch in zip(stages, steps, batches, strict=True)
        if count
    )
    if name == "reduced":
        recipe = fitted_to_budget(recipe, config, phases, full_tokens, full_share)
    rate_is_set = any(
        key.endswith(("learning_rate", "muon_rate", "adamw_rate")) for key in config.asked
    )
    plan = Plan(
        preset=config.name,
        model=config.model,
        vocab_size=corpus.vocab_size,
        recipe=name,
        recipe_settings=recipe,
        seed=config.job.seed,
        phases=phases,
        evaluations=0,
        evaluation_rows=0,
        may_restart=config.job.recipe == "auto" and not rate_is_set,
        reasons=(),
        time_limit=budget.amount if budget and budget.unit == "time" else None,
        task=config.job.objective,
        sources=corpus.sources,
    )
    return replace(
        with_evaluations(plan, corpus),
        advice=tuple(advice(plan, config, corpus, full_share)),
        reasons=tuple(explain.reasons(plan, config, corpus, budget)),
        working=tuple(explain.working(plan, config, full_share)),
    )


def _share_rows(
    stages: list[_Stage], budget: Budget | None, tokens_per_second: float
) -> list[float]:
    if budget and budget.unit == "epochs":
        scale = budget.amount / sum(stage.settings.passes for stage in stages)
        return [scale * stage.settings.passes * stage.data.rows for stage in stages]
    scale = 1.0
    if budget and budget.unit in ("tokens", "time"):
        tokens = budget.amount * (tokens_per_second if budget.unit == "time" else 1)
        scale = tokens / sum(stage.own_rows * stage.tokens_per_row for stage in stages)
    return [scale * stage.own_rows for stage in stages]


def share_steps(own: list[int], total: int) -> list[int]:
    """Divide `total` in the proportions of `own`. Each phase gets a step if there are enough."""
    later = [min(max(1, round(total * steps / sum(own))), total - 1) for steps in own[1:]]
    return [total - sum(later), *later]


def _plan_phase(stage: _Stage, steps: int, batch: int, config: Config, recipe: Recipe) -> PhasePlan:
    settings = stage.settings
    warmup, share = settings.warmup_steps, None
    if warmup is None:
        share = rules.warmup_share(settings, recipe)
        warmup = rules.warmup_steps(share, steps)
    elif warmup > steps:
        raise UserError(
            f"Phase {stage.number} has {steps:,} steps, too few for {warmup:,} of warm-up. "
            f"Lower phase{stage.number}.warmup_steps, or leave it out."
        )
    rate = settings.learning_rate or rules.learning_rate(
        settings, config.phases[0], batch * stage.seq_len, config.model, recipe
    )
    rows, tokens = stage.data.rows, stage.data.tokens
    return PhasePlan(stage.number, stage.seq_len, rows, tokens, steps, batch, rate, warmup, share)


def with_evaluations(plan: Plan, corpus: CorpusStats) -> Plan:
    """Add as many evaluations as the budget affords.

    Their sample depends on the shards alone, so that any two runs on them compare.
    """
    held_out = {n: each for n, each in corpus.by_length.items() if each.held_out_rows}
    if not held_out or (seq_len := min(held_out)) > plan.phases[0].seq_len:
        return replace(plan, evaluations=0, curve_points=0, evaluation_rows=0)
    tokens = max(FEWEST_EVALUATION_TOKENS, SCORED_SHARE_OF_CORPUS * held_out[seq_len].tokens)
    rows = min(held_out[seq_len].held_out_rows, math.ceil(tokens / seq_len))
    slots = sum(phase.steps * phase.global_batch * phase.seq_len for phase in plan.phases)
    affordable = EVALUATION_SHARE * slots / (EVALUATION_ROW_COST * rows * seq_len)
    count = int(min(MOST_EVALUATIONS, plan.steps, max(1, affordable)))
    # A short run can afford few evaluations, so it scores `quality` alone between them.
    between = min(affordable / QUALITY_COST, MOST_EVALUATIONS - count, plan.steps - count) // count
    return replace(
        plan,
        evaluations=count,
        curve_points=count * (1 + int(between)) * (plan.task == PRETRAINING),
        evaluation_rows=rows,
        evaluation_seq_len=seq_len,
    )


def phase_lengths(config: Config, corpus: CorpusStats) -> list[int | None]:
    """Return each phase's length, or None where it is left out. Refuse shards that do not fit.

    A phase that names no length takes its reference length if the shards have it. Otherwise the
    first takes their shortest, and the second their longest if that is longer.
    """
    if config.job.vocab_size not in (None, corpus.vocab_size):
        raise UserError(
            f"The run is set for a vocabulary of {config.job.vocab_size} tokens, but "
            f"{corpus.source} have one of {corpus.vocab_size}. Leave vocab_size out, or rebuild "
            f"them with `data_prep build --vocab train:{config.job.vocab_size}`."
        )
    available = sorted(corpus.by_length)
    lengths: list[int | None] = []
    for number, (phase, fallback) in enumerate(
        zip(config.phases, (available[0], available[-1]), strict=True), start=1
    ):
        reference = phase.reference_seq_len
        length = phase.seq_len or (reference if reference in available else fallback)
        nothing_longer = not phase.seq_len and any(n and n >= length for n in lengths)
        if phase.steps == 0 or phase.passes == 0 or nothing_longer:
            lengths.append(None)
            continue
        if length not in available:
            wanted = " ".join(map(str, sorted({*available, *config.wanted_lengths})))
            raise UserError(
                f"Phase {number} needs shards of length {length}, but {corpus.source} have length "
                f"{' and '.join(map(str, available))}. Rebuild them with `data_prep build "
                f"--seq-len {wanted}`, or use --set phase{number}.seq_len={fallback}."
            )
        if length > config.model.max_positions:
            raise UserError(
                f"Phase {number} has sequences of length {length}, but the model has "
                f"{config.model.max_positions} positions. Leave the phase out with --set "
                f"phase{number}.steps=0, or rebuild the shards with a shorter --seq-len. A model "
                f"that starts from random weights may also have --set max_positions={length}."
            )
        lengths.append(length)
    if not any(lengths):
        raise UserError("Every phase is set to 0 epochs or steps. Give at least one of them more.")
    return lengths
