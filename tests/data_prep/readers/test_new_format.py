"""A format is one class and one line of registration, even if it needs a seekable binary file."""

import json
import struct
from pathlib import Path

import pytest

from data_prep import readers
from data_prep.readers.base import Batch, Document, Reader
from tests.data_prep.corpora import data_prep
from tests.data_prep.dumps import save

TEXTS = {"a": "Émile visits Zürich.", "b": "A second one."}


class NotesReader(Reader):
    """Like Parquet, this made-up format has its table of contents at the end."""

    description = "a file of notes"

    @classmethod
    def recognize(cls, source, convention):
        return cls() if source.magic.startswith(b"NOTES\0\0") else None

    def cut(self, source):
        with source.open_binary() as file:
            file.seek(-4, 2)
            (length,) = struct.unpack("<I", file.read())
            file.seek(-4 - length, 2)
            contents = json.loads(file.read(length))
            file.seek(7)
            for name, size in contents.items():
                yield Batch(self, source.name, (name, file.read(size)), size)

    def parse(self, batch):
        name, text = batch.content
        yield Document(name, "", text.decode())


@pytest.mark.parametrize("workers", [[], ["--workers", 1]])
@pytest.mark.parametrize("is_remote", [False, True])
def test_a_binary_format_is_read_among_the_others(is_remote, workers, server, monkeypatch, capsys):
    monkeypatch.setattr(readers, "READERS", [NotesReader, *readers.READERS])
    contents = json.dumps({name: len(text.encode()) for name, text in TEXTS.items()}).encode()
    packed = b"NOTES\0\0" + "".join(TEXTS.values()).encode() + contents
    packed += struct.pack("<I", len(contents))
    source = server.add("/x", packed) if is_remote else save(packed, "x")

    assert data_prep("extract", source, save(b"Plain.", "y"), "--out", "out.jsonl", *workers) == 0
    lines = Path("out.jsonl").read_bytes().splitlines()
    assert [json.loads(line)["text"] for line in lines] == [*TEXTS.values(), "Plain."]
    assert "a file of notes" in capsys.readouterr().err
