"""The training step, and the state on the device that it changes."""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import tensorflow as tf

from electra.config.schema import Recipe
from electra.distributed.process_group import SINGLE_PROCESS, ProcessGroup
from electra.model.cores import split_among_replicas
from electra.model.fusion import compiled, repeated
from electra.model.layout import Weights, is_layer_matrix
from electra.model.options import PLAIN, EncoderOptions
from electra.training.buckets import NO_BUCKETS, Buckets
from electra.training.loss_scale import LossScale
from electra.training.optimizer import Optimizer, global_norm, zeros_like
from electra.training.step_input import HEADER_WORDS, pack_input

Call = tuple[Any, tuple[Any, ...]]
"""A `tf.function`, and arguments for it."""


class LossFn(Protocol):
    """What a step minimises: pretraining's objective, or a fine-tuning task's."""

    @property
    def recipe(self) -> Recipe: ...
    @property
    def dtype(self) -> tf.DType: ...
    def metric_shapes(self) -> Mapping[str, tuple[int, ...]]: ...
    def lr_scales(self) -> Mapping[str, np.ndarray]: ...
    def __call__(self, stored: Weights, batch: Any, /) -> Any:
        """The `loss` and `metric_sums` of a named tuple of arrays, each with the rows first."""


class StepMetrics(NamedTuple):
    """What happened on the device since the last reading."""

    metric_sums: dict[str, np.ndarray]
    """Summed over the updates that were applied, with `updates`, `skipped` and `grad_norm`."""
    loss_scale: float


@dataclass(frozen=True)
class Step:
    """The programs of an update, for batches of one shape."""

    micro_batch: int
    micro_batches: int
    accumulate: Any
    """Takes what `load` returns, and adds the gradients of its next micro-batch to the sums."""
    update: Any | None
    """Applies the sums. None where there is one micro-batch, and `accumulate` does it all."""

    def __call__(self, batch: Any, lr: float) -> None:
        loaded = self.load(batch, lr)
        for index in range(self.micro_batches):
            self.run(loaded, index)

    def load(self, batch: Any, lr: float, keep: bool = True) -> tf.Tensor:
        """Copy an update's input to the device, which waits for the update before it.

        With `keep` false, the step does all its work and changes nothing, which is how it is timed.
        """
        return tf.constant(pack_input(batch, self.micro_batch, lr, keep))

    def run(self, loaded: tf.Tensor, index: int) -> None:
        """Queue a micro-batch, and after the last one the update. This does not wait."""
        self.accumulate(loaded)
        if self.update and index == self.micro_batches - 1:
            self.update()

    def calls(self, batch: Any) -> list[Call]:
        """Each program, with arguments that change no weight."""
        calls: list[Call] = [(self.accumulate, (self.load(batch, 0.0, keep=False),))]
        return [*calls, (self.update, ())] if self.update else calls


