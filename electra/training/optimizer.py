"""AdamW, LAMB as NVIDIA's ELECTRA uses it, and Muon.

All take Adam's bias-corrected direction and add weight decay to it. LAMB then scales each matrix's
step to the size of the matrix. Biases and layer norms, which are the vectors, get neither the decay
nor the scaling. Keras's `Lamb` decays outside the scaling, so it is a different optimizer. Muon
replaces Adam's direction, for the matrices inside the layers, by the orthogonalised momentum.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from electra.config.schema import Recipe
from electra.model.fusion import compiled
from electra.model.layout import is_layer_matrix

# A quintic that drives every singular value to about 1 in few rounds.
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
NEWTON_SCHULZ_ROUNDS = 5
STRIP_ROWS = 64
"""Whole matrices would cost base as much as 3,000 tokens do; strips cost as much as 250."""
MUON_STEP_SIZE = 0.2
"""The root mean square of a typical AdamW direction, so that one rate serves both."""


class _Update(NamedTuple):
    """What one update needs besides the gradients."""

    rate: tf.Tensor
    gradient_scale: tf.Tensor
    first_correction: tf.Tensor
    second_correction: tf.Tensor
    keep: tf.Tensor


class Optimizer:
    def __init__(
        self,
        weights: Mapping[str, tf.Variable],
        recipe: Recipe,
        rate_scales: Mapping[str, np.ndarray],
    ) -> None:
        """`rate_scales` multiply the rate of the weights that they name, by broadcasting."""
        self.rate_scales = rate_scales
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
        rate: tf.Tensor,
        gradient_scale: tf.Tensor,
        keep: tf.Tensor,
    ) -> None:
        """Step along `gradient_scale × gradients`. Where `keep` is false, nothing changes."""
        count = tf.cast(self.updates + 1, tf.float32)
        first, second = (1 / (1 - beta**count) for beta in (self.recipe.beta1, self.recipe.beta2))
        update = _Update(rate, gradient_scale, first, second, keep)
        for name, weight in self.weights.items():
            moments = self.first_moments[name], self.second_moments[name]
            own = update
            if name in self.rate_scales:
                own = update._replace(rate=rate * self.rate_scales[name])
            by_muon = self.recipe.optimizer == "muon" and is_layer_matrix(name)
            _update_weight(weight, *moments, gradients[name], own, self.recipe, by_muon)
        self.updates.assign_add(tf.cast(keep, tf.int64))


@compiled
def _update_weight(
    weight: tf.Variable,
    first_moment: tf.Variable,
    second_moment: tf.Variable,
    gradient: tf.Tensor,
    update: _Update,
    recipe: Recipe,
    by_muon: bool,
) -> None:
    """Weights of one shape share one trace and one compiled program."""

    def assign(variable: tf.Variable, value: tf.Tensor) -> tf.Tensor:
        # A select, not a branch: a branch would make the host wait for the device's verdict.
        return variable.assign(tf.where(update.keep, value, variable))

    gradient = tf.cast(gradient, tf.float32) * update.gradient_scale
    # The step reads the moments back. If it read their old values, XLA would copy them first.
    first = assign(first_moment, recipe.beta1 * first_moment + (1 - recipe.beta1) * gradient)
    second = assign(
        second_moment, recipe.beta2 * second_moment + (1 - recipe.beta2) * tf.square(gradient)
    )
    if by_muon:
        look_ahead = recipe.beta1 * first + (1 - recipe.beta1) * gradient
        step = MUON_STEP_SIZE * max(weight.shape) ** 0.5 * _orthogonalised(look_ahead)
    else:
        step = (first * update.first_correction) / (
            tf.sqrt(second * update.second_correction) + recipe.epsilon
        )
    if weight.shape.rank > 1:
        step += recipe.weight_decay * weight
        if recipe.optimizer == "lamb":
            step *= _trust_ratio(tf.norm(weight), tf.norm(step))
    assign(weight, weight - update.rate * step)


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


def _orthogonalised(matrix: tf.Tensor) -> tf.Tensor:
    """`matrix` with the singular values of each strip of its short side brought close to 1."""
    rows, columns = matrix.shape
    if rows > columns:
        return tf.transpose(_orthogonalised(tf.transpose(matrix)))
    strips = tf.reshape(matrix, [-1, rows if rows % STRIP_ROWS else STRIP_ROWS, columns])
    strips = tf.math.divide_no_nan(strips, tf.norm(strips, axis=[1, 2], keepdims=True))
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    for _ in range(NEWTON_SCHULZ_ROUNDS):
        gram = tf.matmul(strips, strips, transpose_b=True)
        strips = linear * strips + (cubic * gram + quintic * (gram @ gram)) @ strips
    return tf.reshape(strips, matrix.shape)


def _trust_ratio(weight_norm: tf.Tensor, step_norm: tf.Tensor) -> tf.Tensor:
    return tf.where((weight_norm > 0) & (step_norm > 0), weight_norm / step_norm, 1.0)
