"""The verdict on a run: one list of findings, which the terminal and the page both show.

No finding claims a gap that lies within the noise of the sample that was scored.
"""

import json
import math
from collections import Counter
from contextlib import suppress
from statistics import fmean
from typing import Literal, NamedTuple

from data_prep.common.errors import UserError
from electra.config.plan import Adaptation, is_loss
from electra.config.schema import EMBEDDING
from electra.config.units import format_amount, format_duration
from electra.planning import costs, outlook
from electra.planning.advice import size_advice
from electra.planning.law import CHANCE_AUC, WORTH_POINTS
from electra.reporting import scores as held_out
from electra.reporting.scores import PLATEAU_GAIN, TRAINING_LOSS, Scores
from electra.reporting.snapshot import LEAST_POINTS, Snapshot, Table, label_of, points_noise

LEARN, OVERFIT = "Did it learn?", "Is it overfitting?"
RISING, FORGET = "Is it still improving?", "Did it forget?"
HELPED, ETA = "Did pretraining help?", "Was the ETA right?"

CLEAR_RISE = 0.1
"""A smaller rise of the generator's loss, in nats, does not matter even where it is real."""
WEAK_PAIR_PROBE = 0.75
"""Models that scored lower did not learn STS-B when they were fine-tuned."""
PLATEAU_TOKENS = 1e6
"""With fewer tokens than this, a run on the plateau need not have a bad learning rate."""
FALLEN_LOSS = 0.95
"""A training loss has fallen once it is under this share of its start."""
NEAR_CHANCE_POINTS, NEAR_CHANCE_SHARE = 10.0, 0.2
"""A score must beat chance by these points, or by this share of the way from chance to 100."""
ONE_ANSWER_SHARE = 0.99
CLOSE_ETA, FAIR_ETA, CLOSE_SECONDS = 0.1, 0.25, 10.0
_LOWER_RATE = "with a lower --set learning_rate=RATE."


class Finding(NamedTuple):
    question: str
    tone: Literal["good", "mixed", "bad", "open"]
    answer: str
    evidence: str
    advice: str = ""

    def __str__(self) -> str:
        return f"{self.question} {self.answer}. {self.evidence}"


def findings(now: Snapshot) -> list[Finding]:
    """Answer each question about the run's model. `eta_finding` answers the one about its time."""
    if now.has_diverged:
        return _divergence(now)
    if not (now.is_pretraining or now.plan.task == EMBEDDING):
        found = [baseline_finding(now), _task_learnt(now), _task_overfits(now)]
    elif not now.scores:
        return _unscored(now)
    elif now.plan.task == EMBEDDING:
        unknown = Finding(LEARN, "open", "Unknown", "Its first weights have no scores here.")
        found = [_adapted(now) or unknown, _forgot(now)]
    else:
        found = [_adapted(now) or _learnt(now), _overfits(now), _forgot(now)]
    sound = [each for each in found if each]
    # More steps are no cure for a run that overfits or forgets.
    is_sound = all(each.tone != "bad" or each.question in (LEARN, HELPED) for each in sound)
    if is_sound and not _has_new_head(now):
        sound += filter(None, [_still_rising(now)])
    return sound


def next_steps(now: Snapshot, found: list[Finding]) -> list[str]:
    steps = [each.advice for each in found if each.advice]
    if now.has_diverged:
        return steps
    request, plan = now.record["request"], now.plan
    # A model that a run starts from has seen more text than this corpus.
    if now.is_pretraining and "init_from" not in request:
        weights, tokens = costs.encoder_weights(plan.model), round(plan.tokens_before) + plan.tokens
        steps += filter(None, [size_advice(weights, plan.phases[0].corpus_tokens, tokens)])
    if now.state == "stopped":
        resume = f"Run `electra resume {now.typed}`, which resumes from step {now.saved_step:,}."
        return [resume, *steps]
    if now.state == "running":
        return steps or ["Let it run."]
    if plan.task == EMBEDDING and found[0].tone != "bad":
        steps.append(f"Try it on your own queries, with `electra embed {now.typed}`.")
    elif not plan.fine_tuning and found[0].tone != "bad":
        steps.append(f"Try it on your task, with `electra finetune` and `--init-from {now.typed}`.")
    if plan.fine_tuning and not steps:
        steps.append("Repeat it with another --seed, to see how much the scores vary.")
        if not (request.get("random_weights") or "baseline" in now.result):
            steps.append("Add --baseline to the command, to see how much the pretraining gave.")
    return steps


