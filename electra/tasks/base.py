"""What the planner, the trainer and the export need to know of a task."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from electra.config.plan import Plan
from electra.config.schema import Recipe
from electra.data.loader import Loader
from electra.distributed.process_group import ProcessGroup
from electra.model.layout import Network, Shapes, Weights, networks
from electra.model.options import EncoderOptions
from electra.runtime.loading import tf

Scores = Mapping[str, float]


class LossOutput(Protocol):
    @property
    def loss(self) -> tf.Tensor:
        """This micro-batch's part of the global batch's loss."""

    @property
    def metric_sums(self) -> dict[str, tf.Tensor]:
        """They add up over micro-batches, ranks and steps. `total_loss` is among them."""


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
        """What else the latest evaluation gave, as JSON, by the name of its file in the run."""


class Evaluated(NamedTuple):
    """The model that an evaluator runs, and how."""

    read_weights: Callable[[], Weights]
    dtype: tf.DType | str
    options: EncoderOptions
    micro_batch: int
    xla: bool
    group: ProcessGroup


class Export(NamedTuple):
    architecture: str
    """Its class in Transformers."""
    network: Network
    weights: dict[str, np.ndarray]
    config: Mapping[str, Any]
    """What it adds to an `ElectraModel`'s."""


@dataclass(frozen=True)
class Task(ABC):
    """`data` is whatever the task trains on. Only its own methods look inside."""

    plan: Plan

    export_folders: ClassVar[tuple[str, ...]] = ("",)
    report_view: ClassVar[str] = "scores"
    progress_formats: ClassVar[Mapping[str, str]] = {"total_loss": "loss {:.3f}"}
    has_one_text_a_row: ClassVar[bool] = False
    """As fused attention needs."""

    @abstractmethod
    def weight_shapes(self) -> Shapes: ...

    def networks(self) -> dict[str, Network]:
        """The encoders that each row goes through, for the costs in time and memory."""
        return networks(self.plan.model, self.plan.vocab_size)

    def head_flops(self, seq_len: int) -> float:
        """For a row, forward and backward, beyond the encoders'."""
        return 0.0

    def vocabulary_logits(self, seq_len: int) -> int:
        """For a row."""
        return 0

    @abstractmethod
    def loss_fn(self, dtype: tf.DType | str, options: EncoderOptions) -> LossFn: ...

    @abstractmethod
    def training_metrics(self, sums: Mapping[str, np.ndarray], updates: int) -> dict[str, float]:
        """For a line of the log, from the loss's sums over so many updates."""

    @abstractmethod
    def share(self, data: Any | None, group: ProcessGroup) -> Any:
        """Rank 0's `data`, for every rank. The others pass None."""

    @abstractmethod
    def loader(self, data: Any, group: ProcessGroup) -> Loader: ...

    @abstractmethod
    def evaluator(self, data: Any, model: Evaluated) -> Evaluator | None: ...

    def has_learnt_nothing(self, scores: Scores) -> bool:
        """Whether starting again at a lower learning rate may help."""
        return False

    @abstractmethod
    def exports(self, weights: Mapping[str, np.ndarray]) -> dict[str, Export]:
        """By the name of each one's folder."""

    @property
    @abstractmethod
    def description(self) -> str:
        """To follow "It was"."""

    @staticmethod
    def scores_line(scores: Scores) -> str:
        return ", ".join(f"{name} {score:.2f}" for name, score in scores.items())

    @staticmethod
    def scores_table(scores: Scores) -> list[list[str]]:
        return [["", "development set, %"], *([n, f"{s:.2f}"] for n, s in scores.items())]
