"""What a run is worth downstream: pretrain, export, and fine-tune with Transformers alone.

    python benchmarks/transfer.py DATA WORK                 # every trial of the stored runs
    python benchmarks/transfer.py DATA WORK -- "mini --tokens=2e6 --scores=few-shot match_weight=0"

A trial is a quoted preset, with the options below and with settings as for `--set`. Its results go
into runs.jsonl beside this file, from which law.py fits the planner's law and draws its picture.
DATA holds data/. WORK keeps the shards, the runs and the scores, so that the same command resumes.
"""

import argparse
import json
import lzma
import subprocess
import sys
from hashlib import sha256
from itertools import islice
from pathlib import Path

from filelock import FileLock
from law import RUNS, stored_runs

import electra
from electra.planning import costs
from electra.runs.folder import Run

HERE = Path(__file__).parent
WIKIPEDIA = "text/enwiki-2018-first-7500.txt.xz"
TEXTS = {
    "wikipedia": WIKIPEDIA,
    "more-wikipedia": "more-text/enwiki-2018-next-2500.txt.xz",
    "abstracts": "retrieval/scifact/corpus.jsonl.xz",
    "greek": "wiki/elwikivoyage-sample-pages-articles.xml.bz2",
    "marathi": "wiki/mrwiki-20230501-truncated-100k.xml.xz",
}
SMALL_HELD_OUT = 0.1
"""A small corpus needs this share to fill the sample that a run is scored on."""
FINE_TUNING = {"few-shot": [], "mid-size": ["--updates=1000", "--batch=32", "--rates=5e-4"]}


def folder(work: Path, *parts: object) -> Path:
    return work / sha256(repr(parts).encode()).hexdigest()[:12]


def shards_for(trial: argparse.Namespace, data: Path, work: Path) -> Path:
    out = folder(work, trial.text, trial.articles, trial.vocab, trial.cased)
    source = data / TEXTS[trial.text]
    with FileLock(out.with_suffix(".lock")):
        if out.exists():
            return out
        if trial.articles:
            articles = lzma.decompress(source.read_bytes()).split(b"</doc>\n")
            source = out.with_suffix(".txt")
            source.write_bytes(b"</doc>\n".join([*islice(articles, trial.articles), b""]))
        is_large = "wikipedia" in trial.text and not trial.articles
        held_out = None if is_large else SMALL_HELD_OUT
        electra.build(source, out=out, vocab=trial.vocab, cased=trial.cased, held_out=held_out)
    return out


def kept_output(file: Path, script: str, *arguments: object) -> dict:
    if not file.exists():
        command = [sys.executable, HERE / script, *map(str, arguments)]
        file.write_bytes(subprocess.check_output(command))
    return json.loads(file.read_bytes())


def results(trial: argparse.Namespace, settings: list[str], data: Path, work: Path) -> dict:
    shards = shards_for(trial, data, work)
    budget = {"epochs": trial.epochs} if trial.epochs else {"tokens": trial.tokens}
    out = folder(work, shards.name, trial.preset, budget, settings)
    chosen = dict(each.split("=") for each in settings)
    scores = electra.pretrain(trial.preset, shards, out=out, settings=chosen, **budget).scores
    plan = Run(out).plan()
    flops = sum(p.steps * p.rows * costs.flops_per_row(plan, p.seq_len) for p in plan.phases)
    found = {
        "size": trial.preset,
        "weights": costs.encoder_weights(plan.model),
        "vocab_size": plan.vocab_size,
        "corpus_tokens": plan.phases[0].corpus_tokens,
        "tokens": plan.tokens,
        "petaflops": float(f"{flops / 1e15:.3g}"),
        "quality": round(scores["quality"], 4),
        "masked_lm_loss": round(scores["masked_lm_loss"], 3),
        "use": "trial" if settings else "check" if trial.check else "fit",
    }
    for name in filter(None, trial.scores.split(",")):
        if name in FINE_TUNING:
            options = ["--dropout=0.1", *FINE_TUNING[name]]
            options += [f"--seeds={trial.seeds}", f"--rates={trial.rates}"] * (name == "few-shot")
            file = out / f"{name}{''.join(options)}.json"
            model = out / "export/discriminator"
            found[name] = kept_output(file, "transfer_score.py", model, data / name, *options)
        else:
            pairs, model = data / "grammar/blimp.jsonl.xz", out / "export/generator"
            found[name] = kept_output(out / "grammar.json", "grammar.py", model, pairs)["blimp"]
    return found


def trial_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("A trial", add_help=False)
    parser.add_argument("preset")
    parser.add_argument("--tokens", type=float, default=4e6)
    parser.add_argument("--epochs", type=float, help="in place of --tokens")
    parser.add_argument("--text", default="wikipedia", choices=TEXTS)
    parser.add_argument("--articles", type=int, help="only so many of Wikipedia's")
    parser.add_argument("--vocab", default="train:8192")
    parser.add_argument("--cased", action="store_true")
    parser.add_argument("--check", action="store_true", help="leave it out of the law's fit")
    parser.add_argument("--scores", default="", help="of few-shot, mid-size and grammar, by commas")
    parser.add_argument("--seeds", type=int, default=1, help="of the few-shot fine-tuning")
    parser.add_argument("--rates", default="4e-4", help="that it tries")
    return parser


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=trial_parser().format_help(),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("trials", nargs="*")
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    for words in args.trials or [run["trial"] for run in stored_runs()]:
        trial, settings = trial_parser().parse_known_args(words.split())
        run = {"trial": words} | results(trial, settings, args.data / "data", args.work)
        print(json.dumps(run), flush=True)
        with FileLock(args.work / "runs.lock"):
            runs = {each["trial"]: each for each in [*stored_runs(), run]}
            RUNS.write_text("".join(f"{json.dumps(each)}\n" for each in runs.values()))


if __name__ == "__main__":
    main()
