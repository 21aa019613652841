"""How a run stands at one moment: its progress, its times and its scores."""

import math
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from data_prep.common.errors import quoted
from electra.config.plan import Plan, is_loss
from electra.config.schema import EMBEDDING, PRETRAINING
from electra.reporting import scores as pretraining
from electra.reporting.scores import SHORT_LENGTHS, Scores
from electra.runs.best import labels_of
from electra.runs.dllog import History
from electra.runs.folder import Run

State = Literal["running", "stopped", "finished"]
Table = list[list[str]]
"""A table is rows of text, with the header first."""

ABSENT = "–"
BLOWN_UP = 3.0
"""A pretraining loss of this many times the first has run away, though it is still finite."""
LEAST_POINTS = 1.0
"""A fine-tuning's seed alone moves its score by this much."""
_SETS = {"dev": "development", "test": "test", "selection": "selection", "train": "training"}
_LABELS = {"probe_auc": "probe AUC", "masked_lm_loss": "generator loss"}


def label_of(score: str) -> str:
    return _LABELS.get(score, score.replace("_", " ").replace("f1", "F1"))


def points_noise(first: float, second: float, examples: int) -> float:
    """Return two standard errors of a gap between accuracies, and roughly so for other scores."""
    variance = sum(abs(score) * (100 - abs(score)) for score in (first, second)) / max(1, examples)
    return max(LEAST_POINTS, 2 * math.sqrt(variance))


class ScoredSet(NamedTuple):
    name: str = ""
    title: str = ""
    """This heads the set's column in a table."""
    label: str = ""
    """This names the set within a sentence, and says if the model has seen it."""
    scores: Scores = MappingProxyType({})
    examples: int = 0
    fingerprints: tuple[str | None, ...] = ()
    is_trained_on: bool = False


