"""A corpus as clean text in JSON lines."""

import json
from pathlib import Path

from data_prep.common.console import say
from data_prep.common.files import atomic_write
from data_prep.corpus import Corpus
from data_prep.readers.base import Batch
from data_prep.readers.stats import Stats


def extract(corpus: Corpus, out: Path) -> None:
    total = Stats()
    with atomic_write(out) as file:
        for lines, stats in corpus.map("Extracting", _json_lines):
            file.write(lines)
            total.add(stats)
    say("\n".join([*total.summary(), f"Wrote {out}."]))


def _json_lines(batch: Batch) -> bytes:
    lines = "".join(
        json.dumps(document._asdict(), ensure_ascii=False) + "\n" for document in batch.documents()
    )
    # JSON lets these stand bare, but many readers would end a line at them.
    for separator in "\x85\u2028\u2029":
        lines = lines.replace(separator, f"\\u{ord(separator):04x}")
    return lines.encode(errors="backslashreplace")
