"""MediaWiki XML dumps: a document is an article, cleaned of its markup."""

from collections.abc import Iterator
from typing import Self

from data_prep.common.errors import UserError
from data_prep.readers.base import AUTO, Batch, Document, Reader
from data_prep.readers.lines import text_head
from data_prep.readers.stats import Stats
from data_prep.sources import Source
from data_prep.wiki import dump
from data_prep.wiki.markup import clean


class WikiReader(Reader):
    """A batch's content is a list of raw pages."""

    description = "a MediaWiki dump"

    @classmethod
    def recognize(cls, source: Source, convention: str) -> Self | None:
        if dump.looks_like_dump(source.peek(dump.SNIFF_BYTES)[: dump.SNIFF_BYTES]):
            return cls()
        # `read_pages` says what is wrong with an index, which would otherwise pass for text.
        return cls() if convention == AUTO and dump.looks_like_index(text_head(source)) else None

    def cut(self, source: Source) -> Iterator[Batch]:
        # Pages that the cutter itself skips are few, and go in the last batch's stats.
        stats = Stats()
        pages, size = [], 0
        for page in dump.read_pages(source, stats.skipped_pages):
            pages.append(page)
            size += len(page.xml)
            if size >= self.batch_bytes:
                yield Batch(self, source.name, pages, size)
                pages, size = [], 0
        yield Batch(self, source.name, pages, size, stats=stats)

    def parse(self, batch: Batch) -> Iterator[Document]:
        for article in map(dump.parse_page, batch.content):
            if isinstance(article, str):
                batch.stats.skipped_pages[article] += 1
            else:
                dropped = batch.stats.dropped_characters
                text = clean(article.wikitext, article.site, dropped, title=article.title)
                yield Document(article.id, article.title, text)

    def reason_to_skip(self, source: Source) -> str | None:
        is_index = dump.looks_like_index(source.peek())
        return "a multistream index: it holds no text" if is_index else None

    def no_documents(self, name: str, stats: Stats) -> UserError:
        return dump.no_articles(name, stats.skipped_pages)
