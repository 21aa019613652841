"""Where the data lives unless the user says otherwise."""

import os
from collections.abc import Callable
from pathlib import Path

from data_prep.common.errors import UserError
from data_prep.sources import open_source
from data_prep.wiki.dump import SNIFF_BYTES, looks_like_dump

_DUMP_SUFFIXES = {".xml", ".bz2", ".gz", ".xz", ".zst", ".zstd", ".7z"}


def data_folder() -> Path:
    return Path(os.environ.get("DATA_PREP_WORKING_DIR") or "data")


def corpus_path() -> Path:
    return data_folder() / "corpus.xml"


def find_dump(ignore: Callable[[Path], bool] = lambda path: False) -> Path | None:
    """The dump where NVIDIA's scripts put it, else the only one in `download/`."""

    def usable(path: Path) -> bool:
        return path.is_file() and path.stat().st_size > 0 and not ignore(path)

    download = data_folder() / "download"
    for name in ("wikicorpus_en.xml", "wikicorpus_en.xml.bz2"):
        if usable(path := download / "wikicorpus_en" / name):
            return path

    files = sorted([*download.glob("[!.]*"), *download.glob("wiki*/[!.]*")])
    dumps = [path for path in files if usable(path) and _is_dump(path)]
    # A dump beside its own unpacked copy is one dump, and the copy is faster to read.
    dumps = [path for path in dumps if path.with_suffix("") not in dumps]
    if len(dumps) > 1:
        names = ", ".join(str(path.relative_to(download)) for path in dumps)
        raise UserError(f"{download} holds several dumps ({names}). Name the ones to read.")
    return dumps[0] if dumps else None


def _is_dump(path: Path) -> bool:
    """Judge by content, but leave out unfinished downloads, such as `dump.xml.bz2.part`."""
    if path.suffix.lower() not in _DUMP_SUFFIXES and not path.suffix.lower().startswith(".xml-p"):
        return False
    try:
        with open_source(str(path)) as source:
            return looks_like_dump(source.peek(SNIFF_BYTES))
    except UserError:
        # Reading it will say what is wrong, which is better than passing it over in silence.
        return ".xml" in path.name.lower()
