"""AdamW, LAMB as NVIDIA's ELECTRA uses it, and Muon.

All take Adam's bias-corrected direction and add weight decay to it. LAMB then scales each matrix's
step to the size of the matrix. Biases and layer norms, which are the vectors, get neither the decay
nor the scaling. Keras's `Lamb` decays outside the scaling, so it is a different optimizer. Muon
replaces Adam's direction, for the matrices inside the layers, by the orthogonalised momentum.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from electra.config.schema import Recipe
from electra.model.fusion import compiled
from electra.model.layout import GENERATOR_WORD_EMBEDDINGS, POSITIONS, is_layer_matrix
from electra.runtime.loading import LazyModule, tf
from electra.training.buckets import NO_BUCKETS, Buckets

xla = LazyModule("tensorflow.compiler.tf2xla.python.xla")
xla_data_pb2 = LazyModule("tensorflow.compiler.xla.xla_data_pb2")

# A quintic that drives every singular value to about 1 in few rounds.
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
NEWTON_SCHULZ_ROUNDS = 5
STRIP_ROWS = 64
"""Whole matrices would cost base as much as 3,000 tokens do; strips cost as much as 250."""
MUON_STEP_SIZE = 0.2
"""The root mean square of a typical AdamW direction, so that one rate serves both."""


class _Update(NamedTuple):
    """What one update needs besides the gradients."""

    lr: tf.Tensor
    gradient_scale: tf.Tensor
    first_correction: tf.Tensor
    second_correction: tf.Tensor
    keep: tf.Tensor
    weight_decay: tf.Tensor


class Optimizer:
    def __init__(
        self,
        weights: Mapping[str, tf.Variable],
        recipe: Recipe,
        lr_scales: Mapping[str, np.ndarray],
        buckets: Buckets = NO_BUCKETS,
    ) -> None:
        """`weights` are by bucket. `lr_scales` multiply the rate of the single weights that they
        name, by broadcasting."""
        self.lr_scales = dict(lr_scales)
        for bucket, names in buckets.members.items():
            if lr_scales.keys() & set(names):
                each = np.array([lr_scales.get(name, 1) for name in names], np.float32)
                self.lr_scales[bucket] = each.reshape(-1, *[1] * (weights[bucket].shape.rank - 1))
        self.buckets = buckets
        self.weights = weights
        self.recipe = recipe
        self.updates = tf.Variable(0, dtype=tf.int64)
        self.first_moments = zeros_like(weights)
        self.second_moments = zeros_like(weights)

    def variables(self) -> dict[str, tf.Variable]:
        return {
            "updates": self.updates,
            **{f"first_moment/{name}": value for name, value in self.first_moments.items()},
            **{f"second_moment/{name}": value for name, value in self.second_moments.items()},
        }

    def apply(
        self,
        gradients: Mapping[str, tf.Tensor],
        lr: tf.Tensor,
        gradient_scale: tf.Tensor,
        keep: tf.Tensor,
    ) -> None:
        """Step along `gradient_scale × gradients`. Where `keep` is false, nothing changes."""
        count = tf.cast(self.updates + 1, tf.float32)
        first, second = (1 / (1 - beta**count) for beta in (self.recipe.beta1, self.recipe.beta2))
        decay = tf.constant(self.recipe.weight_decay, tf.float32)
        update = _Update(lr, gradient_scale, first, second, keep, decay)
        for name, weight in self.weights.items():
            moments = self.first_moments[name], self.second_moments[name]
            own = update
            if name in (decays := _own_decays(self.recipe)):
                own = own._replace(weight_decay=tf.constant(decays[name], tf.float32))
            if name in self.lr_scales:
                own = own._replace(lr=lr * self.lr_scales[name])
            is_matrix = weight.shape.rank - (name in self.buckets.members) > 1
            in_layer = is_layer_matrix(self.buckets.first_member(name))
            by_muon = self.recipe.optimizer == "muon" and in_layer
            _update_weight(weight, *moments, gradients[name], own, self.recipe, is_matrix, by_muon)
        self.updates.assign_add(tf.cast(keep, tf.int64))


def _own_decays(recipe: Recipe) -> dict[str, float]:
    """Positions past phase 1's length get no gradient there, so decay would only erase them."""
    decays = {f"{role}.{POSITIONS}": 0.0 for role in ("generator", "discriminator")}
    decays[GENERATOR_WORD_EMBEDDINGS] = recipe.weight_decay / recipe.word_rate_gain
    return decays if recipe.spares_embeddings else {}


