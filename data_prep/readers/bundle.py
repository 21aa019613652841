"""An archive's batches, joined: it may hold millions of files that are each too small a job."""

from collections.abc import Iterable, Iterator

from data_prep.readers.base import Batch, Document, Reader
from data_prep.sources import Source

_BATCH_BYTES = 256
"""What a batch costs besides its content, so that a run of empty files also ends a bundle."""


class Bundle(Reader):
    """A batch's content is other batches. It is no format, so it is not among the `READERS`."""

    description = "an archive"

    def __init__(self, batches: Iterable[Batch] = ()) -> None:
        self._batches = batches

    @classmethod
    def recognize(cls, source: Source, convention: str) -> None:
        return None

    def cut(self, source: Source) -> Iterator[Batch]:
        batches, self._batches = self._batches, ()  # A generator cannot be pickled.
        joined, size = [], 0
        for batch in batches:
            joined.append(batch)
            size += batch.size + _BATCH_BYTES
            if size >= self.batch_bytes:
                yield Batch(self, source.name, joined, size)
                joined, size = [], 0
        yield Batch(self, source.name, joined, size)

    def parse(self, batch: Batch) -> Iterator[Document]:
        for inner in batch.content:
            yield from inner.reader.parse(inner)
            batch.stats.add(inner.stats)
