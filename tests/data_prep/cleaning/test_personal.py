import random
from pathlib import Path

import pytest

import electra
from data_prep.cleaning.personal import redacted
from data_prep.manifest import open_shards
from tests.data_prep.corpora import save_vocabulary

FOUND = {
    "[EMAIL]": ["ann.lee+x@mail.example.org", "JOSÉ_1@example.CO.UK"],
    "[PHONE]": [
        *("+1 202-555-0105", "(202) 555-0105", "202.555.0105", "1-800-555-0199", "+442079460958"),
        *("+44 (0)20 7946 0958", "020 7946 0958", "01 99 00 12 34", "+1 (202) 555-0105"),
        "202 555-0105",
    ],
    "[CARD]": [
        "4111 1111 1111 1111",
        "5555-5555-5555-4444",
        "4111  1111  1111  1111",
        "378282246310005",
        "3782 822463 10005",
    ],
}
NOT_FOUND = [
    *("2024-03-01 10:15:00", "01.02.2024 10", "1914-1918", "1,234,567,890", "3.14159265358979"),
    *("192.168.100.200", "ISBN 978-0-306-40615-7", "0-306-40615-2", "4111 1111 1111 1112"),
    *("order 2025550105", "@ann", "logo@2x.png", "1990 1991 1992 1993", "v10.0.19041.1234"),
    "0,4111111111111111",
]


@pytest.mark.parametrize("frame", ["{}", "Use {}.", "({}), then", "请用{}联系", "a:{}\n12"])
def test_each_kind_is_replaced_and_nothing_around_it(frame):
    for placeholder, values in FOUND.items():
        for value in values:
            assert redacted(frame.format(value))[0] == frame.format(placeholder), value
    for value in NOT_FOUND:
        assert redacted(frame.format(value)) == (frame.format(value), [])


def test_finds_side_by_side_are_all_replaced():
    rng = random.Random(0)
    for _ in range(300):
        kinds, joint = rng.choices(list(FOUND), k=3), rng.choice([", ", "; ", " or ", "\n"])
        assert redacted(joint.join(rng.choice(FOUND[x]) for x in kinds))[0] == joint.join(kinds)
    assert redacted("+1 202-555-0105 4111 1111 1111 1111")[0] == "[PHONE] [CARD]"
    listed = "4111111111111111,5555555555554444,12/27 202-555-0105/202-555-0106,202-555-0107x12"
    assert redacted(listed)[0] == "[CARD],[CARD],12/27 [PHONE]/[PHONE],[PHONE]x12"


def test_a_build_counts_them_and_with_redact_stores_none(capsys):
    rows = [{"title": "ann@example.org", "text": "ann@example.org has 4111111111111111"}] * 2
    counts = {"e-mail addresses": 2, "card numbers": 2}
    plain = open_shards(electra.build(rows, vocab=save_vocabulary(), out="plain").folder)
    assert plain.counts["personal_data"] == counts and "--redact" in capsys.readouterr().err
    assert b"ann@" in Path("plain/dropped.jsonl").read_bytes()

    hidden = open_shards(electra.build(rows, vocab="letters.txt", out="out", redact=True).folder)
    wanted = electra.build(["[EMAIL] has [CARD]"], vocab="letters.txt", out="wanted")
    assert hidden.content_hash == open_shards(wanted.folder).content_hash
    assert not any(b"ann@" in x.read_bytes() for x in Path("out").rglob("*") if x.is_file())
