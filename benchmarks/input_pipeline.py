"""Time the loader alone: reading, checking, shuffling and masking, from a cold cache and a warm."""

import argparse
import os
import time
from pathlib import Path

from cases import Case, add_case_options


def forget(folder: Path) -> None:
    """Drop the files from the page cache."""
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_case_options(parser, model="base", rows=8_448, data=False)
    parser.add_argument("data", type=Path, help="shards")
    args = parser.parse_args()
    case = Case.of(args)
    # One pass at most, since a second would find its rows in the cache.
    steps = max(1, min(case.plan.phases[0].corpus_rows, 10**6) // args.rows - 1)

    forget(args.data)
    for cache in ("cold", "warm"):
        batches, started = case.batches(), time.perf_counter()
        rows = sum(len(next(batches).ids) for _ in range(steps))
        print(f"{cache}: {rows / (time.perf_counter() - started):,.0f} rows/s, over {rows:,} rows")


if __name__ == "__main__":
    main()
