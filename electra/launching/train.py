"""One launch of a run: distribute, plan, build, fit, export. Every rank runs `train`.

What only rank 0 does, which is to read the request, print and write, is in chief.py.
"""

import gc
import os
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from data_prep.common.errors import UserError
from data_prep.common.tensorflow_import import ask_for_warnings, logged_to
from electra.config.plan import Plan
from electra.distributed import launch
from electra.distributed.process_group import SINGLE_PROCESS, ProcessGroup
from electra.distributed.rendezvous import find_rank_info
from electra.launching.chief import Chief, RunSpec
from electra.planning.costs import replicas_fill_cores
from electra.planning.estimate import estimate
from electra.planning.fitting import fit_to_time
from electra.planning.tasks import task_of
from electra.runs.checkpoints import Progress
from electra.runtime import startup
from electra.runtime.loading import tf
from electra.training.build import build_trainer
from electra.training.callbacks import (
    Checkpointing,
    Evaluation,
    Finishing,
    OnPlateau,
    QualityCurve,
    TimeLimit,
    at_lower_rates,
    halved_micro_batches,
)
from electra.training.monitor import Monitor
from electra.training.request import TrainOptions, TrainRequest
from electra.training.steering import Steering
from electra.training.trainer import Trainer, stop_requests

Signals = list[signal.Signals]


class Result(NamedTuple):
    folder: Path | None
    """The run's folder. It is None if the process died."""
    status: int
    """The process's exit status."""


class Callbacks(NamedTuple):
    """The trainer calls these in this order."""

    monitor: Monitor
    finishing: Finishing
    evaluation: Evaluation
    curve: QualityCurve
    steering: Steering
    checkpointing: Checkpointing
    time_limit: TimeLimit


def train(
    request: TrainRequest | None,
    follower: launch.Follower | None = None,
    on_failure: launch.OnFailure = launch.print_failure,
) -> Result:
    """A worker that rank 0 started is a `follower`, and has no `request`.

    A job of several workers that fails cannot unwind. It calls `on_failure`, and exits.
    """
    signals: Signals = []
    with _distributed(request, follower, on_failure, signals) as (group, chief):
        spec = group.broadcast_object(chief and chief.plan(group), RunSpec | None)
        folder = Path(group.broadcast_object(str(chief.run.folder) if chief else "", str))
        while spec:  # There is none for a run that is complete.
            try:
                trainer = _build(spec, group, chief)
                spec = replace(spec, micro_batches=trainer.measured.micro_batches)
                with _callbacks(trainer, spec, chief) as callbacks:
                    with closing(callbacks.monitor.bar), stop_requests(signals):
                        trainer.fit(callbacks, signals, spec.stop_after)
                        launch.is_saving.set()
                        if chief:
                            chief.run.checkpoints.wait()
                    scores = callbacks.evaluation.final_scores() if trainer.is_finished else {}
                    if chief:
                        chief.conclude(trainer, scores)
                break
            except OnPlateau:
                spec = replace(spec, plan=at_lower_rates(spec.plan))
                if chief:
                    chief.start_again(spec.plan)
            except tf.errors.ResourceExhaustedError:
                halved = halved_micro_batches(spec.plan, spec.micro_batches, group)
                spec = replace(spec, micro_batches=halved)
            trainer = callbacks = None  # type: ignore[assignment]
            gc.collect()  # The last attempt's weights are on the device, in reference cycles.
        group.barrier()  # A rank that a signal ended now would cut the export short.
    was_stopped = signals and chief and not chief.run.result()
    return Result(folder, 128 + signals[0] if was_stopped else 0)


