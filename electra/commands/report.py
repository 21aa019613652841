"""Write one self-contained HTML page about a run, or about several laid over each other."""

import argparse
from pathlib import Path

from data_prep.common.errors import UserError
from electra.report.lock import is_starting
from electra.report.page import write_report
from electra.runs.folder import Run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs", nargs="+", type=Path, metavar="RUN", help="a run's folder, finished or not"
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help="default: RUN/report.html, or ./report.html for several runs",
    )


def run(args: argparse.Namespace) -> None:
    folders = {folder.resolve(): folder for folder in args.runs}.values()
    for folder in folders:
        if is_starting(Run(folder)):
            raise UserError(f"{folder} is starting. Try again once it has printed its plan.")
    runs = [Run.existing(folder) for folder in folders]
    out = args.out or (runs[0].report if len(runs) == 1 else Path("report.html"))
    write_report(runs, out)
    print(f"The report is in {out}")
