import json
import shlex
from collections import Counter
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import electra as api
from data_prep.build.pipeline import build
from data_prep.cli import main as data_prep
from data_prep.common.errors import UserError
from data_prep.sample import SAMPLE_DUMP
from electra.data.bigrams import is_text
from electra.data.dataset import Location
from electra.data.mixture import InterleavedRows, eval_sets, open_dataset
from electra.runs.folder import Run

OTHER = "<b>short"


@pytest.fixture(scope="module")
def other(shards, tmp_path_factory):
    """Little text, of a few words."""
    folder = tmp_path_factory.mktemp("other")
    random, words = np.random.default_rng(0), ["the", "water", "of", "in", "and"]
    lines = [json.dumps({"text": " ".join(random.choice(words, 50))}) for _ in range(20)]
    (folder / "text.jsonl").write_text("\n".join(lines))
    settings = {"vocab": str(shards.folder / "vocab.txt"), "seq_lens": (16, 32), "held_out": 0.2}
    return build([str(folder / "text.jsonl")], out=folder / OTHER, **settings)


@pytest.fixture
def both(shards, other):
    return ["--data", shards.folder, "--data", other.folder]


class Numbered:
    def __init__(self, number):
        self.number = number

    def read(self, start, count):
        return np.array([(self.number, n) for n in range(start, start + count)])


@pytest.mark.parametrize("seed", range(20))
def test_batches_take_every_row_of_each_stream_once_and_in_proportion(seed):
    random = np.random.default_rng(seed)
    weights = random.random(random.integers(2, 7)) ** 3
    rows = InterleavedRows([*map(Numbered, range(len(weights)))], [*map(Fraction, weights)])
    size, start = int(random.integers(1, 40)), int(random.integers(10**12))
    seen = np.concatenate([rows.read(start + size * step, size) for step in range(50)])
    assert len(seen) == 50 * size
    for number, share in enumerate(weights / weights.sum()):
        own = seen[seen[:, 0] == number, 1]
        assert (np.diff(own) == 1).all() and abs(len(own) - share * len(seen)) < len(weights)


def test_the_weights_are_shares_of_the_tokens_really_read(shards, other):
    mixture = open_dataset(Location((shards.folder, other.folder), (1, 3)))
    alone = open_dataset(Location((other.folder,))).train_rows(32, np.zeros(1))
    theirs = {row.tobytes() for row in alone.read(0, 100)}
    tokens = Counter()
    for row in mixture.train_rows(32, np.zeros(1)).read(0, 4000):
        tokens[row.tobytes() in theirs] += int((row != mixture.vocabulary().pad_id).sum())
    assert tokens[True] / tokens.total() == pytest.approx(0.75, abs=0.002)
    counts = mixture.stats().by_length[32]
    assert tokens.total() / 4000 == pytest.approx(counts.tokens / counts.rows, rel=0.002)


def test_parts_that_were_built_apart_with_one_vocabulary_are_read_as_one_corpus(shards):
    articles = api.extract(SAMPLE_DUMP, out="all.jsonl").read_text().splitlines(keepends=True)
    settings = {"vocab": str(shards.folder / "vocab.txt"), "seq_lens": (32,), "held_out": 0}
    for number in range(3):
        Path(f"{number}.jsonl").write_text("".join(articles[number::3]))
    parts = [build([f"{n}.jsonl"], out=Path(f"machine-{n}"), **settings).folder for n in range(3)]

    def words_in_an_epoch(*folders):
        corpus = open_dataset(Location(folders))
        ids = corpus.train_rows(32, np.zeros(1)).read(0, corpus.stats().by_length[32].rows)
        return Counter(ids[is_text(ids, corpus.vocabulary())].tolist())

    apart = words_in_an_epoch(*parts)
    whole = words_in_an_epoch(build(["all.jsonl"], out=Path("whole"), **settings).folder)
    # An epoch of a mixture may end a sequence early or late in each part.
    assert (apart - whole).total() + (whole - apart).total() <= 3 * 32 < whole.total() / 100


def test_the_plan_gives_each_sources_passes_and_warns(electra, micro_preset, shards, other, both):
    sizes = [each.row_set(16, "train").tokens for each in (shards, other)]
    plan = json.loads(electra("plan", micro_preset, *both, "--epochs", 2, "--json")[1])
    assert [each["corpus_tokens"] for each in plan["sources"]] == sizes
    assert [each["passes"] for each in plan["sources"]] == pytest.approx([2, 2], rel=0.03)
    assert not any("is repeated" in reason for reason in plan["reasons"])

    plan = api.plan(micro_preset, [shards.folder, other.folder], weights=[1, 4], tokens=2e5)
    assert (plan.sources[1].name, plan.sources[1].share) == (OTHER, 0.8)
    assert plan.sources[1].passes == pytest.approx(0.8 * 2e5 / sizes[1], rel=0.01)
    assert sum("is repeated" in reason for reason in plan.reasons) == 1
    assert f"{OTHER} is repeated" in str(plan) and "80.0%" in str(plan)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--weights", "1"], "1 --weights for 2 --data"),
        *((["--weights", "1", bad], "must be above 0") for bad in ("0", "-1", "nan", "inf")),
    ],
)
def test_bad_weights_are_refused(electra, both, more, message):
    code, _, errors = electra("plan", "tiny", *both, *more)
    assert code == 1 and message in errors


