"""The program that a chief starts for each of its followers."""

import signal
import sys

from data_prep.common.console import say
from data_prep.common.errors import UserError
from data_prep.common.tensorflow_import import logged_to
from electra.distributed.rank_info import RankInfo
from electra.runtime import startup


def main(rank: str, size: str, host: str, port: str, gpu: str) -> None:
    # Ctrl-C reaches the whole process group. Until training starts, it is the chief's to report.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    rank_info = RankInfo(int(rank), int(size), int(rank), "electra", (host, int(port)))
    startup.use_gpu(int(gpu) if gpu.isdecimal() else None)

    from electra.distributed.launch import joined_group, share_cores
    from electra.downstream.course import course_of
    from electra.training.follower import follow

    if not gpu.isdecimal():
        share_cores(rank_info)
    with joined_group(rank_info, None) as group:
        follow(group, course_of)


if __name__ == "__main__":
    try:
        with logged_to(None):
            main(*sys.argv[1:])
    except UserError as error:
        say(f"error: worker {sys.argv[1]}: {error}")
        sys.exit(1)
