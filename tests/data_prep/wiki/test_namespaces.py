"""Wikis whose text is in templates, or in another namespace."""

import json
import zipfile
from pathlib import Path

import pytest

from tests.data_prep.corpora import data_prep, inspected
from tests.data_prep.dumps import dump, page, revision, save

PROSE = "The ferryman counted his lanterns before dawn."
SCAN = f'<noinclude><pagequality level="3" />A FERRY</noinclude>{PROSE}<noinclude>12</noinclude>'
CHAPTER = page("Ferry/1", 'Chapter one.\n<pages index="Ferry.djvu" from=1 to=2 />')


def scanned(number):
    content = revision(SCAN, extra="<model>proofread-page</model>")
    return page(f"Page:Ferry.djvu/{number}", ns=104, revisions=content)


def extracted(capsys, pages, *options):
    capsys.readouterr()
    assert data_prep("extract", save(dump(pages)), "--out", "out.jsonl", *options) == 0
    texts = [json.loads(line)["text"] for line in Path("out.jsonl").read_text().splitlines()]
    return texts, capsys.readouterr().err


@pytest.mark.parametrize("name", ["Page", "page:", "104"])
def test_the_warning_names_a_flag_that_reads_the_text(capsys, name):
    pages = [CHAPTER, scanned(1), scanned(2)]
    texts, said = extracted(capsys, pages)
    assert texts == ["Chapter one."] and "give --namespace 0 Page." in said
    texts, said = extracted(capsys, pages, "--namespace", 0, name)
    assert texts == ["Chapter one.", PROSE, PROSE] and "warning" not in said


def test_subset_and_build_take_it_too(capsys):
    source = save(dump([CHAPTER, scanned(1)]))
    assert data_prep("subset", source, "--pages", "all") == 0
    assert "--namespace 0 Page" in capsys.readouterr().err
    assert data_prep("build", "--vocab", "train:99") == 0
    assert capsys.readouterr().err.count("--namespace 0 Page") == 1

    assert data_prep("subset", source, "--pages", 1, "--namespace", "Page") == 0
    for arguments in ([], [source, "--namespace", "Page"]):
        assert data_prep("build", *arguments, "--vocab", "train:200") == 0
        text = inspected(capsys, "--show", 1)["shown"][0]["text"]
        assert text == "[CLS] the ferryman counted his lanterns before dawn . [SEP]"


def test_a_dump_in_an_archive_is_treated_alike(capsys):
    with zipfile.ZipFile("wiki.zip", "w") as archive:
        archive.writestr("wiki.xml", dump([CHAPTER, scanned(1)]))
    assert data_prep("extract", "wiki.zip", "--out", "out.jsonl") == 0
    assert "--namespace 0 Page" in capsys.readouterr().err
    assert data_prep("extract", "wiki.zip", "--out", "out.jsonl", "--namespace", "Page") == 0
    assert PROSE in Path("out.jsonl").read_text()


def test_a_mistyped_name_is_warned_of_and_talk_is_no_text(capsys):
    pages = [page("A", PROSE), page("Talk:A", PROSE * 9, ns=1)]
    assert "warning" not in extracted(capsys, pages)[1]
    _, said = extracted(capsys, pages, "--namespace", 0, "Tlak")
    assert "no text in the namespace Tlak. It has some in: 1 (Talk), 0 (main)." in said


def test_text_in_templates_is_warned_of_with_their_names(capsys):
    texts, said = extracted(capsys, [page("A", "A noun. It means {{sense-of|a small pond}}.")] * 3)
    assert texts == ["A noun."] * 3
    assert "warning: most of the text of dump.xml is in templates" in said
    assert "3 {{sense-of}}" in said
