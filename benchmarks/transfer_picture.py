"""Draw the mean fine-tuned score against the tokens of pretraining.

python benchmarks/transfer.py DATA WORK > results.jsonl
python benchmarks/transfer_picture.py results.jsonl docs/quality.png
"""

import argparse
import json
import re
from collections import defaultdict
from pathlib import Path

from matplotlib.figure import Figure

# The ablations are no points on the curves.
LEFT_OUT = "optimizer=", "counted_tokens=", "match_weight=", "summary_weight=", "layers="
LEFT_OUT += "--dropout=", "--own"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("picture", type=Path)
    args = parser.parse_args()

    figure = Figure(figsize=(7, 3.8), layout="constrained")
    axes, curves = figure.subplots(), defaultdict(list)
    for row in map(json.loads, args.results.read_text().splitlines()):
        words = row["trial"].split()
        if "--wolof" in words or any(word.startswith(LEFT_OUT) for word in words):
            continue
        levels = {"Random weights": row["random"]["mean"]} if "random" in row else {}
        if "tokens" in row:
            size = (re.findall(r"train:(\d+)", row["trial"]) or ["8192"])[0]
            case = "cased" if "--cased" in words else "uncased"
            preset = (re.findall(r"--preset=(\w+)", row["trial"]) or ["tiny"])[0]
            curves[f"{preset}, {case} vocabulary of {int(size):,}"].append(
                (row["tokens"] / 1e6, row["mean"])
            )
        else:
            levels["Google's fully trained BERT-Tiny"] = row["mean"]
        for label, level in levels.items():
            axes.axhline(level, color="grey", linestyle="--", linewidth=1)
            axes.text(0.01, level + 0.4, label, transform=axes.get_yaxis_transform(), color="grey")
    for label, points in curves.items():
        axes.plot(*zip(*sorted(points), strict=True), marker="o", label=label)
    axes.set(xscale="log", xlabel="Tokens seen, in millions", ylabel="Mean of five tasks, %")
    axes.set_xticks([1, 2, 5, 10, 20], ["1", "2", "5", "10", "20"])
    axes.margins(y=0.1)
    axes.legend(loc="center right", frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(args.picture, dpi=130)


if __name__ == "__main__":
    main()
