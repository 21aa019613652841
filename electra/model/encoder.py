"""The Transformer encoder: Hugging Face's `ElectraModel`, post-norm with exact GELU.

This file only connects the operations. `ops` has them in TensorFlow, for training and for GPUs, and
`onnx_ops` has them in ONNX Runtime, for inference on a CPU.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from electra.config.schema import NO_DROPOUT, Dropout
from electra.model import kernels, layout, noise
from electra.model import ops as tensorflow_ops
from electra.model.fusion import recomputed, repeated
from electra.model.layout import ATTENTION_PARTS, Network, Weights
from electra.model.options import PLAIN, EncoderOptions
from electra.runtime.loading import tf


@dataclass(frozen=True)
class Encoder:
    """Its methods take `keys`, one for each row, which seed the dropout if there is any."""

    network: Network
    weights: Weights
    dtype: tf.DType | str = "float32"
    dropout: Dropout = NO_DROPOUT
    options: EncoderOptions = PLAIN
    ops: Any = tensorflow_ops

    def __call__(
        self,
        ids: tf.Tensor,
        token_type_ids: tf.Tensor,
        attention_mask: tf.Tensor,
        keys: tf.Tensor = None,
    ) -> tf.Tensor:
        """Encode `[rows, length]` ids. `attention_mask` is false on padding."""
        return self._encode(ids, token_type_ids, None, self.ops.padding_bias(attention_mask), keys)

    def packed(
        self,
        ids: tf.Tensor,
        token_type_ids: tf.Tensor,
        positions: tf.Tensor,
        example_ids: tf.Tensor,
        keys: tf.Tensor = None,
    ) -> tf.Tensor:
        """Encode rows of several texts. A token sees only those that have the same example id."""
        attention_bias = self.ops.packing_bias(example_ids)
        return self._encode(ids, token_type_ids, positions, attention_bias, keys)

    def dense(self, name: str, inputs: tf.Tensor) -> tf.Tensor:
        return self.ops.dense(inputs, self.weights, name, self.dtype)

    def dense_gelu(self, name: str, inputs: tf.Tensor) -> tf.Tensor:
        product = self.ops.linear(inputs, self.weights, [name])
        return self.ops.bias_gelu(product, self.weights[f"{name}.bias"])

    def norm(self, name: str, inputs: tf.Tensor, keys: tf.Tensor = None) -> tf.Tensor:
        """With `keys`, dropout follows."""
        gain, shift = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        rate = 0.0 if keys is None else self.dropout.hidden
        return self.ops.norm_dropout(
            inputs, gain, shift, keys=keys, dropout_rate=rate, dtype=self.dtype
        )

    def dropped(self, states: tf.Tensor, keys: tf.Tensor, stream: int) -> tf.Tensor:
        """Dropout for a head, from the random numbers of `stream`."""
        if not self.dropout.hidden:
            return states
        return noise.dropout(states, noise.fork(keys, stream), self.dropout.hidden)

    def _encode(
        self,
        ids: tf.Tensor,
        token_type_ids: tf.Tensor,
        positions: tf.Tensor | None,
        attention_bias: tf.Tensor,
        keys: tf.Tensor,
    ) -> tf.Tensor:
        # Unused keys would only make XLA compile anew for each number of rows.
        embedding_keys, layer_keys = None, [None] * self.network.layers
        if any(self.dropout):
            streams = noise.fork(keys[None, :], tf.range(1 + 3 * self.network.layers)[:, None])
            first, *layer_keys = tf.split(streams, [1] + [3] * self.network.layers)
            embedding_keys = first[0]

        summed = self.ops.embedding_sum(self.weights, ids, token_type_ids, positions)
        hidden = self.norm(f"{layout.EMBEDDINGS}.LayerNorm", summed, embedding_keys)
        if self.network.embedding_size != self.network.width:
            hidden = self.dense(layout.PROJECTION, hidden)
        for index, own_keys in enumerate(layer_keys):
            hidden = self.layer(index, hidden, attention_bias, own_keys)
        return hidden

    def layer(
        self, index: int, hidden: tf.Tensor, attention_bias: tf.Tensor, keys: tf.Tensor
    ) -> tf.Tensor:
        """`attention_bias` is added to the scores, and `[3, rows]` keys seed the three dropouts."""
        return (_recomputing if self.options.activation_checkpointing else _keeping)(
            hidden,
            *(self.weights[f"{layout.layer_name(index)}.{each}"] for each in WEIGHT_NAMES),
            ops=self.ops,
            heads=self.network.heads,
            attention_bias=attention_bias,
            keys=keys,
            dropout=self.dropout,
            in_float8=self.options.float8,
            fused_attention=self.options.fused_attention,
            on_gpu=self.options.on_gpu,
        )


PARTS = (
    *ATTENTION_PARTS,
    "attention.output.dense",
    "attention.output.LayerNorm",
    "intermediate.dense",
    "output.dense",
    "output.LayerNorm",
)
WEIGHT_NAMES = tuple(f"{part}.{kind}" for part in PARTS for kind in ("weight", "bias"))


def _layer(
    hidden: tf.Tensor,
    *tensors: tf.Tensor,
    ops: Any,
    heads: int,
    attention_bias: tf.Tensor,
    keys: tf.Tensor,
    dropout: Dropout,
    in_float8: bool,
    fused_attention: bool,
    on_gpu: bool,
) -> tf.Tensor:
    weights = dict(zip(WEIGHT_NAMES, tensors, strict=True))

    def add(part: str, inputs: tf.Tensor, residual: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
        operands = (
            ops.linear(inputs, weights, [f"{part}.dense"], in_float8),
            weights[f"{part}.dense.bias"],
            residual,
            weights[f"{part}.LayerNorm.weight"],
            weights[f"{part}.LayerNorm.bias"],
        )
        if on_gpu and not dropout.hidden:
            return kernels.add_norm_in_product(*operands)
        return ops.dropout_add_norm(*operands, keys=keys, dropout_rate=dropout.hidden)

    attention_keys, first_keys, second_keys = tf.unstack(keys) if any(dropout) else [None] * 3
    if fused_attention:
        context, hidden = ops.cudnn_attention(hidden, weights, heads, attention_bias, in_float8)
        weights["attention.output.dense.bias"] += kernels.matrix_times_vector(
            weights["attention.output.dense.weight"], weights["attention.self.value.bias"]
        )
    else:
        context, hidden = ops.plain_attention(
            hidden, weights, heads, attention_bias, attention_keys, dropout.attention, in_float8
        )
    hidden = add("attention.output", context, hidden, first_keys)
    inner = ops.linear(hidden, weights, ["intermediate.dense"], in_float8)
    inner = ops.bias_gelu(inner, weights["intermediate.dense.bias"])
    return add("output", inner, hidden, second_keys)


_keeping, _recomputing = repeated(_layer), recomputed(_layer)
