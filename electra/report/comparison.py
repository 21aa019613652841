"""Which of several runs did best, where their scores can be compared."""

from collections.abc import Sequence

from electra.report.fine_tuning import main_metric
from electra.report.snapshot import Snapshot


def compare(snapshots: Sequence[Snapshot]) -> str:
    scored = [each for each in snapshots if each.scores and not each.has_diverged]
    if len(scored) < 2:
        return "Fewer than two of these runs have held-out scores to compare."
    if len(set(map(_subject, scored))) > 1:
        return "These runs are on different shards or tasks, so their scores do not compare."
    if scored[0].plan.fine_tuning:
        metric = main_metric(scored[0])
        label = metric.replace("_", " ")
    else:
        metric, label = "probe_auc", "probe AUC"
    best, second, *_ = sorted(scored, key=lambda each: -each.scores.get(metric, 0))
    ahead, behind = (f"{each.scores.get(metric, 0):.3g}" for each in (best, second))
    so_far = "" if all(each.result for each in scored) else " so far"
    if ahead == behind:
        return f"{best.name} and {second.name} share the best {label}{so_far}: {ahead}."
    return f"{best.name} has the best {label}{so_far}: {ahead}, against {behind} for {second.name}."


def _subject(snapshot: Snapshot) -> str:
    if task := snapshot.plan.fine_tuning:
        # Every task of a user's own has the same name.
        examples = snapshot.run.request().get("development examples")
        return f"{task['name']} {examples}" if task["name"] == "custom" else task["name"]
    return snapshot.run.request()["shards"]
