"""The training step, and the state on the device that it changes."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
import tensorflow as tf

from electra.config.schema import Recipe
from electra.model.cores import in_lanes
from electra.model.fusion import compiled, repeated
from electra.model.layout import Weights, is_layer_matrix
from electra.model.tactics import PLAIN, Tactics
from electra.training.loss_scale import LossScale
from electra.training.optimizer import Optimizer, global_norm, zeros_like
from electra.workers.team import ALONE, Team

Step = Callable[[Any, int, float, bool], None]
Call = tuple[Any, tuple[Any, ...]]
"""A `tf.function`, and arguments for it."""
INDEX, RATE, KEEP = (tf.TensorSpec((), dtype) for dtype in (tf.int32, tf.float32, tf.bool))


class Goal(Protocol):
    """What a step minimises: pretraining's objective, or a fine-tuning task's."""

    @property
    def recipe(self) -> Recipe: ...
    @property
    def dtype(self) -> tf.DType: ...
    def tally_shapes(self) -> Mapping[str, tuple[int, ...]]: ...
    def rate_scales(self) -> Mapping[str, np.ndarray]: ...
    def __call__(self, stored: Weights, batch: Any, /) -> Any:
        """The `loss` and `tallies` of a named tuple of arrays, each with the rows first."""


class Reading(NamedTuple):
    """What happened on the device since the last reading."""

    tallies: dict[str, np.ndarray]
    """Summed over the updates that were applied, with `updates`, `skipped` and `grad_norm`."""
    loss_scale: float


class Trainer:
    """Owns the weights, the optimizer and the running sums. A step never waits for the device."""

    def __init__(
        self,
        objective: Goal,
        weights: Mapping[str, np.ndarray],
        xla: bool,
        team: Team = ALONE,
        compress: bool = False,
        tactics: Tactics = PLAIN,
    ) -> None:
        self.objective, self.xla, self.team, self.tactics = objective, xla, team, tactics
        self._exchanged_as = tf.float16 if compress and team.size > 1 else tf.float32
        # Sorted, so that sums over the weights round the same way after a resume.
        self.weights = {name: tf.Variable(weights[name]) for name in sorted(weights)}
        self.optimizer = Optimizer(self.weights, objective.recipe, objective.rate_scales())
        self.loss_scale = LossScale(dynamic=tf.float16 in (objective.dtype, self._exchanged_as))
        self._update_tallies = {
            name: tf.Variable(tf.zeros(shape)) for name, shape in objective.tally_shapes().items()
        }
        self._tallies = zeros_like(self._update_tallies) | {
            name: tf.Variable(0.0) for name in ("updates", "skipped", "grad_norm")
        }
        self._loss_was_finite = tf.Variable(True)
        self._gradient_sums: dict[str, tf.Variable] = {}
        # Neither depends on the batch's shape, so all phases share one trace and one program.
        self._update_from_batch = (compiled if xla else repeated)(self._update)
        self._finish_update = _traced(self._update_from_sums, RATE, KEEP)
        self._whole_step = functools.cache(self._trace_whole_step)
        self._accumulating_step = functools.cache(
            lambda rows: _traced(self._under_xla(self._accumulate), rows)
        )

    def reserve_gradient_sums(self) -> None:
        self._gradient_sums = self._gradient_sums or zeros_like(self.weights)

    def compile_step(self, example: Any, micro_batches: int) -> Step:
        """`step(micro_batch, index, rate, keep)`, for micro-batches shaped like `example`.

        Gradients add up on the device, and the call with the last `index` makes the update. With
        `keep` false it does all the work and changes nothing, which is how a step is timed.
        """
        if self._updates_at_once(micro_batches):
            return self._whole_step(_signature(example))
        self.reserve_gradient_sums()
        accumulate = self._accumulating_step(_signature(example))

        def step(batch: Any, index: int, rate: float, keep: bool) -> None:
            accumulate(batch)
            if index == micro_batches - 1:
                self._finish_update(rate, keep)

        return step

    def calls_of_a_step(self, example: Any, micro_batches: int) -> list[Call]:
        """What `compile_step`'s result is made of, with arguments that change no weight."""
        if self._updates_at_once(micro_batches):
            return [(self._whole_step(_signature(example)), (example, 0, 0.0, False))]
        self.reserve_gradient_sums()
        accumulate = self._accumulating_step(_signature(example))
        return [(accumulate, (example,)), (self._finish_update, (0.0, False))]

    def read(self) -> Reading:
        """Wait for the device, and take the sums made since the last reading."""
        tallies = {
            name: np.array(total.numpy(), np.float64) for name, total in self._tallies.items()
        }
        _clear(self._tallies)
        return Reading(tallies, float(self.loss_scale.value()))

    def overflow_streak(self) -> int:
        """How many of the latest updates in a row were dropped. Waits for the device."""
        return int(self.loss_scale.overflow_streak)

    def loss_was_finite(self) -> bool:
        """In the latest update. A loss scale can mend its gradients, but not this."""
        return bool(self._loss_was_finite)

    def wait(self) -> None:
        self._update_tallies["total_loss"].numpy()

    def abandon_update(self) -> None:
        """Forget the micro-batches of an update that will not be finished."""
        _clear(self._gradient_sums)
        _clear(self._update_tallies)

    def state(self) -> dict[str, np.ndarray]:
        """Everything that a checkpoint needs, copied to the host."""
        return {name: np.asarray(value.numpy()) for name, value in self.variables().items()}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        for name, variable in self.variables().items():
            variable.assign(state[name])

    def adopt_chiefs_state(self) -> None:
        if self.team.size > 1:
            for variable in self.variables().values():
                variable.assign(self.team.chiefs_array(np.asarray(variable.numpy())))

    def variables(self) -> dict[str, tf.Variable]:
        groups = {
            "weights": self.weights,
            "optimizer": self.optimizer.variables(),
            "loss_scale": self.loss_scale.variables(),
            "tallies": self._tallies,
        }
        return {
            f"{group}/{name}": variable
            for group, variables in groups.items()
            for name, variable in variables.items()
        }

    def _under_xla(self, part: Callable[..., Any]) -> Callable[..., Any]:
        return compiled(part) if self.xla else part

    def _updates_at_once(self, micro_batches: int) -> bool:
        # Once there are sums, every phase uses them, and all share one compiled update. Workers
        # keep sums too, so that each can try its memory without calling on the others.
        return micro_batches == 1 and self.team.size == 1 and not self._gradient_sums

    def _trace_whole_step(self, rows: Any) -> Step:
        gradients = self._under_xla(self._gradients)

        def step(batch: Any, index: tf.Tensor, rate: tf.Tensor, keep: tf.Tensor) -> None:
            self._update_from_batch(gradients(batch), rate, keep)

        return _traced(step, rows, INDEX, RATE, KEEP)

    def _gradients(self, batch: Any) -> dict[str, tf.Tensor]:
        """Those of the layers' matrices stay in the compute type, as their products give them."""
        dtype = self.objective.dtype
        weights = {
            name: tf.cast(weight.value(), dtype if is_layer_matrix(name) else weight.dtype)
            for name, weight in self.weights.items()
        }
        count = sum(weight.shape.num_elements() for weight in weights.values())
        lanes = [batch] if self.xla else in_lanes(batch, count * dtype.size)
        work = repeated(self._lane) if len(lanes) > 1 else self._lane
        tallies, gradients = tf.nest.map_structure(
            lambda *parts: functools.reduce(tf.add, parts), *(work(weights, lane) for lane in lanes)
        )
        for name, tally in tallies.items():
            self._update_tallies[name].assign_add(tally)
        return gradients

    def _lane(self, weights: Weights, batch: Any) -> tuple[dict[str, tf.Tensor], ...]:
        with tf.GradientTape(watch_accessed_variables=False) as tape, self.tactics.applied():
            tape.watch(weights)
            outcome = self.objective(weights, batch)
        gradients = tape.gradient(outcome.loss, weights, self.loss_scale.value())
        return outcome.tallies, tf.nest.map_structure(tf.convert_to_tensor, gradients)

    def _accumulate(self, batch: Any) -> None:
        for name, gradient in self._gradients(batch).items():
            self._gradient_sums[name].assign_add(tf.cast(gradient, tf.float32))

    def _update_from_sums(self, rate: tf.Tensor, keep: tf.Tensor) -> None:
        self._under_xla(self._update)(self._sums_over_workers(), rate, keep)
        self._under_xla(lambda: _clear(self._gradient_sums))()

    def _sums_over_workers(self) -> dict[str, tf.Tensor]:
        """The one all-reduce of an update, outside XLA. The tallies travel with the gradients."""
        own = {name: total.value() for name, total in self._gradient_sums.items()}
        if self.team.size == 1:
            return own
        sums = self.team.fused_sum(
            {name: tf.cast(gradient, self._exchanged_as) for name, gradient in own.items()}
            | {name: tally.value() for name, tally in self._update_tallies.items()}
        )
        for name, tally in self._update_tallies.items():
            tally.assign(sums[name])
        return {name: tf.cast(sums[name], tf.float32) for name in own}

    def _update(self, gradients: dict[str, tf.Tensor], rate: tf.Tensor, keep: tf.Tensor) -> None:
        scale = self.loss_scale.value()
        # Workers that clipped by different norms would drift apart.
        norm = global_norm(gradients.values(), alike_on_any_cores=self.team.size > 1) / scale
        loss_is_finite = tf.math.is_finite(self._update_tallies["total_loss"])
        self._loss_was_finite.assign(loss_is_finite | ~keep)
        finite = loss_is_finite & tf.math.is_finite(norm)
        clipping = tf.minimum(1.0, self.objective.recipe.clip_norm / norm)
        self.optimizer.apply(gradients, rate, clipping / scale, finite & keep)
        self.loss_scale.adjust(finite, keep)

        counted: dict[str, Any] = {**self._update_tallies, "updates": 1.0, "grad_norm": norm}
        for name, tally in counted.items():
            self._tallies[name].assign_add(tf.where(finite & keep, tally, 0.0))
        self._tallies["skipped"].assign_add(tf.cast(~finite & keep, tf.float32))
        _clear(self._update_tallies)


def _signature(batch: Any) -> Any:
    return batch._make(tf.TensorSpec(part.shape, part.dtype) for part in batch)


def _traced(function: Callable[..., None], *signature: Any) -> Callable[..., None]:
    return tf.function(function, input_signature=signature, autograph=False)


def _clear(variables: Mapping[str, tf.Variable]) -> None:
    for variable in variables.values():
        variable.assign(tf.zeros(variable.shape), read_value=False)
