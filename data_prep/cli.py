"""Turn wiki dumps and text files into counted, packed training records."""

from collections.abc import Sequence

from data_prep.commands import build, extract, inspect, subset, vocab
from data_prep.common.program import exit_status, parse_command


def main(argv: Sequence[str] | None = None) -> int:
    args = parse_command("data_prep", __doc__, [subset, extract, vocab, build, inspect], argv)
    with exit_status() as status:
        args.handler(args)
    return status.code