def _divergence(now: Snapshot) -> list[Finding]:
    first, last = now.history.lines[0], now.history.lines[-1]
    sign = "its losses or gradients were not finite"
    if now.has_blown_up:
        before, after = first.get("total_loss"), last.get("total_loss")
        sign = f"its loss had risen from {before:.3g} to {after:.3g}"
    evidence = f"By step {now.history.diverged_at or last.step:,} {sign}."
    advice = f"Train again {_LOWER_RATE} This run's was {now.plan.phases[0].learning_rate:g}."
    return [
        Finding(LEARN, "bad", "No, it diverged", evidence, advice),
        Finding(OVERFIT, "open", "Unknown", "A run that has diverged cannot show it."),
    ]


def _unscored(now: Snapshot) -> list[Finding]:
    answer, why, advice = "Too early", "The trained model has had no evaluation yet.", ""
    if now.result or not now.plan.evaluations:
        answer, why = "Unknown", "The run has no held-out text."
        advice = "Build the shards from at least two documents, with --held-out above 0."
        if now.plan.sources:
            advice += " A set is scored only on text that the other sets do not train on."
    return [
        Finding(LEARN, "open", answer, f"{why} {_loss_trend(now)}".strip(), advice),
        Finding(OVERFIT, "open", answer, why),
    ]


def _learnt(now: Snapshot) -> Finding:
    scores, tokens, start = now.scores, now.tokens_scored, _untrained_scores(now)
    gain, noise = scores["unigram_loss"] - scores["masked_lm_loss"], held_out.loss_noise(tokens)
    predicts = gain >= max(PLATEAU_GAIN, noise)
    probe_noise = now.noise(scores, {"probe_auc": 0.5}, "probe_auc")
    ranks = scores["probe_auc"] >= max(CHANCE_AUC, 0.5 + probe_noise)
    detects = held_out.beats_always_original(scores, tokens)
    discriminator = _detection(now, ranks, detects)

    had_learnt = start and start["unigram_loss"] - start["masked_lm_loss"] >= PLATEAU_GAIN
    rise = scores["masked_lm_loss"] - start["masked_lm_loss"] if had_learnt else 0.0
    if rise > max(CLEAR_RISE, noise):
        evidence = f"The generator's held-out loss is {rise:.2f} higher than before this run."
        advice = f"Add text, or start again {_LOWER_RATE}"
        return Finding(LEARN, "bad", "No", f"{evidence} {discriminator}", advice)

    generator, advice = "The generator has not clearly beaten the unigram loss.", ""
    overfits = _overfits(now).tone == "bad"
    if held_out.on_plateau(scores) and not overfits:
        generator = "The run is on the plateau: it has learnt little beyond token frequencies."
        if now.plan.tokens >= PLATEAU_TOKENS:
            advice = f"Start again {_LOWER_RATE}"
        else:
            generator += f" Its plan has only {format_amount(now.plan.tokens)} tokens."
    elif gain > noise:
        generator = f"The generator beats the unigram loss by {gain:.2f}."
    evidence = f"{generator} {discriminator}"
    if predicts and ranks and detects:
        return Finding(LEARN, "good", "Yes", evidence)
    if predicts or ranks:
        return Finding(LEARN, "mixed", "Partly", evidence)
    if now.result or overfits:
        return Finding(LEARN, "bad", "No", evidence, advice)
    return Finding(LEARN, "open", "Not yet", evidence)


