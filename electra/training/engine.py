"""Everything that runs on the device, compiled and timed for one plan."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from data_prep.common.errors import UserError
from data_prep.manifest import Manifest
from electra.config.hardware import Hardware
from electra.config.plan import Plan
from electra.data.loader import Loader, PretrainLoader
from electra.distributed.process_group import SINGLE_PROCESS, ProcessGroup
from electra.model.options import EncoderOptions
from electra.planning.estimate import Estimate
from electra.runtime.startup import DTYPES
from electra.tasks.pretraining import metrics, verdict
from electra.tasks.pretraining.evaluator import ElectraEvaluator, HeldOut
from electra.tasks.pretraining.loss import ElectraLoss
from electra.training.attention_check import use_fused_attention
from electra.training.calibration import Evaluator, calibrate
from electra.training.rehearsal import StepTiming
from electra.training.train_module import LossFn, TrainModule

NEWEST_PRECISION_FIRST = ("fp8", "bf16", "fp16", "tf32", "fp32")


class Wording(NamedTuple):
    """How a kind of run is logged and shown."""

    training_metrics: Callable[[Mapping[str, np.ndarray], int], dict[str, float]]
    """From the tallies of so many updates to a training line's metrics."""
    shown: Mapping[str, str]
    """The metrics on the progress line, each with its format."""
    held_out: Callable[[Mapping[str, float]], str]


PRETRAINING = Wording(
    metrics.training_metrics,
    {"masked_lm_loss": "generator {:.2f}", "disc_loss": "discriminator {:.3f}"},
    verdict.one_line,
)


@dataclass(frozen=True)
class Engine:
    trainer: TrainModule
    loader: Loader
    phases: dict[int, StepTiming]
    """By phase number."""
    evaluator: Evaluator | None
    measured: Estimate
    """Its start-up time is the caller's to fill in."""
    wording: Wording = PRETRAINING


@dataclass(frozen=True)
class Parts:
    """What differs between the engines of pretraining and of fine-tuning."""

    loader: Loader
    objective: Callable[[tf.DType], LossFn]
    evaluator: Callable[..., Evaluator] | None
    """Takes the objective, the weights, and `micro_batch`, `xla` and `group`."""
    wording: Wording = PRETRAINING


def engine_for_shards(
    plan: Plan,
    expected: Estimate,
    weights: Mapping[str, np.ndarray],
    shards: Manifest,
    group: ProcessGroup = SINGLE_PROCESS,
    compress: bool = False,
) -> Engine:
    loader = PretrainLoader.of_shards(plan, shards, group.rank, expected.hardware.count)
    held_out = HeldOut.for_training(plan, shards)
    return prepare_engine(plan, expected, weights, loader, held_out, group, compress)


def prepare_engine(
    plan: Plan,
    expected: Estimate,
    weights: Mapping[str, np.ndarray],
    loader: PretrainLoader,
    held_out: HeldOut | None,
    group: ProcessGroup = SINGLE_PROCESS,
    compress: bool = False,
) -> Engine:
    """Pretraining's engine."""
    objective = partial(ElectraLoss, plan.model, plan.recipe_settings)
    evaluator = partial(ElectraEvaluator, held_out=held_out) if held_out else None
    return assemble(plan, expected, weights, Parts(loader, objective, evaluator), group, compress)


def assemble(
    plan: Plan,
    expected: Estimate,
    weights: Mapping[str, np.ndarray],
    parts: Parts,
    group: ProcessGroup = SINGLE_PROCESS,
    compress: bool = False,
) -> Engine:
    expected = _suiting_every_worker(expected, group)
    hardware, recompute = expected.hardware, expected.recompute
    fused = not group.any(not use_fused_attention(plan, hardware, expected.micro_batches))
    trainer = trainer_on(hardware, parts.objective, weights, recompute, group, compress, fused)
    phases, evaluator, measured = calibrate(trainer, parts.loader, parts.evaluator, plan, expected)
    return Engine(trainer, parts.loader, phases, evaluator, measured, parts.wording)


def trainer_on(
    hardware: Hardware,
    objective_in: Callable[[tf.DType], LossFn],
    weights: Mapping[str, np.ndarray],
    recompute: bool = False,
    group: ProcessGroup = SINGLE_PROCESS,
    compress: bool = False,
    fused_attention: bool = False,
) -> TrainModule:
    objective = objective_in(tf.as_dtype(DTYPES[hardware.precision]))
    options = EncoderOptions(
        recompute,
        float8=hardware.precision == "fp8",
        fused_attention=fused_attention,
        on_gpu=not hardware.device.is_cpu,
    )
    return TrainModule(objective, weights, hardware.xla, group, compress, options)


def _suiting_every_worker(expected: Estimate, group: ProcessGroup) -> Estimate:
    """Among unlike devices, the oldest one's precision and the smallest one's micro-batches."""
    on_cpu = group.all_gather(expected.hardware.device.cores > 0)
    if on_cpu.any() and not on_cpu.all():
        ranks = ", ".join(map(str, np.flatnonzero(on_cpu)))
        raise UserError(
            f"Some workers have a GPU, but these see none: {ranks}. Mend the driver and the CUDA "
            "libraries on their hosts, or leave those hosts out."
        )
    oldest = int(group.all_gather(NEWEST_PRECISION_FIRST.index(expected.hardware.precision)).max())
    return replace(
        expected,
        hardware=replace(expected.hardware, precision=NEWEST_PRECISION_FIRST[oldest]),
        micro_batches=tuple(int(group.all_gather(rows).min()) for rows in expected.micro_batches),
    )
