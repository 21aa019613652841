"""From sources to a folder of shards, and which folder is the current one."""

from data_prep.build.current import current_shards
from data_prep.build.pipeline import build, ensure_shards, warn_if_stale

__all__ = ["build", "current_shards", "ensure_shards", "warn_if_stale"]
