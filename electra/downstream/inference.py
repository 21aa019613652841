"""Running a fine-tuned model over examples, shared among the workers."""

from collections.abc import Callable
from contextlib import nullcontext

import numpy as np
import tensorflow as tf

from electra.config.hardware import Hardware
from electra.config.plan import FinetuneConfig
from electra.data.examples import Examples
from electra.data.masking import split_batch, take_rows, worker_rows
from electra.data.packing import EMPTY, Packed, Packing
from electra.distributed.process_group import SINGLE_PROCESS, ProcessGroup
from electra.downstream.heads import predictions
from electra.hub.pretrained import Pretrained
from electra.model.cores import call_each
from electra.model.encoder import Encoder
from electra.model.fusion import unfused, with_weights
from electra.model.layout import Network, Weights
from electra.runtime.startup import DTYPES

TOKENS_AT_ONCE = 2_048
WORTH_COMPILING = 16
"""Micro-batches."""


class Inference:
    def __init__(
        self,
        network: Network,
        task: FinetuneConfig,
        weights: Callable[[], Weights],
        examples: Examples,
        dtype: tf.DType = tf.float32,
        tokens_at_once: int = TOKENS_AT_ONCE,
        xla: bool = False,
        group: ProcessGroup = SINGLE_PROCESS,
    ) -> None:
        packing = Packing(examples)
        own = worker_rows(len(packing), group.rank, group.world_size)
        numbers = packing.read(0, len(packing))
        self._numbers, self._size, self._group = numbers[own], examples.size, group
        rows = packing.fill(self._numbers, np.zeros(len(self._numbers)))
        rows = take_rows(rows, 0, own.stop - own.start)
        at_once = min(len(rows.ids), max(1, tokens_at_once // packing.seq_len))
        self.micro_batches = [(part,) for part in split_batch(rows, at_once)]

        def forward(values: Weights, batch: Packed) -> dict[str, tf.Tensor]:
            return {"outputs": predictions(Encoder(network, values, dtype), task, batch)}

        self.forward = with_weights(forward, weights, xla)

    def outputs(self) -> np.ndarray:
        """A row of `heads.predictions` for each example, in their order."""
        found = np.concatenate(
            [each["outputs"] for each in call_each(self.forward, self.micro_batches)]
        )
        in_use = self._numbers != EMPTY
        outputs = np.zeros((self._size, found.shape[-1]), np.float32)
        outputs[self._numbers[in_use]] = found[: len(in_use)][in_use]
        return self._group.all_reduce_on_host(outputs)


def outputs_of(
    model: Pretrained, task: FinetuneConfig, examples: Examples, hardware: Hardware
) -> np.ndarray:
    """Of a stored model, in this process alone."""
    weights = {name: tf.Variable(values) for name, values in model.weights.items()}
    dtype = tf.as_dtype(DTYPES[hardware.precision])
    inference = Inference(model.network, task, lambda: weights, examples, dtype)
    with unfused() if len(inference.micro_batches) < WORTH_COMPILING else nullcontext():
        return inference.outputs()
