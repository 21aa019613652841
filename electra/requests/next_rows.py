"""A run that starts from another's weights does not repeat that run's rows."""

from dataclasses import replace
from pathlib import Path

from electra.config.plan import Plan
from electra.config.schema import Config
from electra.data.dataset import Dataset
from electra.planning.extension import rows_seen
from electra.runs.folder import Run


def on_next_rows(plan: Plan, config: Config, dataset: Dataset) -> Plan:
    if not (run := _run_at(config.job.init_from)) or (theirs := run.plan()).fine_tuning:
        return plan
    has_own_seed = "seed" in config.asked
    if run.request()["shards"] != dataset.fingerprint:
        # Another mixture of the same sets would read each of them in the same order.
        is_remixed = theirs.sources and plan.sources and not has_own_seed
        return replace(plan, seed=(theirs.seed + 1) % 2**63) if is_remixed else plan
    if has_own_seed and plan.seed != theirs.seed:
        return plan
    progress = run.checkpoints.newest_progress()
    theirs = theirs.with_steps(progress.phase_steps) if progress.step else theirs
    left = theirs.steps_left(progress.step or theirs.steps)
    done = [phase.steps - round(n) for phase, n in zip(theirs.phases, left, strict=True)]
    reason = f"{run.folder} trained on the same shards, so this run reads the next sequences."
    return replace(
        plan,
        seed=theirs.seed,
        rows_before=rows_seen(theirs, done),
        reasons=(*plan.reasons, reason),
    )


def _run_at(init_from: str | None) -> Run | None:
    """The run itself, or the one whose export it is."""
    if not init_from:
        return None
    path = Path(init_from)
    exported_by = (each.parent for each in (path, path.parent) if each.name == "export")
    return next((run for run in map(Run, (path, *exported_by)) if run.has_plan), None)
