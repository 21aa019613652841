"""Fine-tuning as a course for the session that pretraining uses."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from electra.config.plan import PhasePlan, Plan
from electra.data.examples import Examples
from electra.data.hashing import hash_together
from electra.data.loader import Loader
from electra.data.masking import take_rows, worker_rows
from electra.data.packing import Packed, Packing
from electra.data.shuffle import ShuffledRows
from electra.distributed.process_group import ProcessGroup
from electra.downstream.exams import EvalResult, EvalSet, scores_line
from electra.downstream.heads import FinetuneLoss
from electra.downstream.inference import Inference
from electra.downstream.start import task_weights
from electra.hub.pretrained import Pretrained
from electra.model import layout
from electra.model.init import Arrays
from electra.planning.estimate import Estimate
from electra.runs.folder import Run
from electra.training.course import Course
from electra.training.engine import Engine, Parts, Wording, assemble
from electra.training.follower import Assignment, pretraining_on_own_copy

_ORDER, _DROPOUT = range(2)

WORDING = Wording(
    lambda metric_sums, updates: {
        "total_loss": float(metric_sums["total_loss"] / metric_sums["examples"])
    },
    {"total_loss": "loss {:.3f}"},
    scores_line,
)


@dataclass(frozen=True)
class FineTuning:
    """A follower's is empty. It is sent the examples, and so needs no copy of the files."""

    train: Examples | None = None
    eval_set: EvalSet | None = None
    model: Pretrained | None = None
    random_weights: bool = False

    def whereabouts(self) -> tuple[Path, str]:
        return Path(), ""

    def starting_weights(self, plan: Plan, init_from: str | None) -> Arrays:
        assert self.model
        return task_weights(plan, self.model, self.random_weights)

    def engine(
        self,
        plan: Plan,
        expected: Estimate,
        weights: Mapping[str, np.ndarray],
        group: ProcessGroup,
        compress: bool,
    ) -> Engine:
        assert plan.fine_tuning
        (network,) = layout.networks(plan.model, plan.vocab_size).values()
        objective = partial(FinetuneLoss, network, plan.fine_tuning, plan.recipe_settings)
        loader, examiner = FinetuneLoader(plan, _chiefs(group, self.train), group), None
        if plan.evaluations:
            dev = _chiefs(group, self.eval_set.examples if self.eval_set else None)
            examiner = partial(FinetuneEvaluator, self.eval_set, dev, plan.phases[0].seq_len)
        parts = Parts(loader, objective, examiner, WORDING)
        return assemble(plan, expected, weights, parts, group, compress)

    def keep_evaluation(self, run: Run, engine: Engine, step: int) -> None:
        assert isinstance(engine.evaluator, FinetuneEvaluator)
        engine.evaluator.latest.write(run.folder)

    def conclusion(self, run: Run, scores: Mapping[str, float]) -> str:
        scored = f"On the development set: {scores_line(scores)}\n" if scores else ""
        return f"{scored}The model, for `electra predict` and Transformers, is in {run.export}"


def course_of(given: Assignment) -> Course:
    """A follower's side of either kind of run."""
    return FineTuning() if given.plan.fine_tuning else pretraining_on_own_copy(given)


class FinetuneLoader(Loader):
    """Each step takes whole rows, as many as hold the plan's batch of examples on average."""

    def __init__(self, plan: Plan, examples: Examples, group: ProcessGroup) -> None:
        super().__init__()
        self._seed, self._group = plan.seed, group
        self._packing = Packing(examples, plan.phases[0].global_batch, plan.seed)
        self._rows = ShuffledRows(self._packing, hash_together(plan.seed, _ORDER))

    def _make(self, phase: PhasePlan, step: int) -> Packed:
        start, stop = (
            n * phase.global_batch * len(self._packing) // phase.corpus_rows
            for n in (step, step + 1)
        )
        keys = hash_together(self._seed, _DROPOUT, np.arange(start, stop))
        batch = self._packing.fill(
            self._rows.read(start, stop - start), keys, 1 / phase.global_batch
        )
        own = worker_rows(phase.rows, self._group.rank, self._group.world_size)
        return take_rows(batch, own.start, own.stop)


class FinetuneEvaluator(Inference):
    def __init__(
        self,
        eval_set: EvalSet | None,
        examples: Examples,
        training_length: int,
        objective: FinetuneLoss,
        weights: Callable[[], layout.Weights],
        *,
        micro_batch: int,
        xla: bool,
        group: ProcessGroup,
        options: object,
    ) -> None:
        network, task, tokens = objective.network, objective.task, micro_batch * training_length
        super().__init__(network, task, weights, examples, objective.dtype, tokens, xla, group)
        self._exam = eval_set
        self.latest = EvalResult({}, {})

    def __call__(self) -> dict[str, float]:
        outputs = self.outputs()
        if not np.isfinite(outputs).all():
            return {"loss": math.nan}
        if self._exam:
            self.latest = self._exam.compute_metrics(outputs)
        return self._group.broadcast_object(self.latest.scores, dict[str, float])


def _chiefs(group: ProcessGroup, examples: Examples | None) -> Examples:
    own = [(part.shape, part.dtype.name) for part in examples or ()]
    forms = group.broadcast_object(own, list[tuple[tuple[int, ...], str]])
    return Examples._make(map(group.broadcast, examples or [np.zeros(*form) for form in forms]))
