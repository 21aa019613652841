import gzip

import pytest

from data_prep.readers import web
from tests.data_prep.dumps import save
from tests.data_prep.readers.support import extract, refusal, texts
from tests.data_prep.writers import as_csv, as_parquet

PAGE = """<!DOCTYPE html>
<html><head><meta charset="{charset}"><title>The ferry</title>
<style>p {{ color: red }}</style></head>
<body><header><a href="/">Home</a> Harbour Lines</header><nav><a href="/a">About us</a></nav>
<h1>Times</h1><p>The café opens at <b>eight</b> &amp; closes
at ten.</p><ul><li>Bicycles</li><li>Dogs</li></ul><script>track()</script>
<footer>All rights reserved</footer></body></html>"""
TEXT = "Times\nThe café opens at eight & closes at ten.\nBicycles\nDogs"


def page(charset="utf-8"):
    return PAGE.format(charset=charset).encode(charset)


def record(kind, content, address="https://example.org/a", media="application/http"):
    head = f"WARC/1.0\r\nWARC-Type: {kind}\r\nWARC-Target-URI: {address}\r\nContent-Type: {media}"
    return f"{head}\r\nContent-Length: {len(content)}\r\n\r\n".encode() + content + b"\r\n\r\n"


def response(body, headers="Content-Type: text/html", status="200 OK"):
    return record("response", f"HTTP/1.1 {status}\r\n{headers}\r\n\r\n".encode() + body)


@pytest.mark.parametrize("charset", ["utf-8", "utf-8-sig", "utf-16", "windows-1252"])
@pytest.mark.parametrize("name", ["a.HTML", "index"])
def test_a_page_gives_its_main_text(name, charset):
    assert extract(save(page(charset), name)) == [{"id": name, "title": "The ferry", "text": TEXT}]


def test_sections_and_notes_of_the_main_part_are_text_whatever_their_names():
    parts = [
        '<section id="search"><h2>Search</h2><p>Type a number.</p></section>',
        '<aside class="warning"><p>Never open it.</p></aside>',
        '<aside><a href="/b">Related pages</a></aside>',
    ]
    html = f"<html><body><main>{''.join(parts)}</main><aside>Offers</aside></body></html>"
    assert texts(save(html.encode(), "a.html")) == ["Search\nType a number.\nNever open it."]


def test_a_page_under_a_dumps_name_is_a_failed_download(capsys):
    assert "is HTML, and not prose" in refusal(capsys, save(page(), "enwiki.xml.bz2"))


def test_a_page_that_is_nested_too_deep_is_counted(capsys):
    save(b"<div>" * 100_000 + b"Deep.", "site/a.html")
    save(b"<div>" * 500 + b"Shallow.", "site/b.html")
    assert texts("site") == ["", "Shallow."]
    assert "500,005 HTML nested over 2,000 deep" in capsys.readouterr().err


CELLS = {
    "<p>One\nline.</p><table><tr><td>A cell</td></tr></table>": "One line.\nA cell",
    "Fine.<br /><br />Ask <ann@example.org>\nfor a List<String> &amp; <i>go</i>.": (
        "Fine.\nAsk <ann@example.org>\nfor a List<String> & go."
    ),
    page().decode(): TEXT,
    "Hi,<br>if a<b then it stops.": "Hi,\nif a<b then it stops.",
    "I put <script> in the box.<br>It broke.": "I put <script> in the box.\nIt broke.",
    '<p>Ask <ann@example.org> for <a title="a < b">the <user name></a>.<!-- no --></p>': (
        "Ask <ann@example.org> for the <user name>."
    ),
    "<div>Hi<script>if (a<b) go()</script><o:p></o:p></div>": "Hi",
    "Tom &amp; Jerry&#39;s ?a=1&copy=2": None,
    "&lt;p&gt;Escaped &amp;amp; whole.&lt;/p&gt;": "Escaped & whole.",
    "If a <b and c> d, use <your name>.": None,
    'html = "<b>" + name + "</b>"\nprint(html)': None,
}


@pytest.mark.parametrize(("write", "name"), [(as_csv, "a.csv"), (as_parquet, "a.parquet")])
def test_cells_lose_their_html_and_nothing_else(write, name):
    save(write([{"id": str(n), "text": cell} for n, cell in enumerate(CELLS)]), name)
    assert texts(name) == [text or cell for cell, text in CELLS.items()]
    assert texts(name, "--non-prose", "keep") == list(CELLS)


CRAWL = [
    record("warcinfo", b"software: none", media="application/warc-fields"),
    record("request", b"GET /a HTTP/1.1\r\nHost: example.org\r\n\r\n"),
    response(gzip.compress(page()), "Content-Type: text/html\r\nContent-Encoding: gzip"),
    response("<p>Паром</p>".encode("koi8-r"), "Content-Type: text/html; charset=KOI8-R"),
    response(b"\x89PNG\0\0\0", "Content-Type: image/png"),
    response(b"<p>Not found</p>", status="404 Not Found"),
    record("conversion", b"A title\n\nIts text.\n", "https://example.org/b", "text/plain"),
]


def test_a_crawl_gives_its_pages(capsys):
    found = extract(save(b"".join(map(gzip.compress, CRAWL)), "crawl.warc.gz"))
    assert [each["text"] for each in found] == [TEXT, "Паром", "A title\nIts text."]
    assert found[2]["id"] == "https://example.org/b"
    said = capsys.readouterr().err
    assert "1 neither HTML nor text" in said and "1 errors and redirects" in said


@pytest.mark.parametrize("end", [CRAWL[-1][:-10], CRAWL[-1][:40], b"junk\r\n" + CRAWL[-1]])
def test_a_damaged_crawl_is_never_taken_for_a_whole_one(end, capsys):
    source = save(CRAWL[2] + end, "crawl.warc")
    assert "--allow-truncated" in refusal(capsys, source)
    assert texts(source, "--allow-truncated") == [TEXT]


def test_a_wet_file_of_common_crawl(shared):
    found = texts(shared / "cases/reports/R62/crawl.warc.wet")
    assert len(found) == 3 and "the café on board" in found[0] and "WARC" not in "".join(found)


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.html", page()), ("a.warc", CRAWL[2]), ("a.jsonl", b'{"text": "<p>Yes.</p>"}\n' * 2)],
    ids=["page", "crawl", "cell"],
)
def test_without_the_extra_the_message_names_it(name, content, monkeypatch, capsys):
    monkeypatch.setattr(web, "_is_installed", lambda: False)
    message = refusal(capsys, save(content, name))
    assert name in message and "'.[html]'" in message