@dataclass(frozen=True)
class Snapshot:
    run: Run
    name: str
    typed: str
    """This stands for the run's folder in the commands that the verdict suggests."""
    state: State
    plan: Plan
    stored_plan: dict[str, Any]
    history: History
    result: dict[str, Any]
    """It is empty until the run has finished."""
    scores: Scores
    """These are the exported model's, or the latest after step 0 if the run is unfinished."""
    saved_step: int
    """A resume begins at this step."""

    @classmethod
    def of(cls, run: Run) -> "Snapshot":
        # In this order, a run that ends meanwhile is never taken for a stopped one.
        is_claimed = run.is_claimed()
        result, history = run.result() or {}, History.read(run.log)
        latest = next((each.scores for each in history.evaluations[::-1] if each.step), {})
        return cls(
            run,
            name=str(run.folder),
            typed=quoted(run.folder),
            state="finished" if result else "running" if is_claimed else "stopped",
            plan=run.plan(),
            stored_plan=run.stored_plan(),
            history=history,
            result=result,
            scores=result.get("scores", {}) if result else latest,
            saved_step=run.checkpoints.newest_step(),
        )

    @cached_property
    def record(self) -> dict[str, Any]:
        return self.run.record()

    @property
    def is_pretraining(self) -> bool:
        """Whether it is pretraining. Other tasks show a training loss, and scores in percent."""
        return self.plan.task == PRETRAINING

    @property
    def task_name(self) -> str:
        return self.plan.fine_tuning.name if self.plan.fine_tuning else self.plan.task

    @property
    def title(self) -> str:
        what = f"Pretraining {self.plan.preset}"
        if self.plan.fine_tuning:
            what = "Fine-tuning" + f" on {self.task_name}" * (self.task_name != "custom")
        # A report is read on other machines than the run's.
        device = self.stored_plan["device"].replace("this CPU", "a CPU")
        count = f"{self.stored_plan['devices']} × " * (self.stored_plan["devices"] > 1)
        return f"{what}, on {count}{device} in {self.stored_plan['precision']}"

    @property
    def settings(self) -> dict[str, Any]:
        """Return the values that the run trains with, whether they were given or planned."""
        plan = self.plan
        settings = {"preset": plan.preset, "recipe": plan.recipe, "seed": plan.seed}
        settings |= plan.model.architecture() | asdict(plan.recipe_settings)
        for phase in plan.phases:
            for key in ("seq_len", "steps", "global_batch", "learning_rate", "warmup_steps"):
                settings[f"phase{phase.number}.{key}"] = getattr(phase, key)
        return settings | self.record["request"]

    @property
    def model_folder(self) -> Path:
        is_inner = self.plan.task in (PRETRAINING, EMBEDDING)
        return self.run.export / "discriminator" if is_inner else self.run.export

    @property
    def step(self) -> int:
        if self.result:
            return self.result["steps"]
        return max(self.saved_step, self.history.last.step if self.history.last else 0)

    @property
    def steps(self) -> int:
        """Count the run's steps in all. Under `--time` they may exceed those first planned."""
        return self.step if self.result else max(self.step, self.plan.steps)

    @property
    def progress(self) -> str:
        if self.result:
            return f"finished at step {self.step:,}"
        about = "about " if self.plan.time_limit else ""
        return f"{self.state} at step {self.step:,} of {about}{self.steps:,}"

    @property
    def has_blown_up(self) -> bool:
        if not (self.is_pretraining and (lines := self.history.lines)):
            return False
        return BLOWN_UP * lines[0].get("total_loss") < lines[-1].get("total_loss") < math.inf

    @property
    def has_diverged(self) -> bool:
        if not (last := self.history.last):
            return False
        if self.history.diverged_at is not None or self.has_blown_up:
            return True
        # Float16 drops its first updates while the loss scale comes down, and one bad batch can
        # cost any run an update.
        is_one_batch = last.get("skipped_steps") == 1 and self.state != "stopped"
        may_recover = last.get("loss_scale") > 1 or is_one_batch
        return not (math.isfinite(last.get("total_loss")) or may_recover)

    @property
    def first_eta(self) -> float:
        """Return the seconds that the whole run was first expected, or allowed, to take."""
        first = next(iter(self.history.launches), self.stored_plan)
        return first["time_limit"] or first["seconds"]

    @property
    def start_up_seconds(self) -> float:
        return self.history.launches[0]["elapsed_seconds"] if self.history.launches else 0.0

    @property
    def seconds_spent(self) -> float:
        """Return the seconds so far, with the start-up of every launch."""
        return self.result.get("seconds", self.history.spent)

    @property
    def seconds_left(self) -> float:
        if self.result:
            return 0.0
        logged = self.history.last.get("eta_seconds") if self.history.last else math.nan
        return logged if math.isfinite(logged) else max(0.0, self.first_eta - self.history.spent)

    @property
    def unbroken_seconds(self) -> float:
        """Return the whole run's time, past or expected, as if it had never been stopped."""
        return self.start_up_seconds + self.history.seconds + self.seconds_left

    @property
    def scored_step(self) -> int:
        if self.result:
            return self.result.get("best_step", self.step)
        return self.history.evaluations[-1].step if self.history.evaluations else self.step

    @property
    def main_score(self) -> str:
        """Name the score that ranks runs. The name is empty before a task's first evaluation."""
        if self.is_pretraining:
            has_quality = "quality" in (self.scores or self.history.scores_at_start)
            return "quality" if has_quality else "probe_auc"
        return next(iter(self.headline.scores), "")

    @cached_property
    def scored_sets(self) -> dict[str, ScoredSet]:
        """Return the scored sets under the keys `dev` and `test`, with the headline's first."""
        result, request, task = self.result, self.record["request"], self.plan.fine_tuning
        labels = labels_of(result)
        if not task:
            labels["dev"] = "held-out text"
        elif not result and task.evaluated_on != "dev":
            labels["dev"] = f"the {_SETS[task.evaluated_on]} set"
        # Examples have one fingerprint for their texts, and one for their tokens.
        dev = self.record.get("dev_fingerprint"), request.get("development examples")
        test = (request.get("test examples"),)
        found = {}
        for name, scores, examples, fingerprints in (
            ("test", result.get("test_scores"), result.get("test_examples", 0), test),
            ("dev", self.scores, self.examples_scored, dev),
        ):
            if scores:
                is_trained_on = request.get("training examples", "") in fingerprints
                is_trained_on |= "training set" in labels[name]
                title = _SETS["selection" if "selection" in labels[name] else name]
                title = title if task else "held-out"
                title += " set (trained on)" if is_trained_on else " set"
                found[name] = ScoredSet(
                    name, title, labels[name], scores, examples, fingerprints, is_trained_on
                )
        return dict(sorted(found.items(), key=lambda item: item[1].is_trained_on))

    @property
    def headline(self) -> ScoredSet:
        return next(iter(self.scored_sets.values()), ScoredSet())

    @property
    def tokens_scored(self) -> int:
        return self.plan.evaluation_rows * self.plan.scored_seq_len

    @property
    def examples_scored(self) -> int:
        """Count the scored examples. Until the run has finished, count their sequences."""
        return self.result.get("dev_examples", self.plan.evaluation_rows)

    def noise(self, first: Scores, second: Scores, name: str = "") -> float:
        """Return the gap between two evaluations that the choice of sample alone may give."""
        name = name or self.main_score
        if is_loss(name):
            return pretraining.loss_noise(self.tokens_scored)
        if self.is_pretraining:
            length = self.plan.scored_seq_len
            cuts = [min(length, cut) for cut in SHORT_LENGTHS if name == "quality"]
            tokens = self.plan.evaluation_rows * fmean([length, *cuts])
            share = pretraining.PAIRED_SHARE if cuts else 1
            return share * pretraining.auc_noise(first[name], second[name], tokens)
        examples = self.result.get("selection_examples", self.examples_scored)
        return points_noise(first[name], second[name], examples)

    def shown(self, score: float) -> str:
        return f"{score:.1f}" if self.plan.fine_tuning else f"{score:.3f}"

    def score_tables(self) -> list[Table]:
        if not self.headline.scores:
            return []
        if self.is_pretraining:
            tables = pretraining.beside_baselines(self.scores), pretraining.by_source(self.scores)
            return [table for table in tables if table]
        baseline = self.result.get("baseline", {})
        columns = {
            **{each.title: each.scores for _, each in sorted(self.scored_sets.items())},
            "random weights": baseline.get("scores"),
            "random weights, test set": baseline.get("test_scores"),
        }
        scored = {title: scores for title, scores in columns.items() if scores}
        rows = [
            [label_of(name), *(f"{s[name]:.2f}" if name in s else ABSENT for s in scored.values())]
            for name in self.headline.scores
        ]
        return [[["", *scored], *rows]]

    def seed_spread(self) -> list[str]:
        """Sum up a fine-tuning's seeds in one sentence, or in none if it had only one."""
        if not (seeds := self.result.get("seeds")):
            return []
        mean, spread = seeds["mean"][self.main_score], seeds["std"][self.main_score]
        label = label_of(self.main_score)
        return [f"Over {len(seeds['values'])} seeds, its {label} is {mean:.1f} ± {spread:.1f}."]

    def paths(self) -> set[str]:
        """Return the folders that the run's plan and scores may name, as typed and resolved."""
        plan, record = self.plan, self.record
        found = {source.name for source in plan.sources}
        found |= {name for each in plan.eval_sets for name in (each.name, each.folder)}
        if not plan.fine_tuning:
            found |= set(map(str, self.run.data_location().folders))
        if Path(start := record["request"].get("init_from", "")).is_absolute():
            found |= {start, record["config"]["settings"].get("init_from", start)}
        return found | ({record["extends"]["run"]} if "extends" in record else set())
