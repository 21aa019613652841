"""A manifest for NVIDIA's or Google's records, which come without one."""

import os
import re
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from data_prep.common.console import say, warn
from data_prep.common.errors import UserError
from data_prep.manifest.scan import scan_records
from data_prep.manifest.schema import HELD_OUT, TRAIN, Manifest, RowSet, fingerprint_of
from data_prep.vocab import load_vocabulary
from data_prep.vocab.vocabulary import DEFAULT_VOCABULARY, VOCAB_FILE
from data_prep.words import BERT_RULES

# The size of the default vocabulary, and its ids of [PAD], [CLS], [SEP] and [MASK]. Knowing them
# lets records be counted with no network.
DEFAULT_SIZE, DEFAULT_CONTROL_IDS = 30522, [0, 101, 102, 103]

_RECORD_FILE = re.compile(r"[^.].*\.tfrecords?([-_.]?\d+(-of-\d+)?)?", re.IGNORECASE)
_NUMBERED = re.compile(r"(.*-)\d+-of-(\d+)")
_SPLIT_FOLDERS = {"train": TRAIN, "test": HELD_OUT, "held_out": HELD_OUT}
_LENGTH = re.compile(r"seq_len_\d+")
_TREES = "tfrecord_", "pretrain_tfrecords", "seq_len_"
"""How the top folder of NVIDIA's records starts, of Google's, and of `build --format nvidia`."""
_DEEPEST = 3
"""NVIDIA's files lie in `tfrecord_…/<dataset>/<split>/`."""


def find_foreign_records(folder: Path) -> list[Path]:
    """The record files of one corpus under `folder`, at every length."""
    corpora = defaultdict(list)
    for parent, children, names in os.walk(folder, followlinks=True):
        parts = Path(parent).relative_to(folder).parts
        if "manifest.json" in names:
            children.clear()
            continue
        children[:] = [name for name in children if name[0] != "." and len(parts) < _DEEPEST]
        # NVIDIA's scripts leave one tree per casing, seed and dataset.
        corpus = "/".join(_LENGTH.sub("seq_len_*", p) for p in parts if p not in _SPLIT_FOLDERS)
        for name in filter(_RECORD_FILE.fullmatch, names):
            corpora[corpus if corpus.startswith("tfrecord_") else ""].append(Path(parent, name))
    if not corpora:
        return []
    # NVIDIA's trainer reads lower-cased books and Wikipedia unless told otherwise.
    chosen = min(corpora, key=lambda name: ("lower_case_1" not in name, "books" not in name, name))
    if len(corpora) > 1:
        say(f"{folder} holds {len(corpora)} corpora of records. Taking {chosen or 'the top one'}.")
    return sorted(corpora[chosen], key=_natural_order)


def open_foreign(folder: Path, files: list[Path]) -> Manifest:
    splits = {file: _SPLIT_FOLDERS.get(file.absolute().parent.name, TRAIN) for file in files}
    scans = scan_records(folder, splits)
    if not scans:
        raise UserError(f"The record files in {folder} are all empty. Rebuild them.")
    _warn_of_gaps(files)

    vocab_path = _vocabulary_beside(folder, files[0].parent)
    size, control_ids, cased = DEFAULT_SIZE, DEFAULT_CONTROL_IDS, False
    rules = BERT_RULES
    if vocab_path:
        found = load_vocabulary(str(vocab_path))
        size, cased, rules = len(found), found.cased, found.rules
        control_ids = [found.pad_id, found.cls_id, found.sep_id, found.mask_id]
    if casing := re.search(r"tfrecord_lower_case_([01])", str(files[0].absolute())):
        cased = casing[1] == "0"

    origin = vocab_path or DEFAULT_VOCABULARY
    fix = f"Put the {VOCAB_FILE} that they were built with in that folder."
    counts = {}
    for key, scan in scans.items():
        if len(scan.counts) > size:
            raise UserError(
                f"The records in {folder} hold the id {len(scan.counts) - 1:,}, but the vocabulary "
                f"{origin} has {size:,} tokens. {fix}"
            )
        counts[key] = np.pad(scan.counts, (0, size - len(scan.counts)))
    if not any(each[control_ids[1]] for each in counts.values()):
        warn(f"the records in {folder} hold no [CLS] of the vocabulary {origin}. {fix}")
    for each in counts.values():
        each[control_ids] = 0
    # NVIDIA's builder drops text, and less of it at the longer length.
    fullest = {
        split: max((c for (_, s), c in counts.items() if s == split), key=np.sum)
        for _, split in counts
    }
    sets = tuple(RowSet.of(*key, scan.shards) for key, scan in scans.items())
    return Manifest(
        folder,
        fingerprint_of([[shard.sha256 for shard in each.shards] for each in sets], size),
        documents=None,
        text_tokens=int(sum(map(np.sum, fullest.values()))),
        sets=sets,
        vocab_size=size,
        cased=cased,
        tokenizer_rules=rules,
        record_format="nvidia",
        vocab_file=os.path.relpath(vocab_path, folder.resolve()) if vocab_path else None,
        scanned_counts=fullest.get(TRAIN, np.zeros(size, np.int64)),
    )


def _vocabulary_beside(folder: Path, leaf: Path) -> Path | None:
    """A vocab.txt from the files' folder up to `folder`, or beside the tree that holds them."""
    top = folder.resolve()
    leaf = top / leaf.relative_to(folder)
    for place in [leaf, *leaf.parents][:_DEEPEST]:
        if place.name.startswith(_TREES) and top.is_relative_to(place):
            top = place.parent
    places = [place for place in [leaf, *leaf.parents] if place.is_relative_to(top)]
    return next((place / VOCAB_FILE for place in places if (place / VOCAB_FILE).is_file()), None)


def _warn_of_gaps(files: list[Path]) -> None:
    matches = filter(None, (_NUMBERED.fullmatch(str(file)) for file in files))
    for (stem, expected), present in Counter(match.groups() for match in matches).items():
        if present < int(expected):
            warn(f"only {present} of the {int(expected)} files {stem}* are there.")


def _natural_order(path: Path) -> list[str]:
    return [part.zfill(12) if part.isdigit() else part for part in re.split(r"(\d+)", str(path))]
