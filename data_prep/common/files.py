"""Files that appear whole or not at all, and that say which version of a format they hold."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from data_prep.common.errors import UserError, writing_to
from data_prep.common.partials import partial_file


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path`, and take its name only once every byte is on disk."""
    if path.is_dir():
        raise UserError(f"{path} is a folder. Give the name of a file to write.")
    with writing_to(path), partial_file(path) as partial:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)


def cache_home() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    with atomic_write(path) as file:
        file.write(json.dumps(content, indent=2).encode() + b"\n")


def read_versioned_json(path: Path, newest: int, fix: str) -> dict[str, Any]:
    """Read a JSON object whose `format_version` is at most `newest`; `fix` mends a damaged one."""
    try:
        content = json.loads(path.read_bytes())
        version = int(content["format_version"])
    except (ValueError, KeyError, TypeError, RecursionError):
        raise UserError(f"{path} is damaged, or another program wrote it. {fix}") from None
    if version > newest:
        raise UserError(
            f"{path} has format version {version}, and this release reads up to {newest}. "
            "Upgrade to open it."
        )
    return content


def check_output_file(out: Path) -> None:
    """The result is renamed into place, which would destroy a pipe or a device of that name."""
    # /dev/stdout passes for a regular file while it is redirected to one.
    if str(out) == "-" or out.parent == Path("/dev") or (out.exists() and not out.is_file()):
        raise UserError(f"{out} is not a regular file. Give --out the name of a file to write.")
    if out.suffix.lower() in (".bz2", ".gz", ".xz", ".zst", ".7z"):
        raise UserError(f"The output is not compressed, so leave {out.suffix} off {out}.")
