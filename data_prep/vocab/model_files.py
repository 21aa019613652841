"""The files of a Hugging Face model, in a folder or on the Hub."""

import json
import logging
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from data_prep.common.errors import UserError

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
        """The first of `files` that can be had. One that was fetched before needs no network."""
        if Path(self.name).is_dir():
            return next((path for file in files if (path := Path(self.name, file)).is_file()), None)
        if not _HUB_NAME.fullmatch(self.name):
            return None
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        # The client logs every retry, and the caller's error says all that there is to say.
        logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
        for fetch in (try_to_load_from_cache, hf_hub_download):
            for file in files:
                # Which errors it raises depends on its version and its HTTP library.
                with suppress(Exception):
                    if isinstance(found := fetch(self.name, file), str):
                        return Path(found)
        return None

    def json(self, file: str) -> dict[str, Any] | None:
        path = self.find(file)
        return read_json_object(path) if path else None


def read_json_object(path: Path) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if path.stat().st_size <= MAX_JSON_BYTES:
            content = json.loads(path.read_bytes())
            if isinstance(content, dict):
                return content
    raise UserError(
        f"{path} is not a JSON object of at most {MAX_JSON_BYTES >> 20} MB. Get a whole copy."
    )
