"""The error that a user can mend."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """Bad input. The message names the cause and the fix, and is shown without a traceback."""


def as_user_error(error: UserError | OSError) -> UserError:
    if isinstance(error, UserError):
        return error
    where = f"{error.filename}: " if error.filename else ""
    return UserError(f"{where}{error.strerror or error}. Mend that and run the command again.")


def unknown_name(kind: str, name: str, known: Iterable[str]) -> UserError:
    """The error for a mistyped name, with the nearest right one."""
    choices = sorted(known)
    longer = [choice for choice in choices if choice.startswith(name.lower())]
    nearest = get_close_matches(name.lower(), longer or choices, n=1, cutoff=0 if longer else 0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return UserError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(choices)}.")
