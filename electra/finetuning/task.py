"""What every head shares: its interface, its loss, its evaluator, and its use in a stored model."""

from __future__ import annotations

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from pydantic import TypeAdapter, ValidationError

from data_prep.common.errors import UserError
from electra.config.plan import FinetuneConfig
from electra.config.schema import Recipe
from electra.data.examples import Examples
from electra.data.loader import FinetuneLoader
from electra.data.masking import split_batch, take_rows, worker_rows
from electra.data.packing import EMPTY, Packed, Packing
from electra.distributed.process_group import ProcessGroup
from electra.finetuning.kind import EvalResult, EvalSet
from electra.finetuning.tables import label_ids, label_key
from electra.hub.pretrained import Pretrained
from electra.hub.runner import Runner
from electra.model import layout, noise
from electra.model.encoder import Encoder
from electra.model.fusion import call_each, with_weights
from electra.model.init import Arrays
from electra.model.layout import Network, Weights
from electra.model.ops import dimensions
from electra.model.options import PLAIN, EncoderOptions
from electra.planning.tasks import TASKS, EvalContext, Export, Task, task_of_kind
from electra.runtime.loading import tf

ENCODER_STREAM, BEFORE_HEAD_STREAM, WITHIN_HEAD_STREAM = range(3)
"""Each place with dropout draws from its own stream of random numbers."""
TASK_KEY = "electra_task"
"""An export's config.json keeps its `FinetuneConfig` under this key."""

Outputs = dict[str, Any]


class Head(ABC):
    """An instance is the head at work on one micro-batch."""

    architecture: ClassVar[str]
    """The class in Transformers that the export is for."""

    def __init__(self, encoder: Encoder, config: FinetuneConfig, batch: Packed) -> None:
        self.encoder, self.config, self.batch = encoder, config, batch
        self.rows, self.length = dimensions(batch.ids)
        self.slots = dimensions(batch.cls_positions)[1]
        keys = noise.fork(batch.keys, ENCODER_STREAM)
        self.hidden = encoder.packed(
            batch.ids, batch.token_type_ids, batch.positions, batch.example_ids, keys
        )

    @staticmethod
    @abstractmethod
    def shapes(width: int, config: FinetuneConfig) -> layout.Shapes:
        """The shapes of the weights that it adds to the encoder's."""

    @abstractmethod
    def losses(self) -> tf.Tensor:
        """Each example's loss, as `[rows, slots]`."""

    @abstractmethod
    def predictions(self) -> tf.Tensor:
        """Each example's outputs, as `[rows, slots, numbers]` in float32."""

    @classmethod
    def run(cls, runner: Runner, config: FinetuneConfig, examples: Examples) -> np.ndarray:
        """The `predictions` of a stored model for each example, in their order."""
        return runner.by_example(Predictions(cls, config), examples)

    @classmethod
    def found_in(cls, model: Pretrained) -> FinetuneConfig | None:
        """The task of a model that Transformers trained with this head, if it has one."""
        return None

    @staticmethod
    def output_weights(config: FinetuneConfig) -> tuple[str, str]:
        """The names of the matrix and the bias that have a row for each label."""
        return "classifier.weight", "classifier.bias"

    @classmethod
    def starting_values(cls, config: FinetuneConfig, train: Examples) -> dict[str, np.ndarray]:
        """The weights of a new head that depend on the training set, and are not random."""
        return {}

    @classmethod
    def inherited(
        cls, config: FinetuneConfig, theirs: FinetuneConfig, weights: Arrays
    ) -> Arrays | None:
        """Another model's head, in the order of our labels. It is None for other labels."""
        if (order := label_order(config.labels, theirs.labels)) is None:
            return None
        return weights | {x: weights[x][order] for x in cls.output_weights(config) if order}

    @classmethod
    def exported(cls, config: FinetuneConfig, weights: Arrays) -> tuple[FinetuneConfig, Arrays]:
        """The task and the weights as other programs are to use them."""
        return config, weights

    @staticmethod
    def plain_outputs(encoder: Encoder, config: FinetuneConfig, states: tf.Tensor) -> Outputs:
        """What its class in Transformers gives for unpacked `[rows, length, width]` states."""
        return {}

    @staticmethod
    def export_config(config: FinetuneConfig) -> dict[str, Any]:
        """What the head adds to the export's config.json."""
        return {}

    @staticmethod
    def identity(config: FinetuneConfig) -> dict[str, Any]:
        """The head's own settings, which a resume must repeat."""
        return {}

    def states_at(self, places: tf.Tensor) -> tf.Tensor:
        """The states at `[rows, n]` places, as `[rows × n, width]`."""
        flat = tf.reshape(places + self.length * tf.range(self.rows)[:, None], [-1])
        return tf.gather(self.hidden, flat)

    def from_each_cls(self, by_token: tf.Tensor, count: int | tf.Tensor) -> tf.Tensor:
        """The `[rows, length, n]` values of `count` tokens from each [CLS] on, end to end."""
        places = (self.batch.cls_positions[..., None] + tf.range(count)) % self.length
        return tf.reshape(tf.gather(by_token, places, batch_dims=1), [self.rows, self.slots, -1])


