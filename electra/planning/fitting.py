"""Fits a plan to the hardware or the clock: it chooses `auto`'s size, and ends a run early."""

import math
from dataclasses import replace

from data_prep.common.errors import UserError
from electra.config.hardware import Hardware
from electra.config.plan import EVALUATION_SHARE, Budget, Plan
from electra.config.presets import with_size
from electra.config.schema import AUTO_SIZE, Config
from electra.config.units import counted, format_amount, format_duration
from electra.data.dataset import CorpusStats
from electra.planning import advice, costs, outlook, rules
from electra.planning.estimate import Estimate, estimate
from electra.planning.law import WORTH_POINTS, shipped_law
from electra.planning.planner import plan_budget

UNASKED_CPU_HOURS, UNASKED_GPU_HOURS = 1, 48
"""Given no budget, `auto` plans no more than this."""
FINAL_DECAY_SHARE = 0.1
"""A run that is told to finish decays its learning rate over this share of its phase so far."""


def plan_run(
    config: Config, corpus: CorpusStats, budget: Budget | None, hardware: Hardware
) -> Plan:
    """Plan any budget. A time limit becomes tokens at the speed expected of `hardware`."""
    if config.job.model == AUTO_SIZE and not config.job.init_from:
        return _plan_best_size(config, corpus, budget, hardware)
    if is_open_ended(config, budget) and not config.job.init_from:
        return _plan_while_it_pays(config, corpus)
    if budget is None or budget.unit != "time":
        return plan_budget(config, corpus, budget)
    # This plan is only for its speed, so a warm-up meant for the real one must not fail it.
    phases = tuple(replace(phase, warmup_steps=None) for phase in config.phases)
    own = plan_budget(replace(config, phases=phases), corpus)
    expected = estimate(own, config, hardware)
    training_share = max(1 - expected.start_up_seconds / budget.amount, 0.25)
    speed = own.tokens / expected.training_seconds(own.steps_left(0))
    return plan_budget(config, corpus, budget, training_share * speed)


def _plan_while_it_pays(config: Config, corpus: CorpusStats) -> Plan:
    """Plan the preset's epochs, less those that the law expects next to nothing of."""
    plan, law = plan_budget(config, corpus), shipped_law()
    if not outlook.is_predictable(plan):
        return plan
    point, epochs = outlook.point_of(plan), counted(plan.epochs, "epoch")
    share = law.share_worth_training(point)
    phases = tuple(replace(phase, passes=share * phase.passes) for phase in config.phases)
    # The recipe follows the budget, so it is the shorter plan's that must be the law's.
    short = law.has_scored(point.weights) and plan_budget(replace(config, phases=phases), corpus)
    if not (short and short.recipe_settings.is_one_pass):
        reason = f"No run like this one has been scored, so the preset's {epochs} are not cut."
        return plan if plan.recipe == "reference" else _with_reason(plan, reason)
    reason = (
        f"The run ends after {counted(short.epochs, 'epoch')}, and not the preset's {epochs}: "
        f"twice as many would gain at most {WORTH_POINTS} points on the few-shot tasks."
    )
    return _with_reason(short, reason) if share < 1 else plan


def _with_reason(plan: Plan, reason: str) -> Plan:
    return replace(plan, reasons=(reason, *plan.reasons))


def _plan_best_size(
    config: Config, corpus: CorpusStats, budget: Budget | None, hardware: Hardware
) -> Plan:
    """Go up the sizes for as long as the next one has enough text and time, and is better."""
    smallest, *larger = (name for name in advice.shipped_sizes() if name != "large")
    chosen, plan = smallest, _plan_size(with_size(config, smallest), corpus, budget, hardware)
    why = "the largest that it offers."
    for name in larger:
        sized = with_size(config, name)
        try:
            candidate = _plan_size(sized, corpus, budget, hardware)
            problem = _shortfall(candidate) or _no_better(candidate, plan)
        except costs.DoesNotFit:
            problem = f"it does not fit in the memory of {hardware}"
        if problem:
            why = f"and not `{name}`: {problem}."
            break
        chosen, plan = name, candidate
    return _with_reason(plan, f"`auto` chose `{chosen}`, {why}")


