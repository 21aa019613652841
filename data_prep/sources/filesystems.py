"""Files behind `hf://`, `s3://`, `gs://` and fsspec's other protocols."""

import glob
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from data_prep.common.errors import UserError

_ADDRESS = re.compile(r"(?!https?:)[a-z][a-z0-9+.-]+://", re.IGNORECASE)


def is_address(name: str) -> bool:
    return bool(_ADDRESS.match(name))


def list_files(address: str) -> list[tuple[str, str]]:
    """Each file's address, and its path below the folder or the glob's start: "" for one file."""
    with _explained(address):
        system, path = _locate(address)
        if glob.has_magic(path) and not system.isfile(path):
            matches = system.glob(path, detail=True)
            start = re.split(r"[*?\[]", path)[0].rpartition("/")[0]
        else:
            matches, start = {path: system.info(path)}, path.rstrip("/")
        paths = {
            file
            for match, about in matches.items()
            for file in (system.find(match) if about["type"] == "directory" else [match])
        }
    return [
        (system.unstrip_protocol(file), file.removeprefix(start).lstrip("/"))
        for file in paths
        if not file.endswith("/")  # Object stores mark a folder with an empty object.
    ]


@contextmanager
def open_file(address: str) -> Iterator[BinaryIO]:
    with _explained(address):
        system, path = _locate(address)
        file = system.open(path, "rb")
    with file:
        yield io.BufferedReader(_ExplainedFile(file, address))


def _locate(address: str) -> tuple[Any, str]:
    from fsspec.core import url_to_fs

    return url_to_fs(address)


@contextmanager
def _explained(address: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise UserError(
            f"{address} needs a library that is not installed ({error}). In the project's folder, "
            "`pip install -e '.[remote]'` adds those for hf://, s3:// and gs://."
        ) from None
    except FileNotFoundError:
        raise UserError(
            f"{address} does not exist, or is private. Check the address and your credentials."
        ) from None
    except Exception as error:  # Each file system has classes of its own.
        cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        raise UserError(
            f"Cannot read {address}: {cause}. Check the address, your credentials and the network."
        ) from None


class _ExplainedFile(io.RawIOBase):
    """A failure in the middle of a file also names it."""

    def __init__(self, file: Any, address: str) -> None:
        self._file = file
        self._address = address

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._file.seekable()

    def seek(self, offset: int, whence: int = 0, /) -> int:
        self._file.seek(offset, whence)
        return self._file.tell()

    def readinto(self, buffer: Any) -> int:
        with _explained(self._address):
            data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)
