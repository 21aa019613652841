"""From XML to shards at both lengths: data_prep beside its two peers, in one run.

    pip install wikiextractor==3.1.0 blingfire transformers
    python benchmarks/preparation.py DATA [--megabytes 392]

DATA holds wiki/enwiki-*-head.xml.bz2 and text/enwiki-*.txt.xz. The input is made of the dumps' real
pages, again and again, each time with their sentences swapped for the next words of the text. So
the markup is real, no two articles are equal, and new words keep coming, at four fifths of the
rate in the text. Under 170 MB, the tenth is built with no workers, and its memory says little.

The peers get every advantage: no template expansion, a sentence splitter in C++ where NVIDIA's
is in Python, and no records to build or write.
"""

import argparse
import bz2
import lzma
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, cycle, islice
from pathlib import Path
from xml.sax.saxutils import escape

import psutil

from data_prep.common.cores import all_cores
from data_prep.manifest import open_shards
from data_prep.tokenization.loading import load_vocabulary
from data_prep.tokenization.vocabulary import DEFAULT_VOCABULARY

MB = 1_000_000
SEQ_LENS = 128, 512
ENGLISH_WIKIPEDIA_GB = 100

PAGE = re.compile(r"  <page>.*?</page>\n", re.DOTALL)
WIKITEXT_PART = re.compile(
    r"(?P<skip>\n=[^\n]*|&lt;ref(?:(?!&gt;).)*/&gt;|</?\w[^>]*>|\[http[^\]]*\])"
    r"|\[\[(?:[^][|:\n]*\|)?(?P<label>[^][|:\n]+)\]\]"
    r"|(?P<open>\{\{|\n\{\||\[\[|&lt;ref|&lt;!--)|(?P<close>\}\}|\n\|\}|\]\]|&lt;/ref|--&gt;)"
    r"|(?P<prose>(?<= )[\w,.()-]+(?: [\w,.()-]+)+)"
)


def page_templates(data: Path) -> tuple[str, list[list[str | int]]]:
    """A dump's header, and real pages in which each run of prose is its number of words."""
    dumps = [bz2.decompress(p.read_bytes()).decode() for p in sorted(data.glob("wiki/en*-head*"))]
    templates = []
    for page in chain.from_iterable(map(PAGE.findall, dumps)):
        parts: list[str | int] = []
        depth = copied = 0
        for match in WIKITEXT_PART.finditer(page, page.index("<text")):
            depth = max(0, depth + (match.lastgroup == "open") - (match.lastgroup == "close"))
            if (kind := match.lastgroup) in ("prose", "label") and not depth:
                parts += [page[copied : match.start(kind)], match[kind].count(" ") + 1]
                copied = match.end(kind)
        if "<redirect" in page:
            templates.append([page])
        elif len(parts) > 20:  # A page with no prose would come out the same each time.
            templates.append([*parts, page[copied:]])
    return dumps[0].partition("  <page>")[0], templates


def endless_words(data: Path) -> Iterator[str]:
    for path in cycle(sorted(data.glob("text/enwiki-*.txt.xz"))):
        with lzma.open(path, "rt", encoding="utf-8") as lines:
            for line in lines:
                if not line.startswith("<"):
                    yield from escape(line).split()


def write_dump(data: Path, path: Path, size: int) -> None:
    header, templates = page_templates(data)
    words = endless_words(data)
    with path.open("wb") as file:
        file.write(header.encode())
        for number, parts in enumerate(cycle(templates), 1):
            page = "".join(p if isinstance(p, str) else " ".join(islice(words, p)) for p in parts)
            file.write(re.sub(r"<id>\d+", f"<id>{number}", page, count=1).encode())
            if file.tell() >= size:
                break
        file.write(b"</mediawiki>\n")


def compress(path: Path) -> Path:
    packed = path.with_suffix(".xml.bz2")
    with path.open("rb") as plain, packed.open("wb") as file, ThreadPoolExecutor() as threads:
        file.writelines(threads.map(bz2.compress, iter(partial(plain.read, 9 * MB), b"")))
    return packed


@dataclass
class Run:
    seconds: float
    peak_bytes: int
    """Of its largest process, sampled ten times a second."""


def run(*arguments: object) -> Run:
    started, peak = time.monotonic(), 0
    process = psutil.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, *(each.memory_info().rss for each in family))
        time.sleep(0.1)
    if process.returncode:
        sys.exit(f"Failed: {arguments}")
    return Run(time.monotonic() - started, peak)


def paragraphs(folder: Path) -> Iterator[str]:
    for path in sorted(folder.glob("*/wiki_*")):
        with path.open(encoding="utf-8") as lines:
            yield from (line for line in lines if not line.startswith(("<doc", "</doc", "\n")))


