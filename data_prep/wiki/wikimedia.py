"""Finding a wiki's dump on Wikimedia's server, or on a mirror laid out like it."""

import re

from data_prep.common.console import say, warn
from data_prep.common.errors import UserError
from data_prep.sources import is_url
from data_prep.sources.remote import NotFound, RemoteFile
from data_prep.wiki.parts import CHECKSUMS, listed_parts

WIKIMEDIA = "https://dumps.wikimedia.org"

_KINDS = ("pages-articles-multistream", "pages-articles")
_EXPORTS = "other/mediawiki_content_current"
_LISTING_BYTES = 1 << 20


def locate_dump(mirror: str, wiki: str, date: str | None = None) -> list[str]:
    """The URLs of the dump of `date`, else of the newest finished one.

    `pages-articles` goes before a content export: it is smaller, and has an index.
    """
    if not is_url(mirror):
        raise UserError(f"--mirror needs an http(s) address, such as {WIKIMEDIA}, not {mirror!r}.")
    folder = f"{mirror.rstrip('/')}/{wiki}"
    if url := _dump_of(folder, wiki, date or "latest"):
        return [url]

    # Many mirrors have no `latest`, and the newest date's folder fills over several days.
    dates = _listed_dates(folder)
    for listed in [] if date else dates:
        if url := _dump_of(folder, wiki, listed):
            warn(f"{folder}/latest/ has no dump. Using the one of {listed}.")
            return [url]

    exports = f"{mirror.rstrip('/')}/{_EXPORTS}/{wiki}"
    export_dates = _listed_dates(exports)
    for listed in [date] if date else export_dates:
        if parts := _export_of(exports, listed):
            say(f"{folder}/ has no pages-articles dump, so the content export of {listed} is used.")
            return parts
    if date and (others := sorted({*dates, *export_dates} - {date}, reverse=True)):
        raise UserError(
            f"{folder}/ has no finished dump of {date}; old ones are deleted after a few months. "
            f"Give --date one of {', '.join(others)}, or leave it out for the latest."
        )
    raise UserError(
        f"Found no dump in {folder}/{date or 'latest'}/, and no finished export in {exports}/ "
        "(404 Not Found). Check --mirror, --date and --wiki, which takes a database name such as "
        "enwiki, dewiki or frwikivoyage."
    )


def _dump_of(folder: str, wiki: str, date: str) -> str | None:
    for kind in _KINDS:
        with RemoteFile(f"{folder}/{date}/{wiki}-{date}-{kind}.xml.bz2") as file:
            if file.exists():
                return file.name
    return None


def _export_of(exports: str, date: str) -> list[str]:
    """Its parts. The list of checksums is written last, so an unfinished export has none."""
    folder = f"{exports}/{date[:4]}-{date[4:6]}-{date[6:]}/xml/bzip2"
    return [f"{folder}/{name}" for name in listed_parts(_fetch(f"{folder}/{CHECKSUMS}"))]


def _listed_dates(folder: str) -> list[str]:
    """The dates in a folder's HTML listing as YYYYMMDD, newest first."""
    link = r"""href=["'](?:[^"']*/)?([0-9]{4})-?([0-9]{2})-?([0-9]{2})/?["']"""
    return sorted(set(map("".join, re.findall(link, _fetch(f"{folder}/")))), reverse=True)


def _fetch(url: str) -> str:
    with RemoteFile(url) as file:
        try:
            return b"".join(file.chunks(0, _LISTING_BYTES)).decode(errors="replace")
        except NotFound:
            return ""
