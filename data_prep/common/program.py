"""The shell of a command-line program: subcommands in, an exit status out."""

import argparse
import io
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from types import ModuleType
from typing import Any

from data_prep.common.console import say
from data_prep.common.errors import STANDARD_OUTPUT, UserError, as_user_error, writing_to

# With these, a character that the locale lacks would end the command.
_FAILING_HANDLERS = ("strict", "surrogateescape")
GATHERS = "gathers"
"""The default by which a command names a list of words that may also follow its options."""


class _StoreOnce(argparse.Action):
    """argparse would keep the last value of a repeated flag, and drop the others in silence."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        if option_string and self in parser.given:
            if self.nargs not in ("+", "*"):
                raise argparse.ArgumentError(self, "given twice, but takes one value. Keep one.")
            values = [*getattr(namespace, self.dest), *values]
        parser.given.add(self)
        setattr(namespace, self.dest, values)


class _CommandParser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.given: set[argparse.Action] = set()
        self.register("action", None, _StoreOnce)
        self.register("action", "store", _StoreOnce)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> tuple[Any, list[str]]:
        self.given.clear()
        # Before Python 3.12, argparse closes a list of any length at the first option.
        parsed, rest = super().parse_known_args(args, namespace)
        if not (name := self.get_default(GATHERS)):
            return parsed, rest
        end = rest.index("--") if "--" in rest else len(rest)
        if any(word.startswith("-") and " " not in word for word in rest[:end]):
            return parsed, rest
        setattr(parsed, name, [*getattr(parsed, name), *rest[:end], *rest[end + 1 :]])
        return parsed, []


def parse_command(
    name: str, description: str | None, commands: Sequence[ModuleType], argv: Sequence[str] | None
) -> argparse.Namespace:
    """`commands` are modules with a docstring, `add_arguments`, and a `run` that is `handler`."""
    parser = argparse.ArgumentParser(prog=name, description=description)
    parser.add_argument("--version", action="version", version=version("electra-pretraining"))
    subparsers = parser.add_subparsers(
        required=True, metavar="COMMAND", parser_class=_CommandParser
    )
    for command in commands:
        about = command.__doc__ or ""
        subparser = subparsers.add_parser(
            command.__name__.rpartition(".")[2], help=about.partition("\n")[0], description=about
        )
        command.add_arguments(subparser)
        subparser.set_defaults(handler=command.run)
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors in _FAILING_HANDLERS:
        sys.stdout.reconfigure(errors="backslashreplace")
    return parser.parse_args(argv)


@dataclass
class Status:
    code: int = 0


@contextmanager
def exit_status() -> Iterator[Status]:
    """Turn what ends a command into one message and a status."""
    status = Status()
    try:
        yield status
        with writing_to(STANDARD_OUTPUT):
            sys.stdout.flush()
    except BrokenPipeError:  # The reader left, as `head` does.
        _drop_output()
        status.code = 128 + signal.SIGPIPE
    except (UserError, OSError) as error:
        if isinstance(error, OSError) and error.filename == STANDARD_OUTPUT:
            _drop_output()
        say(f"error: {as_user_error(error)}")
        status.code = 1
    except KeyboardInterrupt:
        say("Interrupted.")
        status.code = 128 + signal.SIGINT


def _drop_output() -> None:
    """Python flushes once more at exit, which must not fail."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
