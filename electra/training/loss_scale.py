"""Dynamic loss scaling, which keeps small float16 gradients from rounding to zero."""

from __future__ import annotations

from electra.runtime.loading import tf

INITIAL_SCALE = 2.0**15
UPDATES_BEFORE_DOUBLING = 2000


class LossScale:
    """Halves on an overflow and doubles after a long calm. Stays at 1 unless `dynamic`."""

    def __init__(self, dynamic: bool) -> None:
        self.dynamic = dynamic
        self.scale = tf.Variable(INITIAL_SCALE)
        self.finite_streak = tf.Variable(0, dtype=tf.int64)
        self.overflow_streak = tf.Variable(0, dtype=tf.int64)

    def variables(self) -> dict[str, tf.Variable]:
        return {
            "scale": self.scale,
            "finite_streak": self.finite_streak,
            "overflow_streak": self.overflow_streak,
        }

    def value(self) -> tf.Tensor:
        return self.scale.read_value() if self.dynamic else tf.constant(1.0)

    def adjust(self, finite: tf.Tensor, keep: tf.Tensor) -> None:
        """Take note of an update. Where `keep` is false, nothing changes."""
        calm = (self.finite_streak + 1) * tf.cast(finite, tf.int64)
        factor = tf.where(finite, tf.where(calm == UPDATES_BEFORE_DOUBLING, 2.0, 1.0), 0.5)
        for variable, value in (
            (self.scale, tf.maximum(self.scale * factor, 1.0) if self.dynamic else self.scale),
            (self.finite_streak, calm % UPDATES_BEFORE_DOUBLING),
            (self.overflow_streak, (self.overflow_streak + 1) * tf.cast(~finite, tf.int64)),
        ):
            variable.assign(tf.where(keep, value, variable))