def _detection(now: Snapshot, ranks: bool, detects: bool) -> str:
    auc, baseline = f"(probe AUC {now.scores['probe_auc']:.2f})", "the always-original baseline"
    if not ranks:
        own = f"It beats {baseline} only against its own generator."
        rest = own if detects else f"It has not beaten {baseline}."
        return f"The discriminator is not clearly above chance {auc}. {rest}"
    accuracy = f"and beats {baseline}"
    if not detects:
        accuracy = f"but has not beaten {baseline} in accuracy by more than the noise"
    said = f"The discriminator ranks replaced tokens above chance {auc}, {accuracy}."
    # The pair probe is exactly at chance where too few sequences have two segments.
    pairs, noise = now.scores.get("pair_probe", 0.5), 1 / math.sqrt(now.plan.evaluation_rows or 1)
    if pairs >= max(WEAK_PAIR_PROBE, 0.5 + noise):
        return f"{said} It tells related texts from unrelated ones (pair probe {pairs:.2f})."
    if pairs != 0.5 and pairs + noise < WEAK_PAIR_PROBE:
        return f"{said} It is weak at comparing two texts (pair probe {pairs:.2f})."
    return said


def _untrained_scores(now: Snapshot) -> Scores:
    """Return the scores from before any training on this text. An extension has none."""
    return {} if any(now.plan.rows_before) else now.history.scores_at_start


def _overfits(now: Snapshot) -> Finding:
    scores, noise = now.scores, held_out.loss_noise(now.tokens_scored)
    # Phase 2 trains at another length than is scored, which raises the loss.
    end = now.history.first_phase_end or math.inf
    losses = {n: each["masked_lm_loss"] for n, each in now.history.evaluations if 0 < n <= end}
    # A gap that was there before the run is no overfitting.
    gap = held_out.training_gap(scores) - max(0.0, held_out.training_gap(_untrained_scores(now)))
    advice = "Add text, or train for fewer epochs."
    if losses:
        best = min(losses, key=losses.__getitem__)
        if (rise := losses[max(losses)] - losses[best]) > max(CLEAR_RISE, noise):
            evidence = f"The held-out loss has risen {rise:.2f} from its best, at step {best:,}."
            return Finding(OVERFIT, "bad", "Yes", evidence, advice)
    if gap > max(held_out.OVERFIT_GAP, 2 * noise):  # The two losses are of different tokens.
        evidence = f"The held-out loss has moved {gap:.2f} above the loss on training text."
        return Finding(OVERFIT, "bad", "Yes", evidence, advice)
    evidence = f"The generator's loss is {scores['masked_lm_loss']:.2f} on held-out text"
    if TRAINING_LOSS in scores:
        evidence += f", and {scores[TRAINING_LOSS]:.2f} on training text that is masked alike"
    return Finding(OVERFIT, "good", "No", f"{evidence}.")


def _scores_before(now: Snapshot) -> Scores:
    # An extension's step 0 may be from before the decay, which would flatter it.
    return now.record.get("extends", {}).get("scores") or now.history.scores_at_start


def before_and_after(now: Snapshot) -> Table:
    """Tabulate each set's first and latest scores, unless the head or the weights were new."""
    before, after = _scores_before(now), now.scores
    if _has_new_head(now) or not {"init_from", "extends"} & now.record["request"].keys():
        return []
    names = [how.score] if (how := now.plan.adaptation) else ["masked_lm_loss", "probe_auc"]
    rows = [
        [
            prefix.removesuffix("/") or "the run's own text",
            *(f"{scores[prefix + name]:.3f}" for name in names for scores in (before, after)),
        ]
        for prefix in (key.removesuffix(names[-1]) for key in before if key.endswith(names[-1]))
        if prefix + names[-1] in after
    ]
    header = [title for name in names for title in (f"{label_of(name)} before", "after")]
    return [["held-out text", *header], *rows] if rows else []


def _has_new_head(now: Snapshot) -> bool:
    """Whether the score that judges the run comes from a head that the model lacked."""
    how = now.plan.adaptation
    return bool(how and how.score == "masked_lm_loss" and "generator" in how.new_heads)


