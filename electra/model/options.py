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
    """Use cuDNN's attention. It has no dropout, and takes one text in a row."""
    on_gpu: bool = False
    """Choose, among equal formulas, those that suit XLA's whole program on a GPU."""

    @property
    def chunk_logits(self) -> int:
        """About this many of the vocabulary's logits exist at a time."""
        return GPU_CHUNK_LOGITS if self.on_gpu else CPU_CHUNK_LOGITS


PLAIN = EncoderOptions()
