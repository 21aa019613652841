"""The element-wise stretches of a layer, each one XLA program forward and one or two backward.

They take and give the compute type, and work in float32. The gradients are written out because
XLA on a CPU stores every operand of a sum, and derived gradients have twice as many sums.
"""

from __future__ import annotations

import functools
import math
from statistics import NormalDist
from typing import Any

import numpy as np

from electra.model import noise
from electra.model.fusion import fused, kernel, with_gradient
from electra.model.layout import LAYER_NORM_EPSILON
from electra.runtime.loading import tf

# Beyond this, GELU's slope is within 0.0005 of 0 or 1.
SLOPE_RANGE = 4.0
SLOPE_DEGREE = 15


@kernel
def column_sums(values: tf.Tensor) -> tf.Tensor:
    """A bias's gradient. Summed apart, it reads 16 bits where a fused sum would store 32."""
    return tf.reduce_sum(_wide(values), 0)


@with_gradient
def stacked(*matrices: tf.Tensor) -> Any:
    """Matrices of one shape, one below the other."""
    return tf.concat(matrices, 0), lambda upstream: tf.split(upstream, len(matrices))


@with_gradient
def shared(values: tf.Tensor, *, users: int) -> Any:
    """`values` for each user. Their gradients add up in turn, so cuBLAS can add each as part of
    its product. TensorFlow's own sum would take a pass over memory."""
    # XLA looks for the product on the left.
    return [values] * users, lambda *upstream: functools.reduce(lambda a, b: b + a, upstream)


@with_gradient
def add_bias(product: tf.Tensor, bias: tf.Tensor) -> Any:
    """In the compute type, so that cuBLAS adds it as part of the product."""
    return product + tf.cast(bias, product.dtype), lambda each: (each, column_sums(each))