@dataclass(frozen=True)
class Predictions:
    """A head's `predictions`, as a value by which a runner finds its traced program."""

    head: type[Head]
    config: FinetuneConfig

    def __call__(self, encoder: Encoder, batch: Packed) -> tf.Tensor:
        return self.head(encoder, self.config, batch).predictions()


def token_logits(encoder: Encoder, name: str, states: tf.Tensor) -> tf.Tensor:
    """Apply a dense layer to `[rows, length, width]` states, whose sizes need not be known."""
    logits = encoder.dense(name, tf.reshape(states, [-1, states.shape[-1]]))
    return tf.reshape(logits, [*tf.unstack(tf.shape(states)[:2]), logits.shape[-1]])


def cross_entropy(logits: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
    return -tf.gather(tf.nn.log_softmax(logits), right, batch_dims=2)


def label_names(labels: tuple[str, ...]) -> dict[str, Any]:
    """The labels as Transformers' configurations hold them."""
    return {
        "id2label": {str(index): label for index, label in enumerate(labels)},
        "label2id": {label: index for index, label in enumerate(labels)},
    }


def stored_labels(model: Pretrained, bias: str) -> tuple[str, ...]:
    """Transformers' name for each output of the layer that has this bias."""
    names = TypeAdapter(dict[int, str]).validate_python(model.config.get("id2label", {}))
    return tuple(names.get(n, f"LABEL_{n}") for n in range(len(model.weights.get(bias, ()))))


def label_order(ours: Sequence[str], theirs: Sequence[str]) -> list[int] | None:
    """The place of each of our labels among theirs. It is None unless they are the same labels."""
    ids = label_ids(theirs) | {name: n for n, name in enumerate(theirs)}
    order = [ids.get(name, ids.get(label_key(name), -1)) for name in ours]
    return order if sorted(order) == list(range(len(theirs))) else None


class FinetuneOutput(NamedTuple):
    loss: tf.Tensor
    metric_sums: dict[str, tf.Tensor]


@dataclass(frozen=True)
class FinetuneLoss:
    network: Network
    head: type[Head]
    config: FinetuneConfig
    recipe: Recipe
    dtype: tf.DType | str = "float32"
    options: EncoderOptions = PLAIN

    def __call__(self, weights: Weights, batch: Packed) -> FinetuneOutput:
        encoder = Encoder(self.network, weights, self.dtype, self.recipe.dropouts, self.options)
        loss = tf.reduce_sum(self.head(encoder, self.config, batch).losses() * batch.weights)
        return FinetuneOutput(loss, {"total_loss": loss, "examples": tf.reduce_sum(batch.weights)})

    @staticmethod
    def metric_shapes() -> layout.Shapes:
        return {"total_loss": (), "examples": ()}

    def lr_scales(self) -> dict[str, np.ndarray]:
        """As in ELECTRA's own code, the embeddings are at depth 0 and the head at layers + 2."""
        scales = {}
        for name in layout.encoder_shapes(self.network):
            layer = re.search(r"\.layer\.(\d+)\.", name)
            depth = int(layer[1]) + 1 if layer else 0
            scale = self.config.layer_decay ** (self.network.layers + 2 - depth)
            scales[name] = np.array(scale, np.float32)
        scales[layout.WORD_EMBEDDINGS] *= np.float32(self.recipe.word_rate_gain)
        return scales


class FinetuneEvaluator:
    """Each rank runs the model over its share of the examples, and rank 0 scores the outputs."""

    def __init__(self, task: FinetuneTask, data: LabelledData, model: EvalContext) -> None:
        assert data.dev
        self._packing, self._group = Packing(data.dev), model.group
        own = worker_rows(len(self._packing), model.group.rank, model.group.world_size)
        self._numbers = self._packing.read(0, len(self._packing))[own]
        rows = self._packing.fill(self._numbers, np.zeros(len(self._numbers)))
        rows = take_rows(rows, 0, own.stop - own.start)
        tokens = model.micro_batch * task.plan.phases[0].seq_len
        at_once = min(len(rows.ids), max(1, tokens // self._packing.seq_len))
        self.micro_batches = [(part,) for part in split_batch(rows, at_once)]

        def forward(weights: Weights, batch: Packed) -> dict[str, tf.Tensor]:
            encoder = Encoder(task.network, weights, model.dtype, options=model.options)
            return {"outputs": task.head(encoder, task.config, batch).predictions()}

        self.forward = with_weights(forward, model.read_weights, model.xla)
        self._eval_set, self._latest = data.eval_set, EvalResult({}, {})
        self._writes_files = task.config.evaluated_on != "selection"

    def __call__(self) -> dict[str, float]:
        outputs = self._outputs()
        if not np.isfinite(outputs).all():
            return {"loss": math.nan}
        if self._eval_set:
            self._latest = self._eval_set.compute_metrics(outputs)
        return self._group.broadcast_object(self._latest.scores, dict[str, float])

    def files(self, step: int) -> Mapping[str, Any]:
        return self._latest.files if self._writes_files else {}

    def _outputs(self) -> np.ndarray:
        """The head's predictions for each example, in their order."""
        parts = call_each(self.forward, self.micro_batches)
        found, in_use = np.concatenate([each["outputs"] for each in parts]), self._numbers != EMPTY
        outputs = np.zeros((self._packing.examples.size, found.shape[-1]), np.float32)
        outputs[self._numbers[in_use]] = found[: len(in_use)][in_use]
        return self._group.all_reduce_on_host(outputs)


class LabelledData(NamedTuple):
    train: Examples
    dev: Examples | None
    eval_set: EvalSet | None
    """Only rank 0 computes the metrics."""


class FinetuneTask(Task):
    head: ClassVar[type[Head]]
    may_fuse_attention = True

    @property
    def config(self) -> FinetuneConfig:
        assert self.plan.fine_tuning
        return self.plan.fine_tuning

    @property
    def network(self) -> layout.Network:
        return self.networks()["discriminator"]

    @property
    def description(self) -> str:
        return f"fine-tuned for {self.config.name}"

    def weight_shapes(self) -> layout.Shapes:
        head = self.head.shapes(self.network.width, self.config)
        return layout.encoder_shapes(self.network) | head

    def loss_fn(self, dtype: tf.DType | str, options: EncoderOptions) -> FinetuneLoss:
        recipe = self.plan.recipe_settings
        return FinetuneLoss(self.network, self.head, self.config, recipe, dtype, options)

    def training_metrics(self, sums: Mapping[str, np.ndarray], updates: int) -> dict[str, float]:
        return {"total_loss": float(sums["total_loss"] / sums["examples"])}

    def share(self, data: LabelledData | None, group: ProcessGroup) -> LabelledData:
        """The examples themselves travel, so the other ranks need no copy of the files."""
        train, dev, eval_set = data or (None, None, None)
        train = _broadcast(train, group)
        return LabelledData(
            train, _broadcast(dev, group) if self.plan.evaluations else None, eval_set
        )

    def loader(self, data: LabelledData, group: ProcessGroup) -> FinetuneLoader:
        return FinetuneLoader(self.plan, data.train, group.rank, group.world_size)

    def evaluator(self, data: LabelledData, model: EvalContext) -> FinetuneEvaluator:
        return FinetuneEvaluator(self, data, model)

    def exports(self, weights: Mapping[str, np.ndarray]) -> dict[str, Export]:
        task, exported = self.head.exported(self.config, dict(weights))
        config = {TASK_KEY: asdict(task), **self.head.export_config(task)}
        return {"": Export(self.head.architecture, self.network, exported, config)}


def _broadcast(examples: Examples | None, group: ProcessGroup) -> Examples:
    own = [(part.shape, part.dtype.name) for part in examples or ()]
    forms = group.broadcast_object(own, list[tuple[tuple[int, ...], str]])
    parts = examples or [np.zeros(*form) for form in forms]
    return Examples._make(group.broadcast(part) if part.size else part for part in parts)


def head_class(name: str) -> type[Head]:
    return task_of_kind(FinetuneTask, name, "head").head


def learnt_task(model: Pretrained) -> FinetuneConfig | None:
    """What the model is fine-tuned for, whether here or by Transformers."""
    heads = (head_class(name) for name, path in TASKS.items() if ".finetuning." in path)
    try:
        task = next(filter(None, (head.found_in(model) for head in heads)), None)
        note = TypeAdapter(FinetuneConfig | None).validate_python(model.config.get(TASK_KEY))
    except ValidationError:
        raise UserError(
            f"The task or the labels in the config.json of {model.name} are damaged. Fix them."
        ) from None
    if note and model.has((head := head_class(note.head)).shapes(model.network.width, note)):
        # Transformers keeps our note in a model that it goes on to train for something else.
        has_names = head.export_config(note).get("id2label") == model.config.get("id2label")
        if not task or (task.head == note.head and (task.labels == note.labels or has_names)):
            task = note
    return task and replace(task, seq_len=min(task.seq_len, model.network.max_positions))


def outputs_of(runner: Runner, task: FinetuneConfig, examples: Examples) -> np.ndarray:
    return head_class(task.head).run(runner, task, examples)
