"""Text of every script survives a trained vocabulary, and what is lost is counted by cause."""

import io
import random
import shutil
import sys
import unicodedata
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_prep.build.pipeline import build, ensure_shards
from data_prep.manifest import open_shards
from data_prep.tokenization.hub import ModelFiles
from data_prep.tokenization.loading import load_vocabulary
from data_prep.tokenization.tokenizer import ACCENTS, INVISIBLE, LONG_WORDS, UNSPELLABLE, Tokenizer
from data_prep.tokenization.training import choose_rules, count_words
from data_prep.tokenization.vocabulary import DEFAULT_VOCABULARY
from data_prep.tokenization.words import Rules, WordSplitter
from electra.config.presets import load_config
from electra.pretraining.continuing import vocabulary_for
from tests.data_prep.corpora import (
    VOCABULARY,
    data_prep,
    documents,
    rows_of,
    save_text,
    save_vocabulary,
    text_ids,
)

GERMAN = "Die Brücke war schon schön, und Müller möchte früh öffnen."
THAI = "".join(random.Random(0).choices(["น้ำ", "ซื้อ", "ข้าว", "ที่", "บ้าน", "เด็ก"], k=900))
TEXTS = {
    "Marathi": "मुले सकाळी शाळेत जातात आणि संध्याकाळी खेळतात.",
    "Japanese": "ブタがドアの前でパンを食べた。",
    "Korean": "아이들은 아침에 학교에 갑니다.",
    "Greek": "Πότε θα έρθει; Ποτέ δεν αργεί.",
    "Arabic": "كَتَبَ الوَلَدُ كُتُبًا",
    "German": GERMAN,
    "decomposed": unicodedata.normalize("NFD", "Mẹ tôi bán ba quả dừa."),
    "Thai": THAI,
}


def built(capsys, text, *options):
    """The rows' text without spaces, the manifest, and the warnings."""
    capsys.readouterr()
    assert data_prep("build", save_text([text]), "--out", "shards", *options) == 0
    manifest = open_shards(Path("shards"))
    vocabulary = manifest.vocabulary()
    kept = vocabulary.decode(text_ids(rows_of(manifest), vocabulary)).replace(" ", "")
    said = capsys.readouterr().err.splitlines()
    return kept, manifest, [line for line in said if "warning" in line and "too few" not in line]


@pytest.mark.parametrize("language", TEXTS)
def test_the_defaults_keep_the_text_whole_also_through_a_bare_file(capsys, language):
    text = TEXTS[language]
    kept, manifest, warnings = built(capsys, text, "--vocab", "train:200")
    assert kept == text.lower().replace(" ", "")
    assert not warnings and not manifest.counts["lost_characters"]
    assert data_prep("vocab", "corpus.txt", "--size", 200, "--out", "alone.txt") == 0
    assert load_vocabulary("alone.txt") == load_vocabulary("shards") == manifest.vocabulary()


def test_english_with_a_loanword_and_a_hash_is_treated_as_bert_treats_it(capsys):
    text = " ".join(["kafé", "f" * 120, *documents(40)])
    kept, manifest, _ = built(capsys, text, "--vocab", "train:200")
    assert kept.startswith("kafe[UNK]") and manifest.tokenizer_rules == Rules()
    assert manifest.counts["lost_characters"] == {
        ACCENTS: 1,
        LONG_WORDS: 120,
    }


@pytest.mark.parametrize(
    ("options", "start"),
    [
        (["--accents", "strip"], "diebrucke"),
        (["--accents", "keep"], "diebrücke"),
        (["--cased"], "DieBrücke"),
        (["--cased", "--accents", "strip"], "DieBrucke"),
    ],
)
def test_case_and_accents_are_chosen_apart(capsys, options, start):
    kept, manifest, warnings = built(capsys, GERMAN, "--vocab", "train:200", *options)
    assert kept.startswith(start) and not warnings
    assert load_vocabulary(shutil.copy("shards/vocab.txt", "alone.txt")) == manifest.vocabulary()


@given(st.lists(st.text("aAéÉİ\u0301≠ .東が한", max_size=8)), st.booleans(), st.booleans())
def test_one_pass_counts_the_words_of_either_choice(texts, cased, strips):
    counts = count_words([text.encode() for text in texts], cased)
    choice = choose_rules(counts, cased, "strip" if strips else "keep")
    split = WordSplitter(cased, Rules(strips))
    assert choice.words == Counter(split(" ".join(texts).encode().split()).split())


