"""Whether pretraining helped a fine-tuning run, whether it learnt, and whether it overfits."""

import json
import math
from collections import Counter

from electra.reporting.learning import LEARN, OVERFIT, Answer, loss_ends, loss_trend
from electra.reporting.snapshot import Snapshot

FALLEN_LOSS = 0.95
"""Of the loss at the start."""
FALLEN_POINTS = 1.0
NEAR_CHANCE_POINTS = 10.0
ONE_ANSWER_SHARE = 0.99
HELPED = "Did pretraining help?"
_ADVICE = "Try more --epochs, another --learning-rate, or a model that was pretrained for longer."


def fine_tuning_answers(snapshot: Snapshot) -> list[Answer]:
    return [*baseline_answers(snapshot), _learnt(snapshot), _overfits(snapshot)]


def baseline_answers(snapshot: Snapshot) -> list[Answer]:
    """One for a run that has a baseline, else none."""
    if not (snapshot.result and (baseline := snapshot.other_scores.get("random weights"))):
        return []
    metric, count = main_metric(snapshot), snapshot.result["dev_examples"]
    ours, theirs = snapshot.scores[metric], baseline[metric]
    # Two standard errors of a difference of proportions, which is rough for other scores.
    variance = sum(abs(score) * (100 - abs(score)) for score in (ours, theirs)) / count
    noise = max(1.0, 2 * math.sqrt(variance))
    evidence = (
        f"Held-out {metric.replace('_', ' ')} is {ours:.1f}, against {theirs:.1f} from random "
        f"weights with the same settings ({ours - theirs:+.1f} points). On {count:,} examples, "
        f"chance alone gives gaps of up to about {noise:.1f}."
    )
    if ours - theirs > noise:
        return [Answer(HELPED, "good", "Yes", evidence)]
    advice = "Try a model that was pretrained for longer, or on text more like the task's."
    if theirs - ours > noise:
        return [Answer(HELPED, "bad", "No, it hurt", evidence, advice)]
    return [Answer(HELPED, "mixed", "Not clearly", evidence, advice)]


def main_metric(snapshot: Snapshot) -> str:
    """Empty before the first evaluation."""
    return next(iter(snapshot.scores), "")


def _learnt(snapshot: Snapshot) -> Answer:
    scores = ", ".join(f"{k.replace('_', ' ')} {v:.1f}" for k, v in snapshot.scores.items())
    held_out = f"On held-out examples: {scores}." if scores else "There are no held-out scores."
    evidence = f"{loss_trend(snapshot)} {held_out}".strip()
    # The loss also falls where a model learns only how common each answer is.
    if doubt := _one_answer(snapshot) or _near_chance(snapshot):
        evidence += f" {doubt}"
    elif not (ends := loss_ends(snapshot)):
        return Answer(LEARN, "open", "Unknown" if snapshot.result else "Too early", evidence)
    elif ends[1] < FALLEN_LOSS * ends[0]:
        if scores:
            return Answer(LEARN, "good", "Yes", evidence)
        return Answer(LEARN, "open", "In training", evidence)
    if not snapshot.result:
        return Answer(LEARN, "open", "Not yet", evidence)
    return Answer(LEARN, "bad", "Hardly", evidence, _ADVICE)


def _near_chance(snapshot: Snapshot) -> str | None:
    if not (metric := main_metric(snapshot)):
        return None
    labels = (snapshot.plan.fine_tuning or {}).get("labels")
    # A correlation or an exact match is about zero by chance.
    chance = 100 / len(labels) if labels and metric.endswith("accuracy") else 0
    if snapshot.scores[metric] >= chance + NEAR_CHANCE_POINTS:
        return None
    return f"That is not {NEAR_CHANCE_POINTS:.0f} points above chance, which is {chance:.0f}."


def _one_answer(snapshot: Snapshot) -> str | None:
    """Where one label or no answer is common, always giving it scores well above chance."""
    try:
        predictions = json.loads((snapshot.run.folder / "predictions.json").read_bytes()).values()
        # A list of labels for each set, or an answer for each question.
        answers = (x for each in predictions for x in (each if type(each) is list else [each]))
        given = Counter(map(str, answers))
        ((_, count),) = given.most_common(1)
    except (OSError, ValueError, AttributeError, TypeError):
        return None
    if count < max(2, ONE_ANSWER_SHARE * given.total()):
        return None
    return f"It gives the same answer to {count:,} of the {given.total():,}."


def _overfits(snapshot: Snapshot) -> Answer:
    evaluations, metric = snapshot.history.evaluations, main_metric(snapshot)
    if len(evaluations) < 2 or not metric:
        return Answer(OVERFIT, "open", "Unknown", "That takes two evaluations or more.")
    best = max(evaluations, key=lambda each: each.scores[metric])
    fall = best.scores[metric] - evaluations[-1].scores[metric]
    label = f"Held-out {metric.replace('_', ' ')}"
    if fall > FALLEN_POINTS:
        evidence = f"{label} has fallen {fall:.1f} points from its best, at step {best.step:,}."
        if (snapshot.plan.fine_tuning or {}).get("keeps_best"):
            return Answer(OVERFIT, "mixed", "Yes", f"{evidence} The model is that of that step.")
        return Answer(OVERFIT, "bad", "Yes", evidence, "Give fewer --epochs, or --keep best.")
    return Answer(OVERFIT, "good", "No", f"{label} is within a point of its best.")
