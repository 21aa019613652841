"""cuDNN's fused attention, which never stores the scores.

TensorFlow has no operation for it, so this hands XLA the custom calls as StableHLO. They need an
Ampere GPU or later and 16-bit values, and they are private to XLA: see `training/attention_check`.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from electra.model.fusion import with_gradient
from electra.runtime.loading import LazyModule, tf

stablehlo = LazyModule("tensorflow.compiler.mlir.stablehlo.stablehlo")
xla = LazyModule("tensorflow.compiler.tf2xla.python.xla")

CALL_MODULE_VERSION = 9
LOWEST_BIAS = -(2.0**15)
"""It rules a key out, and float16 holds it."""
_ELEMENT_TYPES = {"bfloat16": "bf16", "float16": "f16"}

# Each product's contracted axis on the left and on the right, and the left's batch axes. Queries,
# keys and values are [rows, length, heads, size], and scores [rows, heads, length, length].
_FORWARD_PRODUCTS = {"bmm1": (3, 3, [0, 2]), "bmm2": (3, 1, [0, 1])}
_BACKWARD_PRODUCTS = {
    "bmm1_grad_gemm1": (2, 1, [0, 1]),
    "bmm1_grad_gemm2": (3, 1, [0, 1]),
    "bmm2_grad_gemm1": (2, 1, [0, 1]),
    "bmm2_grad_gemm2": (3, 3, [0, 2]),
}


class _Array(NamedTuple):
    shape: tuple[int, ...]
    element_type: str
    minor_to_major: tuple[int, ...] | None = None

    @property
    def type(self) -> str:
        return f"tensor<{'x'.join(map(str, self.shape))}x{self.element_type}>"

    @property
    def layout(self) -> str:
        order = self.minor_to_major or reversed(range(len(self.shape)))
        return f"dense<{list(order)}> : tensor<{len(self.shape)}xindex>"


@with_gradient
def attend(
    query: tf.Tensor, key: tf.Tensor, value: tf.Tensor, *, attention_bias: tf.Tensor, heads: int
) -> Any:
    """Arguments and result are `[rows × length, width]`. The bias is a padding or a packing one."""
    rows, _, queries, length = attention_bias.shape
    shape = rows, length, heads, query.shape[1] // heads
    parts = [tf.reshape(each, shape) for each in (query, key, value)]
    bias, limits = [], []
    if is_packed := queries > 1:
        bias = [tf.cast(tf.maximum(attention_bias, LOWEST_BIAS), query.dtype)]
    else:
        lengths = tf.reduce_sum(tf.cast(attention_bias == 0, tf.int32), [1, 2, 3])
        # Padded positions count as queries, or cuDNN would leave their outputs unwritten.
        limits = [tf.fill([rows], length), tf.maximum(lengths, 1)]
    context, log_sums = _call([*parts, *bias, *limits], False, is_packed)

    def gradients(upstream: tf.Tensor) -> list[tf.Tensor]:
        operands = [*parts, log_sums, tf.reshape(upstream, shape), *bias, context, *limits]
        return [tf.reshape(each, query.shape) for each in _call(operands, True, is_packed)]

    return tf.reshape(context, query.shape), gradients


def _call(operands: Sequence[tf.Tensor], backward: bool, is_packed: bool) -> list[tf.Tensor]:
    shape, dtype = tuple(operands[0].shape), operands[0].dtype
    rows, length, heads, _ = shape
    shapes = [shape] * 3 if backward else [shape, (rows, heads, length)]
    results = xla.call_module(
        operands,
        version=CALL_MODULE_VERSION,
        module=_module(shape, _ELEMENT_TYPES[dtype.name], backward, is_packed),
        Tout=[dtype] * 3 if backward else [dtype, tf.float32],
        Sout=shapes,
        platforms=["CUDA"],
        # So that a machine with no GPU can write the program out.
        disabled_checks=[xla.call_module_disable_check_platform()],
    )
    return [tf.ensure_shape(*pair) for pair in zip(results, shapes, strict=True)]


@functools.cache
def _module(shape: tuple[int, ...], element_type: str, backward: bool, is_packed: bool) -> bytes:
    rows, length, heads, size = shape
    states, limit = _Array(shape, element_type), _Array((rows,), "i32")
    log_sums, workspace = _Array((rows, heads, length), "f32"), _Array((0,), "ui8")
    # cuDNN's results have the heads first. In this layout, moving them back copies nothing.
    by_head = _Array((rows, heads, length, size), element_type, (3, 1, 2, 0))
    bias = [_Array((rows, 1, length, length), element_type)] * is_packed
    operands = [states] * 3 + ([log_sums, states, *bias, states] if backward else bias)
    operands += [] if is_packed else [limit] * 2
    results = [by_head] * 3 if backward else [by_head, log_sums]
    outputs = [states if each == by_head else each for each in results]

    def listed(arrays: Sequence[_Array], form: str) -> str:
        return ", ".join(form.format(index=index, array=each) for index, each in enumerate(arrays))

    target = f"__cudnn$fmha{'ScaleBias' * is_packed}Softmax{'Backward' * backward}"
    config = json.dumps(_config(shape, element_type, backward, is_packed))
    transposes = "\n".join(
        f"%out{index} = stablehlo.transpose %call#{index}, "
        f"dims = {[0, 2, 1, 3] if made == by_head else [0, 1, 2]} : ({made.type}) -> {out.type}"
        for index, (made, out) in enumerate(zip(results, outputs, strict=True))
    )
    made = [*results, workspace]
    text = f"""module {{
      func.func public @main({listed(operands, "%in{index}: {array.type}")})
          -> ({listed(outputs, "{array.type}")}) {{
        %call:{len(made)} = stablehlo.custom_call @"{target}"(
            {listed(operands, "%in{index}")}) {{
          api_version = 2 : i32,
          backend_config = {json.dumps(config)},
          operand_layouts = [{listed(operands, "{array.layout}")}],
          result_layouts = [{listed(made, "{array.layout}")}]
        }} : ({listed(operands, "{array.type}")}) -> ({listed(made, "{array.type}")})
        {transposes}
        return {listed(outputs, "%out{index}")} : {listed(outputs, "{array.type}")}
      }}
    }}"""
    return stablehlo.serialize_portable_artifact_str(text, stablehlo.get_minimum_version())


def _config(
    shape: tuple[int, ...], element_type: str, backward: bool, is_packed: bool
) -> dict[str, Any]:
    """XLA's `CudnnfMHABackendConfig`."""
    rows, length, heads, size = shape
    products = {
        f"{name}_dot_dimension_numbers": {
            "lhs_contracting_dimensions": [left],
            "rhs_contracting_dimensions": [right],
            "lhs_batch_dimensions": batch,
            "rhs_batch_dimensions": [0, 2],
        }
        for name, (left, right, batch) in (
            _BACKWARD_PRODUCTS if backward else _FORWARD_PRODUCTS
        ).items()
    }
    scores = {
        "element_type": element_type.upper(),
        "dimensions": [rows, heads, length, length],
        "layout": {"minor_to_major": [3, 2, 1, 0]},
        "is_dynamic_dimension": [False] * 4,
    }
    return {
        "cudnn_fmha_backend_config": {
            "fmha_scale": size**-0.5,
            "mask_type": "NO_MASK" if is_packed else "PADDING",
            "is_flash_attention": True,
            "max_seg_per_batch": 1,
            "intermediate_tensor_shape": scores,
            **products,
        }
    }
