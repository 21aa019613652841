"""Whether going on from a BERT helps it: pretrain on a domain's text, then fine-tune on its task.

    python benchmarks/adaptation.py DATA WORK "" "learning_rate=1e-3" "replay=0.25" "average=0.5"

It prints a table with a line for the untouched model, for each trial, and for Transformers'
masked-LM training, which gets twice the processor time of the first trial. A trial is a quoted list
of settings, as for `--set`, and the empty one has the defaults. Two more may be among them:
`replay` is Wikipedia's share of the tokens, and `average` is the first weights' share of the model
that is fine-tuned. Transformers does all the fine-tuning, and the spread is over its seeds.

DATA holds data/retrieval, data/parquet, data/multi-label and data/wiki. WORK keeps the shards, the
runs and the scores, so that the same command resumes.
"""

import argparse
import json
import lzma
import random
import resource
import subprocess
import sys
from functools import cached_property
from pathlib import Path
from statistics import mean, stdev

import pyarrow.parquet
import torch
import transformers
from masked_lm_peer import train_masked_lm
from transfer_score import Task, fine_tune

import electra

TAGGED_SENTENCES, LABELLED_TEXTS = 500, 1_000
SEQ_LEN = 64

Rows = list[dict]


def scifact(data: Path) -> tuple[list[str], Rows, Rows]:
    """PLOD's own development set is too small to show a point, so its other sentences join it."""
    with lzma.open(data / "retrieval/scifact/corpus.jsonl.xz") as lines:
        texts = [f"{each['title']} {each['text']}" for each in map(json.loads, lines)]
    rows = [
        {"tokens": row["tokens"], "tags": [tag.replace("B-O", "O") for tag in row["ner_tags"]]}
        for file in sorted(data.glob("parquet/plod-cw-*"))
        for row in pyarrow.parquet.read_table(file).to_pylist()
    ]
    return texts, rows[:TAGGED_SENTENCES], rows[TAGGED_SENTENCES:]


def goemotions(data: Path) -> tuple[list[str], Rows, Rows]:
    """The task has the texts with one label. No text of the development set is pretrained on."""

    def read(part: str) -> Rows:
        table = lzma.decompress((data / f"multi-label/goemotions-{part}.tsv.xz").read_bytes())
        cells = (line.split("\t") for line in table.decode().strip().split("\n"))
        return [{"text": text, "label": label} for text, label, _ in cells]

    parts = read("train"), read("dev")
    train, dev = ([row for row in rows if "," not in row["label"]] for rows in parts)
    texts = {row["text"] for row in parts[0]} - {row["text"] for row in dev}
    ordered = [row["text"] for row in parts[0] if row["text"] in texts]
    return ordered, random.Random(0).sample(train, LABELLED_TEXTS), dev


DOMAINS = {"scifact": scifact, "goemotions": goemotions}


