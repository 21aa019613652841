"""The evidence for fine-tuning: beside Transformers, and with and without our pretraining.

    python benchmarks/fine_tuning.py DATA peer [mrpc sts-b squad]
    python benchmarks/fine_tuning.py DATA tags [wnut ud]
    python benchmarks/fine_tuning.py DATA pretraining RUN [sst-2 squad]

DATA holds glue/, squad/ and tagging/. Times are from each command's start to its exit, and `tags`
gives them in CPU seconds. Its peer needs seqeval.
"""

import argparse
import json
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
BERT_TINY = "google/bert_uncased_L-2_H-128_A-2"
PEER = Path(__file__).with_name("fine_tuning_peer.py")
HEADLINE = {"mrpc": "accuracy", "sts-b": "pearson", "sst-2": "accuracy", "squad": "f1"}
HEADLINE |= {"wnut": "f1", "ud": "accuracy"}
# The training examples, epochs and batch of each task.
BESIDE_PEER = {"mrpc": (3668, 1, 16), "sts-b": (5749, 1, 16), "squad": (1600, 1, 8)}
AFTER_PRETRAINING = {"sst-2": (2000, 4, 32), "squad": (4000, 1, 16)}
TAGGING = {"wnut": (3394, 2, 32), "ud": (12544, 1, 32)}
TAGGING_FILES = {"wnut": "wnut17/{}.conll", "ud": "ud-en-ewt/en_ewt-ud-{}.conllu.xz"}


def files_for(data: Path, task: str, count: int, folder: Path) -> tuple[Path, Path]:
    """A fixed random sample of the training examples, and the development set."""
    if task in TAGGING:
        train, dev = (data / "tagging" / TAGGING_FILES[task].format(x) for x in ("train", "dev"))
        return train, dev
    sample = random.Random(0).sample
    if task != "squad":
        source = data / "glue" / task.upper()
        header, *rows = (source / "train.tsv").read_bytes().splitlines(keepends=True)
        (folder / "train.tsv").write_bytes(b"".join([header, *sample(rows, count)]))
        return folder / "train.tsv", source / "dev.tsv"
    paragraphs = [
        {"context": paragraph["context"], "qas": [question]}
        for article in json.loads((data / "squad/train-v1.1-part.json").read_bytes())["data"]
        for paragraph in article["paragraphs"]
        for question in paragraph["qas"]
    ]
    content = {"version": "1.1", "data": [{"title": "", "paragraphs": sample(paragraphs, count)}]}
    (folder / "train.json").write_text(json.dumps(content))
    return folder / "train.json", data / "squad/xquad.en.json"


def fine_tune(
    side: str, data: Path, task: str, sizes: tuple[int, int, int], *options: object
) -> tuple[float, float]:
    """The task's headline score, and the seconds that the command took."""
    count, epochs, batch = sizes
    with tempfile.TemporaryDirectory() as name:
        train, dev = files_for(data, task, count, Path(name))
        words = [
            "--train",
            train,
            "--dev",
            dev,
            "--epochs",
            epochs,
            "--batch-size",
            batch,
            *options,
        ]
        if side == "Transformers":
            command = [PEER, "--task", task, *words]
        else:
            kind = ["squad"] if task == "squad" else ["glue", "--task", task]
            kind = ["tags", "--keep", "last"] if task in TAGGING else kind
            command = ["-m", "electra", "finetune", *kind, *words, "--out", Path(name, "run")]
        started = time.monotonic()
        output = subprocess.check_output([sys.executable, *map(str, command)])
        seconds = time.monotonic() - started
        result = output if side == "Transformers" else Path(name, "run/result.json").read_bytes()
    return json.loads(result)["scores"][HEADLINE[task]], seconds


def beside_peer(args: argparse.Namespace) -> None:
    options = "--init-from", args.model, "--learning-rate", args.learning_rate, "--seed", args.seed
    options += "--precision", args.precision
    for task in args.tasks or BESIDE_PEER:
        for side in args.sides:
            score, seconds = fine_tune(side, args.data, task, BESIDE_PEER[task], *options)
            print(f"{task:6}{side:13}{HEADLINE[task]:9}{score:5.1f} in {seconds:.0f} s", flush=True)


def tagging(args: argparse.Namespace) -> None:
    options = "--init-from", BERT_TINY, "--learning-rate", 1e-3, "--precision", "fp32", "--seed"
    for task, seed, side in product(args.tasks or TAGGING, args.seeds, args.sides):
        count, epochs, batch = TAGGING[task]
        sizes, before = (count, args.epochs or epochs, batch), cpu_seconds()
        score, _ = fine_tune(side, args.data, task, sizes, *options, seed)
        spent = f"in {cpu_seconds() - before:.0f} CPU s"
        print(f"{task:6}seed {seed} {side:13}{HEADLINE[task]:9}{score:5.1f} {spent}", flush=True)


def cpu_seconds() -> float:
    """Of the commands that have ended."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def after_pretraining(args: argparse.Namespace) -> None:
    for task in args.tasks or AFTER_PRETRAINING:
        for start in args.starts:
            flags = ["--random-weights"] * (start == "random")
            options = "--init-from", args.run, *flags, "--seed"
            scores = [
                fine_tune("ours", args.data, task, AFTER_PRETRAINING[task], *options, seed)[0]
                for seed in (1, 2, 3)
            ]
            each = ", ".join(f"{score:.1f}" for score in scores)
            mean = statistics.mean(scores)
            print(f"{task:6}{start:11}{HEADLINE[task]:9}{mean:5.1f} ({each})", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    questions = parser.add_subparsers(required=True)
    peer, pretraining = questions.add_parser("peer"), questions.add_parser("pretraining")
    tags = questions.add_parser("tags")
    for question in (peer, tags):
        question.add_argument("--sides", nargs="+", default=["ours", "Transformers"])
    tags.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    tags.add_argument("--epochs", type=int)
    peer.add_argument("--model", default=MINILM)
    peer.add_argument("--learning-rate", type=float, default=2e-4)
    peer.add_argument("--seed", type=int, default=1)
    peer.add_argument("--precision", choices=("fp32", "bf16"), default="fp32")
    pretraining.add_argument("run")
    pretraining.add_argument("--starts", nargs="+", default=["pretrained", "random"])
    for question, handler in (
        (peer, beside_peer),
        (tags, tagging),
        (pretraining, after_pretraining),
    ):
        question.add_argument("tasks", nargs="*")
        question.set_defaults(handler=handler)
    args = parser.parse_args()
    args.handler(args)


if __name__ == "__main__":
    main()
