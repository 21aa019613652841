"""What a run is taught. A session, its loop and its workers are the same for every course."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from data_prep.manifest import Manifest
from electra.config.plan import Plan
from electra.distributed.process_group import ProcessGroup
from electra.model.init import Arrays
from electra.planning.estimate import Estimate
from electra.report.scores import scores_text
from electra.runs.folder import Run
from electra.tasks.pretraining.evaluator import ElectraEvaluator
from electra.training.engine import Engine, engine_for_shards
from electra.training.starting_weights import starting_weights


class Course(Protocol):
    def whereabouts(self) -> tuple[Path, str]:
        """The folder where a follower finds the data, and its fingerprint."""

    def starting_weights(self, plan: Plan, init_from: str | None) -> Arrays: ...

    def engine(
        self,
        plan: Plan,
        expected: Estimate,
        weights: Mapping[str, np.ndarray],
        group: ProcessGroup,
        compress: bool,
    ) -> Engine: ...

    def keep_evaluation(self, run: Run, engine: Engine, step: int) -> None:
        """Write what the latest evaluation gave besides its scores."""

    def conclusion(self, run: Run, scores: Mapping[str, float]) -> str: ...


@dataclass(frozen=True)
class Pretraining:
    shards: Manifest

    def whereabouts(self) -> tuple[Path, str]:
        return self.shards.folder.resolve(), self.shards.fingerprint

    def starting_weights(self, plan: Plan, init_from: str | None) -> Arrays:
        return starting_weights(plan, self.shards, init_from)

    def engine(
        self,
        plan: Plan,
        expected: Estimate,
        weights: Mapping[str, np.ndarray],
        group: ProcessGroup,
        compress: bool,
    ) -> Engine:
        return engine_for_shards(plan, expected, weights, self.shards, group, compress)

    def keep_evaluation(self, run: Run, engine: Engine, step: int) -> None:
        assert isinstance(engine.evaluator, ElectraEvaluator)
        run.write_samples(step, engine.evaluator.samples(run.vocabulary()))

    def conclusion(self, run: Run, scores: Mapping[str, float]) -> str:
        table = f"{scores_text(run, scores)}\n\n" if scores else ""
        return (
            f"{table}The model, for Transformers' AutoModel, is in {run.export / 'discriminator'}"
        )
