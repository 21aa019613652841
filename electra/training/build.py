"""Making a `Trainer`: all that a run will do is compiled now, so that no phase holds a surprise."""

import functools
import math
import time
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from typing import Any

import numpy as np

from data_prep.common.errors import UserError
from electra.config.hardware import Hardware
from electra.distributed.process_group import SINGLE_PROCESS, ProcessGroup
from electra.model.fusion import calls_at_once
from electra.model.options import PLAIN, EncoderOptions
from electra.planning.costs import fuses_attention
from electra.planning.estimate import Estimate, with_plain_attention
from electra.planning.tasks import EvalContext, Evaluator, Task
from electra.runtime.loading import tf
from electra.runtime.startup import DTYPES
from electra.training.attention_check import use_fused_attention
from electra.training.contention import OtherLoad
from electra.training.timing import MOST_SPREAD, time_evaluation, time_phases
from electra.training.train_module import Call, TrainModule
from electra.training.trainer import Trainer

NEWEST_PRECISION_FIRST = ("fp8", "bf16", "fp16", "tf32", "fp32")
TIMING_SECONDS = 3.0
CPU_START_UP_SECONDS = 18.0
"""A CPU's speed wanders, so it is timed for whatever compiling has left of this."""
LOAD_SPREAD = 1.5
"""A step waits for its slowest thread, so it loses more than the share that others take."""


def build_trainer(
    task: Task,
    data: Any,
    weights: Mapping[str, np.ndarray],
    expected: Estimate,
    group: ProcessGroup = SINGLE_PROCESS,
    compress: bool = False,
) -> Trainer:
    """Its `measured` estimate lacks only the start-up's time, which the caller knows."""
    plan, expected = task.plan, _suiting_every_rank(expected, group)
    hardware, dtype = expected.hardware, DTYPES[expected.hardware.precision]
    fused = use_fused_attention(plan, hardware, expected.micro_batches, group)
    if not fused and group.any(fuses_attention(plan, hardware)):
        expected = _suiting_every_rank(with_plain_attention(plan, expected), group)
    options = encoder_options(hardware, expected.recompute, fused)
    module = TrainModule(task.loss_fn(dtype, options), weights, hardware.xla, group, compress)
    # A plan is measured on one device, with its share of the batch.
    loader = task.loader(data, group if group.world_size > 1 else ProcessGroup(0, hardware.count))
    phases = list(zip(plan.phases, expected.micro_batches, strict=True))
    if any(phase.rows > micro_batch for phase, micro_batch in phases):
        # They stay for the whole run, so every phase must prove that it fits beside them.
        module.reserve_gradient_sums()

    @functools.cache
    def evaluator_for(micro_batch: int) -> Evaluator | None:
        # A CPU replica's rows, so that what XLA compiled for training serves here too.
        rows = math.ceil(micro_batch / calls_at_once())
        plain = EncoderOptions(on_gpu=options.on_gpu)
        model = EvalContext(module.weights, dtype, plain, rows, hardware.xla, group)
        return task.evaluator(data, model) if plan.evaluations else None

    def programs() -> Iterator[Call]:
        for phase, micro_batch in phases:
            yield from module.programs(loader.batch(phase, 0), micro_batch)
        if evaluator := evaluator_for(expected.micro_batches[0]):
            yield evaluator.forward, evaluator.micro_batches[0]

    # Ranks must stay in step, and a GPU's memory is tried one phase at a time.
    compiles_ahead, started = group.world_size == 1 and hardware.device.is_cpu, time.monotonic()
    _trace(programs(), compiles_ahead)
    spare = started + CPU_START_UP_SECONDS - time.monotonic() if compiles_ahead else 0
    others = OtherLoad(hardware.device.cores) if compiles_ahead else None
    timings = time_phases(
        module, loader, plan, expected, max(TIMING_SECONDS, spare), compiles_ahead
    )
    other_load = others.share() if others else 0.0
    evaluator = evaluator_for(timings[0].micro_batch)
    measured = replace(
        expected,
        micro_batches=tuple(each.micro_batch for each in timings),
        step_seconds=tuple(each.timed.step_seconds for each in timings),
        evaluation_seconds=time_evaluation(evaluator) if evaluator else 0.0,
        source="measured",
        # The other programs may end, or more may come.
        spread=min(MOST_SPREAD, timings[0].spread + LOAD_SPREAD * other_load),
        other_load=other_load,
    )
    return Trainer(plan, task, module, loader, evaluator, measured, [t.timed for t in timings])


def scored_alone(
    trainer: Trainer, data: Any, weights: Mapping[str, np.ndarray]
) -> dict[str, float]:
    """Evaluate other weights than the trainer's, as it would, but without the other ranks."""
    hardware, variables = trainer.measured.hardware, {k: tf.Variable(v) for k, v in weights.items()}
    rows, dtype = trainer.measured.micro_batches[0], DTYPES[hardware.precision]
    model = EvalContext(lambda: variables, dtype, PLAIN, rows, hardware.xla, SINGLE_PROCESS)
    evaluator = trainer.task.evaluator(data, model)
    return evaluator() if evaluator else {}


def encoder_options(
    hardware: Hardware, activation_checkpointing: bool = False, fused_attention: bool = False
) -> EncoderOptions:
    on_gpu = hardware.xla and not hardware.device.is_cpu
    float8 = hardware.precision == "fp8"
    return EncoderOptions(activation_checkpointing, float8, fused_attention, on_gpu)


def _trace(programs: Iterable[Call], and_compile: bool) -> None:
    """This comes before any timing, since the cache's keys count the tensors made before a trace.

    To compile, each program is called once on a thread, while Python traces the next. What fails
    there will fail again in the timing, which knows what to do about it.
    """
    thread, submitted = ThreadPoolExecutor(1, "compile"), []
    try:
        for function, arguments in programs:
            function.get_concrete_function(*arguments)
            if and_compile:
                submitted.append(thread.submit(function, *arguments))
        wait(submitted)
    finally:
        thread.shutdown(cancel_futures=True)  # Ctrl-C waits only for the call under way.


def _suiting_every_rank(expected: Estimate, group: ProcessGroup) -> Estimate:
    """Among unlike devices, the oldest one's precision and the smallest one's micro-batches."""
    on_cpu = group.all_gather(expected.hardware.device.is_cpu)
    if on_cpu.any() and not on_cpu.all():
        ranks = ", ".join(map(str, np.flatnonzero(on_cpu)))
        raise UserError(
            f"Some workers have a GPU, but these see none: {ranks}. Fix the driver and the CUDA "
            "libraries on their hosts, or leave those hosts out."
        )
    oldest = group.all_gather(NEWEST_PRECISION_FIRST.index(expected.hardware.precision)).max()
    return replace(
        expected,
        hardware=replace(expected.hardware, precision=NEWEST_PRECISION_FIRST[int(oldest)]),
        micro_batches=tuple(int(group.all_gather(rows).min()) for rows in expected.micro_batches),
    )
