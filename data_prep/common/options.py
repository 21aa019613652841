"""A command is one typed function, which serves both Python and the shell.

A parameter's annotation holds all that there is to say of its option:

    rows: Annotated[Count, "Score at most this many sequences."] = None

The string is its help. A `Parser` checks what was given, as text in the shell or as a value in
Python, and makes of it what the function uses. A `Literal` needs none. Where the shell spells the
option in a special way, a `Parameter` of cyclopts says so.
"""

import functools
import inspect
import itertools
import os
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, fields
from numbers import Number
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, Union, cast, get_args, get_origin

from cyclopts import App, CycloptsError, Group, Parameter, UnusedCliTokensError

from data_prep.common import console
from data_prep.common.errors import UsageError, UserError, unknown_name

Function = TypeVar("Function", bound=Callable[..., Any])
Record = TypeVar("Record")
Parse = Callable[[Any, str], Any]
"""It takes what was given, and the flag to name in a message."""

PYTHON_ONLY, SHELL_ONLY = object(), object()
REPEATED = Parameter(allow_repeating=True)
"""It marks a list whose flag is given once for each value, or a positional list."""
SEVERAL = Parameter(allow_repeating=True, consume_multiple=1)
"""It marks a list whose flag takes all the words that follow it."""
_section_numbers = itertools.count()


class Parser(NamedTuple):
    parse: Parse
    metavar: str


@dataclass(frozen=True)
class Option:
    """One parameter of a command, with what its annotation says."""

    parameter: inspect.Parameter
    """Its annotation is the plain type."""
    marks: tuple[Any, ...]

    @property
    def name(self) -> str:
        return self.parameter.name

    @property
    def spelling(self) -> Parameter:
        return Parameter.combine(*(mark for mark in self.marks if isinstance(mark, Parameter)))

    @property
    def is_positional(self) -> bool:
        """In the shell, a parameter that has a flag of its own is given only by that."""
        return self.parameter.kind is not self.parameter.KEYWORD_ONLY and not self.spelling.name

    @property
    def flag(self) -> str:
        if self.is_positional:
            return self.name.upper()
        return next(iter(self.spelling.name or ()), f"--{self.name.replace('_', '-')}")

    @property
    def is_switch(self) -> bool:
        return self.parameter.annotation in (bool, bool | None)

    @property
    def choices(self) -> tuple[str, ...]:
        hint = self.parameter.annotation
        hint = get_args(hint)[0] if get_origin(hint) is Union else hint
        return get_args(hint) if get_origin(hint) is Literal else ()

    @property
    def parser(self) -> Parser:
        if own := [mark for mark in self.marks if isinstance(mark, Parser)]:
            return own[-1]
        if self.choices:
            return Parser(one_of(self.choices), "CHOICE")
        return Parser(lambda value, _: bool(value) if self.is_switch else value, "")

    @property
    def help(self) -> str:
        text = next(mark for mark in reversed(self.marks) if isinstance(mark, str))
        if self.choices:
            text = f"One of {', '.join(self.choices)}. {text}"
        default = self.parameter.default
        if default in (None, (), self.parameter.empty) or default is False:
            return text
        return f"{text} Default: {' '.join(map(str, _flattened(default)))}."


def command(function: Function) -> Function:
    """Check and parse the arguments of `function` at each call, and explain each to `help`."""
    options = [each for each in options_of(function) if SHELL_ONLY not in each.marks]
    signature = inspect.signature(function).replace(parameters=[x.parameter for x in options])

    @functools.wraps(function)
    def from_python(*args: Any, **keywords: Any) -> Any:
        try:
            given = signature.bind(*args, **keywords).arguments
        except TypeError as error:
            raise TypeError(f"{function.__name__}() {error}") from None
        return call(function, given)

    vars(from_python)["__signature__"] = signature
    explained = (
        textwrap.fill(f"{x.name}: {x.help}", 88, initial_indent=" " * 4, subsequent_indent=" " * 8)
        for x in options
    )
    arguments = ["", "Args:", *explained] if options else []
    from_python.__doc__ = "\n".join([inspect.getdoc(function) or "", *arguments])
    return cast(Function, from_python)


@functools.cache
def options_of(function: Callable[..., Any]) -> list[Option]:
    """`**options: Annotated[Any, other]` stands for the flags of the command `other`."""
    options = []
    for parameter in inspect.signature(inspect.unwrap(function)).parameters.values():
        plain, *marks = get_args(parameter.annotation)
        if parameter.kind is parameter.VAR_KEYWORD:
            options += [
                Option(each.parameter.replace(kind=parameter.KEYWORD_ONLY), each.marks)
                for each in options_of(marks[0])
                if not each.is_positional
            ]
        else:
            options.append(Option(parameter.replace(annotation=plain), tuple(marks)))
    return options


