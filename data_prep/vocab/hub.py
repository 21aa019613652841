"""Fetching a model's file from the Hugging Face Hub, and saying why where that fails."""

import logging
from pathlib import Path

from data_prep.common.errors import UserError, writing_to

_LOG_IN = "run `hf auth login`, or set HF_TOKEN"


class NoSuchModel(UserError):
    """The Hub answers alike for a model that does not exist and for another's private one."""


def cached(name: str, file: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(name, file)
    return Path(found) if isinstance(found, str) else None


def is_offline() -> bool:
    from huggingface_hub import constants

    return constants.HF_HUB_OFFLINE


def download(name: str, file: str) -> Path | None:
    """None only where the Hub says, or has said before, that the model has no such file."""
    from huggingface_hub import _CACHED_NO_EXIST, constants, hf_hub_download, try_to_load_from_cache

    if try_to_load_from_cache(name, file) is _CACHED_NO_EXIST:
        return None
    # The client logs every retry, and the error says all that there is to say.
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        with writing_to(constants.HF_HUB_CACHE):
            return Path(hf_hub_download(name, file))
    except Exception as error:  # Which it raises depends on its version and its HTTP library.
        if isinstance(error, OSError) and error.filename:  # The cache's disk is at fault.
            raise
        if explained := _explained(name, file, error):
            raise explained from None
        return None


def _explained(name: str, file: str, error: BaseException) -> UserError | None:
    from huggingface_hub import utils

    if isinstance(error, utils.LocalEntryNotFoundError):  # It stands for most other failures.
        error = error.__cause__ or error
    status = getattr(getattr(error, "response", None), "status_code", None)
    if isinstance(error, utils.GatedRepoError):
        return UserError(
            f"{name} is gated. Accept its terms on its page on the Hub, and then {_LOG_IN}."
        )
    if isinstance(error, utils.RepositoryNotFoundError | utils.HFValidationError):
        return NoSuchModel(
            f"There is no file or folder {name}, and the Hub has no model of that name. Check the "
            f"spelling. If the model is private, {_LOG_IN}."
        )
    if status == 404:
        return None
    if status in (401, 403):
        return UserError(
            f"The Hub did not authorise the download of {name} (HTTP {status}). To use a token "
            f"that may read it, {_LOG_IN}. A proxy or a mirror may also refuse a model."
        )
    cause = f"HTTP {status}" if status else type(error).__name__
    return UserError(
        f"The Hub could not be reached for {file} of {name} ({cause}). Check the network and "
        "HF_ENDPOINT, or try again later. To use only what is in the cache, set HF_HUB_OFFLINE=1."
    )
