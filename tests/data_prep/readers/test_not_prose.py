import base64
import binascii
import json
import random
from pathlib import Path

import pytest

from data_prep.readers.not_prose import kind_of_document
from tests.conftest import ROOT
from tests.data_prep.corpora import documents
from tests.data_prep.dumps import save
from tests.data_prep.readers.support import refusal, texts

NOISE = random.Random(0).randbytes(2700)


def repeated(template, joint="\n"):
    return joint.join(template.format(n=n) for n in range(10, 50))


FRAMED = {
    "XML": repeated('<row id="{n}"><name>Plum</name><kind>fruit</kind></row>'),
    "SVG": "<svg>" + repeated('<path d="M {n} 4 L 8 9 Z" fill="red"/>'),
    "subtitles": repeated(
        "{n}\n00:00:{n},000 --> 00:00:{n},900\nWhere were you last night?\nI waited for hours.",
        "\n\n",
    ),
    "a log": repeated("2024-03-01 10:15:{n} INFO [pool-{n}] request served in {n}ms status=200"),
    "is a log": repeated("Mar  1 10:15:{n} web sshd[4{n}]: The connection was closed by the user"),
    "base64": base64.encodebytes(NOISE).decode(),
    "hexadecimal": NOISE.hex(),
    "RTF": "{\\rtf1\\ansi\\deff0\n" + repeated("\\pard\\sa200\\sl276\\f0\\fs22 Item {n}\\par"),
    "iCalendar": repeated("BEGIN:VEVENT\nDTSTART:202403{n}T100000Z\nSUMMARY:Lunch\nEND:VEVENT"),
    "e-mail": repeated(
        "From: ann@example.org\nMessage-ID: <{n}@example.org>\nContent-Type: text/plain\n\nYes."
    ),
    "markup or data": "".join(
        binascii.b2a_uu(NOISE[n : n + 45]).decode() for n in range(0, 900, 45)
    ),
    "data": repeated("0.{n} 1.5 {n} 7 0.25 9 11 {n}.5 3 4"),
    "or data": "\n".join(NOISE[n : n + 16].hex(" ") for n in range(0, 800, 16)),
}
PROSE = [
    "渡し船は毎朝7時に北の桟橋を出ます。料金は大人500円、子供250円です。2024年3月1日から変わります。",
    "เรือข้ามฟากออกจากท่าเรือเหนือทุกชั่วโมงตั้งแต่ 7:00 น. ค่าโดยสาร 20 บาท",
    "تغادر العبّارة الرصيف الشمالي كل ساعة من 07:00 حتى 22:30، والتذكرة 15 درهمًا.",
    "नौका हर घंटे सुबह 7:00 बजे से उत्तरी घाट से चलती है। किराया 20 रुपये है।",
    "ANNA: Who is there?\nBORIS: Only me.\nANNA: Come in, then.\nBORIS: I will.",
    "Revenue rose 12.5% to $1,234.5 million in 2019, from $1,097.3 million in 2018.",
    "Great read https://example.org/articles/2024/03/01/how-the-ferry-came-to-be?id=1234",
    "Thanks!\nReach me at user5@customer.example or +1 202-555-0105, card 4111 1111 1111 1111",
    "#include <vector>\n#include <map>\nstd::map<int, std::vector<int>> counts;",
    "for (int i = 0; i < 10; i++) {\n  total += values[i] * 0.5;\n}",
    repeated("[10:15:{n}] AGENT: Let me look at your order, and write again when I know more."),
    'const Hi = () => (\n<div className="hi">\n<p>Hi</p>\n<b>{name}</b>\n</div>\n);\nuse(Hi);',
    "MKTAYIAKQRQISFVKSHFSRQLEERLGLIEVQAPILSRVGDGTQDNLSGAEKAVQVKVKALPDAQFEVV",
]


@pytest.mark.parametrize("kind", FRAMED)
def test_a_file_that_is_not_prose_is_named_and_can_be_kept(kind, capsys):
    source = save(FRAMED[kind].encode(), "file.txt")
    message = refusal(capsys, source)
    assert kind in message and "--non-prose keep" in message
    kept = texts(source, "--non-prose", "keep", "--boilerplate", "keep")
    assert " ".join(kept).split() == FRAMED[kind].split()


def test_rows_that_are_not_prose_go_one_by_one(capsys):
    rows = [*PROSE, FRAMED["base64"], FRAMED["a log"], FRAMED["XML"]]
    save("".join(json.dumps({"text": text}) + "\n" for text in rows).encode(), "rows.jsonl")
    assert texts("rows.jsonl") == [text.replace("\n  ", "\n") for text in PROSE]
    said = capsys.readouterr().err
    assert "base64 or hexadecimal (1)" in said and "without the 3 documents" in said


@pytest.mark.parametrize("kind", FRAMED)
def test_what_is_not_prose_as_a_file_is_none_in_a_cell(kind):
    assert kind_of_document(FRAMED[kind].replace("\n\n", "\n"))


@pytest.mark.parametrize(
    "line",
    [
        "2024-03-01T10:15:00Z [warn] Could not find the settings, so the defaults are used",
        "ERROR 2024-03-01 10:15:00 The connection to the database was lost for a moment",
        "I0301 10:15:00.123456 1 main.go:42] Starting the worker for the nightly export",
        "[ 1234.567890] usb 1-1: new high-speed USB device number 2 using xhci_hcd",
        "Home\n<html><style>\na {\n}\nb {\n}\n</style><div class='a'><p></p></div></html>",
    ],
)
def test_a_line_that_a_program_wrote_is_no_prose_for_its_words(line):
    assert kind_of_document(line)


@pytest.mark.parametrize(
    "text",
    [
        "I sent 0.004512 BTC on 2024-03-01 and it has not arrived in my wallet yet, please help.",
        "Order 1234567890 failed with ERROR 500 and I need a refund before Friday please.",
        "At 10:15:30 on 2024-03-01 I got an ERROR when paying, and my card was charged twice.",
        "[10:15:30] <bob> you need to check items[0]: it is empty when the list is first made",
        "Please look at this:\nhttps://example.org/articles/how-the-ferry-came-to-be",
        repeated("[01/03/2024, 10:15:{n}] Anna: Are you coming to dinner with us tonight then?"),
    ],
    ids=range(6),
)
def test_people_write_times_and_errors_too(text):
    assert not kind_of_document(text)


def test_a_few_large_blobs_do_not_cost_a_file_its_prose():
    prose = documents(5, most_sentences=2)
    assert texts(save("\n\n".join([FRAMED["base64"], *prose]).encode(), "a.txt")) == prose


@pytest.mark.parametrize("text", PROSE, ids=range(len(PROSE)))
def test_any_script_and_code_are_read(text):
    assert " ".join(texts(save(text.encode(), "a.txt"))).split() == text.split()


def test_real_source_code_is_prose_to_the_measure():
    files = [*(ROOT / "electra").rglob("*.py"), *Path(ROOT, "scripts").glob("*.sh")]
    assert files and not [path for path in files if kind_of_document(path.read_text())]
