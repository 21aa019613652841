"""How many rows a device takes at once."""

import math
from collections.abc import Sequence

from data_prep.common.errors import UserError
from electra.config.hardware import Hardware
from electra.config.plan import PhasePlan, Plan
from electra.config.schema import Config
from electra.model.cpu_replicas import num_cpu_replicas
from electra.planning import costs

USABLE_MEMORY = 0.9
# A CPU gains nothing from larger micro-batches, and short ones keep the ETA and Ctrl-C prompt.
CPU_TOKENS_PER_CORE = 1_024
CPU_FLOPS_PER_CORE = 1.6e11
"""In 32 bits. Twice as many take as long in 16."""
GPU_TOKENS = 49_152
MOST_PADDING = 0.05
MOST_BATCH_TOKENS = 2**25
"""For one device. Its loader holds two whole batches, at some 40 bytes a token."""


def fit_micro_batch(plan: Plan, phase: PhasePlan, config: Config, hardware: Hardware) -> int:
    """The user's value where it fits in memory, else an even split of the device's rows."""
    rows = rows_per_device(phase, hardware)
    if rows * phase.seq_len > MOST_BATCH_TOKENS:
        raise UserError(
            f"A batch size of {phase.rows:,} at length {phase.seq_len} is past the limit of "
            f"{MOST_BATCH_TOKENS:,} tokens for each device. Lower the batch size."
        )
    fitting = rows_in_memory(plan, phase, hardware, config.job.recompute)
    if (wanted := users_micro_batch(phase, config)) and min(wanted, rows) <= fitting:
        return min(wanted, rows)

    if cores := hardware.device.cores:
        flops = CPU_FLOPS_PER_CORE * (4 / hardware.value_bytes if hardware.is_native else 1)
        by_time = flops / costs.flops_per_row(plan, phase.seq_len)
        rows_a_core = min(CPU_TOKENS_PER_CORE / phase.seq_len, by_time)
        useful = cores * (round(rows_a_core) or rows_a_core)
    else:
        # A preset's size is the one for its published batch, which it divides.
        published = config.phases[phase.number - 1].micro_batch
        useful = published if published and rows % published == 0 else GPU_TOKENS / phase.seq_len
    most = max(1, min(fitting, int(useful)))
    return _in_whole_replicas(plan, phase, hardware, most) or even_split(rows, most)


def replicas_fill_cores(plan: Plan, hardware: Hardware, micro_batches: Sequence[int]) -> bool:
    """Whether a lone worker has a replica for every core in every phase."""
    pairs = zip(plan.phases, micro_batches, strict=True)
    return hardware.count == 1 and all(_fills(plan, p, hardware, rows) for p, rows in pairs)


def fit_micro_batches(plan: Plan, config: Config, hardware: Hardware) -> tuple[int, ...]:
    return tuple(fit_micro_batch(plan, phase, config, hardware) for phase in plan.phases)


def _fills(plan: Plan, phase: PhasePlan, hardware: Hardware, rows: int) -> bool:
    cores, gradient_bytes = hardware.device.cores, hardware.value_bytes * costs.stored_weights(plan)
    return (
        not hardware.xla and num_cpu_replicas(cores, rows, phase.seq_len, gradient_bytes) == cores
    )


def _in_whole_replicas(plan: Plan, phase: PhasePlan, hardware: Hardware, most: int) -> int | None:
    """A multiple of the cores, where the padding that it takes costs less than replicas gain."""
    cores, rows = hardware.device.cores, rows_per_device(phase, hardware)
    if not 0 < cores <= most:
        return None
    size = cores * even_split(math.ceil(rows / cores), most // cores)
    is_cheap = size <= rows and -rows % size <= MOST_PADDING * rows
    return size if is_cheap and _fills(plan, phase, hardware, size) else None


def users_micro_batch(phase: PhasePlan, config: Config) -> int | None:
    is_set = f"phase{phase.number}.micro_batch" in config.asked
    return config.phases[phase.number - 1].micro_batch if is_set else None


def even_split(rows: int, most: int) -> int:
    """A size up to `most` that divides `rows`, or nearly does where no large one does."""
    divisors = (size for size in range(min(most, rows), most // 2, -1) if rows % size == 0)
    return next(divisors, math.ceil(rows / math.ceil(rows / most)))


def rows_per_device(phase: PhasePlan, hardware: Hardware) -> int:
    return math.ceil(phase.rows / hardware.count)


def memory_bytes(
    plan: Plan, phase: PhasePlan, hardware: Hardware, micro_batch: int, recompute: bool = False
) -> float:
    per_row = costs.bytes_per_row(plan, phase.seq_len, hardware, recompute)
    return costs.fixed_bytes(plan, hardware) + micro_batch * per_row


def rows_in_memory(plan: Plan, phase: PhasePlan, hardware: Hardware, recompute: bool) -> int:
    spare = USABLE_MEMORY * 1e9 * hardware.device.memory_gb - costs.fixed_bytes(plan, hardware)
    rows = int(spare // costs.bytes_per_row(plan, phase.seq_len, hardware, recompute))
    if rows < 1:
        needed = memory_bytes(plan, phase, hardware, 1, recompute)
        raise UserError(
            f"Even one sequence of length {phase.seq_len} needs about "
            f"{needed / 1e9:.1f} GB, and {hardware.device.name} "
            f"has {hardware.device.memory_gb:.1f} GB. Choose a smaller model or length."
        )
    return rows
