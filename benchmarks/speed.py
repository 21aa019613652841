"""Every interface beside its fastest peer, on a small input and a large one, as one table.

    python benchmarks/speed.py DATA RUN [--only WORDS]

RUN is a finished pretraining run, and DATA holds data/. Ours and the peers take turns, and each
figure is a median. The training step, XML and fine-tuning take minutes, and have their own scripts.
"""

import argparse
import json
import lzma
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import transformers
from inference_peers import MINILM, forward_passes, onnx_embedder
from sentence_transformers import SentenceTransformer
from training_step import cpu_kind

import electra
from electra.runs.folder import Run

HERE = Path(__file__).parent
CALLS = 100
Work = Callable[[], object]


class Row(NamedTuple):
    name: str
    ours: Work
    peers: dict[str, Work]
    calls: int = 1
    """The row's work is so many calls, and its time is that of one."""


def command(*words: object) -> Work:
    line = [sys.executable, *map(str, words)]
    return partial(subprocess.run, line, check=True, capture_output=True)


def one_a_call(function: Callable, inputs: Sequence) -> Work:
    return lambda: [function([each]) for each in inputs[:CALLS]]


def both_sizes(name: str, ours: Callable, peers: dict, inputs: Sequence) -> Iterator[Row]:
    singly = {peer: one_a_call(function, inputs) for peer, function in peers.items()}
    yield Row(f"`{name}`, one input a call", one_a_call(ours, inputs), singly, CALLS)
    yield at_once(f"`{name}`, {len(inputs):,} inputs", ours, peers, inputs)


def at_once(name: str, ours: Callable, peers: dict, inputs: Sequence) -> Row:
    return Row(name, partial(ours, inputs), {k: partial(f, inputs) for k, f in peers.items()})


def with_new_head(export: Path, kind: str, out: Path, labels: Sequence[str]) -> Path:
    """An untrained head takes as long as a trained one."""
    model = getattr(transformers, f"AutoModelFor{kind}")
    model.from_pretrained(export, id2label=dict(enumerate(labels))).save_pretrained(out)
    transformers.AutoTokenizer.from_pretrained(export).save_pretrained(out)
    return out


def python_rows(run: Run, sentences: list[str], abstracts: list[str], work: Path) -> Iterator[Row]:
    embed = partial(electra.embed, MINILM, truncate=True, quiet=True)
    peers = {
        "ONNX Runtime": onnx_embedder(),
        "sentence-transformers": SentenceTransformer(MINILM).encode,
    }
    yield from both_sizes("embed", embed, peers, sentences)
    yield at_once(f"`embed`, {len(abstracts)} abstracts", embed, peers, abstracts)

    export, some = run.export / "discriminator", sentences[:1000]
    masked = [re.sub(r"\w+", "[MASK]", each, count=1) for each in some]
    questions = list(zip(some, (each[:1000] for each in abstracts), strict=False))
    for method, kind, labels, inputs in (
        ("detect", "PreTraining", (), some),
        ("fill_mask", "MaskedLM", (), masked),
        ("classify", "SequenceClassification", ("no", "yes"), some),
        ("tag", "TokenClassification", ("O", "B-X", "I-X"), some),
        ("answer", "QuestionAnswering", ("start", "end"), questions),
    ):
        folder = run.export / "generator" if method == "fill_mask" else export
        folder = with_new_head(export, kind, work / method, labels) if labels else folder
        ours, peer = getattr(electra.load(folder), method), forward_passes(folder, kind)
        yield from both_sizes(method, ours, {"Transformers": peer}, inputs)


def shell_rows(run: Run, sentences: list[str], abstracts: list[str], work: Path) -> Iterator[Row]:
    ours, prep = partial(command, "-m", "electra"), partial(command, "-m", "data_prep")
    for name, texts in (
        ("one sentence", sentences[:1]),
        (f"{len(sentences):,} sentences", sentences),
    ):
        source, out = work / f"{len(texts)}.txt", work / "vectors.npy"
        source.write_text("\n".join(texts))
        peers = {
            peer: command(HERE / "inference_peers.py", library, source, work / "peer.npy")
            for peer, library in (("ONNX Runtime", "onnx"), ("sentence-transformers", "torch"))
        }
        yield Row(
            f"`electra embed`, {name}", ours("embed", MINILM, "--file", source, "--out", out), peers
        )

    (folder := work / "files").mkdir()
    texts = [" ".join(sentences[n::997]) + f" {n}" for n in range(len(sentences))]
    for number, text in enumerate(texts):
        (folder / f"{number}.txt").write_text(text)
    (work / "one.jsonl").write_text("\n".join(json.dumps({"text": each}) for each in texts))

    def build(source: Path) -> Work:
        return lambda: prep("build", source, "--out", tempfile.mkdtemp(dir=work))()

    floor = {"the same texts in one file": build(work / "one.jsonl")}
    yield Row(f"`data_prep build`, {len(texts):,} files", build(folder), floor)

    shards = run.data_location().folders[0]
    for name, action in {
        "electra --version": ours("--version"),
        "electra status": ours("status", run.folder),
        "electra plan": ours("plan", "auto", "--data", shards),
        "electra predict": ours("predict", run.folder, sentences[0]),
        "electra export": ours("export", run.folder, "--out", work / "export"),
        "electra report": ours("report", run.folder, "--out", work / "report.html"),
        "data_prep inspect": prep("inspect", shards),
    }.items():
        yield Row(f"`{name}`", action, {})


def seconds(row: Row, rounds: int) -> list[float]:
    """Ours come first. A round that is not counted fills the caches."""
    times: list[list[float]] = [[] for _ in range(1 + len(row.peers))]
    for _ in range(1 + rounds):
        for own, work in zip(times, [row.ours, *row.peers.values()], strict=True):
            time.sleep(0.1)  # The last contender's threads spin for a while.
            started = time.perf_counter()
            work()
            own.append(time.perf_counter() - started)
    return [statistics.median(own[1:]) / row.calls for own in times]


def shown(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.1 else f"{1000 * seconds:.2g} ms"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("run", type=Path)
    parser.add_argument("--only", default="", help="a pattern for the rows' names")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with lzma.open(args.data / "data/retrieval/scifact/corpus.jsonl.xz") as lines:
        abstracts = [json.loads(line)["text"] for line in lines]
    sentences = [each[:400] for text in abstracts[200:] for each in text.split(". ")][:3000]

    print(f"{cpu_kind()}\n\n| Work | Ours | Peer | Times as fast |\n|---|---:|---|---:|")
    with tempfile.TemporaryDirectory() as work:
        inputs = Run(args.run), sentences, abstracts[:200], Path(work)
        for row in (row for rows in (python_rows, shell_rows) for row in rows(*inputs)):
            if re.search(args.only, row.name):
                ours, *theirs = seconds(row, args.rounds)
                peers = "; ".join(
                    f"{shown(t)}, {n}" for n, t in zip(row.peers, theirs, strict=True)
                )
                ratios = "; ".join(f"{each / ours:.1f}" for each in theirs)
                print(f"| {row.name} | {shown(ours)} | {peers} | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
