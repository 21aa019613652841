"""The TOML files in `configs/`, and a user's own."""

import json
import tomllib
from pathlib import Path
from typing import Any

from data_prep.common.errors import UserError, unknown_name

MAX_FILE_BYTES = 1 << 16

_PACKAGE = Path(__file__).parent.parent
# A wheel carries the folder inside the package; a checkout has it at the top.
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def names(kind: str) -> list[str]:
    """The names of every shipped `preset`, `model`, `recipe` or `machine`."""
    return sorted(path.stem for path in (CONFIGS / f"{kind}s").glob("*.toml"))


def shipped(kind: str, name: str) -> dict[str, Any]:
    if name.lower() not in names(kind):
        raise unknown_name(kind, name, names(kind))
    return read_toml(CONFIGS / f"{kind}s" / f"{name.lower()}.toml")


def read_toml(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise UserError(f"There is no file {path}. Check the path, or see `electra presets`.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise UserError(f"{path} is over {MAX_FILE_BYTES:,} bytes, so it is not a preset.")
    content = path.read_bytes()
    try:
        # JSON's rule for telling UTF-8 from UTF-16 and 32 holds for any text that starts in ASCII.
        return tomllib.loads(content.decode(json.detect_encoding(content)))
    except UnicodeDecodeError:
        raise UserError(f"{path} is not Unicode text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UserError(f"{path} is not valid TOML: {error}.") from None