def test_each_lost_character_has_one_cause():
    lost, tokenizer = Counter(), Tokenizer(VOCABULARY)
    for _ in range(2):  # The second time, every span is in the cache.
        tokenizer.encode([f"bá da\u0301 k\u200bu ba,жук {'a' * 101} bá".encode()], lost)
    once = {
        ACCENTS: 3,
        INVISIBLE: 1,
        UNSPELLABLE: 3,
        LONG_WORDS: 101,
    }
    assert lost == {cause: 2 * count for cause, count in once.items()}


@pytest.mark.parametrize(
    ("text", "options", "cause", "advice", "followed"),
    [
        (GERMAN, [], "accents", "--accents keep", ["--vocab", "train:300", "--accents", "keep"]),
        ("ba" * 99, [], "without a space", "--vocab train:", ["--vocab", "train:300"]),
        ("Bada Kumo", ["--cased"], "capitals", "leave out --cased", ["--vocab", "letters.txt"]),
        ("жук ползет", [], "cannot spell", "--vocab train:", ["--vocab", "train:300"]),
    ],
)
def test_the_advice_follows_the_cause_and_works(capsys, text, options, cause, advice, followed):
    _, _, [warning] = built(capsys, text, "--vocab", save_vocabulary(), *options)
    assert cause in warning and advice in warning
    _, manifest, warnings = built(capsys, text, *followed)
    assert not warnings and not manifest.counts["lost_characters"]


def test_a_bare_vocabulary_with_accents_and_no_capitals_can_lower_the_case(capsys):
    Path("de.txt").write_bytes(VOCABULARY.to_bytes() + "##ü\n##ö\nö\n".encode())
    assert "--accents keep" in built(capsys, GERMAN, "--vocab", "de.txt")[2][0]
    kept, _, _ = built(capsys, GERMAN, "--vocab", "de.txt", "--accents", "keep")
    assert kept == GERMAN.lower().replace(" ", "")


@pytest.mark.parametrize("unit", ["น้ำ", "東京。", "𠀀a"])
def test_a_line_without_spaces_that_is_too_long_to_hold_is_cut(capsys, monkeypatch, unit):
    monkeypatch.setattr("data_prep.tables.table.MAX_ROW_BYTES", 1000)
    monkeypatch.setattr("data_prep.readers.text.LineReader.batch_bytes", 499)
    assert data_prep("extract", save_text([unit * 999]), "--out", "out.jsonl") == 0
    parts = [line.split('"')[-2] for line in Path("out.jsonl").read_text("utf-8").splitlines()]
    assert len(parts) > 1 and "".join(parts) == unit * 999


@pytest.mark.parametrize("size", [10**6 + 1, 10**15])
def test_the_size_has_a_limit(capsys, size):
    source = save_text([GERMAN])
    assert data_prep("vocab", source, "--size", size, "--out", "vocab.txt") != 0
    assert data_prep("build", source, "--vocab", f"train:{size}") != 0
    assert capsys.readouterr().err.count("at most 1,000,000 tokens") == 2


@pytest.fixture
def bert(monkeypatch):
    """A small stand-in for the default vocabulary, with the same rules."""
    path = Path(save_vocabulary())
    monkeypatch.setattr(
        ModelFiles, "find", lambda self, *files: path if "bert" in self.name else None
    )


@pytest.mark.usefixtures("bert")
class TestNoVocabularyNamed:
    @pytest.mark.parametrize("language", TEXTS)
    def test_text_that_berts_would_damage_gets_a_trained_one(self, capsys, language):
        kept, manifest, warnings = built(capsys, TEXTS[language])
        assert kept == TEXTS[language].lower().replace(" ", "") and not warnings
        assert manifest.settings["vocab"] == "train:8192"

    def test_other_text_keeps_berts_and_so_does_one_who_names_it(self, capsys):
        assert built(capsys, documents(1)[0])[1].vocabulary() == VOCABULARY
        _, manifest, warnings = built(capsys, GERMAN, "--vocab", DEFAULT_VOCABULARY)
        assert manifest.vocabulary() == VOCABULARY and warnings

    @pytest.mark.parametrize("text", [GERMAN, "bada ku mi"])
    def test_a_stream_gives_what_a_file_gives(self, monkeypatch, text):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        assert build(["-"]).content_hash == build([save_text([text])]).content_hash

    def test_the_choice_is_made_again_when_the_sources_change(self):
        assert build([save_text(documents(3))]).vocabulary() == VOCABULARY
        save_text([GERMAN])
        assert not ensure_shards(None, [128]).counts["lost_characters"]

    @pytest.mark.parametrize(("named", "expected"), [({}, None), ({"vocab": "x"}, "x")])
    def test_a_shipped_preset_names_none(self, named, expected):
        assert vocabulary_for(load_config("small", named)) == (expected, False)
