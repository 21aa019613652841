"""What every command that trains does: gather its workers, claim its folder, run its session."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from data_prep.common.errors import UserError
from data_prep.common.tensorflow_import import ask_for_warnings, logged_to
from electra.commands.options import Launch
from electra.config.hardware import Hardware
from electra.config.plan import Plan
from electra.config.schema import Config, Job
from electra.distributed.devices import gpu_at, gpu_of_each_worker
from electra.distributed.rank_info import Place, find_place
from electra.planning.micro_batch import fit_micro_batches, lanes_fill_cores
from electra.progress import announce
from electra.runs.folder import Run
from electra.runtime import startup

if TYPE_CHECKING:
    from electra.distributed.process_group import Team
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


def train(job: Job, prepare: Callable[[], Work], launch: Launch, started: float) -> None:
    """Only the chief calls `prepare`."""
    ask_for_warnings()
    if place := find_place():
        with logged_to(None) if place.rank else nullcontext():
            status = _work_in_job(place, job, prepare, launch, started)
    else:
        status = _lead(prepare(), launch, started, None)
    if status:
        raise SystemExit(status)


def _work_in_job(
    place: Place, job: Job, prepare: Callable[[], Work], launch: Launch, started: float
) -> int:
    """Take this process's part in a job that horovodrun, srun or their like started."""
    if launch.workers not in (None, place.size):
        raise UserError(
            f"--workers is {launch.workers}, but {place.launcher} started {place.size}. "
            "Leave --workers out."
        )
    startup.import_tensorflow()

    from electra.distributed.launch import joined_team

    def take_device() -> None:
        startup.use_gpu(gpu_at(place, startup.gpus_for(job, launch.devices)))

    with joined_team(place, launch.engine, take_device) as team:
        from electra.downstream.course import course_of
        from electra.training.follower import assign, follow

        if team.rank:
            follow(team, course_of)
            return 0
        # The others wait for their assignment while missing shards are built.
        status = _lead(prepare(), launch, started, team)
        assign(team, None)
        return status


def _lead(work: Work, launch: Launch, started: float, joined: "Team | None") -> int:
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
            nullcontext(joined) if joined else _own_team(config.job, launch) as team,
        ):
            from electra.training.follower import assign
            from electra.training.session import Session

            hardware = startup.hardware_for(config.job, team.size)
            over = f" with {team.engine}" if team.engine else ""
            announce(f"Training on {hardware}{over}, from {work.source} into {run.folder}")
            if run.has_plan:
                plan = run.plan()
            else:
                plan = work.plan(hardware)
                work.begin(run)
            micro_batches = fit_micro_batches(plan, config, hardware)
            startup.start_on(hardware, lanes_fill_cores(plan, hardware, micro_batches))
            status = Session(
                run,
                config,
                work.course(),
                hardware,
                team,
                started,
                launch.stop_after,
                launch.wandb_project,
            ).carry_out(plan)
            if not joined:
                assign(team, None)
            return status


def _own_team(job: Job, launch: Launch) -> AbstractContextManager["Team"]:
    usable = startup.gpus_for(job, launch.devices)
    gpus = gpu_of_each_worker(usable, launch.workers, len(launch.devices or ()) or job.gpus)
    startup.use_gpu(gpus[0])

    from electra.distributed.launch import started_team

    return started_team(gpus, launch.engine)
