"""Ways to run the layers that save memory or time, whatever objective they serve."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

# A CPU gains from its caches. A GPU gains from one chunk, whose logits are not computed twice.
CPU_CHUNK_LOGITS, GPU_CHUNK_LOGITS = 2**24, 2**29


class EncoderOptions(NamedTuple):
    activation_checkpointing: bool = False
    """Activation checkpointing: keep only each layer's input, and recompute the rest going backward."""
    float8: bool = False
    """Round the operands of the layers' dense products to float8."""
    fused_attention: bool = False
    """Use cuDNN's attention. It has no dropout, and takes one text in a row."""
    on_gpu: bool = False
    """Choose, among equal formulas, those that suit a GPU."""

    @property
    def chunk_logits(self) -> int:
        """About this many of the vocabulary's logits exist at a time."""
        return GPU_CHUNK_LOGITS if self.on_gpu else CPU_CHUNK_LOGITS

    @contextmanager
    def applied(self) -> Iterator[None]:
        """To every encoder that is called in the block."""
        token = IN_FORCE.set(self)
        try:
            yield
        finally:
            IN_FORCE.reset(token)


PLAIN = EncoderOptions()
IN_FORCE = ContextVar("tactics", default=PLAIN)
