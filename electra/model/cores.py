"""Keeping a CPU's cores busy, with replicas in training and with whole micro-batches in scoring."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any

from data_prep.common.cores import usable_cores
from electra.model.cpu_replicas import num_cpu_replicas
from electra.runtime.loading import tf


def split_among_replicas(batch: Any, gradient_bytes: int) -> list[Any]:
    cores = 0 if tf.config.get_visible_devices("GPU") else usable_cores()
    rows, seq_len = batch.ids.shape
    replicas = num_cpu_replicas(cores, rows, seq_len, gradient_bytes)
    if replicas == 1:
        return [batch]
    parts = zip(*(tf.split(array, replicas) for array in batch), strict=True)
    return [batch._make(part) for part in parts]


def calls_at_once() -> int:
    """How many it takes to fill the cores: one, unless each operation keeps to one thread."""
    return usable_cores() if tf.config.threading.get_intra_op_parallelism_threads() == 1 else 1


def call_each(function: Callable[..., Any], arguments: Sequence[Sequence[Any]]) -> list[Any]:
    """The results in order, with `calls_at_once` under way at a time."""
    if calls_at_once() == 1:
        return [function(*each) for each in arguments]
    with ThreadPoolExecutor(calls_at_once()) as threads:
        calls = [threads.submit(copy_context().run, function, *each) for each in arguments]
        return [call.result() for call in calls]
