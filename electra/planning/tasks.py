"""What the planner, the trainer and the export need to know of a task, and the list of tasks."""

from __future__ import annotations

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, TypeVar, runtime_checkable

import numpy as np

from data_prep.common.errors import unknown_name
from electra.config.plan import Plan
from electra.config.schema import EMBEDDING, PRETRAINING, Recipe
from electra.model.layout import Network, Shapes, Weights, networks
from electra.model.options import EncoderOptions

if TYPE_CHECKING:  # A plan or a status needs none of these.
    from electra.data.loader import Loader
    from electra.distributed.process_group import ProcessGroup
    from electra.runtime.loading import tf

TASKS = {
    PRETRAINING: "electra.pretraining.task:Pretraining",
    EMBEDDING: "electra.pretraining.embedder:Embedding",
    "labels": "electra.finetuning.classify.task:Classification",
    "multi_label": "electra.finetuning.classify.task:MultiLabelClassification",
    "span": "electra.finetuning.squad.task:QuestionAnswering",
    "joint_span": "electra.finetuning.squad.task:JointQuestionAnswering",
    "tags": "electra.finetuning.tags.task:TokenClassification",
}
"""This finds each class by its name in a plan. A command imports only the one that it needs."""

Scores = Mapping[str, float]


class LossOutput(Protocol):
    @property
    def loss(self) -> tf.Tensor:
        """This is the micro-batch's part of the global batch's loss."""

    @property
    def metric_sums(self) -> dict[str, tf.Tensor]:
        """These add up over micro-batches, ranks and steps. `total_loss` is among them."""


class LossFn(Protocol):
    @property
    def recipe(self) -> Recipe: ...
    @property
    def dtype(self) -> tf.DType | str: ...
    def metric_shapes(self) -> Shapes: ...
    def lr_scales(self) -> Mapping[str, np.ndarray]: ...
    def __call__(self, weights: Weights, batch: Any, /) -> LossOutput:
        """`batch` is a named tuple of 32-bit arrays, each with the rows first."""


class Evaluator(Protocol):
    @property
    def micro_batches(self) -> Sequence[tuple[Any, ...]]: ...
    def forward(self, *micro_batch: Any) -> Mapping[str, tf.Tensor]: ...
    def __call__(self) -> dict[str, float]:
        """Score the weights as they are now. Every rank calls it."""

    def files(self, step: int) -> Mapping[str, Any]:
        """Return the JSON that the latest evaluation leaves in the run, by each file's name."""


@runtime_checkable
class QualityEvaluator(Protocol):
    def quality(self) -> float:
        """Give an evaluation's `quality` at a fraction of its cost. Every rank calls it."""


class EvalContext(NamedTuple):
    """The model that an evaluator runs, and how."""

    read_weights: Callable[[], Weights]
    dtype: tf.DType | str
    options: EncoderOptions
    micro_batch: int
    xla: bool
    group: ProcessGroup


class Export(NamedTuple):
    architecture: str
    """This names the exported model's class in Transformers."""
    network: Network
    weights: dict[str, np.ndarray]
    config: Mapping[str, Any]
    """These keys are added to the config of an `ElectraModel`."""


@dataclass(frozen=True)
class Task(ABC):
    """What a run learns. `data` is whatever it trains on, and only its methods look inside."""

    plan: Plan

    export_folders: ClassVar[tuple[str, ...]] = ("",)
    progress_formats: ClassVar[Mapping[str, str]] = {"total_loss": "loss {:.3f}"}
    may_fuse_attention: ClassVar[bool] = False
    """Whether the loss encodes just its phase's rows, for which fused attention is checked."""

    @property
    def has_one_text_a_row(self) -> bool:
        """Fused attention keeps several texts apart with another kernel."""
        return False

    @abstractmethod
    def weight_shapes(self) -> Shapes: ...

    def networks(self) -> dict[str, Network]:
        """Return the encoders that a sequence goes through, which set its time and memory."""
        return networks(self.plan.model, self.plan.vocab_size)

    def head_flops(self, seq_len: int) -> float:
        """Return the heads' arithmetic for one sequence, forward and backward."""
        return 0.0

    def vocabulary_logits(self, seq_len: int) -> int:
        """Return how many logits over the vocabulary one sequence has."""
        return 0

    @abstractmethod
    def loss_fn(self, dtype: tf.DType | str, options: EncoderOptions) -> LossFn: ...

    @abstractmethod
    def training_metrics(self, sums: Mapping[str, np.ndarray], updates: int) -> dict[str, float]:
        """Make a line of the log from the loss's sums over so many updates."""

    @abstractmethod
    def share(self, data: Any | None, group: ProcessGroup) -> Any:
        """Give rank 0's `data` to every rank. The others pass None."""

    @abstractmethod
    def loader(self, data: Any, group: ProcessGroup) -> Loader: ...

    @abstractmethod
    def evaluator(self, data: Any, model: EvalContext) -> Evaluator | None: ...

    def has_learnt_nothing(self, scores: Scores) -> bool:
        """Whether starting again at a lower learning rate may help."""
        return False

    @abstractmethod
    def exports(self, weights: Mapping[str, np.ndarray]) -> dict[str, Export]:
        """Return each exported network, by the name of its folder."""

    @property
    @abstractmethod
    def description(self) -> str:
        """These words complete a sentence that begins "It was"."""

    @staticmethod
    def scores_line(scores: Scores) -> str:
        return ", ".join(f"{name} {score:.2f}" for name, score in scores.items())

    @staticmethod
    def scores_table(scores: Scores) -> list[list[str]]:
        return [["", "development set, %"], *([n, f"{s:.2f}"] for n, s in scores.items())]


Kind = TypeVar("Kind", bound=Task)


def task_class(name: str) -> type[Task]:
    if name not in TASKS:
        raise unknown_name("task", name, TASKS)
    return pkgutil.resolve_name(TASKS[name])


def task_of(plan: Plan) -> Task:
    return task_class(plan.task)(plan)


def task_of_kind(kind: type[Kind], name: str, called: str) -> type[Kind]:
    """Find a subclass of `kind` by its name. An error refers to it by the word `called`."""
    if name in TASKS and issubclass(found := task_class(name), kind):
        return found
    raise unknown_name(called, name, [each for each in TASKS if issubclass(task_class(each), kind)])
