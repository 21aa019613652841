"""The machines that a run can be planned for."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter

from data_prep.common.cores import usable_cores, usable_memory
from data_prep.common.errors import UserError
from electra.config import library
from electra.config.schema import Job

RUNTIME_BYTES = 1e9
"""What a process takes of the host's memory before it holds a model."""
CORE_TFLOPS = {"fp32": 0.08, "bf16": 0.3}
"""Round figures for one server core. They serve only until a step has been timed."""
DOUBLE_WIDTH_CORES = ({"avx512_bf16", "avx512_vp2intersect"}, {"amx_bf16"})
"""These flags mark Zen 5 and recent Xeons, which finish two 512-bit products in each cycle."""


@dataclass(frozen=True)
class Published:
    gpus: int
    precision: str
    speeds: dict[int, float]
    """Sequences a second, by length."""


@dataclass(frozen=True)
class Device:
    name: str
    memory_gb: float
    tflops: dict[str, float]
    """The peak in each precision that it has hardware for."""
    published: tuple[Published, ...] = ()
    cores: int = 0
    """Zero for a GPU."""
    peak_is_known: bool = True

    @property
    def is_cpu(self) -> bool:
        return self.cores > 0


@dataclass(frozen=True)
class Hardware:
    device: Device
    count: int
    precision: str
    """`fp32`, `tf32`, `bf16`, `fp16` or `fp8`."""
    xla: bool
    fused_attention: bool | None = None
    """The user's choice."""

    @classmethod
    def of(
        cls,
        device: Device,
        count: int,
        precision: str,
        xla: bool | None,
        fused_attention: bool | None = None,
    ) -> "Hardware":
        """`amp` becomes the fastest precision that the device has hardware for."""
        if precision == "amp":
            precision = next(each for each in ("bf16", "fp16", "fp32") if each in device.tflops)
        elif precision == "tf32" and "tf32" not in device.tflops:
            precision = "fp32"
        elif precision == "fp8" and "fp8" not in device.tflops and not device.is_cpu:
            raise UserError(
                f"{device.name} has no float8, which came with the L4, L40S, RTX 4090 and H100. "
                "Use --precision amp, or in a plan name one of those, as in --gpu h100."
            )
        xla = not device.is_cpu if xla is None else xla
        return cls(device, count, precision, xla, fused_attention)

    @classmethod
    def named_by(cls, job: Job) -> "Hardware":
        if job.machine == "cpu" and job.gpus > 1:
            raise UserError(f"This preset is for a CPU. Say which {job.gpus} GPUs with --gpu.")
        device = this_cpu() if job.machine == "cpu" else gpu(job.machine)
        return cls.of(device, job.gpus, job.precision, job.xla, job.fused_attention)

    @classmethod
    def expected_by(cls, job: Job) -> "Hardware":
        """As `named_by`, for a run. Whether that can have float8 depends on the card it finds."""
        return cls.named_by(replace(job, precision="amp") if job.precision == "fp8" else job)

    @property
    def is_native(self) -> bool:
        return self.precision in self.device.tflops

    @property
    def value_bytes(self) -> int:
        return 4 if self.precision.endswith("32") else 2

    @property
    def peak_flops(self) -> float:
        peaks = self.device.tflops
        return 1e12 * self.count * peaks.get(self.precision, peaks["fp32"])

    def __str__(self) -> str:
        is_alone = self.device.cores and self.count == 1
        devices = self.device.name if is_alone else f"{self.count} × {self.device.name}"
        return f"{devices} in {self.precision}"


def gpu(name: str) -> Device:
    return TypeAdapter(Device).validate_python(library.shipped("machine", name))


def this_cpu(workers: int = 1) -> Device:
    """The cores that this process may use, and its share of the memory."""
    cores = usable_cores()
    flags: set[str] = set()
    with suppress(OSError):
        flags = set(Path("/proc/cpuinfo").read_text().split())
    native = ["fp32", "bf16"] if flags & {"avx512_bf16", "amx_bf16"} else ["fp32"]
    width = 2 if any(marks <= flags for marks in DOUBLE_WIDTH_CORES) else 1
    return Device(
        name=f"this CPU ({cores} {'core' if cores == 1 else 'cores'})",
        # All of it rather than what is free, so that a resume picks the same micro-batch.
        memory_gb=usable_memory() / 1e9 / workers,
        tflops={precision: cores * width * CORE_TFLOPS[precision] for precision in native},
        cores=cores,
        peak_is_known=False,
    )
