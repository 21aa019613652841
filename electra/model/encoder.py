"""The Transformer encoder: Hugging Face's `ElectraModel`, post-norm with exact GELU.

Hidden states are `[rows × length, width]`, so that every dense layer is one matrix product. The
products run in the compute type; layer norm and softmax run in float32.
"""

from __future__ import annotations

from dataclasses import dataclass

from electra.model import kernels, layout, noise
from electra.model.layer import dimensions, run_layer
from electra.model.layout import Network, Weights
from electra.model.options import PLAIN, EncoderOptions
from electra.runtime.loading import tf

PADDING_SCORE = -1e9


@dataclass(frozen=True)
class Encoder:
    network: Network
    weights: Weights
    dtype: tf.DType | str = "float32"
    dropout: float = 0.0
    options: EncoderOptions = PLAIN

    def __call__(
        self, ids: tf.Tensor, token_type_ids: tf.Tensor, attention_mask: tf.Tensor, keys: tf.Tensor
    ) -> tf.Tensor:
        """Encode `[rows, length]` ids. `attention_mask` is false on padding."""
        position_embeddings = self.weights[layout.POSITIONS][: dimensions(ids)[1]]
        return self._encode(
            ids, token_type_ids, position_embeddings, attention_mask[:, None, :], keys
        )

    def packed(
        self,
        ids: tf.Tensor,
        token_type_ids: tf.Tensor,
        positions: tf.Tensor,
        example_ids: tf.Tensor,
        keys: tf.Tensor,
    ) -> tf.Tensor:
        """Encode rows of several texts. A token sees only those that have the same example id."""
        position_embeddings = tf.gather(self.weights[layout.POSITIONS], positions)
        return self._encode(
            ids,
            token_type_ids,
            position_embeddings,
            example_ids[:, None] == example_ids[:, :, None],
            keys,
        )

    def _encode(
        self,
        ids: tf.Tensor,
        token_type_ids: tf.Tensor,
        position_embeddings: tf.Tensor,
        visible: tf.Tensor,
        keys: tf.Tensor,
    ) -> tf.Tensor:
        streams = noise.fork(keys[None, :], tf.range(1 + 3 * self.network.layers)[:, None])
        embedding_keys, *layer_keys = tf.split(streams, [1] + [3] * self.network.layers)
        attention_bias = tf.where(visible, 0.0, PADDING_SCORE)[:, None]

        hidden = self._embed(ids, token_type_ids, position_embeddings, embedding_keys[0])
        for index, own_keys in enumerate(layer_keys):
            name, heads = layout.layer_name(index), self.network.heads
            hidden = run_layer(
                hidden,
                self.weights,
                name,
                heads,
                attention_bias,
                own_keys,
                self.dropout,
                self.options,
            )
        return hidden

    def dense(self, name: str, inputs: tf.Tensor) -> tf.Tensor:
        weight, bias = self._pair(name)
        return tf.nn.bias_add(self._linear(inputs, weight), tf.cast(bias, self.dtype))

    def dense_gelu(self, name: str, inputs: tf.Tensor) -> tf.Tensor:
        weight, bias = self._pair(name)
        return kernels.bias_gelu(self._linear(inputs, weight), bias)

    def norm(self, name: str, inputs: tf.Tensor) -> tf.Tensor:
        return kernels.norm_dropout(
            inputs, *self._pair(name), keys=None, dropout_rate=0.0, dtype=self.dtype
        )

    def _embed(
        self,
        ids: tf.Tensor,
        token_type_ids: tf.Tensor,
        position_embeddings: tf.Tensor,
        keys: tf.Tensor,
    ) -> tf.Tensor:
        # A gather's gradient would have all of a GPU's threads add to the same two rows.
        first, second = tf.unstack(self.weights[layout.SEGMENT_TABLE])
        # Flat, since XLA would transpose the rows that a gather in two dimensions gives.
        by_segment = tf.where(tf.reshape(token_type_ids, [-1, 1]) > 0, second, first)
        words = tf.gather(self.weights[layout.WORD_EMBEDDINGS], tf.reshape(ids, [-1]))
        size = self.network.embedding_size
        position_embeddings = tf.reshape(
            tf.broadcast_to(position_embeddings, [*dimensions(ids), size]), [-1, size]
        )
        hidden = kernels.norm_dropout(
            words + by_segment + position_embeddings,
            *self._pair(f"{layout.EMBEDDINGS}.LayerNorm"),
            keys=keys if self.dropout else None,
            dropout_rate=self.dropout,
            dtype=self.dtype,
        )
        if self.network.embedding_size == self.network.width:
            return hidden
        return self.dense(layout.PROJECTION, hidden)

    def _linear(self, inputs: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
        return tf.matmul(inputs, tf.cast(weight, self.dtype), transpose_b=True)

    def _pair(self, name: str) -> tuple[tf.Tensor, tf.Tensor]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
