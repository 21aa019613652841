"""Task files, written as users' programs write them."""

import csv
import io
import json
from pathlib import Path

import pytest

from data_prep.common.errors import UserError


def write(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def as_csv(rows, **dialect):
    out = io.StringIO()
    csv.writer(out, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return out.getvalue()


def as_bare_tsv(rows):
    """As GLUE writes it, with no quoting."""
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


def as_objects(rows):
    return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]


def as_json_lines(rows):
    return "".join(json.dumps(each) + "\n" for each in as_objects(rows))


def refusal(read, *arguments, **options):
    """The message, which must be one short line."""
    with pytest.raises(UserError) as caught:
        read(*arguments, **options)
    message = str(caught.value)
    assert "\n" not in message and len(message) < 600
    return message
