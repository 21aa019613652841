"""What a model costs in arithmetic, memory and disk, and the micro-batch that therefore fits."""

import math
from collections.abc import Sequence

from data_prep.common.errors import UserError
from electra.config.hardware import RUNTIME_BYTES, Hardware
from electra.config.plan import PhasePlan, Plan
from electra.config.schema import Config, Model
from electra.model import layout
from electra.model.options import num_cpu_replicas
from electra.planning.tasks import task_of

# A weight has a float32 value, two moments, a gradient, a sum of gradients and a 16-bit copy.
BYTES_PER_WEIGHT = 22
CHECKPOINT_BYTES_PER_WEIGHT = 12
CHECKPOINTS_KEPT = 3
# For the backward pass, each layer keeps this many times the width for each token.
SAVED_STATES = 16
MEMORY_MARGIN, XLA_MEMORY_MARGIN = 1.5, 1.2


class DoesNotFit(UserError):
    """The model is too large for the device's memory."""


def stored_weights(plan: Plan) -> int:
    return sum(map(math.prod, task_of(plan).weight_shapes().values()))


def encoder_weights(model: Model) -> int:
    """Count the weights of the matrices in the discriminator's layers."""
    return _layer_weights(model.layers, model.hidden_size)


def flops_per_row(plan: Plan, seq_len: int) -> float:
    """Count a sequence's FLOPs in training: six for each use of a weight, plus attention's."""
    per_token = 0.0
    for network in task_of(plan).networks().values():
        per_token += 6 * _layer_weights(network.layers, network.width)
        per_token += 12 * network.layers * network.width * seq_len
        if network.embedding_size != network.width:
            per_token += 6 * network.embedding_size * network.width
    return seq_len * per_token + task_of(plan).head_flops(seq_len)


def fuses_attention(plan: Plan, hardware: Hardware) -> bool:
    """Whether a run would try cuDNN's attention, which needs a card as new as bfloat16 does."""
    device, networks = hardware.device, task_of(plan).networks().values()
    head_sizes = {network.width // network.heads for network in networks}
    return (
        hardware.fused_attention is not False
        and hardware.xla
        and hardware.value_bytes == 2
        and ("bf16" in device.tflops and not device.is_cpu)
        and task_of(plan).may_fuse_attention
        and not plan.recipe_settings.dropouts.attention
        and all(size % 8 == 0 and size <= 128 for size in head_sizes)
    )


def fixed_bytes(plan: Plan, hardware: Hardware) -> float:
    if hardware.device.is_cpu:
        return RUNTIME_BYTES + BYTES_PER_WEIGHT * stored_weights(plan)
    return BYTES_PER_WEIGHT * stored_weights(plan)


def bytes_per_row(plan: Plan, seq_len: int, hardware: Hardware, recompute: bool = False) -> float:
    """Return the activations that each sequence of a micro-batch adds."""
    is_fused, dropout = fuses_attention(plan, hardware), plan.recipe_settings.dropouts.attention
    # A score's softmax is kept for the backward pass, and so is its copy after dropout.
    scores_kept = 0 if is_fused else 2 if dropout or not hardware.xla else 1
    states = []
    for network in task_of(plan).networks().values():
        layer = SAVED_STATES * network.width + scores_kept * network.heads * seq_len
        # Recomputing keeps each layer's input, and one layer's states and their gradients.
        again = network.layers * network.width + 2 * layer
        per_token = min(again, network.layers * layer) if recompute else network.layers * layer
        states.append(seq_len * per_token * hardware.value_bytes)
    logits = task_of(plan).vocabulary_logits(seq_len)
    if hardware.device.is_cpu or not hardware.xla:
        return MEMORY_MARGIN * (sum(states) + logits * (2 * hardware.value_bytes + 4))
    # XLA finishes the generator's backward pass before it starts on the discriminator.
    generator = states[0] + 2 * logits * hardware.value_bytes
    return XLA_MEMORY_MARGIN * max(generator, states[-1])


def _layer_weights(layers: int, width: int) -> int:
    return layers * (4 + 2 * layout.FEED_FORWARD_RATIO) * width**2


USABLE_MEMORY = 0.9
# A CPU gains nothing from larger micro-batches, and short ones keep the ETA and Ctrl-C prompt.
CPU_TOKENS_PER_CORE = 1_024
CPU_FLOPS_PER_CORE = 1.6e11
"""A core's micro-batch has at most so many FLOPs in 32 bits, and twice as many in 16."""
GPU_TOKENS = 49_152
MOST_PADDING = 0.05
MOST_BATCH_TOKENS = 2**25
"""This limit is for one device, whose loader holds two whole batches, at some 40 bytes a token."""


def fit_micro_batch(plan: Plan, phase: PhasePlan, config: Config, hardware: Hardware) -> int:
    """Take the user's value if it fits in memory, or else split the device's batch evenly."""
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
        by_time = flops / flops_per_row(plan, phase.seq_len)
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
    cores, gradient_bytes = hardware.device.cores, hardware.value_bytes * stored_weights(plan)
    return (
        not hardware.xla and num_cpu_replicas(cores, rows, phase.seq_len, gradient_bytes) == cores
    )


def _in_whole_replicas(plan: Plan, phase: PhasePlan, hardware: Hardware, most: int) -> int | None:
    """Find a micro-batch that the cores share evenly, unless it needs too much padding."""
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
    """Find a size up to `most` that divides `rows`, or nearly does where no large one does."""
    divisors = (size for size in range(min(most, rows), most // 2, -1) if rows % size == 0)
    return next(divisors, math.ceil(rows / math.ceil(rows / most)))


def rows_per_device(phase: PhasePlan, hardware: Hardware) -> int:
    return math.ceil(phase.rows / hardware.count)


def memory_bytes(
    plan: Plan, phase: PhasePlan, hardware: Hardware, micro_batch: int, recompute: bool = False
) -> float:
    per_row = bytes_per_row(plan, phase.seq_len, hardware, recompute)
    return fixed_bytes(plan, hardware) + micro_batch * per_row


def rows_in_memory(plan: Plan, phase: PhasePlan, hardware: Hardware, recompute: bool) -> int:
    spare = USABLE_MEMORY * 1e9 * hardware.device.memory_gb - fixed_bytes(plan, hardware)
    rows = int(spare // bytes_per_row(plan, phase.seq_len, hardware, recompute))
    if rows < 1:
        needed = memory_bytes(plan, phase, hardware, 1, recompute)
        raise DoesNotFit(
            f"Even one sequence of length {phase.seq_len} needs about "
            f"{needed / 1e9:.1f} GB, and {hardware.device.name} "
            f"has {hardware.device.memory_gb:.1f} GB. Choose a smaller model or length."
        )
    return rows
