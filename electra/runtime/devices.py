"""Which of this host's GPUs a run uses."""

import re
from collections.abc import Sequence

from data_prep.common.console import warn
from data_prep.common.cores import usable_memory
from data_prep.common.errors import UserError
from electra.config.hardware import RUNTIME_BYTES, Device


def parse_devices(text: str) -> tuple[int, ...]:
    words = [word.strip() for word in text.split(",")]
    if not all(word.isdecimal() for word in words) or len(set(map(int, words))) < len(words):
        raise UserError(f"--devices {text}: give different GPU numbers, as in --devices 0,2.")
    return tuple(map(int, words))


def usable_gpus(
    visible: Sequence[Device], devices: Sequence[int] | None, preferred: str | None = None
) -> list[int]:
    """`devices`, else all of one kind: the `preferred` model, as in `a100`, or the fastest."""
    if devices:
        if max(devices) >= len(visible):
            raise UserError(
                f"--devices names GPU {max(devices)}, but {how_many(visible)}, numbered from 0. "
                "Choose among those, or leave --devices out."
            )
        return list(devices)
    kinds: dict[str, list[int]] = {}
    for index, gpu in enumerate(visible):
        kinds.setdefault(gpu.name, []).append(index)
    if len(kinds) < 2:
        return list(range(len(visible)))

    def merit(name: str) -> tuple[bool, float]:
        is_preferred = preferred in re.findall(r"[a-z0-9]+", name.lower())
        return is_preferred, sum(max(visible[n].tflops.values()) for n in kinds[name])

    best = max(kinds, key=merit)
    found = ", ".join(f"{index}: {gpu.name}" for index, gpu in enumerate(visible))
    warn(f"the GPUs differ ({found}), so only the {best} is used. --devices chooses others.")
    return kinds[best]


def gpu_of_each_worker(usable: list[int], workers: int | None, wanted: int) -> list[int | None]:
    """None stands for the CPU. `wanted` is the preset's number, which gives way; `workers` not."""
    if not usable:
        if (workers or 1) > (most := max(1, int(usable_memory() / RUNTIME_BYTES))):
            raise UserError(
                f"--workers {workers} is too many for this host's memory, since each takes 1 GB or "
                f"more. Ask for at most {most}. One worker already uses every core."
            )
        return [None] * (workers or 1)
    if workers and workers > len(usable):
        raise UserError(
            f"--workers {workers} needs {workers} GPUs, but {how_many(usable)}. Ask for fewer."
        )
    return list(usable[: workers or wanted])


def how_many(gpus: Sequence[object]) -> str:
    return f"only {len(gpus)} can be used" if gpus else "TensorFlow sees no GPU"
