"""The files of a Hugging Face model, in a folder or on the Hub."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from data_prep.common.errors import UserError
from data_prep.vocab import hub
from data_prep.vocab.tokenizer_files import TOKENIZER_FILE
from data_prep.vocab.vocabulary import VOCAB_FILE

TOKEN_FILES = (VOCAB_FILE, TOKENIZER_FILE)
"""Transformers 5 saves only the second."""
WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
MAX_JSON_BYTES = 64 << 20
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


def is_hub_name(name: str) -> bool:
    """`results/typo` has the form of one, but is a path where there is a `results`."""
    return bool(_HUB_NAME.fullmatch(name)) and not Path(name.partition("/")[0]).exists()


@dataclass(frozen=True)
class ModelFiles:
    name: str
    """A folder, or else a name on the Hub."""

    def find(self, *files: str) -> Path | None:
        """The first of `files` that the model has. A Hub that cannot say is an error."""
        if Path(self.name).is_dir():
            return _first(path for file in files if (path := Path(self.name, file)).is_file())
        if not _HUB_NAME.fullmatch(self.name):
            return None
        if (found := self._cached(files)) or hub.is_offline() or self._is_cached_whole():
            return found
        return _first(hub.download(self.name, file) for file in files)

    def not_found(self, file: str) -> UserError:
        """For a name on the Hub, of which `find` did not find a file that it must have."""
        if hub.is_offline():
            return UserError(
                f"There is no file or folder {self.name}, its {file} is not in the Hub's cache, "
                "and HF_HUB_OFFLINE forbids a download. Unset that, or check the spelling."
            )
        return UserError(
            f"There is no file or folder {self.name}, and the Hub has no {file} under that name. "
            "Check the spelling, and that it is a BERT or an ELECTRA model."
        )

    def json(self, file: str) -> dict[str, Any] | None:
        path = self.find(file)
        return read_json_object(path) if path else None

    def _cached(self, files: Sequence[str]) -> Path | None:
        return _first(hub.cached(self.name, file) for file in files)

    def _is_cached_whole(self) -> bool:
        """Whatever program fetched these has fetched the tokenizer's settings too, if any exist."""
        return all(map(self._cached, (["config.json"], TOKEN_FILES, WEIGHT_FILES)))


def _first(paths: Iterable[Path | None]) -> Path | None:
    return next(filter(None, paths), None)


def read_json_object(path: Path) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if path.stat().st_size <= MAX_JSON_BYTES:
            content = json.loads(path.read_bytes())
            if isinstance(content, dict):
                return content
    raise UserError(
        f"{path} is not a JSON object of at most {MAX_JSON_BYTES >> 20} MB. Get a whole copy."
    )
