"""Random numbers on the device, as a hash of a row's key and an element's index.

A row's dropout and samples therefore depend on its place in the run alone, not on the micro-batch
that it falls in. XLA fuses the few integer operations into whatever uses the numbers.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from electra.runtime.loading import tf

GOLDEN_RATIO = 0x9E3779B9


def fork(keys: tf.Tensor, stream: int | tf.Tensor) -> tf.Tensor:
    """New keys, unrelated for each `stream`."""
    return _mix(keys ^ _mix(tf.cast(stream + 1, tf.uint32)))


def bits(keys: tf.Tensor, shape: Sequence[int]) -> tf.Tensor:
    """Uniform uint32 values in `shape`. Each of the `keys` fills an equal, contiguous part."""
    index = tf.cast(tf.range(math.prod(shape) // keys.shape[0]), tf.uint32)
    return tf.reshape(_mix(keys[:, None] ^ (index * _word(GOLDEN_RATIO))), shape)


def dropout(values: tf.Tensor, keys: tf.Tensor, dropout_rate: float) -> tf.Tensor:
    if not dropout_rate:
        return values
    kept = bits(keys, values.shape) >= _word(int(dropout_rate * 2**32))
    return values * tf.cast(kept, values.dtype) * (1 / (1 - dropout_rate))


def gumbel(keys: tf.Tensor, shape: Sequence[int]) -> tf.Tensor:
    # With 23 bits and half a step added, float32 holds every value exactly and none is 0 or 1.
    steps = tf.bitwise.right_shift(bits(keys, shape), _word(9))
    uniform = (tf.cast(steps, tf.float32) + 0.5) / 2**23
    return -tf.math.log(-tf.math.log(uniform))


def _mix(words: tf.Tensor) -> tf.Tensor:
    """MurmurHash3's finaliser: every input bit flips every output bit half of the time."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        words = (words ^ tf.bitwise.right_shift(words, _word(shift))) * _word(factor)
    return words ^ tf.bitwise.right_shift(words, _word(16))


def _word(value: int) -> tf.Tensor:
    return tf.constant(value, tf.uint32)