@contextmanager
def _distributed(
    request: TrainRequest | None,
    follower: launch.Follower | None,
    on_failure: launch.OnFailure,
    signals: Signals,
) -> Iterator[tuple[ProcessGroup, Chief | None]]:
    """Where rank 0 starts the workers, it first claims the run, so bad input is refused early."""
    ask_for_warnings()
    job = request.config.job if request else startup.ANY_JOB
    options, group = request.options if request else TrainOptions(), None
    with ExitStack() as stack:
        if follower:
            stack.enter_context(logged_to(None))
            group = stack.enter_context(follower.group(on_failure))
        elif rank_info := find_rank_info():
            if options.workers not in (None, rank_info.size):
                raise UserError(
                    f"--workers is {options.workers}, but {rank_info.launcher} started "
                    f"{rank_info.size}. Leave --workers out."
                )
            with logged_to(None):
                group = stack.enter_context(
                    launch.joined_group(rank_info, job, options.engine, options.devices, on_failure)
                )
            if rank_info.rank:
                stack.enter_context(logged_to(None))
        if group and group.rank:
            nowhere = stack.enter_context(Path(os.devnull).open("w"))
            with redirect_stdout(nowhere), redirect_stderr(nowhere), stop_requests(signals):
                yield group, None
            return

        assert request
        chief = Chief(request)  # The other ranks wait while missing shards are built.
        stack.enter_context(chief.run.claimed(chief.request.identity))
        if not chief.run.result():
            stack.enter_context(logged_to(chief.run.tensorflow_log))
            if not group:
                usable, wanted = startup.gpus_for(job, options.devices), len(options.devices or ())
                gpus = startup.gpu_of_each_worker(usable, options.workers, wanted or job.gpus)
                group = stack.enter_context(
                    launch.started_group(gpus, options.engine, partial(train, None), on_failure)
                )
        yield group or SINGLE_PROCESS, chief


def _build(spec: RunSpec, group: ProcessGroup, chief: Chief | None) -> Trainer:
    """Start from the newest checkpoint, or else from fresh weights. Only rank 0 reads either."""
    job, checkpoint = spec.config.job, chief.newest_checkpoint() if chief else None
    progress = group.broadcast_object(checkpoint.progress if checkpoint else Progress(), Progress)
    task = task_of(spec.plan.with_steps(progress.phase_steps) if progress.step else spec.plan)
    expected = estimate(task.plan, spec.config, startup.find_hardware(job, group.world_size))
    hardware = expected.hardware
    startup.start_on(hardware, replicas_fill_cores(task.plan, hardware, expected.micro_batches))
    if chief:
        weights = chief.starting_weights(task.plan, checkpoint, expected)
    else:
        weights = {
            name: np.zeros(shape, np.float32) for name, shape in task.weight_shapes().items()
        }

    data = task.share(chief and chief.request.data, group)
    expected = replace(expected, micro_batches=spec.micro_batches or expected.micro_batches)
    trainer = build_trainer(task, data, weights, expected, group, job.compress_gradients)
    if checkpoint:
        trainer.module.restore(checkpoint.state)
    trainer.module.broadcast_state()
    trainer.global_step = progress.step
    if chief:
        trainer.measured = replace(trainer.measured, start_up_seconds=chief.age())
        trainer.plan = fit_to_time(trainer.plan, trainer.measured, progress.step)
        chief.show_plan(trainer)
    trainer.plan = group.broadcast_object(trainer.plan, Plan)
    return trainer


@contextmanager
def _callbacks(trainer: Trainer, spec: RunSpec, chief: Chief | None) -> Iterator[Callbacks]:
    job, run, age = (
        spec.config.job,
        chief.run if chief else None,
        chief.age if chief else time.monotonic,
    )
    with ExitStack() as stack:
        logs = stack.enter_context(chief.logging(trainer)) if chief else None
        monitor = Monitor(trainer, job.log_every, logs)
        monitor.latest |= logs.last_training_line() if logs else {}
        yield Callbacks(
            monitor,
            Finishing(trainer, run, job.log_every),
            Evaluation(trainer, monitor, run, logs, age),
            QualityCurve(trainer, monitor, logs),
            Steering(trainer, run),
            Checkpointing(trainer, job.save_every, run.checkpoints if run else None, age),
            TimeLimit(trainer, monitor, age),
        )
