"""The operations that the encoder is made of, in ONNX Runtime and without dropout.

That starts in a tenth of TensorFlow's time, and spends far less on each call. States are
`[rows, length, width]`.
"""

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from data_prep.common.cores import usable_cores
from electra.model import layout
from electra.model.layout import ATTENTION_PARTS, LAYER_NORM_EPSILON, Weights
from electra.model.ops import PADDING_SCORE

Value = str
"""The name of an input, or of a node's output."""
OMITTED = ""
"""This name leaves an optional input out."""
FUSED = "com.microsoft"
"""The domain of ONNX Runtime's own operators."""
OPSETS, IR_VERSION = {"": 17, FUSED: 1}, 8
INPUTS = ("ids", "token_type_ids", "positions", "example_ids")


class OnnxOps:
    """Each operation adds nodes to a graph, which `compiled` then makes a function of."""

    def __init__(self) -> None:
        self._nodes: list[tuple[str, list[Value], dict[str, Any]]] = []
        self._constants: dict[Value, np.ndarray] = {}

    def packing_bias(self, example_ids: Value) -> Value:
        axes = (self._node("Constant", value_ints=[1, axis]) for axis in (2, 3))
        rows, columns = (self._node("Unsqueeze", example_ids, axis) for axis in axes)
        scores = (self._node("Constant", value_float=each) for each in (0.0, PADDING_SCORE))
        return self._node("Where", self._node("Equal", rows, columns), *scores)

    def embedding_sum(
        self, weights: Weights, ids: Value, token_type_ids: Value, positions: Value
    ) -> Value:
        return self._node(
            "Sum",
            self._node("Gather", weights[layout.WORD_EMBEDDINGS], ids),
            self._node("Gather", weights[layout.SEGMENT_TABLE], token_type_ids),
            self._node("Gather", weights[layout.POSITIONS], positions),
        )

    def linear(self, inputs: Value, weights: Weights, parts: Sequence[str], *_: Any) -> Value:
        (part,) = parts
        return self._node("FusedMatMul", inputs, weights[f"{part}.weight"], transB=1, domain=FUSED)

    def dense(self, inputs: Value, weights: Weights, name: str, *_: Any) -> Value:
        return self._node("Add", self.linear(inputs, weights, [name]), weights[f"{name}.bias"])

    def tanh(self, inputs: Value) -> Value:
        return self._node("Tanh", inputs)

    def bias_gelu(self, product: Value, bias: np.ndarray) -> Value:
        return self._node("BiasGelu", product, bias, domain=FUSED)

    def norm_dropout(self, inputs: Value, gain: np.ndarray, shift: np.ndarray, **_: Any) -> Value:
        return self._node("LayerNormalization", inputs, gain, shift, epsilon=LAYER_NORM_EPSILON)

    def dropout_add_norm(
        self, product: Value, bias: np.ndarray, residual: Value, *norm: np.ndarray, **_: Any
    ) -> Value:
        """ONNX Runtime's fused operator for this takes three times as long."""
        summed = self._node("Add", self._node("Add", product, bias), residual)
        return self.norm_dropout(summed, *norm)

    def plain_attention(
        self, hidden: Value, weights: Weights, heads: int, attention_bias: Value, *_: Any
    ) -> tuple[Value, Value]:
        products = [self.linear(hidden, weights, [part]) for part in ATTENTION_PARTS]
        biases = np.concatenate([weights[f"{part}.bias"] for part in ATTENTION_PARTS])
        inputs: list[Value | np.ndarray] = [*products, biases, OMITTED, attention_bias]
        return self._node("MultiHeadAttention", *inputs, num_heads=heads, domain=FUSED), hidden

    def compiled(self, output: Value) -> Callable[[Sequence[np.ndarray]], np.ndarray]:
        """A function from the int32 `INPUTS`, of any one shape, to `output`."""
        # Its wheels report their use to Microsoft unless this is set before they load.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = usable_cores()
        # The nodes are fused already, and a memory plan would be made anew for each shape.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.enable_mem_pattern = False
        constants = [*map(onnxruntime.OrtValue.ortvalue_from_numpy, self._constants.values())]
        options.add_external_initializers(list(self._constants), constants)
        session = onnxruntime.InferenceSession(self._model(output), options)
        return lambda inputs: session.run(None, dict(zip(INPUTS, inputs, strict=True)))[0]

    def _node(self, operator: str, *inputs: Value | np.ndarray, **attributes: Any) -> Value:
        names = [each if isinstance(each, Value) else self._constant(each) for each in inputs]
        self._nodes.append((operator, names, attributes))
        return f"node{len(self._nodes)}"

    def _constant(self, values: np.ndarray) -> Value:
        self._constants[name := f"constant{len(self._constants)}"] = np.ascontiguousarray(values)
        return name

    def _model(self, output: Value) -> bytes:
        """The graph without its weights, since a protocol buffer holds at most 2 GB."""
        from onnx import TensorProto, helper

        graph = helper.make_graph(
            [
                helper.make_node(operator, inputs, [f"node{number}"], **attributes)
                for number, (operator, inputs, attributes) in enumerate(self._nodes, 1)
            ],
            "encoder",
            [helper.make_tensor_value_info(n, TensorProto.INT32, [None, None]) for n in INPUTS],
            [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)],
            [
                TensorProto(
                    name=name,
                    dims=values.shape,
                    data_type=helper.np_dtype_to_tensor_dtype(values.dtype),
                    data_location=TensorProto.EXTERNAL,
                    external_data=[{"key": "location", "value": "memory"}],
                )
                for name, values in self._constants.items()
            ],
        )
        opsets = [helper.make_opsetid(*each) for each in OPSETS.items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
        return model.SerializeToString()
