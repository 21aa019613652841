"""How the workers find each other, and how they notice that one has gone.

Each follower holds one connection to the chief. It carries the addresses at the start, and stays
open and silent after that, so that its closing tells of a death whatever the backend is doing.
"""

import json
import os
import selectors
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address
from typing import NoReturn

import psutil

from data_prep.common.console import warn
from data_prep.common.errors import UserError
from data_prep.common.tensorflow_import import expect_exit, real_stderr
from electra.distributed.rank_info import LOOPBACK, OWN_LAUNCHER, RankInfo

PATIENCE_SECONDS = 600
LONGEST_LINE = 2**20
# A host that vanishes closes nothing. These give up on it after 10 + 4 × 5 seconds.
_KEEP_ALIVE = {"TCP_KEEPIDLE": 10, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 4}
INTERRUPTED = "Interrupted."
_DONE, _FAILED = b"d", b"f"


@dataclass(frozen=True)
class ClusterSpec:
    backend: str
    addresses: list[tuple[str, int]]
    """For each rank, its host and a port that is free there."""


Sockets = dict[int, socket.socket]
"""The open connections, by the rank at their other end."""
OnFailure = Callable[[UserError], None]


def print_failure(error: UserError) -> None:
    """Past `sys.stderr`, which on ranks other than 0 leads nowhere."""
    line = INTERRUPTED if str(error) == INTERRUPTED else f"error: {error}"
    os.write(real_stderr(), f"{line}\n".encode(errors="backslashreplace"))


class PeerWatchdog:
    def __init__(self, rank_info: RankInfo, sockets: Sockets, on_failure: OnFailure) -> None:
        self._rank, self._sockets, self._on_failure = rank_info.rank, sockets, on_failure
        self._reports_to_chief = bool(rank_info.rank) and rank_info.launcher == OWN_LAUNCHER
        self._leaving = threading.Lock()
        for line in sockets.values():
            line.settimeout(None)
            line.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for name, value in _KEEP_ALIVE.items():
                if hasattr(socket, name):
                    line.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
        if sockets:
            threading.Thread(target=self._watch, name="rendezvous", daemon=True).start()

    def close(self) -> None:
        self._tell(_DONE)

    def fail(self, message: str | None, status: int = 1, chief_is_lost: bool = False) -> NoReturn:
        """End every worker with one message. An orderly exit could wait on the dead for ever."""
        with self._leaving:
            if message and self._reports_to_chief and not chief_is_lost:
                self._tell(_FAILED + f"{json.dumps(message)}\n".encode())
            else:
                if message:
                    self._on_failure(UserError(message))
                self._tell(_FAILED + b"null\n")
            expect_exit()
            os._exit(status)

    def _tell(self, word: bytes) -> None:
        for line in self._sockets.values():
            with suppress(OSError):
                line.sendall(word)

    def _watch(self) -> None:
        selector = selectors.DefaultSelector()
        for rank, line in self._sockets.items():
            selector.register(line, selectors.EVENT_READ, rank)
        while selector.get_map():
            for ready, _ in selector.select():
                line, word, message = self._sockets[ready.data], b"", None
                with suppress(OSError, ValueError):
                    if (word := line.recv(1)) == _FAILED:
                        message = json.loads(_read_line(line))
                if word == _FAILED:
                    self.fail(message)
                if word != _DONE:
                    # Every follower sees the chief go, and one of them says so.
                    news = lost(f"Worker {ready.data}") if self._rank <= 1 else None
                    self.fail(news, chief_is_lost=True)
                selector.unregister(line)


def lost(who: str) -> str:
    return f"{who} was lost. The same command resumes from the last checkpoint."


def listen(host: str, port: int) -> socket.socket:
    """On the interface that `host` names."""
    if not (address := _own_address(host)):
        warn(
            f"{host} names no interface here that other hosts can reach, so the workers meet on "
            "all interfaces. To use only one, set MASTER_ADDR to its IP address."
        )
    try:
        return socket.create_server((address, port), backlog=1024)
    except OSError as error:
        raise UserError(
            f"The workers cannot meet on port {port} ({error.strerror}). Set another MASTER_PORT."
        ) from None


def _own_address(host: str) -> str:
    """Empty if there is none, as behind a proxy, or where /etc/hosts maps the name to loopback."""
    try:
        address = socket.gethostbyname(host)
    except OSError:
        return ""
    if _is_loopback(address):
        return address if host in (address, "localhost") else ""
    own = (each.address for interface in psutil.net_if_addrs().values() for each in interface)
    return address if address in own else ""


def host_rendezvous(
    server: socket.socket, size: int, backend: str, check: Callable[[], None] = lambda: None
) -> tuple[ClusterSpec, Sockets]:
    """The chief's part. `check` may raise while it waits."""
    sockets: Sockets = {}
    ports = {0: _free_port()}
    deadline = time.monotonic() + PATIENCE_SECONDS
    server.settimeout(0.2)
    with server:
        while len(ports) < size:
            check()
            if time.monotonic() > deadline:
                raise UserError(
                    f"Only {len(ports)} of {size} workers came in {PATIENCE_SECONDS} seconds. "
                    "Check that all were started, and can reach MASTER_ADDR and MASTER_PORT."
                )
            # Whatever is not a worker of this job is hung up on.
            with suppress(OSError, TypeError, ValueError):
                line, _ = server.accept()
                line.settimeout(5)
                rank, their_size, port = json.loads(_read_line(line))
                if their_size == size and rank in range(1, size):
                    sockets[rank], ports[rank] = line, port

    own = min((line.getsockname()[0] for line in sockets.values()), key=_is_loopback)
    hosts = [own, *(sockets[rank].getpeername()[0] for rank in range(1, size))]
    addresses = [(own if _is_loopback(host) else host, ports[n]) for n, host in enumerate(hosts)]
    for line in sockets.values():
        line.sendall(f"{json.dumps([backend, addresses])}\n".encode())
    return ClusterSpec(backend, addresses), sockets


def join_rendezvous(rank_info: RankInfo, chief: tuple[str, int]) -> tuple[ClusterSpec, Sockets]:
    # A chief listens before it starts followers of its own, so those need not try twice.
    deadline = time.monotonic() + (0 if rank_info.launcher == OWN_LAUNCHER else PATIENCE_SECONDS)
    while True:
        try:
            line = socket.create_connection(chief, PATIENCE_SECONDS)
            line.sendall(f"{json.dumps([rank_info.rank, rank_info.size, _free_port()])}\n".encode())
            backend, addresses = json.loads(_read_line(line))
            return ClusterSpec(backend, [tuple(each) for each in addresses]), {0: line}
        except (OSError, ValueError) as error:
            if not isinstance(error, OSError) or time.monotonic() > deadline:
                raise UserError(
                    f"Worker 0 did not answer at {chief[0]}:{chief[1]}. Check that it is running, "
                    "with the same number of workers, MASTER_ADDR and MASTER_PORT."
                ) from None
            time.sleep(0.5)


def _read_line(line: socket.socket) -> bytes:
    """Unbuffered, so that what follows the line is left for the watcher."""
    with line.makefile("rb", buffering=0) as file:
        return file.readline(LONGEST_LINE)


def _free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return probe.getsockname()[1]


def _is_loopback(host: str) -> bool:
    return ip_address(host).is_loopback
