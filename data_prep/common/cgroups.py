"""The limits that Docker, Kubernetes, Slurm and systemd put on a process, in cgroup v1 or v2."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

PROCESS = Path("/proc/self")


def cpu_limits() -> list[float]:
    """Each quota that applies to this process, in cores."""
    return [*_limits("cpu", _cpu_v1), *_limits("cpu", _cpu_v2)]


def memory_limits() -> list[float]:
    """Each limit that applies to this process, in bytes."""
    return [
        *_limits("memory", lambda group: int((group / "memory.limit_in_bytes").read_text())),
        *_limits("memory", lambda group: int((group / "memory.max").read_text())),
    ]


def _cpu_v1(group: Path) -> float:
    quota, period = ((group / f"cpu.cfs_{name}_us").read_text() for name in ("quota", "period"))
    return int(quota) / int(period)


def _cpu_v2(group: Path) -> float:
    quota, period = (group / "cpu.max").read_text().split()
    return int(quota) / int(period)


def _limits(controller: str, read: Callable[[Path], float]) -> Iterator[float]:
    """Where a group has no limit, its file is missing, or holds `max` or -1."""
    for group in _groups(controller):
        with suppress(OSError, ValueError):
            if (limit := read(group)) > 0:
                yield limit


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's group and of those around it, whose limits also bind."""
    try:
        memberships, mounts = (
            (PROCESS / name).read_text(errors="surrogateescape").splitlines()
            for name in ("cgroup", "mountinfo")
        )
    except OSError:
        return  # Not Linux.
    # v2 has one hierarchy, which names no controller.
    paths = {
        name: Path(path)
        for _, names, path in (line.split(":", 2) for line in memberships)
        for name in names.split(",")
    }
    for line in mounts:
        _, _, _, root, mount_point, *_, kind, _, options = line.split(" ")
        is_v1 = kind == "cgroup" and controller in options.split(",")
        if (is_v1 or kind == "cgroup2") and (path := paths.get(controller if is_v1 else "")):
            # A container may see only its own part of the hierarchy.
            inner = path.relative_to(root) if path.is_relative_to(root) else Path()
            yield from (mount_point / each for each in (inner, *inner.parents))
