"""Finding a wiki's dump on Wikimedia's server, or on a mirror laid out like it."""

import re

from data_prep.common.console import warn
from data_prep.common.errors import UserError
from data_prep.sources import is_url
from data_prep.sources.remote import NotFound, RemoteFile

WIKIMEDIA = "https://dumps.wikimedia.org"

_KINDS = ("pages-articles-multistream", "pages-articles")
_LISTING_BYTES = 1 << 20


def locate_dump(mirror: str, wiki: str, date: str | None = None) -> str:
    """The URL of the dump of `date`, else of the newest finished one."""
    if not is_url(mirror):
        raise UserError(f"--mirror needs an http(s) address, such as {WIKIMEDIA}, not {mirror!r}.")
    folder = f"{mirror.rstrip('/')}/{wiki}"
    if url := _dump_of(folder, wiki, date or "latest"):
        return url

    # Many mirrors have no `latest`, and the newest date's folder fills over several days.
    dates = _listed_dates(folder)
    if date and dates:
        raise UserError(
            f"{folder}/ has no finished dump of {date}; old ones are deleted after a few months. "
            f"Give --date one of {', '.join(dates)}, or leave it out for the latest."
        )
    for listed in dates:
        if url := _dump_of(folder, wiki, listed):
            warn(f"{folder}/latest/ has no dump. Using the one of {listed}.")
            return url
    raise UserError(
        f"Found no dump in {folder}/{date or 'latest'}/ (404 Not Found). Check --mirror, --date "
        "and --wiki, which takes a database name such as enwiki, dewiki or frwikivoyage."
    )


def _dump_of(folder: str, wiki: str, date: str) -> str | None:
    for kind in _KINDS:
        with RemoteFile(f"{folder}/{date}/{wiki}-{date}-{kind}.xml.bz2") as file:
            if file.exists():
                return file.name
    return None


def _listed_dates(folder: str) -> list[str]:
    """The dates in a folder's HTML listing, newest first."""
    with RemoteFile(f"{folder}/") as listing:
        try:
            page = b"".join(listing.chunks(0, _LISTING_BYTES)).decode(errors="replace")
        except NotFound:
            return []
    return sorted(set(re.findall(r"""href=["'](?:[^"']*/)?([0-9]{8})/?["']""", page)), reverse=True)