def fast_tokenize(work: Path) -> None:
    """Hugging Face's `tokenizers`, on every core, once."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_pretrained(DEFAULT_VOCABULARY)
    lines = paragraphs(work / "extracted")
    tokens = 0
    while batch := list(islice(lines, 4096)):
        tokens += sum(len(each.ids) for each in tokenizer.encode_batch_fast(batch, False, False))
    (work / "peer_tokens").write_text(str(tokens))


def slow_seconds(lines: list[str]) -> tuple[float, float]:
    """One core's time to split sentences, and to tokenize them as BERT first did, in Python."""
    from blingfire import text_to_sentences
    from transformers.models.bert import tokenization_bert_legacy as bert

    ids = load_vocabulary(DEFAULT_VOCABULARY).ids
    words, pieces = bert.BasicTokenizer(), bert.WordpieceTokenizer(ids, "[UNK]")
    started = time.process_time()
    sentences = [each for line in lines for each in text_to_sentences(line).split("\n")]
    split = time.process_time()
    for sentence in sentences:
        _ = [ids[piece] for word in words.tokenize(sentence) for piece in pieces.tokenize(word)]
    return split - started, time.process_time() - split


def nvidia_seconds(work: Path, every: int, cores: int) -> float:
    """What follows WikiExtractor in NVIDIA's chain, timed on every nth paragraph and scaled."""
    sample = list(islice(paragraphs(work / "extracted"), 0, None, every))
    with ProcessPoolExecutor(cores) as pool:
        times = list(pool.map(slow_seconds, (sample[core::cores] for core in range(cores))))
    splitting, tokenizing = map(sum, zip(*times, strict=True))
    return every * (splitting + tokenizing * len(SEQ_LENS)) / cores


def compare(data: Path, work: Path, size: int, every: int) -> None:
    cores = all_cores()
    load_vocabulary(DEFAULT_VOCABULARY)  # Fetched before any clock starts.
    xml, tenth = work / "dump.xml", work / "tenth.xml"
    write_dump(data, xml, size)
    write_dump(data, tenth, size // 10)

    def ours(source: Path, out: str, *options: str) -> Run:
        return run("-m", "data_prep", "build", source, "--out", work / out, *options)

    small, plain, packed = ours(tenth, "tenth"), ours(xml, "plain"), ours(compress(xml), "packed")
    stand_in = ours(xml, "stand-in", "--tokenizer", "tensorflow-text")
    options = ["--no-templates", "--quiet", "--processes", cores, "--bytes", "100M"]
    extraction = run("-m", "wikiextractor.WikiExtractor", *options, "-o", work / "extracted", xml)
    tokenizing = run(__file__, data, "--fast-tokenize", work)
    peer = Run(
        extraction.seconds + tokenizing.seconds, max(extraction.peak_bytes, tokenizing.peak_bytes)
    )
    nvidia = Run(extraction.seconds + nvidia_seconds(work, every, cores), 0)

    shards = open_shards(work / "plain")
    print(
        f"{xml.stat().st_size / MB:.0f} MB of XML on {cores} cores: {shards.documents:,} articles, "
        f"{shards.text_tokens:,} tokens ({int((work / 'peer_tokens').read_text()):,} by the peer), "
        f"{shards.counts['dropped_documents']['duplicate']} duplicates.\n"
    )
    print("| Chain | Seconds | Against data_prep on XML | Largest process, MB |")
    print("| --- | ---: | ---: | ---: |")
    for name, result in {
        "data_prep, XML": plain,
        "data_prep, bz2": packed,
        "data_prep, XML, --tokenizer tensorflow-text": stand_in,
        "data_prep, a tenth of the XML": small,
        "WikiExtractor + tokenizers": peer,
        f"NVIDIA's chain, rebuilt; after WikiExtractor, 1/{every} of the text, scaled": nvidia,
    }.items():
        ratio, memory = result.seconds / plain.seconds, result.peak_bytes // MB or "not measured"
        print(f"| {name} | {result.seconds:.1f} | {ratio:.1f}× | {memory} |")
    scale = ENGLISH_WIKIPEDIA_GB * 1000 * MB / xml.stat().st_size / 3600
    print(
        f"\nWikiExtractor alone: {extraction.seconds:.1f} s."
        f"\nTen times the input takes {plain.peak_bytes / small.peak_bytes:.2f} times the memory."
        f"\nProjected for English Wikipedia, taken as {ENGLISH_WIKIPEDIA_GB} GB of XML: "
        f"{plain.seconds * scale:.1f} hours, or {packed.seconds * scale:.1f} from bz2; "
        f"NVIDIA's chain, {nvidia.seconds * scale:.0f}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--megabytes", type=int, default=392, help="size of the XML")
    parser.add_argument("--every", type=int, default=20, help="time 1/N of NVIDIA's tokenizing")
    parser.add_argument("--fast-tokenize", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.fast_tokenize:
        fast_tokenize(args.fast_tokenize)
        return
    if not any(args.data.glob("wiki/en*-head*")) or not any(args.data.glob("text/enwiki-*.txt.xz")):
        parser.error(f"{args.data} lacks the dumps or the text")
    with tempfile.TemporaryDirectory() as work:
        os.environ["DATA_PREP_WORKING_DIR"] = work
        compare(args.data, Path(work), args.megabytes * MB, args.every)


if __name__ == "__main__":
    main()
