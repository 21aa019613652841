"""Running a stored model through the encoder that training uses.

A runner makes one program for each kind of output, and keeps it. That program takes any shape, so
next to nothing is padded. In float32 on a CPU it is ONNX Runtime's, and TensorFlow is not loaded.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from electra.config.hardware import Hardware
from electra.data.examples import Examples
from electra.data.packing import EMPTY, Packed, Packing
from electra.hub.pretrained import Pretrained
from electra.model.encoder import Encoder
from electra.model.fusion import unfused
from electra.model.onnx_ops import INPUTS, OnnxOps
from electra.runtime import cuda
from electra.runtime.loading import tf
from electra.runtime.startup import DTYPES, start_tensorflow

CPU_TOKENS, GPU_TOKENS = 1_536, 16_384
"""A micro-batch has this many tokens. On a CPU it should fit in the caches."""
DETECTOR = "discriminator_predictions.dense.weight"

Program = Callable[[Any], np.ndarray]
TokenHead = Callable[[Encoder, Any], Any]
ExampleHead = Callable[[Encoder, Packed], Any]
"""It gives `[sequences, slots, outputs]`. Equal ones share a traced program."""


@dataclass(frozen=True)
class States:
    """An output for each token: its state after so many layers, or what `head` makes of that."""

    layers: int | None = None
    """Unset, it is all of them."""
    head: TokenHead | None = None

    def __call__(self, encoder: Encoder, inputs: Sequence[Any]) -> Any:
        """`inputs` are those of `Encoder.packed`."""
        if self.layers is not None:
            encoder = replace(encoder, network=replace(encoder.network, layers=self.layers))
        hidden = encoder.packed(*inputs)
        return self.head(encoder, hidden) if self.head else hidden


class Runner:
    def __init__(self, model: Pretrained, hardware: Hardware | None = None) -> None:
        if not hardware and cuda.driver():
            hardware = start_tensorflow()
        self._model, self._has_tensorflow = model, bool(hardware)
        self._is_on_cpu = not hardware or hardware.device.is_cpu
        self._dtype = DTYPES[hardware.precision] if hardware else "float32"
        self._tokens = CPU_TOKENS if self._is_on_cpu else GPU_TOKENS
        self._programs: dict[States | ExampleHead, Program] = {}

    def by_token(self, states: States, examples: Examples) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each example's number and its `[tokens, outputs]`, in no particular order."""
        if states not in self._programs:
            self._programs[states] = self._token_program(states)
        for numbers, batch in _micro_batches(examples, self._tokens):
            outputs = self._programs[states](batch[: len(INPUTS)]).reshape(*batch.ids.shape, -1)
            for row, slot in np.argwhere(numbers != EMPTY).tolist():
                number, start = numbers[row, slot], batch.cls_positions[row, slot]
                yield number, outputs[row, start : start + examples.lengths[number]]

    def by_example(self, head: ExampleHead, examples: Examples) -> np.ndarray:
        """The head's outputs for each example, in order."""
        numbered, found = [], []
        for numbers, batch in _micro_batches(examples, self._tokens):
            if head not in self._programs:
                self._programs[head] = self._traced(head, _any_sizes(batch))
            numbered.append(numbers[numbers != EMPTY])
            found.append(self._programs[head](batch)[numbers != EMPTY])
        return np.concatenate(found)[np.concatenate(numbered).argsort()]

    def _token_program(self, states: States) -> Program:
        if not (self._is_on_cpu and self._dtype == "float32"):
            return self._traced(states, (tf.TensorSpec([None, None], tf.int32),) * len(INPUTS))
        ops = OnnxOps()
        with unfused():
            output = states(Encoder(self._model.network, self._model.weights, ops=ops), INPUTS)
        return ops.compiled(output)

    def _traced(self, output: States | ExampleHead, signature: Any) -> Program:
        encoder = self._tensorflow_encoder
        function = tf.function(lambda x: tf.cast(output(encoder, x), tf.float32), autograph=False)
        with unfused():
            program = function.get_concrete_function(signature)
        return lambda inputs: program(tf.nest.map_structure(tf.constant, inputs)).numpy()

    @cached_property
    def _tensorflow_encoder(self) -> Encoder:
        if not self._has_tensorflow:
            start_tensorflow()
        weights = {name: tf.identity(values) for name, values in self._model.weights.items()}
        return Encoder(self._model.network, weights, self._dtype)


def _micro_batches(examples: Examples, tokens: int) -> Iterator[tuple[np.ndarray, Packed]]:
    """Yield the examples' numbers as `[sequences, slots]`, and those sequences.

    Examples of like length go together, longest first, and short ones share a sequence.
    """
    order = np.argsort(-examples.lengths, kind="stable")
    ends = examples.lengths.cumsum()
    edges = np.flatnonzero(np.diff((examples.lengths[order].cumsum() - 1) // tokens)) + 1
    for chosen in np.split(order, edges):
        lengths = examples.lengths[chosen]
        ids = [examples.ids[end - n : end] for end, n in zip(ends[chosen], lengths, strict=True)]
        part = Examples(
            np.concatenate(ids), lengths, examples.first_lengths[chosen], examples.targets[chosen]
        )
        packing = Packing(part, seq_len=int(lengths[0]))
        slots = packing.read(0, len(packing))
        numbers = np.where(slots == EMPTY, EMPTY, chosen[slots])
        yield numbers, packing.fill(slots, np.zeros(len(slots)))


def _any_sizes(batch: Packed) -> Packed:
    """The signature of such batches. Only the number of targets is fixed."""
    shapes = ([None] * min(2, part.ndim) + [*part.shape[2:]] for part in batch)
    return Packed(*map(tf.TensorSpec, shapes, (part.dtype for part in batch)))
