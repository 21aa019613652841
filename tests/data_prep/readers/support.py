import json
from pathlib import Path

from tests.data_prep.corpora import data_prep


def extract(*args):
    assert data_prep("extract", *args, "--out", "out.jsonl") == 0
    return [json.loads(line) for line in Path("out.jsonl").read_bytes().splitlines()]


def texts(*args):
    return [document["text"] for document in extract(*args)]


def refusal(capsys, *args):
    Path("out.jsonl").unlink(missing_ok=True)
    assert data_prep("extract", *args, "--out", "out.jsonl") == 1
    assert not Path("out.jsonl").exists()
    return capsys.readouterr().err.splitlines()[-1]