class TrainModule:
    """Owns the weights, the optimizer and the running sums, which all stay on the device."""

    def __init__(
        self,
        objective: LossFn,
        weights: Mapping[str, np.ndarray],
        xla: bool,
        group: ProcessGroup = SINGLE_PROCESS,
        compress: bool = False,
        options: EncoderOptions = PLAIN,
    ) -> None:
        self.objective, self.xla, self.group, self.options = objective, xla, group, options
        self._exchanged_as = tf.float16 if compress and group.world_size > 1 else tf.float32
        shapes = {name: values.shape for name, values in weights.items()}
        # Outside XLA, stacking the gradients would be one more pass over them.
        self.buckets = Buckets.by_shape(shapes) if xla else NO_BUCKETS
        stacked = self.buckets.stack(weights, np.stack)
        # Sorted, so that sums over the weights round the same way after a resume.
        self._weights = {name: tf.Variable(stacked[name]) for name in sorted(stacked)}
        self.optimizer = Optimizer(
            self._weights, objective.recipe, objective.lr_scales(), self.buckets
        )
        self.loss_scale = LossScale(dynamic=tf.float16 in (objective.dtype, self._exchanged_as))
        self._update_metrics = {
            name: tf.Variable(tf.zeros(shape)) for name, shape in objective.metric_shapes().items()
        }
        self._metric_sums = zeros_like(self._update_metrics) | {
            name: tf.Variable(0.0) for name in ("updates", "skipped", "grad_norm")
        }
        self._loss_was_finite = tf.Variable(True)
        self._gradient_sums: dict[str, tf.Variable] = {}
        self._header = tf.Variable(tf.zeros(HEADER_WORDS))
        # TensorFlow would keep an int32 on the host.
        self._micro_batches_done = tf.Variable(0, dtype=tf.int64)
        # Neither depends on the batch's shape, so all phases share one trace and one program.
        self._update_from_batch = (compiled if xla else repeated)(self._update)
        self._finish_update = tf.function(self._update_from_sums, autograph=False)
        self._trace = functools.cache(self._trace_micro_batch)

    def reserve_gradient_sums(self) -> None:
        self._gradient_sums = self._gradient_sums or zeros_like(self._weights)

    def compile_step(self, example: Any, micro_batch: int) -> Step:
        """For batches shaped like `example`, taken `micro_batch` rows at a time."""
        micro_batches = math.ceil(len(example[0]) / micro_batch)
        # Once there are sums, every phase uses them, and all share one compiled update. Workers
        # keep sums too, so that each can try its memory without calling on the others.
        if micro_batches > 1 or self.group.world_size > 1:
            self.reserve_gradient_sums()
        update = self._finish_update if self._gradient_sums else None
        specs = example._make(
            tf.TensorSpec((micro_batch, *part.shape[1:]), part.dtype) for part in example
        )
        return Step(micro_batch, micro_batches, self._trace(specs, update is None), update)

    def weights(self) -> dict[str, tf.Tensor]:
        """By name, on the device. Call it outside XLA, where these are views of the buckets.

        Inside, each layer would read at its own offset, and so need kernels of its own.
        """
        values = {name: weight.value() for name, weight in self._weights.items()}
        return self.buckets.unstack(values, tf.unstack)

    def host_weights(self) -> dict[str, np.ndarray]:
        return self.buckets.unstack({name: each.numpy() for name, each in self._weights.items()})

    def read(self) -> StepMetrics:
        """Wait for the device, and take the sums made since the last reading."""
        metric_sums = {
            name: np.array(total.numpy(), np.float64) for name, total in self._metric_sums.items()
        }
        _clear(self._metric_sums)
        return StepMetrics(metric_sums, float(self.loss_scale.value()))

    def overflow_streak(self) -> int:
        """How many of the latest updates in a row were dropped. Waits for the device."""
        return int(self.loss_scale.overflow_streak)

    def loss_was_finite(self) -> bool:
        """In the latest update. A loss scale can mend its gradients, but not this."""
        return bool(self._loss_was_finite)

    def wait(self) -> None:
        self._update_metrics["total_loss"].numpy()

    def abandon_update(self) -> None:
        """Forget the micro-batches of an update that will not be finished."""
        self._clear_sums()
        _clear(self._update_metrics)

    def state(self) -> dict[str, np.ndarray]:
        """Everything that a checkpoint needs, copied to the host, and by weight."""
        state = {name: np.asarray(value.numpy()) for name, value in self.variables().items()}
        return self.buckets.unstack(state)

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        stacked = self.buckets.stack(state, np.stack)
        for name, variable in self.variables().items():
            variable.assign(stacked[name])

    def broadcast_state(self) -> None:
        if self.group.world_size > 1:
            for variable in self.variables().values():
                variable.assign(self.group.broadcast(np.asarray(variable.numpy())))

    def variables(self) -> dict[str, tf.Variable]:
        groups = {
            "weights": self._weights,
            "optimizer": self.optimizer.variables(),
            "loss_scale": self.loss_scale.variables(),
            "tallies": self._metric_sums,
        }
        return {
            f"{group}/{name}": variable
            for group, variables in groups.items()
            for name, variable in variables.items()
        }

    def _under_xla(self, part: Callable[..., Any]) -> Callable[..., Any]:
        return compiled(part) if self.xla else part

    def _trace_micro_batch(self, specs: Any, updates_too: bool) -> Any:
        def gradients_of(weights: Weights, loaded: tf.Tensor) -> dict[str, tf.Tensor]:
            return self._gradients(weights, self._next(loaded, specs))

        def accumulate(weights: Weights, loaded: tf.Tensor) -> None:
            for name, gradient in gradients_of(weights, loaded).items():
                self._gradient_sums[name].assign_add(tf.cast(gradient, tf.float32))
            self._micro_batches_done.assign_add(1)

        def micro_batch(loaded: tf.Tensor) -> None:
            if updates_too:
                self._update_from_batch(self._under_xla(gradients_of)(self.weights(), loaded))
            else:
                self._under_xla(accumulate)(self.weights(), loaded)

        return tf.function(micro_batch, autograph=False)

    def _next(self, loaded: tf.Tensor, specs: Any) -> Any:
        """The micro-batch whose turn it is, out of what `pack_input` made."""
        words = tf.gather(loaded, self._micro_batches_done % loaded.shape[0])
        sizes = [HEADER_WORDS, *(spec.shape.num_elements() for spec in specs)]
        header, *parts = tf.split(words, sizes)
        self._header.assign(tf.bitcast(header, tf.float32))
        return specs._make(
            tf.reshape(tf.bitcast(part, spec.dtype), spec.shape)
            for part, spec in zip(parts, specs, strict=True)
        )

    def _gradients(self, stored: Weights, batch: Any) -> dict[str, tf.Tensor]:
        """By bucket. Those of the layers' matrices stay in the type that their products give."""
        dtype = self.objective.dtype
        weights = {
            name: tf.cast(weight, dtype if is_layer_matrix(name) else weight.dtype)
            for name, weight in stored.items()
        }
        count = sum(weight.shape.num_elements() for weight in weights.values())
        replicas = [batch] if self.xla else split_among_replicas(batch, count * dtype.size)
        work = repeated(self._replica_gradients) if len(replicas) > 1 else self._replica_gradients
        metric_sums, gradients = tf.nest.map_structure(
            lambda *parts: functools.reduce(tf.add, parts),
            *(work(weights, replica) for replica in replicas),
        )
        for name, total in metric_sums.items():
            self._update_metrics[name].assign_add(total)
        return self.buckets.stack(gradients, tf.stack)

    def _replica_gradients(self, weights: Weights, batch: Any) -> tuple[dict[str, tf.Tensor], ...]:
        with tf.GradientTape(watch_accessed_variables=False) as tape, self.options.applied():
            tape.watch(weights)
            outcome = self.objective(weights, batch)
        gradients = tape.gradient(outcome.loss, weights, self.loss_scale.value(), "zero")
        return outcome.metric_sums, tf.nest.map_structure(tf.convert_to_tensor, gradients)

    def _update_from_sums(self) -> None:
        def update() -> None:
            self._update({name: total.value() for name, total in self._gradient_sums.items()})
            self._clear_sums()

        if self.group.world_size > 1:
            self._all_reduce()
        self._under_xla(update)()

    def _clear_sums(self) -> None:
        _clear(self._gradient_sums)
        self._micro_batches_done.assign(0)

    def _all_reduce(self) -> None:
        """The one all-reduce of an update, outside XLA. The metrics travel with the gradients."""
        sums = self.group.all_reduce_fused(
            {name: tf.cast(own, self._exchanged_as) for name, own in self._gradient_sums.items()}
            | {name: total.value() for name, total in self._update_metrics.items()}
        )
        for name, variable in (self._gradient_sums | self._update_metrics).items():
            variable.assign(tf.cast(sums[name], tf.float32))

    def _update(self, gradients: dict[str, tf.Tensor]) -> None:
        lr, keep = self._header[0], self._header[1] > 0
        scale = self.loss_scale.value()
        # Workers that clipped by different norms would drift apart.
        norm = global_norm(gradients.values(), alike_on_any_cores=self.group.world_size > 1) / scale
        loss_is_finite = tf.math.is_finite(self._update_metrics["total_loss"])
        self._loss_was_finite.assign(loss_is_finite | ~keep)
        finite = loss_is_finite & tf.math.is_finite(norm)
        clipping = tf.minimum(1.0, self.objective.recipe.clip_norm / norm)
        self.optimizer.apply(gradients, lr, clipping / scale, finite & keep)
        self.loss_scale.adjust(finite, keep)

        counted: dict[str, Any] = {**self._update_metrics, "updates": 1.0, "grad_norm": norm}
        for name, total in counted.items():
            self._metric_sums[name].assign_add(tf.where(finite & keep, total, 0.0))
        self._metric_sums["skipped"].assign_add(tf.cast(~finite & keep, tf.float32))
        _clear(self._update_metrics)


def _clear(variables: Mapping[str, tf.Variable]) -> None:
    for variable in variables.values():
        variable.assign(tf.zeros(variable.shape), read_value=False)
