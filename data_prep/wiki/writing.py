"""Writing articles as a MediaWiki dump. Whatever schema came in, 0.10 goes out."""

import html
from pathlib import Path
from typing import BinaryIO

from data_prep.common.console import warn
from data_prep.wiki.dump import Article
from data_prep.wiki.site import Site

_MARK = "<!-- Articles chosen by data_prep subset -->"
_HEADER = f"""\
<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.10/" version="0.10" xml:lang="{{}}">
  {_MARK}
"""
_PAGE = """\
  <page>
    <title>{title}</title>
    <ns>0</ns>
    <id>{id}</id>
    <revision>
      <id>{revision_id}</id>
      <timestamp>{timestamp}</timestamp>
      <contributor />
      <model>wikitext</model>
      <format>text/x-wiki</format>
      <text xml:space="preserve">{wikitext}</text>
      <sha1 />
    </revision>
  </page>
"""


def is_subset(path: Path) -> bool:
    """Whether a `DumpWriter` wrote this file."""
    with path.open("rb") as file:
        return _MARK.encode() in file.read(512)


class DumpWriter:
    """Writes the first article's wiki into the header, since a dump has room for only one."""

    def __init__(self, file: BinaryIO, written: int = 0) -> None:
        self.written = written
        self._file = file
        self._languages: list[str] = []

    def write(self, article: Article) -> None:
        if not self.written:
            self._write_header(article.site)
        if article.site.language not in self._languages:
            self._note_language(article.site.language)
        page = _PAGE.format(
            title=_escape(article.title),
            id=_escape(article.id),
            revision_id=_escape(article.revision_id),
            timestamp=_escape(article.timestamp),
            wikitext=_escape(article.wikitext),
        )
        self._file.write(page.encode())
        self.written += 1

    def finish(self) -> None:
        self._file.write(b"</mediawiki>\n")

    def _write_header(self, site: Site) -> None:
        self._file.write(_HEADER.format(site.language).encode())
        if site.siteinfo:
            self._file.write(b"  " + site.siteinfo + b"\n")

    def _note_language(self, language: str) -> None:
        if self._languages and language:
            warn(
                f"Articles in {language!r} go under the header of the first source, and will be "
                "cleaned by its words. Make a subset of each wiki, and give `build` them all."
            )
        self._languages.append(language)


def _escape(text: str) -> str:
    # A parser would read a bare carriage return as a line feed.
    return html.escape(text, quote=False).replace("\r", "&#13;")
