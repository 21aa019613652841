"""Reading chosen streams of a multistream dump, from disk or over HTTP.

Such a dump is a row of bzip2 streams: the header, then a hundred pages each. Its index has a line
`offset:id:title` for every page, where the offset is that of the page's stream.
"""

import bz2
import html
import re
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

from data_prep.common.console import say, warn
from data_prep.common.errors import UserError
from data_prep.sources import is_url, open_source
from data_prep.sources.chunks import CHUNK_BYTES, Damage
from data_prep.sources.compression import unpack_streams
from data_prep.sources.remote import RemoteFile
from data_prep.sources.stored import Stored
from data_prep.wiki.cutting import PageCutter, RawPage

# Large wikis also come in parts: ...-multistream3.xml-p1p9.bz2 has ...-index3.txt-p1p9.bz2.
_DUMP_NAME = re.compile(r"(.*?)((?<=multistream)[0-9]*|)\.xml(-p[0-9]+p[0-9]+|)\.bz2")


def find_index(dump: str) -> str | None:
    """The index that lies beside a dump under Wikimedia's name for it, packed or not."""
    if not (name := _DUMP_NAME.fullmatch(dump)):
        return None
    plain = name.expand(r"\1-index\2.txt\3")
    if not is_url(dump):
        return next((path for path in (plain, f"{plain}.bz2") if Path(path).is_file()), None)
    with RemoteFile(f"{plain}.bz2") as index:
        if not index.exists():
            return None
        if not index.serves_ranges:
            warn(f"The server of {dump} does not serve ranges, so its index is of no use.")
            return None
        return index.name


class Multistream:
    """A dump with its index. Streams are numbered from 0, the header's left out."""

    def __init__(
        self, dump: Stored, index: str, skipped: Counter[str], titles: Collection[str] = ()
    ) -> None:
        self._dump = dump
        self._index = index
        self._cutter = PageCutter(dump.name, skipped)
        self._starts, starts_with_titles = _read_index(index, titles)
        self.streams_with_titles = [
            number for number, start in enumerate(self._starts) if start in starts_with_titles
        ]
        if self._starts[0] > 0:
            list(self._pages_between(0, self._starts[0]))  # The cutter keeps the header.

    def __len__(self) -> int:
        return len(self._starts)

    def pages(self, streams: range) -> Iterator[RawPage]:
        """The pages of neighbouring streams, in one request."""
        stop = self._starts[streams.stop] if streams.stop < len(self) else None
        return self._pages_between(self._starts[streams.start], stop)

    def _pages_between(self, start: int, stop: int | None) -> Iterator[RawPage]:
        try:
            if self._dump.size is not None and start >= self._dump.size:
                raise Damage("cut short")
            xml = unpack_streams(self._dump.chunks(start, stop), bz2.BZ2Decompressor, "bzip2")
            yield from self._cutter.cut(xml)
        except Damage as damage:
            raise UserError(
                f"{self._dump.name} is {damage} in the stream at byte {start:,}, or {self._index} "
                "is the index of another dump. Get both of one date, or pass --no-index."
            ) from None


def _read_index(name: str, titles: Collection[str]) -> tuple[list[int], set[int]]:
    """The offsets of all streams, and of those that hold one of `titles`."""
    say(f"Reading the index {name}")
    wanted = {spelling.encode() for title in titles for spelling in _spellings(title)}
    starts: set[bytes] = set()
    hits: set[bytes] = set()
    not_an_index = UserError(
        f"{name} is not a multistream index, whose lines read offset:id:title. "
        "Give the dump's own index, or pass --no-index."
    )
    with open_source(name) as index, index.progress("Reading the index") as show_progress:
        while block := index.read(CHUNK_BYTES) + index.readline(CHUNK_BYTES):
            for line in filter(None, map(bytes.strip, block.splitlines())):
                try:
                    start, _, title = line.split(b":", 2)
                except ValueError:
                    raise not_an_index from None
                starts.add(start)
                if title in wanted:
                    hits.add(start)
            show_progress()
    if not starts or not all(start.isdigit() and len(start) < 19 for start in starts):
        raise not_an_index
    return sorted(set(map(int, starts))), set(map(int, hits))


def _spellings(title: str) -> Iterator[str]:
    """An index may escape a title as XML does, and a Wiktionary's may start in lower case."""
    for cased in (title, title[:1].lower() + title[1:]):
        escaped = html.escape(cased, quote=False).replace('"', "&quot;")
        yield from (cased, escaped, escaped.replace("'", "&#039;"))
