"""The list of the documents that a build dropped, each with its reason."""

import json
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from data_prep.build.selection import DUPLICATE, EXCLUDED, NEAR_DUPLICATE, REASONS, Selection
from data_prep.common.console import say
from data_prep.common.errors import UserError
from data_prep.manifest import Manifest
from data_prep.manifest.schema import DROPPED_FILE, REBUILD
from data_prep.readers.base import Document

FORMAT_VERSION = 1
START_CHARACTERS = 60
_COPIES = DUPLICATE, NEAR_DUPLICATE


def labels_of(source: str, documents: Sequence[Document], emptied: Mapping[int, str]) -> bytes:
    """A line by which a batch's documents can be named, once it is known which are dropped."""
    names = [(each.id, each.title, each.text[:START_CHARACTERS]) for each in documents]
    return json.dumps([source, names, emptied], separators=(",", ":")).encode() + b"\n"


def write_dropped(path: Path, labels: Path, selection: Selection) -> None:
    reasons, originals = selection.reasons, selection.originals
    is_original = np.zeros(len(reasons), bool)
    is_original[originals[np.isin(reasons, _COPIES)]] = True
    # The originals' names wait on disk, since there may be millions.
    places = np.zeros(len(reasons), np.int64)
    with path.open("wb") as file, tempfile.TemporaryFile(dir=path.parent) as names:
        file.write(_line({"format_version": FORMAT_VERSION}))
        end = 0
        for number, name, start, excluded_by in _labels(labels, is_original | (reasons > 0)):
            if reason := reasons[number]:
                document = {**name, "reason": REASONS[reason], "start": start}
                if reason in _COPIES:
                    names.seek(places[originals[number]])
                    document["copy_of"] = json.loads(names.readline())
                if reason == EXCLUDED:
                    document["excluded_by"] = excluded_by
                file.write(_line(document))
            if is_original[number]:
                places[number] = names.seek(end)
                end += names.write(_line(name))
        file.flush()
        os.fsync(file.fileno())


def read_dropped(manifest: Manifest) -> Iterator[dict[str, Any]]:
    if manifest.counts and not any(manifest.counts["dropped_documents"].values()):
        say("No document was dropped.")
        return
    if all(file.path != DROPPED_FILE for file in manifest.other_files):
        raise UserError(
            f"{manifest.folder} has no list of dropped documents, since an earlier release or "
            "another program made it. To get one, run `data_prep build` with a new --out."
        )
    path = manifest.folder / DROPPED_FILE
    with path.open("rb") as file:
        try:
            if json.loads(file.readline())["format_version"] > FORMAT_VERSION:
                raise UserError(f"{path} is of a later release. Upgrade to open it.")
            yield from map(json.loads, file)
        except (ValueError, KeyError, TypeError):
            raise UserError(f"{path} is damaged. {REBUILD}") from None


def _labels(path: Path, wanted: np.ndarray) -> Iterator[tuple[int, dict[str, Any], str, str]]:
    first = 0
    with path.open("rb") as file:
        for source, names, emptied in map(json.loads, file):
            for place in np.flatnonzero(wanted[first : first + len(names)]).tolist():
                identifier, title, start = names[place]
                name = {"source": source, "id": identifier, "title": title}
                yield first + place, name, start, emptied.get(str(place), "")
            first += len(names)


def _line(content: Mapping[str, Any]) -> bytes:
    return json.dumps(content).encode() + b"\n"
