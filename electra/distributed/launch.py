"""Making a process group: starting workers on this host, or joining a job that another launcher started.

Rank 0 is the chief. It alone reads the command line's settings, prints, and writes the run.
"""

import os
import re
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

import tensorflow as tf

from data_prep.common.errors import UserError
from data_prep.common.tensorflow_import import quiet_start_up, real_stderr
from electra.distributed.backends import choose_backend, connect
from electra.distributed.process_group import SINGLE_PROCESS, ProcessGroup
from electra.distributed.rank_info import LOOPBACK, RankInfo
from electra.distributed.rendezvous import (
    ClusterSpec,
    PeerWatchdog,
    host_rendezvous,
    join_rendezvous,
    listen,
    lost,
)
from electra.runtime import cuda

FOLLOWER = (sys.executable, "-P", "-m", "electra.worker")
LINK_ERRORS = re.compile("(?i)collective|horovod|gloo|nccl|grpc")
GRACE_SECONDS = 5.0
"""How long a worker holds back a failure that may only be the echo of another's."""


@contextmanager
def started_group(gpus: Sequence[int | None], backend: str | None) -> Iterator[ProcessGroup]:
    """This process as the chief, and a new follower for each further entry of `gpus`."""
    if len(gpus) == 1:
        yield SINGLE_PROCESS
        return
    rank_info = RankInfo(0, len(gpus), 0, "electra", (LOOPBACK, 0))
    backend = choose_backend(backend, rank_info)
    server = listen(LOOPBACK, 0)
    followers = [
        subprocess.Popen(
            [*FOLLOWER, *map(str, (rank, len(gpus), *server.getsockname(), gpu))],
            stdin=subprocess.DEVNULL,
            stderr=real_stderr(),
        )
        for rank, gpu in enumerate(gpus)
        if rank
    ]

    def check() -> None:
        if any(follower.poll() is not None for follower in followers):
            raise UserError("A worker ended as it started. Mend the cause above, or use fewer.")

    try:
        if gpus[0] is None:
            share_cores(rank_info)
        with _group(rank_info, *host_rendezvous(server, rank_info.size, backend, check)) as group:
            yield group
    finally:
        for follower in followers:
            with suppress(subprocess.TimeoutExpired):
                follower.wait(GRACE_SECONDS)
            follower.kill()
            follower.wait()


@contextmanager
def joined_group(
    rank_info: RankInfo, backend: str | None, take_device: Callable[[], None] = lambda: None
) -> Iterator[ProcessGroup]:
    """`take_device` runs after the rendezvous, so that its refusal ends the other workers too."""
    cluster: ClusterSpec | None = None
    watchdog = PeerWatchdog(rank_info.rank, {})
    if backend == "horovod" or not rank_info.chief:
        choose_backend(backend, rank_info)  # Every worker refuses, and none is left waiting.
    if rank_info.chief and rank_info.rank:
        cluster, watchdog = join_rendezvous(rank_info, rank_info.chief)
    elif rank_info.chief:
        cluster, watchdog = host_rendezvous(
            listen(*rank_info.chief), rank_info.size, choose_backend(backend, rank_info)
        )
    with _group(rank_info, cluster, watchdog, take_device) as group:
        yield group


def share_cores(rank_info: RankInfo) -> None:
    """Keep this process to its part of the cores, since TensorFlow takes all that it may."""
    if hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        first, end = (
            len(cores) * n // rank_info.size for n in (rank_info.rank, rank_info.rank + 1)
        )
        os.sched_setaffinity(0, cores[first:end] or [cores[first]])


@contextmanager
def _group(
    rank_info: RankInfo,
    cluster: ClusterSpec | None,
    watchdog: PeerWatchdog,
    take_device: Callable[[], None] = lambda: None,
) -> Iterator[ProcessGroup]:
    """A failure inside ends the process, and through `watchdog` all the others."""
    who = f"worker {rank_info.rank}: " if rank_info.rank else ""
    try:
        take_device()
        with quiet_start_up():
            group = connect(rank_info, cluster)
        yield group
    except (UserError, OSError) as error:
        time.sleep(GRACE_SECONDS if rank_info.rank else 0)
        watchdog.fail(f"error: {who}{error}")
    except tf.errors.ResourceExhaustedError:
        watchdog.fail(
            f"error: {who}the device ran out of memory. Run the same command with a lower "
            "--set micro_batch, which resumes."
        )
    except tf.errors.OpError as error:
        time.sleep(GRACE_SECONDS)
        if tf.config.get_visible_devices("GPU") and not LINK_ERRORS.search(error.message):
            watchdog.fail(f"error: {who}{cuda.explain(error)}")
        watchdog.fail(
            f"{lost('The link to the other workers')} The cause: {cuda.first_line(error)}"
        )
    except KeyboardInterrupt:
        watchdog.fail(None if rank_info.rank else "Interrupted.", 128 + signal.SIGINT)
    except Exception:
        watchdog.fail(f"{who}{traceback.format_exc()}")
    watchdog.close()
