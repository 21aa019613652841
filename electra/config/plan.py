"""The plan: all that decides what a run learns, and nothing about the machine."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from electra.config.schema import PRETRAINING, Model, Recipe

BudgetUnit = Literal["epochs", "tokens", "steps", "time"]

EVALUATION_SHARE = 0.015
"""Evaluations may take this share of a run's time, and the points between them as much again."""
QUALITY_COST = 0.12
"""Scoring `quality` alone takes about this share of an evaluation's time."""
TRAINING_ROWS_SCORED = 0.5
"""For each held-out row, so that the two losses can be compared."""


@dataclass(frozen=True)
class Budget:
    """A budget for the whole run, in place of the preset's passes."""

    unit: BudgetUnit
    amount: float


@dataclass(frozen=True)
class PhasePlan:
    number: int
    seq_len: int
    corpus_rows: int
    corpus_tokens: int
    steps: int
    global_batch: int
    learning_rate: float
    warmup_steps: int
    warmup_share: float | None
    """What the warm-up follows if the steps change. None where the user set it."""
    packed_rows: int | None = None
    """In fine-tuning, the corpus and the batch count examples, which a step packs into these."""

    @property
    def rows(self) -> int:
        """What the devices compute on in one step."""
        return self.packed_rows or self.global_batch

    @property
    def passes(self) -> float:
        return self.steps * self.global_batch / self.corpus_rows

    @property
    def tokens_per_step(self) -> float:
        return self.global_batch * self.corpus_tokens / self.corpus_rows

    @property
    def tokens(self) -> int:
        return round(self.steps * self.tokens_per_step)


@dataclass(frozen=True)
class SourcePlan:
    """One set of shards in a mixture."""

    name: str
    corpus_tokens: int
    share: float
    """Of the tokens seen."""

    def passes(self, tokens_seen: float) -> float:
        return self.share * tokens_seen / self.corpus_tokens


@dataclass(frozen=True)
class EvalSet:
    """A set of shards that is only scored."""

    name: str
    folder: str
    fingerprint: str


def is_loss(score: str) -> bool:
    return score.endswith("_loss")


@dataclass(frozen=True)
class Adaptation:
    """How a run that goes on from a published model is judged against that model."""

    score: str = "masked_lm_loss"
    """The held-out score that chooses the weights to export, with step 0 among the candidates."""
    new_heads: tuple[str, ...] = ()
    """The networks whose head the model lacked. Their scores improve whatever the encoder does."""

    def merit(self, scores: Mapping[str, float], prefix: str = "") -> float:
        """Higher is better. The `prefix` names a set of shards."""
        return scores[prefix + self.score] * (-1 if is_loss(self.score) else 1)


@dataclass(frozen=True)
class QAConfig:
    """How a question and its passage become windows, and the best spans an answer."""

    doc_stride: int = 128
    max_query_length: int = 64
    max_answer_length: int = 30
    n_best: int = 20
    beam: int = 5
    may_abstain: bool = False
    null_threshold: float = 0.0


@dataclass(frozen=True)
class FinetuneConfig:
    """What a model is fine-tuned for. It stays with the model, so that `predict` reads alike."""

    name: str
    head: str
    seq_len: int
    labels: tuple[str, ...] = ()
    """Empty for a span, and for regression."""
    pairs: bool | None = None
    answering: QAConfig = QAConfig()
    layer_decay: float = 1.0
    text_columns: tuple[str, ...] = ()
    label_columns: tuple[str, ...] = ()
    """Of a user's own training file."""
    threshold: float = 0.5
    """The probability from which a text has a label, where it may have several."""
    keeps_best: bool = False
    """Whether the model is that of the best evaluation, and not of the last step."""
    evaluated_on: Literal["dev", "selection", "train"] = "dev"
    """The set that is scored during training. A selection set only chooses the weights."""
    target_mean: float = 0.0
    target_scale: float = 1.0
    """A regression learns (target − mean) ÷ scale. Its export gives the targets' own units."""
    entities: bool | None = None
    """Whether a tagger's tags mark entities. Unset, the tags' names tell."""
    pooler: bool = False
    """Whether a classifier's head is BERT's, which is kept from the model that it started from."""
    data_version: int = 1
    """How files become training examples. `finetuning.kind.DATA_VERSION` explains the values."""


