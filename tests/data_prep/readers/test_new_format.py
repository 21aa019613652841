"""A format is one class and one line of registration, even if it needs a seekable binary file."""

import io
import json
import zipfile
from pathlib import Path

import pytest

from data_prep import readers
from data_prep.readers.base import Batch, Document, Reader
from tests.data_prep.corpora import data_prep
from tests.data_prep.dumps import save

TEXTS = {"a": "Émile visits Zürich.", "b": "A second one."}


class ZipReader(Reader):
    """Like Parquet, a zip archive has its table of contents at the end."""

    description = "a zip archive"

    @classmethod
    def recognize(cls, source, convention):
        return cls() if source.magic.startswith(b"PK\3\4") else None

    def cut(self, source):
        with source.open_binary() as file, zipfile.ZipFile(file) as archive:
            for member in archive.infolist():
                content = member.filename, archive.read(member)
                yield Batch(self, source.name, content, member.file_size)

    def parse(self, batch):
        name, text = batch.content
        yield Document(name, "", text.decode())


@pytest.mark.parametrize("workers", [[], ["--workers", 1]])
@pytest.mark.parametrize("is_remote", [False, True])
def test_a_binary_format_is_read_among_the_others(is_remote, workers, server, monkeypatch, capsys):
    monkeypatch.setattr(readers, "READERS", [ZipReader, *readers.READERS])
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, text in TEXTS.items():
            archive.writestr(name, text)
    source = server.add("/x", packed.getvalue()) if is_remote else save(packed.getvalue(), "x")

    assert data_prep("extract", source, save(b"Plain.", "y"), "--out", "out.jsonl", *workers) == 0
    lines = Path("out.jsonl").read_bytes().splitlines()
    assert [json.loads(line)["text"] for line in lines] == [*TEXTS.values(), "Plain."]
    assert "a zip archive" in capsys.readouterr().err