@compiled
def _update_weight(
    weight: tf.Variable,
    first_moment: tf.Variable,
    second_moment: tf.Variable,
    gradient: tf.Tensor,
    update: _Update,
    recipe: Recipe,
    is_matrix: bool,
    by_muon: bool,
) -> None:
    """Weights of one shape share one trace and one compiled program."""

    def assign(variable: tf.Variable, value: tf.Tensor) -> tf.Tensor:
        # A select, not a branch: a branch would make the host wait for the device's verdict.
        return variable.assign(tf.where(update.keep, value, variable))

    gradient = tf.cast(gradient, tf.float32) * update.gradient_scale
    # The step reads the moments back. If it read their old values, XLA would copy them first.
    first = assign(first_moment, recipe.beta1 * first_moment + (1 - recipe.beta1) * gradient)
    if by_muon:
        look_ahead = recipe.beta1 * first + (1 - recipe.beta1) * gradient
        step = MUON_STEP_SIZE * max(weight.shape[-2:]) ** 0.5 * _orthogonalised(look_ahead)
    else:
        second = assign(
            second_moment, recipe.beta2 * second_moment + (1 - recipe.beta2) * tf.square(gradient)
        )
        step = (first * update.first_correction) / (
            tf.sqrt(second * update.second_correction) + recipe.epsilon
        )
    if is_matrix:
        step += update.weight_decay * weight
        if recipe.optimizer == "lamb":
            step *= _trust_ratio(_norms(weight), _norms(step))
    assign(weight, weight - update.lr * step)


def global_norm(gradients: Iterable[tf.Tensor], alike_on_any_cores: bool) -> tf.Tensor:
    """TensorFlow's own sum needs no compiling, but how it rounds depends on the threads."""
    halves = [
        (_wide_l2_loss if alike_on_any_cores or each.dtype != tf.float32 else tf.nn.l2_loss)(each)
        for each in gradients
    ]
    return tf.sqrt(2 * tf.reduce_sum(halves))


@compiled
def _wide_l2_loss(gradient: tf.Tensor) -> tf.Tensor:
    return tf.nn.l2_loss(tf.cast(gradient, tf.float32))


def zeros_like(variables: Mapping[str, tf.Variable]) -> dict[str, tf.Variable]:
    return {name: tf.Variable(tf.zeros(value.shape)) for name, value in variables.items()}


def _orthogonalised(matrices: tf.Tensor) -> tf.Tensor:
    """`matrices` with the singular values of each strip of their short side brought close to 1.

    A round of Newton-Schulz multiplies a strip X by a polynomial P of G = X Xᵀ, which turns G into
    P G P. So the rounds run on the small G alone, and the strip is multiplied once, at the end.
    """
    rows, columns = matrices.shape[-2:]
    short, is_tall = min(rows, columns), rows > columns
    size = short if short % STRIP_ROWS else STRIP_ROWS
    if is_tall:  # Moving runs of columns is much faster than a transpose.
        by_column = tf.reshape(matrices, [-1, rows, columns // size, size])
        strips = tf.reshape(tf.transpose(by_column, [0, 2, 1, 3]), [-1, rows, size])
    else:
        strips = tf.reshape(matrices, [-1, size, columns])
    identity, long_axis = tf.eye(size), 1 if is_tall else 2
    gram = _exact_product(strips, strips, long_axis, long_axis)
    squared_norms = tf.reduce_sum(gram * identity, [1, 2], keepdims=True)
    gram = tf.math.divide_no_nan(gram, squared_norms)

    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    factors: list[tf.Tensor] = []
    for _ in range(NEWTON_SCHULZ_ROUNDS):
        if factors:
            gram = _exact_product(_exact_product(factors[-1], gram), factors[-1])
        factors.append(linear * identity + cubic * gram + quintic * _exact_product(gram, gram))
    whole = tf.math.divide_no_nan(
        functools.reduce(_exact_product, factors[::-1]), tf.sqrt(squared_norms)
    )
    if not is_tall:
        return tf.reshape(_exact_product(whole, strips), matrices.shape)
    # The factors are symmetric and commute, so their product needs no transposing.
    strips = tf.reshape(_exact_product(strips, whole), [-1, columns // size, rows, size])
    return tf.reshape(tf.transpose(strips, [0, 2, 1, 3]), matrices.shape)


def _exact_product(
    left: tf.Tensor, right: tf.Tensor, left_axis: int = 2, right_axis: int = 1
) -> tf.Tensor:
    """In float32 even where a GPU would use TF32, whose errors the later rounds would blow up."""
    axes = xla_data_pb2.DotDimensionNumbers(
        lhs_batch_dimensions=[0],
        rhs_batch_dimensions=[0],
        lhs_contracting_dimensions=[left_axis],
        rhs_contracting_dimensions=[right_axis],
    )
    precision = xla_data_pb2.PrecisionConfig(operand_precision=["HIGHEST"] * 2)
    return xla.dot_general(left, right, axes, precision)


def _norms(matrices: tf.Tensor) -> tf.Tensor:
    return tf.sqrt(tf.reduce_sum(tf.square(matrices), [-2, -1], keepdims=True))


def _trust_ratio(weight_norm: tf.Tensor, step_norm: tf.Tensor) -> tf.Tensor:
    return tf.where((weight_norm > 0) & (step_norm > 0), weight_norm / step_norm, 1.0)
