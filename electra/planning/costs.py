"""What a model costs in arithmetic, memory and disk."""

import math

from electra.config.hardware import RUNTIME_BYTES, Hardware
from electra.config.plan import Plan
from electra.config.schema import Model
from electra.model import layout
from electra.tasks.registry import task_of

# Float32 weights, two moments, gradients and their sums, and a 16-bit copy.
BYTES_PER_WEIGHT = 22
CHECKPOINT_BYTES_PER_WEIGHT = 12
CHECKPOINTS_KEPT = 3
# Kept for the backward pass, per layer and token, in multiples of the width.
SAVED_STATES = 16
MEMORY_MARGIN, XLA_MEMORY_MARGIN = 1.5, 1.2


def stored_weights(plan: Plan) -> int:
    return sum(map(math.prod, task_of(plan).weight_shapes().values()))


def encoder_weights(model: Model) -> int:
    """The weights of the matrices in the discriminator's layers."""
    return _layer_weights(model.layers, model.hidden_size)


def flops_per_row(plan: Plan, seq_len: int) -> float:
    """Forward and backward: six for each use of a weight in a product, plus attention."""
    per_token = 0.0
    for network in task_of(plan).networks().values():
        per_token += 6 * _layer_weights(network.layers, network.width)
        per_token += 12 * network.layers * network.width * seq_len
        if network.embedding_size != network.width:
            per_token += 6 * network.embedding_size * network.width
    return seq_len * per_token + task_of(plan).head_flops(seq_len)


def fuses_attention(plan: Plan, hardware: Hardware) -> bool:
    """Whether a run would try cuDNN's attention. bfloat16 came with Ampere, as that did."""
    device, networks = hardware.device, task_of(plan).networks().values()
    head_sizes = {network.width // network.heads for network in networks}
    return (
        hardware.fused_attention is not False
        and hardware.xla
        and hardware.value_bytes == 2
        and ("bf16" in device.tflops and not device.is_cpu)
        and task_of(plan).has_one_text_a_row
        and not plan.recipe_settings.dropout
        and all(size % 8 == 0 and size <= 128 for size in head_sizes)
    )


def fixed_bytes(plan: Plan, hardware: Hardware) -> float:
    if hardware.device.is_cpu:
        return RUNTIME_BYTES + BYTES_PER_WEIGHT * stored_weights(plan)
    return BYTES_PER_WEIGHT * stored_weights(plan)


def bytes_per_row(plan: Plan, seq_len: int, hardware: Hardware, recompute: bool = False) -> float:
    """The activations that each row of a micro-batch adds."""
    is_fused, dropout = fuses_attention(plan, hardware), bool(plan.recipe_settings.dropout)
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
