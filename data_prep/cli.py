"""Turn wiki dumps and text files into counted, packed training records."""

from collections.abc import Sequence

from data_prep.commands import build, extract, inspect, subset, vocab
from data_prep.common.program import run_program


def main(argv: Sequence[str] | None = None) -> int:
    return run_program("data_prep", __doc__, [subset, extract, vocab, build, inspect], argv)