def parsed(function: Callable[..., Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """What the parsers of a command make of `given`. None stands for an option that is left out."""
    return {
        each.name: each.parser.parse(given[each.name], each.flag)
        for each in options_of(function)
        if given.get(each.name) is not None
        or (each.name in given and each.parameter.default is each.parameter.empty)
    }


def call(function: Callable[..., Any], given: Mapping[str, Any]) -> Any:
    """Run a command on arguments by name, and see to its `quiet` and `on_progress`."""
    bound = _signature(function).bind_partial()
    bound.arguments.update(values := parsed(function, given))
    bound.apply_defaults()
    quiet, on_progress = values.get("quiet", False), values.get("on_progress")
    with console.reporting(quiet, on_progress) if quiet or on_progress else nullcontext():
        return inspect.unwrap(function)(*bound.args, **bound.kwargs)


@functools.cache
def _signature(function: Callable[..., Any]) -> inspect.Signature:
    return inspect.Signature([each.parameter for each in options_of(function)])


def made_from(record: type[Record], given: Mapping[str, Any], **more: Any) -> Record:
    """A dataclass with those of the options that it has fields for."""
    names = (each.name for each in fields(cast(Any, record)) if each.init)
    return record(**{name: given[name] for name in names if given.get(name) is not None} | more)


def section(title: str) -> Parameter:
    """A heading in `--help`. Headings appear in the order in which they were made."""
    return Parameter(group=Group(title, sort_key=next(_section_numbers)))


def as_text(value: object, flag: str) -> str:
    if not isinstance(value, str | os.PathLike | Number):
        raise UserError(f"{flag} cannot be a {type(value).__name__}. Give a string or a path.")
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def as_path(value: object, flag: str) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise UserError(
            f"{flag} takes a path, and not a {type(value).__name__}. Save data that is in memory "
            "to a file, and give its path."
        )
    return Path(value)


def number(kind: type[int] | type[float]) -> Parse:
    def parse(value: object, flag: str) -> float:
        try:
            return kind(str(value))
        except ValueError:
            wanted = "a whole number" if kind is int else "a number"
            raise UsageError(f"{flag} cannot be {str(value)[:40]!r}. Give {wanted}.") from None

    return parse


def up_to(most: int) -> Parse:
    def parse(value: object, flag: str) -> int:
        count = number(float)(value, flag)
        if not (count.is_integer() and 1 <= count <= most):
            raise UsageError(
                f"{flag} cannot be {str(value)[:40]!r}. Give a whole number from 1 to {most:,}."
            )
        return int(count)

    return parse


def one_of(choices: Iterable[str]) -> Parse:
    def parse(value: object, flag: str) -> str:
        if (choice := str(value).lower()) not in choices:
            raise UsageError(str(unknown_name(f"value for {flag}", str(value), choices)))
        return choice

    return parse


def each_of(parse: Parse) -> Parse:
    """An option that takes a list also takes one value."""
    return lambda values, flag: tuple(parse(value, flag) for value in _flattened(values))


def optional_path(location: str | os.PathLike[str] | None) -> Path | None:
    """Show a type checker that the option's parser has already made a `Path`."""
    return None if location is None else Path(location)


def _flattened(given: object) -> Iterator[object]:
    if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
        yield given
    else:
        for part in given:
            yield from _flattened(part)


Location = str | os.PathLike[str]
Locations = Location | Iterable[Location]
File = Annotated[Location | None, Parser(as_path, "FILE")]
Folder = Annotated[Location | None, Parser(as_path, "DIR")]
Name = Annotated[str | None, Parser(as_text, "NAME")]
Names = Annotated[str | int | Iterable[str | int] | None, Parser(each_of(as_text), "NAME"), SEVERAL]
Json = Annotated[bool, SHELL_ONLY, "Print JSON."]
Quiet = Annotated[bool, PYTHON_ONLY, "Print only warnings."]
OnProgress = Annotated[
    console.OnProgress | None, PYTHON_ONLY, "A function that is called with each `Progress`."
]


# Every command that reads a table has these flags. `made_from(TableOptions, ...)` gathers them.
TABLES = section("Tables that can be read in two ways")


def _row_count(value: object, flag: str) -> int:
    if not 0 <= (count := int(number(int)(value, flag))) <= 100:
        raise UsageError(f"{flag} cannot be {count}. Give a whole number from 0 to 100.")
    return count


Header = Annotated[bool | None, TABLES, "Whether the first row of a CSV names its columns."]
SkipRows = Annotated[
    int | None,
    Parser(_row_count, "N"),
    TABLES,
    "How many rows below the header of a CSV are not data, such as a row of units.",
]
Quotes = Annotated[
    bool | None, TABLES, "Whether quotes enclose the fields of a CSV. Otherwise they are text."
]
RowsKey = Annotated[
    str | None,
    Parser(as_text, "KEY"),
    TABLES,
    "The key of the JSON array that holds the rows, or . if the outer object is the one row.",
]


# cyclopts only splits a command line into words, and each option's parser does the rest.
_TEXT_MARK = "\0"
"""This prefix keeps a text such as "- a bullet" from being read as a flag."""
_END_OF_VALUES = inspect.Parameter(
    "end_of_values",
    inspect.Parameter.KEYWORD_ONLY,
    default=False,
    annotation=Annotated[bool, Parameter(show=False, allow_repeating=True)],
)
"""This hidden switch follows `--flag=value`, which would also take the words after it."""


def arguments_for(function: Callable[..., Any], name: str, words: Sequence[str]) -> dict[str, Any]:
    """The text that `words` give for each parameter of a command. `--help` exits."""
    parameters = [_for_shell(x) for x in options_of(function) if PYTHON_ONLY not in x.marks]

    def stand_in() -> None:
        pass

    parameters = sorted([*parameters, _END_OF_VALUES], key=lambda each: each.kind)
    vars(stand_in)["__signature__"] = inspect.Signature(parameters)
    app = _app(name, inspect.getdoc(inspect.unwrap(function)), default_command=stand_in)
    given = _parse(app, list(_unambiguous(words)))
    return {key: _unmarked(value) for key, value in given.items() if key != _END_OF_VALUES.name}


def list_commands(
    name: str, about: str | None, commands: Sequence[Callable[..., Any]], words: Sequence[str]
) -> None:
    """Print the help that words without a command ask for, or refuse them."""
    app = _app(name, about, version_flags="--version")
    for order, function in enumerate(commands):
        app.command(_app(function.__name__, inspect.getdoc(function), sort_key=order))
    _parse(app, words)


def _app(name: str, about: str | None, **more: Any) -> App:
    plain = Parameter(negative=(), show_default=False, json_list=False)
    more = {"version_flags": (), **more}
    app = App(name=name, help=about, help_format="plaintext", default_parameter=plain, **more)
    app["--help"].show = False
    return app


def _parse(app: App, words: Sequence[str]) -> dict[str, Any]:
    try:
        chosen, bound, _ = app.parse_args(words, print_error=False, exit_on_error=False)
    except UnusedCliTokensError as error:
        extra = _unmarked(error.unused_tokens)[0]
        raise UsageError(
            f"`{app.name[0]}` has no use for {extra!r}. Leave it out, or see --help for its flag."
        ) from None
    except CycloptsError as error:
        raise UsageError(str(error).replace(_TEXT_MARK, "")) from None
    if chosen is not app.default_command:
        chosen(*bound.args, **bound.kwargs)
        raise SystemExit(0 if words else 2)
    return bound.arguments


def _for_shell(option: Option) -> inspect.Parameter:
    """The parameter as cyclopts needs it. Its default only marks it as optional."""
    own, is_list = option.parameter, option.spelling.allow_repeating
    kind: Any = own.POSITIONAL_ONLY if option.is_positional else own.KEYWORD_ONLY
    shown: dict[str, Any] = {"help": option.help, "metavar": option.parser.metavar or None}
    hint: Any = str
    default: Any = own.empty if own.default is own.empty else ""
    if option.is_switch:
        hint, default, shown["allow_repeating"] = bool, False, True
        if own.default is None:
            shown["negative"] = option.flag.replace("--", "--no-", 1)
    elif bool in get_args(own.annotation):  # Its flag may stand without a value.
        hint = str | bool
    elif is_list and option.is_positional:
        kind, default = own.VAR_POSITIONAL, own.empty
    elif is_list:
        hint, default = list[str], []
    annotation = Annotated[hint, option.spelling, Parameter(**shown)]
    return inspect.Parameter(own.name, kind, default=default, annotation=annotation)


def _unambiguous(words: Sequence[str]) -> Iterator[str]:
    for index, word in enumerate(words):
        if word == "--":
            yield from words[index:]
            return
        flag, equals, _ = word.partition("=")
        yield _TEXT_MARK + word if word.startswith("-") and " " in flag else word
        if equals and flag.startswith("--") and " " not in flag:
            yield "--end-of-values"


def _unmarked(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_unmarked(each) for each in value]
    return value.removeprefix(_TEXT_MARK) if isinstance(value, str) else value
