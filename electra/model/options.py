"""Ways to run the layers that save memory or time, whatever task they serve."""

from typing import NamedTuple

# A CPU gains from its caches. A GPU gains from one chunk, whose logits are not computed twice.
CPU_CHUNK_LOGITS, GPU_CHUNK_LOGITS = 2**24, 2**29


class EncoderOptions(NamedTuple):
    activation_checkpointing: bool = False
    """With activation checkpointing, only each layer's input is kept for the backward pass."""
    float8: bool = False
    """Round the operands of the layers' dense products to float8."""
    fused_attention: bool = False
    """Use cuDNN's attention, without its dropout, which does not follow the seed and the step."""
    on_gpu: bool = False
    """Choose, among equal formulas, those that suit XLA's whole program on a GPU."""

    @property
    def chunk_logits(self) -> int:
        """About this many of the vocabulary's logits exist at a time."""
        return GPU_CHUNK_LOGITS if self.on_gpu else CPU_CHUNK_LOGITS


PLAIN = EncoderOptions()


LEAST_TOKENS = 512
"""A replica with fewer tokens would have products too small to run at full speed."""
MOST_GRADIENT_BYTES = 7e8
"""The limit is for all replicas together, since each has gradients of its own."""


def num_cpu_replicas(cores: int, rows: int, seq_len: int, gradient_bytes: int) -> int:
    """How many copies of the model share a micro-batch. A GPU has no `cores`, and one copy.

    One operation is too short to share among threads, which then spend a fifth of the time
    waiting for each other. With a replica each, they always have work.
    """
    most = int(min(cores, rows * seq_len / LEAST_TOKENS, MOST_GRADIENT_BYTES / gradient_bytes))
    return next((count for count in range(most, 1, -1) if rows % count == 0), 1)
