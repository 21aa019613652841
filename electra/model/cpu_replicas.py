"""Parts of a micro-batch that a CPU's cores work on side by side.

One operation is too short to share out well: its threads spend a fifth of the time waiting for
each other. With a lane each, they always have work.
"""

LEAST_TOKENS = 512
"""In a lane. Fewer would make its products too small to run at full speed."""
MOST_GRADIENT_BYTES = 7e8
"""Over all lanes, since each has gradients of its own."""


def lane_count(cores: int, rows: int, seq_len: int, gradient_bytes: int) -> int:
    """The most equal parts that are worth making. A GPU has no `cores`, and one lane."""
    most = int(min(cores, rows * seq_len / LEAST_TOKENS, MOST_GRADIENT_BYTES / gradient_bytes))
    return next((count for count in range(most, 1, -1) if rows % count == 0), 1)