def is_open_ended(config: Config, budget: Budget | None) -> bool:
    """Whether the user left the run's length to the preset. Leaving a phase out sets no length."""
    lengths = (n for key, n in config.asked.items() if key.endswith((".steps", ".passes")))
    return not budget and not any(lengths)


def _plan_size(
    config: Config, corpus: CorpusStats, budget: Budget | None, hardware: Hardware
) -> Plan:
    plan, is_cpu = plan_run(config, corpus, budget, hardware), hardware.device.is_cpu
    if not is_open_ended(config, budget):
        return plan
    limit = 3600.0 * (UNASKED_CPU_HOURS if is_cpu else UNASKED_GPU_HOURS)
    if (seconds := estimate(plan, config, hardware).seconds(plan)) <= limit:
        return plan
    most = "an hour on a CPU" if is_cpu else f"{UNASKED_GPU_HOURS} hours on a GPU"
    reason = (
        f"Given no budget, `auto` plans {most}, where {counted(plan.epochs, 'epoch')} would take "
        f"{format_duration(seconds)}. --time gives it longer."
    )
    return _with_reason(plan_run(config, corpus, Budget("time", limit), hardware), reason)


def _shortfall(plan: Plan) -> str | None:
    weights, text = costs.encoder_weights(plan.model), plan.phases[0].corpus_tokens
    problem = advice.shortfall(weights, text, plan.tokens)
    if problem and plan.time_limit and not advice.shortfall(weights, text, math.inf):
        return f"in {format_duration(plan.time_limit)}, {problem}"
    return problem


def _no_better(larger: Plan, smaller: Plan) -> str | None:
    law, points = shipped_law(), [outlook.point_of(each) for each in (smaller, larger)]
    if points[1].weights > law.most_weights or law.points_gained(*points) > 0:
        return None
    return (
        f"on the {format_amount(larger.tokens)} tokens that it would see, it should score "
        "no better on the few-shot tasks"
    )


def fit_to_time(plan: Plan, expected: Estimate, done: int = 0) -> Plan:
    """Stretch or shrink the steps after `done`, so that the run ends at its time limit."""
    limit = plan.time_limit
    if limit is None or done == plan.steps:
        return plan
    if not done and plan.evaluations:
        affordable = int(EVALUATION_SHARE * limit / expected.evaluation_seconds)
        count = min(plan.evaluations, max(1, affordable))
        points = plan.curve_points // plan.evaluations * count
        plan = replace(plan, evaluations=count, curve_points=points)
    seconds = limit - expected.start_up_seconds - expected.other_seconds(plan, done)
    if not done and seconds < sum(expected.step_seconds):
        least = limit - seconds + sum(expected.step_seconds)
        raise UserError(
            f"--time {format_duration(limit)} is too short: starting, one step of each "
            f"phase and saving take about {format_duration(least)} on {expected.hardware}. "
            "Allow more."
        )
    left = plan.steps_left(done)
    scale = seconds / expected.training_seconds(left)
    phases = []
    for phase, steps_left in zip(plan.phases, left, strict=True):
        if steps_left:
            steps = phase.steps - round(steps_left) + max(1, round(steps_left * scale))
            warmup = phase.warmup_steps
            if steps_left == phase.steps and phase.warmup_share is not None:
                warmup = rules.warmup_steps(phase.warmup_share, steps)
            phase = replace(phase, steps=steps, warmup_steps=min(warmup, steps - 1))
        phases.append(phase)
    return replace(plan, phases=tuple(phases))


def ending_soon(plan: Plan, done: int) -> Plan:
    """After `done` steps, a short decay ends the running phase, and no later phase is begun."""
    phase, step = plan.locate(done - 1)
    is_warm = step >= phase.warmup_steps
    end = min(phase.steps, step + 1 + math.ceil(FINAL_DECAY_SHARE * step * is_warm))
    steps = [p.steps if p.number < phase.number else end * (p is phase) for p in plan.phases]
    return replace(plan.with_steps(steps), time_limit=None, may_restart=False)
