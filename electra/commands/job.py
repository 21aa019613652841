"""What every command that trains does: gather its workers, claim its folder, run its session."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from data_prep.common.errors import UserError
from data_prep.common.tensorflow_import import ask_for_warnings, logged_to
from electra.commands.options import TrainOptions
from electra.config.hardware import Hardware
from electra.config.plan import Plan
from electra.config.schema import Config, Job
from electra.distributed.devices import gpu_at, gpu_of_each_worker
from electra.distributed.rank_info import RankInfo, find_rank_info
from electra.planning.micro_batch import fit_micro_batches, replicas_fill_cores
from electra.progress import announce
from electra.runs.folder import Run
from electra.runtime import startup

if TYPE_CHECKING:
    from electra.distributed.process_group import ProcessGroup
    from electra.training.course import Course


@dataclass(frozen=True)
class Work:
    """What the chief makes of a command, with no need of TensorFlow."""

    config: Config
    request: dict[str, Any]
    source: str
    """Where the data is."""
    plan: Callable[[Hardware], Plan]
    begin: Callable[[Run], None]
    course: Callable[[], "Course"]
    """Called once TensorFlow has started."""


def train(job: Job, prepare: Callable[[], Work], launch: TrainOptions, started: float) -> None:
    """Only the chief calls `prepare`."""
    ask_for_warnings()
    if rank_info := find_rank_info():
        with logged_to(None) if rank_info.rank else nullcontext():
            status = _work_in_job(rank_info, job, prepare, launch, started)
    else:
        status = _lead(prepare(), launch, started, None)
    if status:
        raise SystemExit(status)


def _work_in_job(
    rank_info: RankInfo, job: Job, prepare: Callable[[], Work], launch: TrainOptions, started: float
) -> int:
    """Take this process's part in a job that horovodrun, srun or their like started."""
    if launch.workers not in (None, rank_info.size):
        raise UserError(
            f"--workers is {launch.workers}, but {rank_info.launcher} started {rank_info.size}. "
            "Leave --workers out."
        )
    startup.import_tensorflow()

    from electra.distributed.launch import joined_group

    def take_device() -> None:
        startup.use_gpu(gpu_at(rank_info, startup.gpus_for(job, launch.devices)))

    with joined_group(rank_info, launch.engine, take_device) as group:
        from electra.downstream.course import course_of
        from electra.training.follower import assign, follow

        if group.rank:
            follow(group, course_of)
            return 0
        # The others wait for their assignment while missing shards are built.
        status = _lead(prepare(), launch, started, group)
        assign(group, None)
        return status


def _lead(work: Work, launch: TrainOptions, started: float, joined: "ProcessGroup | None") -> int:
    config = work.config
    run = launch.run_for(work.request)
    with run.claimed(work.request):
        if result := run.result():
            announce(
                f"{run.folder} is already complete at step {result['steps']:,}, and its model "
                f"is in {run.export}. To train on from it, start a new run with --init-from "
                f"{run.folder}."
            )
            return 0
        with (
            logged_to(run.tensorflow_log),
            nullcontext(joined) if joined else _own_team(config.job, launch) as group,
        ):
            from electra.training.follower import assign
            from electra.training.session import Session

            hardware = startup.hardware_for(config.job, group.world_size)
            over = f" with {group.backend}" if group.backend else ""
            announce(f"Training on {hardware}{over}, from {work.source} into {run.folder}")
            if run.has_plan:
                plan = run.plan()
            else:
                plan = work.plan(hardware)
                work.begin(run)
            micro_batches = fit_micro_batches(plan, config, hardware)
            startup.start_on(hardware, replicas_fill_cores(plan, hardware, micro_batches))
            status = Session(
                run,
                config,
                work.course(),
                hardware,
                group,
                started,
                launch.stop_after,
                launch.wandb_project,
            ).carry_out(plan)
            if not joined:
                assign(group, None)
            return status


def _own_team(job: Job, launch: TrainOptions) -> AbstractContextManager["ProcessGroup"]:
    usable = startup.gpus_for(job, launch.devices)
    gpus = gpu_of_each_worker(usable, launch.workers, len(launch.devices or ()) or job.gpus)
    startup.use_gpu(gpus[0])

    from electra.distributed.launch import started_group

    return started_group(gpus, launch.engine)
