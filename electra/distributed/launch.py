"""Making a team: starting followers on this host, or joining a job that another launcher started.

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
from electra.distributed.backends import choose_engine, connect
from electra.distributed.process_group import ALONE, Team
from electra.distributed.rank_info import LOOPBACK, Place
from electra.distributed.rendezvous import Lines, Roll, answer_the_roll, call_the_roll, listen, lost
from electra.runtime import cuda

FOLLOWER = (sys.executable, "-P", "-m", "electra.worker")
LINK_ERRORS = re.compile("(?i)collective|horovod|gloo|nccl|grpc")
GRACE_SECONDS = 5.0
"""How long a worker holds back a failure that may only be the echo of another's."""


@contextmanager
def started_team(gpus: Sequence[int | None], engine: str | None) -> Iterator[Team]:
    """This process as the chief, and a new follower for each further entry of `gpus`."""
    if len(gpus) == 1:
        yield ALONE
        return
    place = Place(0, len(gpus), 0, "electra", (LOOPBACK, 0))
    engine = choose_engine(engine, place)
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
            share_cores(place)
        with _team(place, *call_the_roll(server, place.size, engine, check)) as team:
            yield team
    finally:
        for follower in followers:
            with suppress(subprocess.TimeoutExpired):
                follower.wait(GRACE_SECONDS)
            follower.kill()
            follower.wait()


@contextmanager
def joined_team(
    place: Place, engine: str | None, take_device: Callable[[], None] = lambda: None
) -> Iterator[Team]:
    """`take_device` runs after the roll call, so that its refusal ends the other workers too."""
    roll: Roll | None = None
    lines = Lines(place.rank, {})
    if engine == "horovod" or not place.chief:
        choose_engine(engine, place)  # Every worker refuses, and none is left waiting.
    if place.chief and place.rank:
        roll, lines = answer_the_roll(place, place.chief)
    elif place.chief:
        roll, lines = call_the_roll(listen(*place.chief), place.size, choose_engine(engine, place))
    with _team(place, roll, lines, take_device) as team:
        yield team


def share_cores(place: Place) -> None:
    """Keep this process to its part of the cores, since TensorFlow takes all that it may."""
    if hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        first, end = (len(cores) * n // place.size for n in (place.rank, place.rank + 1))
        os.sched_setaffinity(0, cores[first:end] or [cores[first]])


@contextmanager
def _team(
    place: Place, roll: Roll | None, lines: Lines, take_device: Callable[[], None] = lambda: None
) -> Iterator[Team]:
    """A failure inside ends the process, and through `lines` all the others."""
    who = f"worker {place.rank}: " if place.rank else ""
    try:
        take_device()
        with quiet_start_up():
            team = connect(place, roll)
        yield team
    except (UserError, OSError) as error:
        time.sleep(GRACE_SECONDS if place.rank else 0)
        lines.fail(f"error: {who}{error}")
    except tf.errors.ResourceExhaustedError:
        lines.fail(
            f"error: {who}the device ran out of memory. Run the same command with a lower "
            "--set micro_batch, which resumes."
        )
    except tf.errors.OpError as error:
        time.sleep(GRACE_SECONDS)
        if tf.config.get_visible_devices("GPU") and not LINK_ERRORS.search(error.message):
            lines.fail(f"error: {who}{cuda.explain(error)}")
        lines.fail(f"{lost('The link to the other workers')} The cause: {cuda.first_line(error)}")
    except KeyboardInterrupt:
        lines.fail(None if place.rank else "Interrupted.", 128 + signal.SIGINT)
    except Exception:
        lines.fail(f"{who}{traceback.format_exc()}")
    lines.close()
