"""What a run is worth downstream: pretrain, export, and fine-tune with Transformers alone.

    python benchmarks/transfer.py DATA WORK --tokens 5e6 "" "match_weight=0"

A trial is a quoted list of settings, as for `--set`; the empty one is the default recipe. Each
prints a JSON line. DATA holds data/text, data/few-shot and tools/transfer.py. WORK keeps the
shards and the runs, so that the same command resumes.
"""

import argparse
import json
import subprocess
import sys
from contextlib import redirect_stdout
from hashlib import sha256
from pathlib import Path

import electra


def scores(data: Path, model: Path, seeds: int, *flags: str) -> dict[str, float]:
    tool = [sys.executable, data / "tools/transfer.py", model, data / "data/few-shot"]
    return json.loads(subprocess.check_output([*tool, f"--seeds={seeds}", *flags]))


def pretrain(preset: str, shards: Path, tokens: str, settings: list[str], work: Path) -> Path:
    run = work / sha256(repr((preset, tokens, settings)).encode()).hexdigest()[:12]
    command = [sys.executable, "-m", "electra", "pretrain", preset, f"--data={shards}"]
    options = [f"--tokens={tokens}", f"--out={run}", *(f"--set={each}" for each in settings)]
    subprocess.run([*command, *options], stdout=sys.stderr, check=True)
    return run / "export/discriminator"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("trials", nargs="+")
    parser.add_argument("--preset", default="tiny")
    parser.add_argument("--tokens", default="5e6")
    parser.add_argument("--seeds", type=int, default=3, help="of the fine-tuning")
    parser.add_argument("--random", action="store_true", help="also score random weights")
    args = parser.parse_args()

    with redirect_stdout(sys.stderr):
        text = sorted(args.data.glob("data/text/*.xz"))
        shards = electra.build(*text, out=args.work / "shards", vocab="train:8192").folder
    for trial in args.trials:
        model = pretrain(args.preset, shards, args.tokens, trial.split(), args.work)
        print(json.dumps({"trial": trial, **scores(args.data, model, args.seeds)}), flush=True)
    if args.random:
        print(json.dumps({"trial": "random", **scores(args.data, model, args.seeds, "--random")}))


if __name__ == "__main__":
    main()