def test_sets_that_cannot_be_mixed_are_refused_with_a_fix(electra, micro_preset, shards):
    def errors_of(second):
        return electra("plan", micro_preset, "--data", shards.folder, "--data", second)[2]

    assert "hold the same shards" in errors_of(shards.folder)
    building = ["build", str(SAMPLE_DUMP), "--out", "own", "--seq-len"]
    assert data_prep([*building, "16", "--vocab", "train:200"]) == 0
    advice = shlex.split(errors_of("own").split("`")[-2])
    assert data_prep([*building, "24", *advice]) == 0
    assert "share no sequence length" in errors_of("own")
    assert data_prep([*building, "16", *advice]) == 0
    assert "error" not in errors_of("own")


@pytest.mark.slow
def test_a_run_resumes_and_scores_each_source(electra, micro_preset, shards, other, both):
    words = ["pretrain", micro_preset, *both, "--set", "phase2.steps=0", "--epochs", "0.05"]
    assert electra(*words, "--weights", 2, 3, "--out", "run", "--stop-after", 2)[0] == 0
    assert "holds another run" in electra(*words, "--weights", 1, 1, "--out", "run")[2]
    code, out, _ = electra(*words, "--weights", 0.4, 0.6, "--out", "run")
    assert code == 0 and "Resuming from step 2" in out
    assert "&lt;b&gt;short</td>" in Path("run/report.html").read_text()

    mixed = json.loads(electra("evaluate", "run", "--json")[1])
    alone = json.loads(electra("evaluate", "run", "--data", other.folder, "--json")[1])
    for key in ("masked_lm_loss", "unigram_loss", "disc_loss"):
        assert mixed[f"{OTHER}/{key}"] == pytest.approx(alone[key], rel=1e-5)
        first = mixed[f"{shards.folder.name}/{key}"]
        assert mixed[key] == pytest.approx(0.4 * first + 0.6 * alone[key], rel=1e-5)
    assert f"{OTHER}/probe_auc" in Run(Path("run")).result()["scores"]
    assert OTHER in electra("status", "run")[1]


@pytest.mark.slow
def test_a_run_stopped_with_two_workers_ends_the_same_with_one(micro_preset, shards, other):
    data, asked = [shards.folder, other.folder], {"weights": [1, 1], "steps": 8}
    asked["precision"] = "fp32"  # bfloat16 rounds differently with the workers.
    api.pretrain(micro_preset, data, out="broken", workers=2, stop_after=3, **asked)
    runs = [api.pretrain(micro_preset, data, out=out, **asked) for out in ("broken", "whole")]
    broken, whole = (Run(run.folder).trained().weights for run in runs)
    for name, values in whole.items():
        if not name.endswith("key.bias"):  # It has no true gradient.
            np.testing.assert_allclose(broken[name], values, atol=1e-4, err_msg=name)


def test_a_set_that_another_trains_on_is_not_scored(electra, micro_preset, shards):
    settings = {"vocab": str(shards.folder / "vocab.txt"), "seq_lens": (16, 32), "held_out": 0}
    everything = build([str(SAMPLE_DUMP)], out=Path("everything"), **settings)
    both = ["--data", shards.folder, "--data", everything.folder]
    code, out, errors = electra("plan", micro_preset, *both, "--json")
    assert code == 0 and json.loads(out)["evaluation_rows"] == 0 and "is not scored" in errors

    plan = SimpleNamespace(evaluations=1, scored_seq_len=16)
    with pytest.raises(UserError, match="that the run does not train on"):
        eval_sets([shards.folder], open_dataset(Location((everything.folder,))), plan)


def test_text_that_a_parent_trained_on_is_not_scored(electra, micro_preset, shards):
    settings = {"vocab": str(shards.folder / "vocab.txt"), "seq_lens": (16, 32), "held_out": 0}
    everything = build([str(SAMPLE_DUMP)], out=Path("everything"), **settings)
    options = "--steps=1", "--precision=fp32"
    assert electra("pretrain", micro_preset, "--data=everything", "--out=first", *options)[0] == 0
    for parent, run in ("first", "second"), ("second", "third"):
        command = "pretrain", "--init-from", parent, "--data", shards.folder, "--out", run
        status, _, errors = electra(*command, *options)
        assert status == 0 and "is not scored" in errors
        assert not Run(Path(run)).dataset().held_out_rows(16)

    everything.folder.rename("moved")
    status, _, errors = electra("evaluate", "first", "--data", shards.folder)
    assert status == 0 and "may be scored too" in errors
