"""A large wiki's dump comes in parts, each named for its range of page ids."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from data_prep.common.console import warn

Item = TypeVar("Item")

CHECKSUMS = "SHA256SUMS"
_LISTED_PART = re.compile(r"(?m)^[0-9a-f]{64} [ *](?:\S*/)?([\w.-]+\.xml\.bz2)\s*$")

# enwiki-2026-12-01-p10p1141529.xml.bz2, and enwiki-20260601-pages-articles2.xml-p41243p151573.bz2
_PART = re.compile(
    r"(?:-p([0-9]{1,12})p[0-9]+\.xml|(?<![0-9])[0-9]*\.xml-p([0-9]{1,12})p[0-9]+)(?:\.\w+)?$"
)


def dump_of(name: str) -> str:
    """The same for every part of one dump, and for any other file its own name."""
    return _PART.sub("-p*", name)


def in_page_order(items: Sequence[Item], name: Callable[[Item], str] = str) -> list[Item]:
    """The parts of each dump change places by their first page. Other files stay where they are."""
    places: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)
    for place, item in enumerate(items):
        if part := _PART.search(name(item)):
            places[dump_of(name(item))].append((int(part[1] or part[2]), place))
    ordered = list(items)
    for parts in places.values():
        for (_, place), (_, origin) in zip(parts, sorted(parts), strict=True):
            ordered[place] = items[origin]
    return ordered


def listed_parts(checksums: str) -> list[str]:
    """The names in an export's list of checksums."""
    return in_page_order(_LISTED_PART.findall(checksums))


def warn_of_missing_parts(names: Sequence[str]) -> None:
    """Where several parts are read, and the list beside them has others that are not on disk."""
    parts = [Path(name) for name in names if _PART.search(name)]
    for folder, count in Counter(part.parent for part in parts).items():
        if count > 1 and (checksums := folder / CHECKSUMS).is_file():
            listed = [folder / name for name in listed_parts(checksums.read_text("latin-1"))]
            missing = [
                each for each in listed if not (each.exists() or each.with_suffix("").exists())
            ]
            if missing:
                warn(
                    f"{checksums} lists {len(listed)} parts, and the folder lacks {len(missing)} "
                    f"of them, such as {missing[0].name}. Fetch them to read the whole wiki."
                )


def parts_of(path: Path) -> list[Path]:
    """The whole dump that `path` is a part of. Of a part and its unpacked copy, the copy counts."""
    if not _PART.search(path.name):
        return [path]
    dump = dump_of(path.name)
    parts = [
        each
        for each in sorted(path.parent.iterdir())
        if dump_of(each.name) == dump and each.suffix != ".part"
    ]
    return in_page_order([part for part in parts if part.with_suffix("") not in parts])
