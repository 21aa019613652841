"""The Transformer encoder: Hugging Face's `ElectraModel`, post-norm with exact GELU.

Hidden states are `[rows × length, width]`, so that every dense layer is one matrix product. The
products run in the compute type; layer norm and softmax run in float32.
"""

from dataclasses import dataclass

import tensorflow as tf

from electra.model import kernels, layout, noise
from electra.model.layer import dimensions, run_layer
from electra.model.layout import Network, Weights

PADDING_SCORE = -1e9


@dataclass(frozen=True)
class Encoder:
    network: Network
    weights: Weights
    dtype: tf.DType = tf.float32
    dropout: float = 0.0

    def __call__(
        self, ids: tf.Tensor, segments: tf.Tensor, real: tf.Tensor, keys: tf.Tensor
    ) -> tf.Tensor:
        """Encode `[rows, length]` ids. `real` is false on padding, and `keys` seed the dropout."""
        places = self.weights[layout.POSITIONS][: dimensions(ids)[1]]
        return self._encode(ids, segments, places, real[:, None, :], keys)

    def packed(
        self,
        ids: tf.Tensor,
        segments: tf.Tensor,
        positions: tf.Tensor,
        owners: tf.Tensor,
        keys: tf.Tensor,
    ) -> tf.Tensor:
        """Encode rows of several texts. A token sees only those that have the same owner."""
        places = tf.gather(self.weights[layout.POSITIONS], positions)
        return self._encode(ids, segments, places, owners[:, None] == owners[:, :, None], keys)

    def _encode(
        self,
        ids: tf.Tensor,
        segments: tf.Tensor,
        places: tf.Tensor,
        visible: tf.Tensor,
        keys: tf.Tensor,
    ) -> tf.Tensor:
        streams = noise.fork(keys[None, :], tf.range(1 + 3 * self.network.layers)[:, None])
        embedding_keys, *layer_keys = tf.split(streams, [1] + [3] * self.network.layers)
        padding = tf.where(visible, 0.0, PADDING_SCORE)[:, None]

        hidden = self._embed(ids, segments, places, embedding_keys[0])
        for index, own_keys in enumerate(layer_keys):
            name, heads = layout.layer_name(index), self.network.heads
            hidden = run_layer(hidden, self.weights, name, heads, padding, own_keys, self.dropout)
        return hidden

    def dense(self, name: str, inputs: tf.Tensor) -> tf.Tensor:
        weight, bias = self._pair(name)
        return tf.nn.bias_add(self._product(inputs, weight), tf.cast(bias, self.dtype))

    def dense_gelu(self, name: str, inputs: tf.Tensor) -> tf.Tensor:
        weight, bias = self._pair(name)
        return kernels.bias_gelu(self._product(inputs, weight), bias)

    def norm(self, name: str, inputs: tf.Tensor) -> tf.Tensor:
        return kernels.norm_dropout(
            inputs, *self._pair(name), keys=None, rate=0.0, dtype=self.dtype
        )

    def _embed(
        self, ids: tf.Tensor, segments: tf.Tensor, places: tf.Tensor, keys: tf.Tensor
    ) -> tf.Tensor:
        # A gather's gradient would have all of a GPU's threads add to the same two rows.
        first, second = tf.unstack(self.weights[layout.SEGMENT_TABLE])
        # Flat, since XLA would transpose the rows that a gather in two dimensions gives.
        by_segment = tf.where(tf.reshape(segments, [-1, 1]) > 0, second, first)
        words = tf.gather(self.weights[layout.WORDS], tf.reshape(ids, [-1]))
        size = self.network.embedding_size
        places = tf.reshape(tf.broadcast_to(places, [*dimensions(ids), size]), [-1, size])
        hidden = kernels.norm_dropout(
            words + by_segment + places,
            *self._pair(f"{layout.EMBEDDINGS}.LayerNorm"),
            keys=keys if self.dropout else None,
            rate=self.dropout,
            dtype=self.dtype,
        )
        if self.network.embedding_size == self.network.width:
            return hidden
        return self.dense(layout.PROJECTION, hidden)

    def _product(self, inputs: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
        return tf.matmul(inputs, tf.cast(weight, self.dtype), transpose_b=True)

    def _pair(self, name: str) -> tuple[tf.Tensor, tf.Tensor]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
