"""Matrix products on float8 operands, each scaled by its own largest value.

XLA turns a product of two operands of the form `cast(float8) × scalar` into one float8 call to
cuBLASLt, on GPUs that have it. Elsewhere the same rounding happens, and the product is in 16 bits.
"""

from __future__ import annotations

from typing import Any

from electra.model.fusion import compiled, with_gradient
from electra.runtime.loading import tf

# Each with its largest value. Gradients span more orders of magnitude, and get the wider exponent.
FORWARD = "float8_e4m3fn", 448.0
BACKWARD = "float8_e5m2", 57_344.0
LEAST_SCALE = 1e-30


@with_gradient
def product(inputs: tf.Tensor, weight: tf.Tensor) -> Any:
    """`inputs` times the transpose of `weight`, in the type of both."""
    inputs, weight = _rounded(inputs, *FORWARD), _rounded(weight, *FORWARD)

    def gradients(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        upstream = _rounded(upstream, *BACKWARD)
        return tf.matmul(upstream, weight), tf.matmul(upstream, inputs, transpose_a=True)

    return tf.matmul(inputs, weight, transpose_b=True), gradients


@compiled
def _rounded(values: tf.Tensor, dtype: str, largest: float) -> tf.Tensor:
    wide = tf.cast(values, tf.float32)
    scale = tf.cast(tf.maximum(tf.reduce_max(tf.abs(wide)) / largest, LEAST_SCALE), values.dtype)
    narrow = tf.cast(tf.clip_by_value(wide / tf.cast(scale, tf.float32), -largest, largest), dtype)
    return tf.cast(narrow, values.dtype) * scale
