"""Which layer embeds best: Spearman's correlation of cosines with the scores of STS-B's dev set.

    python benchmarks/embeddings.py DATA MODEL...

It prints a JSON line for each model and pooling, with 100 × the correlation at each layer from 0.
DATA holds data/glue.
"""

import argparse
import json
from pathlib import Path

from scipy.stats import spearmanr

import electra
from electra.hub.pretrained import open_model


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--pooling", nargs="+", default=["mean"])
    args = parser.parse_args()

    lines = (args.data / "data/glue/STS-B/dev.tsv").read_text().strip().split("\n")[1:]
    first, second, gold = zip(*(line.split("\t")[-3:] for line in lines), strict=True)

    def correlation(model: str, layer: int, pooling: str) -> float:
        vectors = electra.embed(model, first + second, layer=layer, pooling=pooling, normalize=True)
        cosines = (vectors[: len(first)] * vectors[len(first) :]).sum(axis=1)
        return round(100 * spearmanr(cosines, list(map(float, gold))).statistic, 1)

    for model in args.models:
        for pooling in args.pooling:
            layers = range(open_model(model).network.layers + 1)
            by_layer = [correlation(model, layer, pooling) for layer in layers]
            print(json.dumps({"model": model, "pooling": pooling, "layers": by_layer}), flush=True)


if __name__ == "__main__":
    main()
