"""The written-out gradients where parity with Transformers cannot see them: dropout and 16 bits."""

import numpy as np
import pytest
import tensorflow as tf

from electra.config.schema import Dropout
from electra.model import encoder, float8, kernels
from electra.model.fusion import unfused
from electra.model.layout import Network
from electra.model.options import EncoderOptions
from electra.runtime.cuda import is_older_than
from electra.runtime.loading import NEWEST_TENSORFLOW
from tests.electra.support import MICRO_MODEL, busy_weights, recipe

NAME = "generator.electra.encoder.layer.0"


def layer_gradients(options):
    weights = busy_weights(MICRO_MODEL, recipe())
    own = {name: tf.constant(values) for name, values in weights.items() if name.startswith(NAME)}
    hidden, upstream = tf.unstack(tf.random.stateless_normal([2, 4 * 16, 32], [0, 0]))
    keys = tf.constant(np.arange(12).reshape(3, 4), tf.uint32)
    with tf.GradientTape() as tape:
        tape.watch([hidden, own])
        named = {name.removeprefix("generator."): values for name, values in own.items()}
        model = encoder.Encoder(
            Network(1, 32, 2, 32, 1, 16), named, "float32", Dropout(0.1, 0.1), options
        )
        output = model.layer(0, hidden, tf.zeros([4, 1, 1, 16]), keys)
    return [output, *tf.nest.flatten(tape.gradient(output, [hidden, own], upstream))]


def test_gradients_with_dropout_are_the_derived_ones_whether_kept_or_recomputed():
    with unfused():
        derived = layer_gradients(EncoderOptions())
    for options in (EncoderOptions(), EncoderOptions(activation_checkpointing=True)):
        for found, expected in zip(layer_gradients(options), derived, strict=True):
            np.testing.assert_allclose(found, expected, atol=2e-5, rtol=1e-4)


def test_the_fitted_slope_of_gelu_is_within_the_rounding_of_bfloat16():
    inputs = tf.linspace(-30.0, 30.0, 60_001)
    assert np.abs(kernels.fitted_slope(inputs) - kernels.exact_slope(inputs)).max() < 2**-9


@pytest.mark.skipif(is_older_than(NEWEST_TENSORFLOW), reason="fp8 is refused there")
def test_float8_rounds_to_three_bits_at_any_scale_and_leaves_zeros_alone():
    identity = tf.eye(4, dtype=tf.bfloat16)
    for scale in (0.0, 2.0**-40, 2.0**40):
        inputs = tf.constant([[448.0, 17.5, -3.1, 0.0]], tf.bfloat16) * scale
        found = tf.cast(float8.product(inputs, identity), tf.float32)
        np.testing.assert_allclose(found, scale * np.array([[448, 18, -3, 0]]), rtol=2**-7)