class _Change(NamedTuple):
    gain: float
    noise: float
    said: str


def _change(now: Snapshot, before: Scores, after: Scores, prefix: str = "") -> _Change:
    """Measure how the score that judges the run has moved, on the shards that `prefix` names."""
    how = now.plan.adaptation or Adaptation()
    first, last = before[prefix + how.score], after[prefix + how.score]
    noise = now.noise({how.score: first}, {how.score: last}, how.score)
    gain = how.merit(after, prefix) - how.merit(before, prefix)
    said = f"the {label_of(how.score)} went from {first:.3f} to {last:.3f}"
    if abs(gain) <= noise:
        said += f", which is within the noise ({noise:.3f})"
    return _Change(gain, noise, said)


def _changes_elsewhere(now: Snapshot) -> dict[str, _Change]:
    """Measure the change on each `--eval-data`, which is scored and not trained on."""
    before, score = _scores_before(now), (now.plan.adaptation or Adaptation()).score
    return {
        each.name: _change(now, before, now.scores, f"{each.name}/")
        for each in now.plan.eval_sets
        if f"{each.name}/{score}" in before.keys() & now.scores.keys() and not _has_new_head(now)
    }


def _adapted(now: Snapshot) -> Finding | None:
    """Judge a run that began from a published model, where only a gain over that model counts."""
    before, by_step = _scores_before(now), dict(now.history.evaluations)
    if not (now.plan.adaptation and before and by_step):
        return None
    if not now.scored_step:
        last = _change(now, before, by_step[max(by_step)])
        evidence = f"On held-out text, {last.said}. So the export has the weights from before."
        return Finding(LEARN, "bad", "No", evidence, f"Add text, or start again {_LOWER_RATE}")
    if _has_new_head(now):
        evidence = "The model had no head, and a new head's loss falls whatever the encoder learns."
        advice = "Fine-tune the model that it began with too, and compare the scores."
        return Finding(LEARN, "open", "Unknown", evidence, advice)
    own = _change(now, before, by_step.get(now.scored_step, now.scores))
    evidence = f"On held-out text, {own.said}."
    if own.gain <= own.noise:
        return Finding(LEARN, "open", "Not clearly" if now.result else "Not yet", evidence)
    losses = [-each.gain for each in _changes_elsewhere(now).values() if -each.gain > each.noise]
    if not losses:
        return Finding(LEARN, "good", "Yes", evidence)
    evidence += f" For that gain of {own.gain:.3f}, it lost {max(losses):.3f} on other text."
    answer = "At a cost" if own.gain > max(losses) else "Less than it forgot"
    return Finding(LEARN, "mixed", answer, evidence)


def _forgot(now: Snapshot) -> Finding | None:
    if not (changes := _changes_elsewhere(now)):
        return None
    evidence = " ".join(f"On {name}, {each.said}." for name, each in changes.items())
    if all(-each.gain <= each.noise for each in changes.values()):
        return Finding(FORGET, "good", "No", evidence)
    advice = "To forget less, give those shards a share of the training, with --data and --weights."
    return Finding(FORGET, "bad", "Yes", evidence, advice)


def _still_rising(now: Snapshot) -> Finding | None:
    """Look for a gain in the run's second half, which is the only reason to advise more steps."""
    how, evaluations = now.plan.adaptation, now.history.curve
    name = how.score if how else now.main_score
    scored = [each for each in evaluations if each.step and name in each.scores]
    if not now.result or len(scored) < 2 or scored[-1].step != now.scored_step:
        return None
    last = scored[-1]
    middle = min(scored[:-1], key=lambda each: abs(each.step - last.step / 2))
    gain = (-1 if is_loss(name) else 1) * (last.scores[name] - middle.scores[name])
    noise = now.noise(last.scores, middle.scores, name)
    evidence = (
        f"From step {middle.step:,} to step {last.step:,}, its {label_of(name)} went from "
        f"{now.shown(middle.scores[name])} to {now.shown(last.scores[name])}. Gaps under "
        f"{now.shown(noise)} are noise."
    )
    if gain <= noise:
        return Finding(RISING, "open", "Not clearly", evidence)
    expected = f"Twice the steps should gain up to {now.shown(gain)} again"
    if outlook.is_predictable(now.plan):
        points = outlook.points_from_doubling(now.plan)
        expected = f"Twice the tokens should gain {points:.1f} points on the few-shot tasks"
        if points < WORTH_POINTS:
            return Finding(RISING, "open", "Barely", f"{evidence} {expected}.")
    more = f"`electra extend {now.typed} --steps {now.steps}`"
    more = "more --epochs" if now.plan.fine_tuning else more
    advice = f"{expected}, so it may pay to train for longer, with {more}."
    return Finding(RISING, "good", "Yes", evidence, advice)


