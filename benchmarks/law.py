"""Fit the planner's law to the runs in runs.jsonl, and draw quality against compute.

    python benchmarks/law.py [--write]

The law is first fitted without the runs marked `--check`, and set against those. With --write it
is then fitted to all, and goes into configs/law.json, and the picture into docs/quality.png. To add
a run, give its trial to transfer.py first.
"""

import argparse
import json
from dataclasses import asdict, astuple, fields
from itertools import groupby
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares
from scipy.stats import spearmanr

from electra.planning.law import (
    LAW_FILE,
    USUAL_CORPUS_TOKENS,
    USUAL_VOCAB_SIZE,
    Constants,
    Law,
    Point,
    ScoredRun,
)

RUNS = Path(__file__).with_name("runs.jsonl")
PICTURE = Path(__file__).parents[1] / "docs/quality.png"
START = Constants(0.1, 0.1, 3e5, 0.5, 10, 0.01, 0.01)
LEAST = Constants(0.01, 0, 1e4, 0.1, 1, -1, -1)
MOST = Constants(0.4, 1, 1e7, 2, 15, 1, 1)
"""No run here has enough epochs to bound the useful repeats, so that limit is Muennighoff's."""
ERRORS_IN_RANGE = 2.0


def stored_runs() -> list[dict]:
    return list(map(json.loads, RUNS.read_text().splitlines())) if RUNS.exists() else []


def point_of(run: dict) -> Point:
    return Point(*(run[each.name] for each in fields(Point)))


def fitted_constants(runs: list[dict]) -> Constants:
    def errors(values: np.ndarray) -> list[float]:
        return [Constants(*values).quality(point_of(run)) - run["quality"] for run in runs]

    bounds, start = (astuple(LEAST), astuple(MOST)), astuple(START)
    values = least_squares(errors, start, bounds=bounds, x_scale=start).x
    return Constants(*(float(f"{each:.3g}") for each in values))


def is_usual(run: dict) -> bool:
    """Only such runs share one ruler, and the vocabulary that `auto` trains."""
    is_whole = run["corpus_tokens"] > USUAL_CORPUS_TOKENS / 2
    return is_whole and run["vocab_size"] == USUAL_VOCAB_SIZE and "few-shot" in run


def quality_and_score(runs: list[dict]) -> np.ndarray:
    return np.transpose([(run["quality"], run["few-shot"]["mean"]) for run in runs])


def fitted(runs: list[dict]) -> Law:
    """The spread comes from the error on each run of a law that was fitted to the others."""
    errors = [
        fitted_constants([each for each in runs if each is not run]).quality(point_of(run))
        - run["quality"]
        for run in runs
    ]
    spread = ERRORS_IN_RANGE * np.abs(errors).mean()
    constants, tuned = fitted_constants(runs), [run for run in runs if "few-shot" in run]
    scored = tuple(
        ScoredRun(*astuple(point_of(run)), run["size"], run["quality"], run["few-shot"]["mean"])
        for run in tuned
    )
    terms = [(*constants.merits(run), np.log2(run.vocab_size), 1) for run in scored]
    *points, _, _ = np.linalg.lstsq(terms, [run.few_shot for run in scored])[0].round(2).tolist()
    most = max(run["weights"] for run in runs)
    return Law(constants, round(spread, 3), tuple(points), most, scored)


def check(law: Law, runs: list[dict]) -> None:
    print("| Run left out | Quality | Predicted | Inside | Gain from 4 × the tokens |")
    print("|---|---:|---|---|---:|")
    for run in runs:
        point = point_of(run)
        value, low, high = law.predict(point)
        gain = law.predict(point.longer(4)).value - value
        found = f"{run['quality']:.3f} | {low:.3f} to {high:.3f} | {low <= run['quality'] <= high}"
        print(f"| {run['trial'].partition(' --check')[0]} | {found} | {gain:.3f} |")


def draw(runs: list[dict]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3.4), layout="constrained")
    panels = figure.subplots(1, 2, sharex=True)
    runs = sorted(filter(is_usual, runs), key=lambda run: (run["weights"], run["petaflops"]))
    for size, group in groupby(runs, lambda run: run["size"]):
        own = list(group)
        for axes, values in zip(panels, quality_and_score(own), strict=True):
            axes.plot([run["petaflops"] for run in own], values, marker="o", label=size)
    for axes, label in zip(panels, ("Held-out quality", "Mean few-shot score"), strict=True):
        axes.set(xscale="log", xlabel="Training compute, petaFLOPs", ylabel=label)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].legend(frameon=False)
    figure.savefig(PICTURE, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--write", action="store_true")
    args = parser.parse_args()
    runs = [run for run in stored_runs() if run["use"] != "trial"]
    kept, left_out = ([run for run in runs if run["use"] == use] for use in ("fit", "check"))
    check(fitted(kept), left_out)
    scored = [run for run in runs if "few-shot" in run]
    for name, some in ("all", scored), ("the usual", list(filter(is_usual, scored))):
        rank = spearmanr(*quality_and_score(some)).statistic
        print(
            f"On {name} {len(some)} scored runs, quality ranks as fine-tuning does by {rank:.2f}."
        )
    law = fitted(runs)
    print(law.constants, law.spread, law.points_per_merit)
    if args.write:
        LAW_FILE.write_text(f"{json.dumps(asdict(law), indent=1)}\n")
        draw(runs)


if __name__ == "__main__":
    main()
