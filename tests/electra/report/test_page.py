import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import lxml.html
import numpy as np
import pytest

from electra.reporting.series import MOST_POINTS, thinned
from tests.conftest import ROOT, skip_outside_ci
from tests.electra.report.conftest import LEARNT

MARKUP = "</script><img src=x onerror=\"document.title='ran'\">"
ODD_NAME = '<a href="about:blank">%{x} &amp; <b>ü'


def read(path):
    page = lxml.html.fromstring(Path(path).read_text().partition("<script>")[0])
    return page, json.loads(page.get_element_by_id("figures").text, parse_constant=pytest.fail)


def write_samples(run, rows):
    run.write_files({"samples.json": {"format_version": 1, "step": 100, "rows": rows}})


def token(seen, original, suspicion):
    return {"token": seen, "original": original, "suspicion": suspicion}


def test_the_page_has_every_part_with_the_verdict_first(new_run, electra, shards):
    writer = new_run().complete()
    row = [("[CLS]", "[CLS]", 0), ("har", "har", 0.1), ("cat", "##bour", 0.9), ("is", "was", 0.2)]
    write_samples(writer.run, [[token(*each) for each in [*row, ("deep", "deep", 0.8)]]])
    assert electra("report", "run") == (0, "The report is in run/report.html\n", "")

    page, figures = read("run/report.html")
    parts = ["verdict", "plan", "corpus", "losses", "scores", "time", "samples"]
    assert page.xpath("//section/@id") == parts
    assert set(figures) == {"generator", "discriminator", "auc", "speed", "eta", "rate"}
    corpus = page.get_element_by_id("corpus").text_content()
    assert f"{shards.text_tokens:,} tokens of text" in corpus and "skipped: redirect" in corpus
    (sample,) = page.find_class("sample")
    marks = [sample.find_class(mark)[0].text_content() for mark in ("missed", "false-alarm")]
    assert marks == ["iswas", "deep"]
    assert sample.text_content().split() == ["harcatbour", "iswas", "deep"]


def test_what_a_run_lacks_is_said(new_run, electra):
    folder = new_run().launch().folder
    (folder / "corpus.json").unlink()
    about = json.loads((folder / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps(about | {"shards": "gone"}))
    electra("report", folder)
    text = read(folder / "report.html")[0].text_content()
    for words in (
        "no account of its corpus",
        "No step has been",
        "no held-out scores",
        "no sample",
    ):
        assert words in text


def test_several_runs_are_laid_over_each_other(new_run, electra):
    new_run("a/run").complete()
    new_run("b/run").complete(LEARNT | {"probe_auc": 0.95})
    new_run("task").fine_tune(70, 80)
    electra("report", "a/run", "b/run", "a/../a/run")
    page, figures = read("report.html")
    assert "b/run has the best probe AUC: 0.95" in page.text_content()
    generator = figures["generator"]
    assert sum(trace["showlegend"] for trace in generator["data"]) == 2
    assert generator["data"][1]["x"] == [25_600]

    electra("report", "a/run", "task")
    page, figures = read("report.html")
    assert "do not compare" in page.text_content() and {"generator", "task"} <= set(figures)


def test_only_a_report_is_overwritten(new_run, electra):
    new_run().complete()
    Path("notes.html").write_text("mine")
    for out in ("notes.html", "run/plan.json", "run"):
        code, _, errors = electra("report", "run", "--out", out)
        assert code == 1 and "is not a report" in errors
    assert Path("notes.html").read_text() == "mine"
    assert [electra("report", "run", "--out", "new/page.html")[0] for _ in range(2)] == [0, 0]


def test_a_long_log_keeps_its_ends_and_its_spikes():
    table = np.c_[np.arange(100_000.0), np.ones(100_000)]
    table[50_001, 1], table[70_001, 1] = 1e4, np.nan
    thin = thinned(table)
    assert len(thin) == MOST_POINTS and (thin[0, 0], thin[-1, 0]) == (0, 99_999)
    assert np.isfinite(thin).all() and thin[:, 1].max() > 10


def test_a_folders_name_need_not_be_utf8(new_run, electra):
    folder = new_run(os.fsdecode(b"caf\xe9")).complete().folder
    assert electra("report", folder, "--out", "page.html")[0] == 0


def test_it_loads_no_tensorflow(new_run):
    new_run().complete()
    script = (
        "import sys; from electra.cli import main; sys.exit("
        "main(['report', 'run']) or main(['status', 'run']) or 'tensorflow' in sys.modules)"
    )
    subprocess.run(
        [sys.executable, "-c", script], check=True, env=os.environ | {"PYTHONPATH": ROOT}
    )


def test_a_browser_draws_every_chart_and_text_stays_text(new_run, electra, workdir):
    if not (chromium := shutil.which("chromium")):
        skip_outside_ci("Chromium is not installed")
    odd = new_run(ODD_NAME).replan(reasons=[MARKUP]).complete()
    write_samples(odd.run, [[token(MARKUP, "<!--", 0.9), token("{{7*7}}", "{{7*7}}", 0.1)]])
    electra("report", odd.folder, new_run().launch().train(30).folder)

    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync enable-logging=stderr dump-dom"
    flags += " no-sandbox" if os.geteuid() == 0 else ""
    command = [chromium, *(f"--{flag}" for flag in flags.split()), "--user-data-dir=profile"]
    shown = subprocess.run(
        [*command, (workdir / "report.html").as_uri()], capture_output=True, text=True, timeout=120
    )
    # A script's error and a request that the page's policy blocks both go to the console.
    assert shown.returncode == 0 and "CONSOLE" not in shown.stderr
    page = lxml.html.fromstring(shown.stdout)
    charts = page.find_class("chart")
    assert len(charts) == 6 and all(chart.find_class("trace") for chart in charts)
    assert not page.xpath("//img | //a | //*[@src]") and page.findtext(".//title") != "ran"
    assert ODD_NAME in [each.text_content() for each in page.find_class("legendtext")]
    assert page.find_class("sample")[0].text_content().strip() == f"{MARKUP}<!-- {{{{7*7}}}}"
    assert MARKUP in page.get_element_by_id("plan").text_content()