def baseline_finding(now: Snapshot) -> Finding | None:
    if not (baseline := now.result.get("baseline")):
        return None
    name, headline = now.main_score, now.headline
    ours, examples = headline.scores[name], headline.examples
    theirs = baseline["test_scores" if headline.name == "test" else "scores"][name]
    noise = points_noise(ours, theirs, examples)
    evidence = (
        f"Its {label_of(name)} is {ours:.1f}, against {theirs:.1f} from random weights with the "
        f"same settings. On {examples:,} examples, gaps under {noise:.1f} are noise."
    )
    if ours - theirs > noise:
        return Finding(HELPED, "good", "Yes", evidence)
    advice = "Try a model that was pretrained on more text, or on text more like the task's."
    if theirs - ours > noise:
        return Finding(HELPED, "bad", "No, it hurt", evidence, advice)
    return Finding(HELPED, "mixed", "Not clearly", evidence, advice)


def _task_learnt(now: Snapshot) -> Finding:
    name, ends, doubt = now.main_score, _loss_ends(now), _one_answer(now)
    headline, scored = now.headline, "It has no scores."
    if name:
        score = headline.scores[name]
        scored = f"Its {label_of(name)} is {score:.1f} on {headline.label}."
    evidence = f"{_loss_trend(now)} {scored}".strip()
    if name and not doubt:
        # A correlation or an exact match is about zero by chance.
        chance = _commonest_share(now) if name.endswith("accuracy") else 0
        near = min(NEAR_CHANCE_POINTS, NEAR_CHANCE_SHARE * (100 - chance))
        margin = max(near, points_noise(score, 0, headline.examples))
        if score < chance + margin:
            doubt = f"That is not {margin:.0f} points above chance, which is {chance:.0f}."
    # The loss also falls where a model learns only how common each answer is.
    if doubt:
        evidence += f" {doubt}"
    elif not ends:
        return Finding(LEARN, "open", "Unknown" if now.result else "Too early", evidence)
    elif ends[1] < FALLEN_LOSS * ends[0]:
        if name and not headline.is_trained_on:
            return Finding(LEARN, "good", "Yes", evidence)
        return Finding(LEARN, "open", "In training", evidence)
    if not now.result:
        return Finding(LEARN, "open", "Not yet", evidence)
    advice = "Try another --learning-rate, more examples, or another pretrained model."
    return Finding(LEARN, "bad", "Hardly", evidence, advice)


def _commonest_share(now: Snapshot) -> float:
    """Return the accuracy of always giving the commonest label."""
    file = "test_classes.json" if now.headline.name == "test" else "classes.json"
    with suppress(UserError, KeyError, TypeError, ValueError, StopIteration):
        if stored := now.run.read_if_present(file):
            supports = [row["support"] for row in next(iter(stored["sets"].values()))["classes"]]
            return 100 * max(supports) / sum(supports)
    labels = now.plan.fine_tuning.labels if now.plan.fine_tuning else ()
    return 100 / len(labels) if labels else 0


