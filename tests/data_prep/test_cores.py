import os
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from data_prep.common.cores import all_cores, usable_cores, usable_memory
from electra.config.hardware import this_cpu

GB = 1 << 30
V1 = "/docker/x {}/cpu rw - cgroup cgroup rw,cpu,cpuacct", "/docker/x {}/m rw - cgroup c rw,memory"
V2 = ("/ {} rw shared:9 - cgroup2 cgroup2 rw",)
MACHINES = {
    "a pod": ("0::/", V2, {"cpu.max": "400000 100000", "memory.max": 8 * GB}, (4, 8, 4)),
    "Slurm": (
        "0::/slurm/job:1/task",
        V2,
        {
            **{"slurm/job:1/task/cpu.max": "max 100000", "slurm/job:1/task/memory.max": "max"},
            **{"slurm/job:1/memory.max": 3 * GB, "slurm/memory.max": 99 * GB},
            "slurm/cpu.max": "650000 100000",
        },
        (7, 3, 3),
    ),
    "Docker on v1": (
        "4:memory:/docker/x\n2:cpu,cpuacct:/docker/x\n0::/",
        V1,
        {
            **{"cpu/cpu.cfs_quota_us": 50000, "cpu/cpu.cfs_period_us": 100000},
            "m/memory.limit_in_bytes": 2 * GB,
        },
        (1, 2, 1),
    ),
    "v1 with no limit": (
        "4:memory:/docker/x\n2:cpu,cpuacct:/docker/x",
        V1,
        {
            **{"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000},
            "m/memory.limit_in_bytes": 9223372036854771712,
        },
        (64, 256, 64),
    ),
    "no cgroups": ("", (), {}, (64, 256, 64)),
}


@pytest.mark.parametrize("name", MACHINES)
def test_the_tightest_limit_sizes_the_workers_and_the_device(name, workdir, monkeypatch):
    groups, mounts, files, (cores, gigabytes, workers) = MACHINES[name]
    mountinfo = "\n".join(f"1 0 0:1 {mount.format(workdir)}" for mount in mounts)
    for path, content in {**files, "cgroup": groups, "mountinfo": mountinfo}.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(f"{content}\n" if content else "")
    monkeypatch.setattr("data_prep.common.cores.PROCESS", workdir)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    memory = SimpleNamespace(total=256 * GB, available=200 * GB)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    assert (usable_cores(), usable_memory(), all_cores()) == (cores, gigabytes * GB, workers)
    assert (this_cpu().cores, this_cpu().memory_gb) == (cores, gigabytes * GB / 1e9)


@pytest.mark.parametrize(
    ("flags", "width", "has_bfloat16"),
    [
        ("avx2", 1, False),
        ("avx512f avx512_vp2intersect", 1, False),
        ("avx512f avx512_bf16", 1, True),
        ("avx512f avx512_bf16 avx512_vp2intersect", 2, True),
        ("avx512f avx512_bf16 amx_bf16", 2, True),
    ],
    ids=["zen3", "tiger-lake", "zen4", "zen5", "sapphire-rapids"],
)
def test_a_cores_peak_follows_its_vector_units(flags, width, has_bfloat16, monkeypatch):
    about_cpu = SimpleNamespace(read_text=lambda: f"flags\t: fpu {flags}\n")
    monkeypatch.setattr("electra.config.hardware.Path", lambda _: about_cpu)
    cpu = this_cpu()
    assert cpu.tflops["fp32"] == pytest.approx(0.08 * width * cpu.cores)
    assert ("bf16" in cpu.tflops) == has_bfloat16
