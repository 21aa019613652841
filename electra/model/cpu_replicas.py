"""Data parallelism within a CPU: each replica of the model takes a part of the micro-batch.

One operation is too short to share out well: its threads spend a fifth of the time waiting for
each other. With a replica each, they always have work.
"""

LEAST_TOKENS = 512
"""In a replica. Fewer would make its products too small to run at full speed."""
MOST_GRADIENT_BYTES = 7e8
"""Over all replicas, since each has gradients of its own."""


def num_cpu_replicas(cores: int, rows: int, seq_len: int, gradient_bytes: int) -> int:
    """The most equal parts that are worth making. A GPU has no `cores`, and one replica."""
    most = int(min(cores, rows * seq_len / LEAST_TOKENS, MOST_GRADIENT_BYTES / gradient_bytes))
    return next((count for count in range(most, 1, -1) if rows % count == 0), 1)