def _one_answer(now: Snapshot) -> str | None:
    """Say if the model nearly always gives one answer, which can score well above chance."""
    try:
        predictions = json.loads((now.run.folder / "predictions.json").read_bytes()).values()
        # The file has a list of labels for each set, or an answer for each question.
        answers = (x for each in predictions for x in (each if type(each) is list else [each]))
        given = Counter(map(str, answers))
        ((_, count),) = given.most_common(1)
    except (OSError, ValueError, AttributeError, TypeError):
        return None
    if count < max(2, ONE_ANSWER_SHARE * given.total()):
        return None
    return f"It gives the same answer to {count:,} of the {given.total():,}."


def _task_overfits(now: Snapshot) -> Finding:
    name, by_step = now.main_score, dict(now.history.evaluations)
    if len(by_step) < 2 or not name:
        return Finding(OVERFIT, "open", "Unknown", "That takes two evaluations or more.")
    # Of steps that tie, a run keeps the weights of the latest.
    best, last = max(by_step, key=lambda step: (by_step[step][name], step)), max(by_step)
    fall, noise = by_step[best][name] - by_step[last][name], now.noise(by_step[best], by_step[last])
    kept = ""
    if now.result and now.plan.keeps_best:
        kept = f" The model is that of step {now.scored_step:,}"
        kept += "." if now.scored_step == best else f", since step {best:,}'s weights were lost."
    if fall <= noise:
        evidence = f"Its last {label_of(name)} is within the noise ({noise:.1f}) of its best."
        if fall > LEAST_POINTS:
            return Finding(OVERFIT, "open", "Not clearly", evidence + kept)
        return Finding(OVERFIT, "good", "No", evidence + kept)
    evidence = f"Its {label_of(name)} has fallen {fall:.1f} from its best, at step {best:,}.{kept}"
    if now.scored_step == best:
        return Finding(OVERFIT, "mixed", "Yes", evidence)
    return Finding(OVERFIT, "bad", "Yes", evidence, "Give fewer --epochs, or --keep best.")


def _loss_ends(now: Snapshot) -> tuple[float, float] | None:
    """Average the loss over the log's first tenth and its last, since one line is noisy."""
    losses = list(filter(math.isfinite, (line.get("total_loss") for line in now.history.lines)))
    tenth = math.ceil(len(losses) / 10)
    return (fmean(losses[:tenth]), fmean(losses[-tenth:])) if len(losses) > 1 else None


def _loss_trend(now: Snapshot) -> str:
    ends = _loss_ends(now)
    return f"The training loss went from {ends[0]:.3g} to {ends[1]:.3g}." if ends else ""


def eta_finding(now: Snapshot) -> Finding:
    history, has_limit = now.history, now.plan.time_limit
    if now.result and (not history.last or history.last.step < now.step):
        return Finding(ETA, "open", "Unknown", "The log is missing or cut short.")
    # An ETA is printed after the start-up. Counting that in would make its error look smaller.
    known = 0.0 if has_limit else now.start_up_seconds
    promised, taken = now.first_eta - known, now.unbroken_seconds - known
    after = f", after {format_duration(known)} of start-up," if known >= 1 else ""
    promise = "time limit" if has_limit else "first ETA"
    said = f"The {promise}{after} was {format_duration(promised)}"
    if not now.result and (now.has_diverged or not history.lines):
        return Finding(ETA, "open", "Unknown" if history.lines else "Too early", f"{said}.")
    error = taken / max(promised, 1.0) - 1
    took, so_far = ("took", "") if now.result else ("is on course for", " so far")
    subject = "the rest" if after else "the run"
    evidence = f"{said}, and {subject} {took} {format_duration(taken)} ({error:+.0%})."
    if (launches := len(history.launches)) > 1:
        evidence += f" That leaves out the breaks and start-ups between its {launches} launches."
    if abs(error) <= CLOSE_ETA or abs(taken - promised) <= CLOSE_SECONDS:
        return Finding(ETA, "good", f"Yes{so_far}", evidence)
    if abs(error) <= FAIR_ETA:
        return Finding(ETA, "mixed", f"Roughly{so_far}", evidence)
    return Finding(ETA, "bad", f"No, too {'short' if error > 0 else 'long'}", evidence)
