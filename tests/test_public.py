"""What a release offered is still offered: its commands, flags, keys and Python names.

`python -m tests.test_public` lists today's. Add its new lines to public.txt, and remove none.
"""

import argparse
import dataclasses
import inspect
from pathlib import Path
from unittest.mock import patch

import electra
from data_prep.cli import main as data_prep
from data_prep.manifest import open_shards
from data_prep.records import RowReader
from data_prep.wiki.markup import clean
from data_prep.wiki.site import Site
from electra.cli import main as electra_main
from electra.config import schema

ROOT = Path(__file__).parents[1]


class Captured(Exception):
    pass


def parser_of(main):
    def capture(parser, *_):
        raise Captured(parser)

    try:
        with patch.object(argparse.ArgumentParser, "parse_args", capture):
            main([])
    except Captured as captured:
        return captured.args[0]


def flags(parser):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for each in action.choices.values():
                yield from flags(each)
        elif action.dest != "help":
            for flag in action.option_strings:
                choices = (f" {choice}" for choice in action.choices or ())
                yield from (f"{parser.prog} {flag}{rest}" for rest in ("", *choices))
    yield parser.prog


def arguments(name, function):
    """A position matters only where an argument may be given by it."""
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        place = "" if each.kind == each.KEYWORD_ONLY else f"{position}: "
        yield f"{name}({place}{each.name})"
        if each.default is not each.empty:  # It may also be left out.
            yield f"{name}({place}{each.name}=)"


def python_names():
    named = {f"electra.{name}": getattr(electra, name) for name in electra.__all__}
    named |= {f"data_prep {each.__name__}": each for each in (open_shards, RowReader, clean, Site)}
    for name, value in named.items():
        yield name
        if inspect.isfunction(value) or value in (RowReader, Site):
            yield from arguments(name, value)
        elif dataclasses.is_dataclass(value) and value is not electra.Predictor:
            yield from (f"{name}.{each.name}" for each in dataclasses.fields(value))
    for method in ("detect", "fill_mask", "classify", "tag", "answer"):
        yield from arguments(f"electra.Predictor.{method}", getattr(electra.Predictor, method))
    yield from arguments("data_prep RowReader.read", RowReader.read)


def offered():
    parts = schema.Job, schema.Model, schema.Recipe, schema.Phase
    return {
        *flags(parser_of(data_prep)),
        *flags(parser_of(electra_main)),
        *(f"--set {each.name}" for part in parts for each in dataclasses.fields(part)),
        *python_names(),
        *(
            str(path.relative_to(ROOT))
            for pattern in ("scripts/**/*.sh", "configs/presets/*.toml")
            for path in ROOT.glob(pattern)
        ),
    }


def test_nothing_is_withdrawn():
    promised = set((ROOT / "tests/public.txt").read_text().splitlines())
    assert len(promised) > 300 and promised - offered() == set()


if __name__ == "__main__":
    print("\n".join(sorted(offered())))
