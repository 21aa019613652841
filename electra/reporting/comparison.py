"""Which of several runs did best, where their scores can be compared."""

from collections.abc import Sequence

from electra.reporting.snapshot import Snapshot
from electra.reporting.views import view_of


def compare(snapshots: Sequence[Snapshot]) -> str:
    scored = [each for each in snapshots if each.scores and not each.has_diverged]
    if len(scored) < 2:
        return "Fewer than two of these runs have held-out scores to compare."
    if not set.intersection(*(view_of(each).subjects() for each in scored)):
        return (
            "These runs are on different shards, tasks or development sets, so their scores do not "
            "compare."
        )
    if len({view_of(each).scored_rows() for each in scored}) > 1:
        rows = "; ".join(f"{each.name} on {view_of(each).scored_rows()}" for each in scored)
        return (
            f"These runs were scored on different held-out rows ({rows}), so their scores do not "
            "compare. `electra evaluate RUN` scores each on all the rows."
        )
    metric, label = view_of(scored[0]).main_score()
    best, second, *_ = sorted(scored, key=lambda each: -each.scores.get(metric, 0))
    ahead, behind = (f"{each.scores.get(metric, 0):.3g}" for each in (best, second))
    so_far = "" if all(each.result for each in scored) else " so far"
    if ahead == behind:
        return f"{best.name} and {second.name} share the best {label}{so_far}: {ahead}."
    return f"{best.name} has the best {label}{so_far}: {ahead}, against {behind} for {second.name}."
