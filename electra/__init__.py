"""ELECTRA pretraining in TensorFlow 2, on a budget taken from the shards.

The names in `__all__` are the Python API. The package's modules are private.
"""

import importlib
from typing import TYPE_CHECKING

__all__ = [
    "Phase",
    "Plan",
    "Predictor",
    "Run",
    "Shards",
    "Source",
    "UserError",
    "build",
    "load",
    "plan",
    "pretrain",
    "subset",
    "token_log_probs",
]

if TYPE_CHECKING:
    from data_prep.common.errors import UserError
    from electra.api import (
        Phase,
        Plan,
        Run,
        Shards,
        Source,
        build,
        load,
        plan,
        pretrain,
        subset,
        token_log_probs,
    )
    from electra.downstream.predictor import Predictor
else:
    # Every module of the package runs this file first, and none should pay for the API.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'electra' has no attribute {name!r}")
        return getattr(importlib.import_module("electra.api"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