class Domain:
    def __init__(self, name: str, args: argparse.Namespace) -> None:
        self.args, self.folder = args, args.work / args.model.rpartition("/")[2] / name
        self.folder.mkdir(parents=True, exist_ok=True)
        self.texts, train, dev = DOMAINS[name](args.data / "data")
        for part, rows in ("train", train), ("dev", dev):
            (self.folder / f"{part}.jsonl").write_text("\n".join(map(json.dumps, rows)))
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(args.model)

    @cached_property
    def task(self) -> Task:
        return Task(self.folder, self.tokenizer)

    def shards(self, name: str, source: list[dict] | Path) -> Path:
        if not (out := self.folder / name).exists():
            electra.build(source, out=out, vocab=self.args.model, seq_lens=[SEQ_LEN], quiet=True)
        return out

    @property
    def own_shards(self) -> Path:
        return self.shards("shards", [{"text": text} for text in self.texts])

    def adapted(self, trial: str) -> tuple[Path, float]:
        """The model, and the processor's seconds for the whole command that made it."""
        settings = dict(each.split("=") for each in trial.split())
        average = float(settings.pop("average", 0))
        out = self.folder / "-".join(["run", f"{self.args.tokens:g}", *sum(settings.items(), ())])
        command = [sys.executable, "-m", "electra", "pretrain", f"--init-from={self.args.model}"]
        command += [f"--out={out}", f"--tokens={self.args.tokens}", f"--data={self.own_shards}"]
        if replay := float(settings.pop("replay", 0)):
            general = self.shards("general", self.args.data / "data/wiki/enwiki-2016-head.xml.bz2")
            command += [f"--data={general}", "--weights", str(1 - replay), str(replay)]
        command += [f"--set={key}={value}" for key, value in settings.items()]
        if not (seconds := out / "processor-seconds").exists():
            before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
            subprocess.run(command, stdout=sys.stderr, check=True)
            seconds.write_text(str(resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before))
        model = out / "export/bert"
        return self._averaged(model, average) if average else model, float(seconds.read_text())

    def _averaged(self, folder: Path, share: float) -> Path:
        model, first = map(transformers.AutoModel.from_pretrained, (folder, self.args.model))
        model.pooler = first.pooler
        for name, weight in model.named_parameters():
            weight.data.lerp_(first.get_parameter(name).data, share)
        model.save_pretrained(out := folder.parents[1] / f"average-{share}")
        return out

    def by_transformers(self, seconds: float) -> Path:
        if (out := self.folder / f"transformers-{seconds:.0f}-{self.args.peer_rate:g}").exists():
            return out
        torch.manual_seed(0)
        model = transformers.AutoModelForMaskedLM.from_pretrained(self.args.model)
        how = self.tokenizer, self.own_shards, SEQ_LEN, seconds, self.args.peer_rate
        print(train_masked_lm(model, *how), file=sys.stderr)
        model.save_pretrained(out)
        return out

    def score(self, model: Path | str) -> str:
        """The mean and the standard deviation of F1 for tags, or of accuracy."""
        args, path = self.args, self.folder / "scores.json"
        how = argparse.Namespace(
            model=model, dropout=0.1, random=False, rescale=False, updates=args.updates, batch=16
        )
        known = json.loads(path.read_text()) if path.exists() else {}
        scores = known.setdefault(f"{model} {args.rate} {args.updates}", [])
        for seed in range(len(scores), args.seeds):
            tuned = fine_tune(self.task, args.rate, seed, how)
            scores.append(self.task.score(tuned, self.task.dev))
            path.write_text(json.dumps(known, indent=1))
        return f"{mean(scores):.1f}" + (f" ± {stdev(scores):.1f}" if len(scores) > 1 else "")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("trials", nargs="*")
    parser.add_argument("--model", default="google/bert_uncased_L-2_H-128_A-2")
    parser.add_argument("--domains", nargs="+", default=list(DOMAINS), choices=DOMAINS)
    parser.add_argument("--tokens", type=float, default=5e5, help="of the pretraining")
    parser.add_argument("--peer-rate", type=float, default=5e-4, help="0 leaves Transformers out")
    parser.add_argument("--seeds", type=int, default=3, help="of the fine-tuning")
    parser.add_argument("--rate", type=float, default=1e-3, help="of the fine-tuning")
    parser.add_argument("--updates", type=int, default=200, help="of the fine-tuning")
    args = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    domains = [Domain(name, args) for name in args.domains]

    def line(*cells: str) -> None:
        print(f"| {' | '.join(cells)} |", flush=True)

    line(args.model, *args.domains)
    line("---", *["---:"] * len(domains))
    line("Untouched", *(each.score(args.model) for each in domains))
    for trial in args.trials:
        line(trial or "Adapted", *(each.score(each.adapted(trial)[0]) for each in domains))
    if args.trials and args.peer_rate:
        peers = (each.by_transformers(2 * each.adapted(args.trials[0])[1]) for each in domains)
        line("Transformers, twice the time", *map(Domain.score, domains, peers))


if __name__ == "__main__":
    main()