@with_gradient
def matrix_times_vector(matrix: tf.Tensor, vector: tf.Tensor) -> Any:
    def gradients(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        of_matrix = tf.cast(upstream[:, None] * vector, matrix.dtype)
        return of_matrix, tf.reduce_sum(_wide(matrix) * upstream[:, None], 0)

    return tf.reduce_sum(_wide(matrix) * vector, 1), gradients


@with_gradient
def bias_gelu(product: tf.Tensor, bias: tf.Tensor) -> Any:
    def gradients(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        gradient = _gelu_gradient(upstream, product, bias)
        return gradient, column_sums(gradient)

    return _gelu(product, bias), gradients


@kernel
def _gelu(product: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    inputs = _wide(product) + bias
    return tf.cast(inputs * _normal_below(inputs), product.dtype)


@kernel
def _gelu_gradient(upstream: tf.Tensor, product: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    slope = fitted_slope if product.dtype == tf.bfloat16 else exact_slope
    return tf.cast(_wide(upstream) * slope(_wide(product) + bias), product.dtype)


def exact_slope(inputs: tf.Tensor) -> tf.Tensor:
    return _normal_below(inputs) + inputs * tf.exp(-0.5 * inputs * inputs) / math.sqrt(math.tau)


def fitted_slope(inputs: tf.Tensor) -> tf.Tensor:
    """GELU's slope to within bfloat16's rounding, in half the time. Less a half, it is odd."""
    inputs = tf.clip_by_value(inputs, -SLOPE_RANGE, SLOPE_RANGE)
    return 0.5 + inputs * tf.math.polyval(_odd_coefficients(), inputs * inputs)


def _odd_coefficients() -> list[float]:
    nodes = SLOPE_RANGE * np.polynomial.chebyshev.chebpts2(200)
    normal = NormalDist()
    slopes = [normal.cdf(node) + node * normal.pdf(node) for node in nodes]
    return np.polyfit(nodes, slopes, SLOPE_DEGREE)[::2].tolist()


def _normal_below(inputs: tf.Tensor) -> tf.Tensor:
    return 0.5 * (1 + tf.math.erf(inputs * 0.5**0.5))


@with_gradient
def split_heads(product: tf.Tensor, *biases: tf.Tensor, length: Any, heads: int) -> Any:
    """From queries, keys and values side by side, each as `[rows, heads, length, head size]`."""

    def gradients(*upstream: tf.Tensor) -> list[tf.Tensor]:
        gradient = _join_heads(*upstream)
        return [gradient, *tf.split(column_sums(gradient), len(biases))]

    return _split_heads(product, biases, length, heads), gradients


@with_gradient
def join_heads(context: tf.Tensor, *, length: Any) -> Any:
    """From `[rows, heads, length, head size]` to `[rows × length, width]`."""
    heads = context.shape[1]
    return _join_heads(context), lambda upstream: _by_head(upstream, length, heads)


@kernel
def _split_heads(product: tf.Tensor, biases: Any, length: Any, heads: int) -> list[tf.Tensor]:
    parts = (_by_head(part, length, heads) for part in tf.split(product, len(biases), 1))
    return [
        tf.cast(_wide(part) + tf.reshape(bias, [heads, 1, -1]), product.dtype)
        for part, bias in zip(parts, biases, strict=True)
    ]


@kernel
def _by_head(values: tf.Tensor, length: Any, heads: int) -> tf.Tensor:
    split = tf.reshape(values, [-1, length, heads, values.shape[1] // heads])
    return tf.transpose(split, [0, 2, 1, 3])


@kernel
def _join_heads(*parts: tf.Tensor) -> tf.Tensor:
    width = parts[0].shape[1] * parts[0].shape[3]
    return tf.concat([tf.reshape(tf.transpose(p, [0, 2, 1, 3]), [-1, width]) for p in parts], 1)


@with_gradient
def softmax_dropout(
    scores: tf.Tensor,
    *,
    scale: float,
    attention_bias: tf.Tensor,
    keys: tf.Tensor,
    dropout_rate: float,
) -> Any:
    shares = _softmax(scores, scale, attention_bias)
    kept = _dropout(shares, keys, dropout_rate) if dropout_rate else shares

    def gradient(upstream: tf.Tensor) -> tf.Tensor:
        return _softmax_gradient(upstream, shares, kept, _row_products(upstream, kept), scale)

    return kept, gradient


@kernel
def _softmax(scores: tf.Tensor, scale: float, attention_bias: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.nn.softmax(_wide(scores) * scale + attention_bias), scores.dtype)


@kernel
def _dropout(values: tf.Tensor, keys: tf.Tensor, dropout_rate: float) -> tf.Tensor:
    return tf.cast(noise.dropout(_wide(values), keys, dropout_rate), values.dtype)


@kernel
def _row_products(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(_wide(first) * _wide(second), -1, keepdims=True)


@kernel
def _softmax_gradient(
    upstream: tf.Tensor, shares: tf.Tensor, kept: tf.Tensor, totals: tf.Tensor, scale: float
) -> tf.Tensor:
    gradient = _wide(upstream) * _wide(kept) - _wide(shares) * totals
    return tf.cast(scale * gradient, upstream.dtype)


@fused
def norm_dropout(
    inputs: tf.Tensor,
    gain: tf.Tensor,
    shift: tf.Tensor,
    *,
    keys: tf.Tensor,
    dropout_rate: float,
    dtype: tf.DType,
) -> tf.Tensor:
    standard, _ = _standardised(_wide(inputs))
    return tf.cast(noise.dropout(standard * gain + shift, keys, dropout_rate), dtype)


@with_gradient
def dropout_add_norm(
    product: tf.Tensor,
    bias: tf.Tensor,
    residual: tf.Tensor,
    gain: tf.Tensor,
    shift: tf.Tensor,
    *,
    keys: tf.Tensor,
    dropout_rate: float,
) -> Any:
    normed, standard, factor = _add_norm(product, bias, residual, gain, shift, keys, dropout_rate)

    def gradients(upstream: tf.Tensor) -> tuple[tf.Tensor, ...]:
        of_sum, of_gain, of_shift = _norm_gradient(upstream, standard, factor, gain)
        of_product = _dropout(of_sum, keys, dropout_rate) if dropout_rate else of_sum
        return of_product, column_sums(of_product), of_sum, of_gain, of_shift

    return normed, gradients


@kernel
def _add_norm(
    product: tf.Tensor,
    bias: tf.Tensor,
    residual: tf.Tensor,
    gain: tf.Tensor,
    shift: tf.Tensor,
    keys: tf.Tensor,
    dropout_rate: float,
) -> tuple[tf.Tensor, ...]:
    branch = noise.dropout(_wide(product) + bias, keys, dropout_rate)
    standard, factor = _standardised(branch + _wide(residual))
    return tf.cast(standard * gain + shift, product.dtype), tf.cast(standard, product.dtype), factor


@with_gradient
def add_norm_in_product(
    product: tf.Tensor, bias: tf.Tensor, residual: tf.Tensor, gain: tf.Tensor, shift: tf.Tensor
) -> Any:
    """`dropout_add_norm` with no dropout, in the fewest passes over a GPU's memory.

    cuBLAS makes both sums as part of the product, one pass finds both moments, and the backward
    pass standardises the sum again instead of keeping a second array.
    """
    summed = _wide(product + tf.cast(bias, product.dtype) + residual)
    mean = _mean(summed)
    variance = tf.maximum(_mean(tf.square(summed)) - tf.square(mean), 0.0)
    factor = tf.math.rsqrt(variance + LAYER_NORM_EPSILON)
    standard = (summed - mean) * factor

    def gradients(upstream: tf.Tensor) -> tuple[tf.Tensor, ...]:
        of_sum, of_gain, of_shift = _norm_gradient(upstream, standard, factor, gain)
        return of_sum, column_sums(of_sum), of_sum, of_gain, of_shift

    return tf.cast(standard * gain + shift, product.dtype), gradients


@kernel
def _norm_gradient(
    upstream: tf.Tensor, standard: tf.Tensor, factor: tf.Tensor, gain: tf.Tensor
) -> tuple[tf.Tensor, ...]:
    pull, standard = _wide(upstream), _wide(standard)
    aligned = pull * standard
    gradient = pull * gain - _mean(pull * gain) - standard * _mean(aligned * gain)
    sums = tf.reduce_sum(aligned, 0), tf.reduce_sum(pull, 0)
    return tf.cast(gradient * factor, upstream.dtype), *sums


def _standardised(inputs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Rows with a mean of 0 and a variance of 1, and the factor that each was scaled by."""
    centred = inputs - _mean(inputs)
    factor = tf.math.rsqrt(_mean(tf.square(centred)) + LAYER_NORM_EPSILON)
    return centred * factor, factor


def _mean(values: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(values, -1, keepdims=True)


def _wide(values: tf.Tensor) -> tf.Tensor:
    return tf.cast(values, tf.float32)