@dataclass(frozen=True)
class Plan:
    preset: str
    model: Model
    vocab_size: int
    recipe: str
    recipe_settings: Recipe
    seed: int
    phases: tuple[PhasePlan, ...]
    evaluations: int
    """How many there are, evenly spaced, with the last at the end."""
    evaluation_rows: int
    may_restart: bool
    """Whether a run that stays on the plateau starts again at a lower rate."""
    reasons: tuple[str, ...]
    time_limit: float | None = None
    """Seconds. Where it is set, the steps are fitted to it as the run goes."""
    fine_tuning: FinetuneConfig | None = None
    task: str = PRETRAINING
    """A name in planning/tasks.py."""
    sources: tuple[SourcePlan, ...] = ()
    """Empty unless the data is a mixture."""
    curve_points: int = 0
    """How often `quality` is scored, at even intervals. The evaluations are among these points."""
    evaluation_seq_len: int | None = None
    """Of the held-out rows. Unset, it is the first phase's."""
    rows_before: tuple[int, ...] = ()
    """By the phase's number, the rows that the runs before this one took from the same order."""
    from_step: int | None = None
    """In an extension, the earlier run's step that it starts from."""
    rate_share: float = 1.0
    """An extension's learning rates, as a share of the first run's."""
    advice: tuple[str, ...] = ()
    """Shown before the plan, as the `reasons` are after it."""
    working: tuple[str, ...] = ()
    """Formulas, shown on request."""
    eval_sets: tuple[EvalSet, ...] = ()
    adaptation: Adaptation | None = None
    keeps_peak: bool = False
    """Whether the weights with the highest `quality` are exported, if the last are worse."""
    ends_when_level: bool = False
    """Whether the run ends early once `quality` has stopped rising."""

    @property
    def keeps_best(self) -> bool:
        """Whether the model is that of the best evaluation, and not of the last step."""
        return self.fine_tuning.keeps_best if self.fine_tuning else bool(self.adaptation)

    def merit(self, scores: Mapping[str, float]) -> float:
        """The best evaluation has the highest. In fine-tuning, a task's first score decides."""
        return self.adaptation.merit(scores) if self.adaptation else next(iter(scores.values()))

    @property
    def scores_step_zero(self) -> bool:
        """Besides its `evaluations`. A fine-tuning's new head would only score chance."""
        return bool(self.evaluations) and not self.fine_tuning

    @property
    def steps(self) -> int:
        return sum(phase.steps for phase in self.phases)

    @property
    def tokens(self) -> int:
        return sum(phase.tokens for phase in self.phases)

    @property
    def epochs(self) -> float:
        return sum(phase.passes for phase in self.phases)

    @property
    def scored_seq_len(self) -> int:
        return self.evaluation_seq_len or self.phases[0].seq_len

    @property
    def tokens_before(self) -> float:
        """Those of `rows_before`."""
        return sum(self.first_row(p.number) * p.corpus_tokens / p.corpus_rows for p in self.phases)

    def first_row(self, phase_number: int) -> int:
        """Where in its endless order of rows a phase starts."""
        return sum(self.rows_before[phase_number - 1 : phase_number])

    def locate(self, step: int) -> tuple[PhasePlan, int]:
        """The phase of the run's `step`, and the step within that phase, both counted from 0."""
        for phase in self.phases:
            if step < phase.steps:
                return phase, step
            step -= phase.steps
        raise IndexError("the step lies past the end of the plan")

    def steps_left(self, done: float) -> list[float]:
        """For each phase, the steps that it still has after `done` steps of the run."""
        left = []
        for phase in self.phases:
            left.append(max(0.0, phase.steps - done))
            done = max(0.0, done - phase.steps)
        return left

    def evaluations_before(self, done: float) -> int:
        """How many evaluations come before the end of step `done`. The next may follow it."""
        return max(0, math.ceil(done) - 1) * self.evaluations // self.steps

    def scores_only_quality(self, done: int) -> bool:
        """Whether step `done` is followed by a point of the curve that is no evaluation."""
        is_point, is_evaluation = (
            done * count % self.steps < count for count in (self.curve_points, self.evaluations)
        )
        return is_point and not is_evaluation

    def with_steps(self, steps: Sequence[int]) -> "Plan":
        phases = (replace(p, steps=n) for p, n in zip(self.phases, steps, strict=True))
        return replace(self, phases=tuple(phases))
