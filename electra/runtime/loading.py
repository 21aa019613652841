"""The one place where TensorFlow is configured and imported.

That takes seconds, and most commands have no use for it. So modules take `tf` from here, which
loads TensorFlow when a name in it is first used, and they use none while they are being imported.
"""

import gc
import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from data_prep.common.tensorflow_import import quiet_start_up
from electra.runtime import cuda
from electra.runtime.compile_cache import cache_flags
from electra.runtime.cuda import is_older_than

NEWEST_TENSORFLOW = (2, 22)
"""In 2.17, casts to float8 round nothing, and XLA has fewer flags. 2.18 to 2.21 are untested."""
GPU_FLAGS = (
    # Triton's products gain little over cuBLAS's at these shapes, and take minutes to tune.
    "--xla_gpu_enable_triton_gemm=false",
    # cuBLAS's own choice of kernel, as in PyTorch. Tuning it adds half to the compiling.
    "--xla_gpu_autotune_level=0",
    # Merged, the three products before fused attention would have to be copied apart again.
    "--xla_gpu_dot_merger_threshold_mb=0",
)


class LazyModule:
    """Stands for TensorFlow, or for a module inside it."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_") and attribute != "__version__":
            raise AttributeError(attribute)
        if "tensorflow" not in sys.modules:
            import_tensorflow()
        return getattr(importlib.import_module(self._name), attribute)


if TYPE_CHECKING:
    import tensorflow as tf
else:
    tf = LazyModule("tensorflow")


def import_tensorflow() -> None:
    # By default TensorFlow leaves oneDNN off without AVX-512, though it is much faster there too.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    if "tensorflow" not in sys.modules:
        gc.set_threshold(100_000)  # Importing and tracing make millions of objects that stay.
        # Allowed this, XLA skips the casts to 16 bits, and a GPU stores and moves float32 states.
        _add_flags("XLA_FLAGS", "--xla_allow_excess_precision=false")
        if not is_older_than(NEWEST_TENSORFLOW):
            # A CPU's programs are small, and splitting them up only slows their compilation.
            _add_flags("XLA_FLAGS", "--xla_cpu_parallel_codegen_split_count=1")
        if cuda.driver():
            _prepare_for_gpus()
        _add_flags("TF_XLA_FLAGS", cache_flags())
    with quiet_start_up(), _keras_left_for_later():
        importlib.import_module("tensorflow")
        tf.get_logger().setLevel("ERROR")
        tf.config.list_physical_devices()


def _prepare_for_gpus() -> None:
    # CUDA's own order is the fastest first, and users know nvidia-smi's.
    os.environ.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    if toolkit := cuda.toolkit():
        _add_flags("XLA_FLAGS", f'--xla_gpu_cuda_data_dir="{toolkit}"')
    if not is_older_than((2, 20)):
        _add_flags("XLA_FLAGS", " ".join(GPU_FLAGS))
    cuda.load_nvrtc()


@contextmanager
def _keras_left_for_later() -> Iterator[None]:
    """TensorFlow tries to import this, which takes a second. `tf.keras` still loads on use."""
    optimizers = "keras.src.optimizers"
    sys.modules.setdefault(optimizers, None)  # type: ignore[arg-type]
    try:
        yield
    finally:
        if sys.modules[optimizers] is None:
            del sys.modules[optimizers]


def _add_flags(variable: str, flags: str) -> None:
    """The user's own come last, and so win. A value that is not flags names a file of them."""
    own = os.environ.get(variable, "").strip()
    if flags not in own and (not own or own.startswith("--")):
        os.environ[variable] = f"{flags} {own}".strip()
