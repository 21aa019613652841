"""Check fused attention and the 16-bit losses, time the step, then train a model and score it.

It stops by the clock, and the same command goes on from there. Each result is kept, as it comes,
in results.json. The exit status is 0 when all is done, 75 when there is more to do, and 1 when all
is done and a check has failed.
"""

import argparse
import json
import math
import os
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch shares the card.

import jax

from data_prep.common.files import write_json
from jax_kit import checks, learning
from jax_kit.contents import FUSED, PLAIN, Contents
from jax_kit.rows import KitDataset

PARTS = "check", "time", "train", "score"
MORE_TO_DO = 75
# What a piece of work may take, since only training and scoring can stop half-way.
CHECK_MINUTES, TIMING_MINUTES, TRAINING_MINUTES = 1, 5, 2


class OutOfTime(Exception):
    pass


class Results:
    def __init__(self, path: Path, deadline: float) -> None:
        self.path, self.deadline, self._is_first = path, deadline, True
        self.found = json.loads(path.read_text()) if path.exists() else {}

    def get(self, name: str, work: Callable[[], dict | None], minutes: float) -> dict:
        """The kept result, else a new one. A launch always tries at least one piece of work."""
        if name not in self.found:
            if not self._is_first and time.monotonic() + 60 * minutes > self.deadline:
                raise OutOfTime
            self._is_first = False
            print(f"== {name}", flush=True)
            if (result := work()) is None:
                raise OutOfTime
            self.keep({name: result})
        return self.found[name]

    def keep(self, found: dict) -> None:
        self.found |= found
        write_json(self.path, self.found)


def work(kit: Path, args: argparse.Namespace, results: Results) -> None:
    contents = Contents.read(kit)

    def can_fuse(precision: str) -> bool:
        check = partial(checks.check_attention, contents, precision)
        return results.get(f"attention in {precision}", check, CHECK_MINUTES)["passed"]

    def as_a_run_would(variants: dict):
        precision = variants[PLAIN].precision
        if FUSED in variants and can_fuse(precision):
            seconds = results.found[f"attention in {precision}"]["seconds"]
            return variants[min(seconds, key=seconds.get)]
        return variants[PLAIN]

    if "check" in args.parts:
        for (precision, kind), training in contents.checked.items():
            if can_fuse(precision) or kind == PLAIN:
                check = partial(checks.check_losses, kit, contents, training)
                results.get(f"losses in {precision}, with {kind} attention", check, CHECK_MINUTES)
    if "time" in args.parts:
        training = as_a_run_would(contents.timed)
        for index, phase in enumerate(training.plan.phases):
            on_gpu = jax.default_backend() != "cpu"
            timing = partial(checks.time_phase, KitDataset(kit, contents), training, index, on_gpu)
            name = f"tokens a second at {phase.rows} × {phase.seq_len}"
            results.get(name, timing, TIMING_MINUTES)
    if "train" in args.parts or "score" in args.parts:
        limits = results.deadline, args.stop_after
        train = partial(learning.train, kit, contents, as_a_run_would(contents.trained), args.out)
        results.get("training", partial(train, *limits), TRAINING_MINUTES)
    if "score" in args.parts:
        tasks = args.tasks or sorted(each.name for each in (kit / "few-shot").iterdir())
        scores = results.found.get("transfer", {})
        if missing := [task for task in tasks if task not in scores]:
            scores |= learning.score(kit, missing, args.out, results.deadline)
            results.keep({"transfer": scores})
        if not scores.keys() >= set(tasks):
            raise OutOfTime
        results.keep({"transfer mean": statistics.mean(scores[task] for task in tasks)})


def main(kit: Path) -> None:
    parser = argparse.ArgumentParser(f"python {kit.name}", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results/jax-kit"))
    parser.add_argument("--minutes", type=float, default=9, help="stop after this long")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--tasks", nargs="+", help="score only these")
    parser.add_argument("--stop-after", type=int, default=math.inf, metavar="STEPS")
    args = parser.parse_args()

    args.out.mkdir(parents=True, exist_ok=True)
    results = Results(args.out / "results.json", time.monotonic() + 60 * args.minutes)
    results.keep({"device": jax.local_devices()[0].device_kind, "jax": jax.__version__})
    try:
        work(kit, args, results)
    except OutOfTime:
        print(f"There is more to do. Run the same command again. So far: {results.path}")
        raise SystemExit(MORE_TO_DO) from None
    print(json.dumps(results.found, indent=1))
    outcomes = (
        each.get("passed", True) for each in results.found.values() if isinstance(each, dict)
    )
    raise SystemExit(not all(outcomes))
