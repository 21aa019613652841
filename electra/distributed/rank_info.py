"""A process's place in a job of several, as its launcher put it in the environment."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass

from data_prep.common.errors import UserError
from electra.runtime.devices import how_many

LOOPBACK = "127.0.0.1"
OWN_LAUNCHER = "electra"
DEFAULT_PORT = 29_500

# The variables for the rank, the number of processes, and the rank on this host. A launcher that
# runs inside another comes first.
_VARIABLES = {
    "horovodrun": ("HOROVOD_RANK", "HOROVOD_SIZE", "HOROVOD_LOCAL_RANK"),
    "mpirun": ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"),
    "WORLD_SIZE": ("RANK", "WORLD_SIZE", "LOCAL_RANK"),
    "srun": ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"),
}
_LOCAL_SIZES = {
    "horovodrun": "HOROVOD_LOCAL_SIZE",
    "mpirun": "OMPI_COMM_WORLD_LOCAL_SIZE",
    "WORLD_SIZE": "LOCAL_WORLD_SIZE",
}


@dataclass(frozen=True)
class RankInfo:
    rank: int
    size: int
    local_rank: int
    launcher: str
    chief: tuple[str, int] | None
    """Where rank 0 takes the rendezvous. None if the launcher leaves that to Horovod."""
    sees_only_its_gpu: bool = False
    gpu: int | None = None
    """Given to a worker that the chief started itself."""


def find_rank_info(environment: Mapping[str, str] = os.environ) -> RankInfo | None:
    """None for a process that was started alone."""
    for launcher, (rank, size, local_rank) in _VARIABLES.items():
        if rank in environment and size in environment:
            own, count, local = (_number(environment, name) for name in (rank, size, local_rank))
            if own >= count:
                raise UserError(f"{rank} is {own}, but must be under {size}, {count}.")
            chief = _chief(environment, launcher)
            is_bound = launcher == "srun" and _slurm_binds_gpus(environment)
            return RankInfo(own, count, local, launcher, chief, is_bound) if count > 1 else None
    return None


def _chief(environment: Mapping[str, str], launcher: str) -> tuple[str, int] | None:
    host, port = environment.get("MASTER_ADDR"), DEFAULT_PORT
    if launcher == "srun":
        nodes = environment.get("SLURM_STEP_NODELIST", "")
        host = host or (_first_host(nodes) if re.search(r"[\[,]", nodes) else LOOPBACK)
        # Two jobs may share a node.
        job, step = (_number(environment, f"SLURM_{name}_ID") for name in ("JOB", "STEP"))
        port = 20_000 + (16 * job + step) % 10_000
    if host and _are_all_on_one_host(environment, launcher):
        host = LOOPBACK
    return (host, _number(environment, "MASTER_PORT") or port) if host else None


def _are_all_on_one_host(environment: Mapping[str, str], launcher: str) -> bool:
    if launcher == "srun":
        return environment.get("SLURM_STEP_NUM_NODES") == "1"
    return environment.get(_LOCAL_SIZES[launcher]) == environment[_VARIABLES[launcher][1]]


def _slurm_binds_gpus(environment: Mapping[str, str]) -> bool:
    """As `--gpus-per-task` and `--gpu-bind` make it do. Its releases say so in different ways."""
    tres = (environment.get(f"SLURM_TRES_{name}", "") for name in ("PER_TASK", "BIND"))
    return any("gpu" in each for each in tres) or any(
        name in environment for name in ("SLURM_GPUS_PER_TASK", "SLURM_GPU_BIND")
    )


def _first_host(nodes: str) -> str:
    """`node07` of `node[07-09,12],login`."""
    return re.sub(r"\[(\d+)[^\]]*\]", r"\1", nodes).partition(",")[0]


def _number(environment: Mapping[str, str], name: str) -> int:
    value = environment.get(name, "0")
    if not value.isdecimal():
        raise UserError(f"The environment has {name}={value}. Make it a whole number, or unset it.")
    return int(value)


def gpu_at(rank_info: RankInfo, usable: list[int]) -> int | None:
    """For a process that another launcher started."""
    if not usable:
        return None
    if rank_info.sees_only_its_gpu and len(usable) == 1:
        return usable[0]
    if rank_info.local_rank >= len(usable):
        raise UserError(
            f"{rank_info.launcher} started at least {rank_info.local_rank + 1} workers on this "
            f"host, but {how_many(usable)}. Start one for each GPU."
        )
    return usable[rank_info.local_rank]
