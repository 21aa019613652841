"""Kills, full disks, deleted folders, and flags that make no sense."""

import os
import shlex
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from data_prep.common.files import atomic_write
from data_prep.sample import SAMPLE_DUMP
from electra.cli import main as electra
from tests.conftest import ROOT
from tests.data_prep.corpora import data_prep, documents, save_text, save_vocabulary, start


def hidden():
    return sorted(path.name for path in Path().glob(".*"))


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_extract_leaves_nothing_once_it_is_run_again(number):
    with start("extract", "-", "--out", "x[1].jsonl", stdin=subprocess.PIPE) as process:
        while not hidden() and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(number)
        # Python handles a signal that comes just before a read only once that read returns.
        process.stdin.close()
        assert process.wait(60) == -number
    assert len(hidden()) == (number == signal.SIGKILL)
    assert data_prep("extract", save_text(["a"]), "--out", "x[1].jsonl") == 0
    assert hidden() == []


def test_an_export_removes_what_a_killed_one_left():
    run = shutil.copytree(ROOT / "tests/fixtures/8cac4ae/run", "run")
    left = Path(run, "export/generator/.model.safetensors.4321.partial")
    left.write_bytes(b"half")
    assert electra(["export", run]) == 0 and not left.exists()


def test_a_live_writers_file_and_other_peoples_are_left_alone():
    theirs = [".out.mine.partial", ".out.txt.12.partial"]
    for name in theirs:
        Path(name).touch()
    with atomic_write(Path("out")) as file:
        file.write(b"last")
        with start("extract", save_text(["a"]), "--out", "out") as process:
            assert process.wait(60) == 0
    assert Path("out").read_bytes() == b"last" and hidden() == theirs
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


@pytest.mark.parametrize("command", ["build --vocab train:99", "extract", "subset --pages all"])
def test_a_deleted_current_folder_is_named_as_the_cause(command, workdir, capsys):
    (workdir / "gone").mkdir()
    os.chdir("gone")
    (workdir / "gone").rmdir()
    assert data_prep(*command.split(), SAMPLE_DUMP, "--out", "out") == 1
    assert "The current folder has been deleted" in capsys.readouterr().err


@pytest.mark.parametrize(
    "command", ["build --vocab letters.txt", "extract", "subset --pages all", "subset --pages 30"]
)
def test_a_write_that_finds_no_room_names_the_output(command):
    save_vocabulary()
    setup = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))"
    with start(*command.split(), SAMPLE_DUMP, "--out", "result", setup=setup) as process:
        said = process.stderr.read().splitlines()[-1]
    assert process.returncode == 1 and not Path("result").exists()
    assert said.startswith("error: ") and "result" in said and "Make room" in said


def test_a_suggested_command_can_be_pasted(capsys):
    save_text(documents(2), "it's my $text/a.txt")
    assert data_prep("inspect", "it's my $text") == 1
    command = capsys.readouterr().err.split("`")[1]
    assert shlex.split(command) == ["data_prep", "build", "it's my $text"]


@pytest.mark.parametrize(
    "command",
    [
        *("build a --workers", "extract a --out b --workers", "build a --shards", "inspect --show"),
        *("build a --seq-len", "subset a --pages", "subset a --pages 1 --sample random --seed"),
    ],
)
@pytest.mark.parametrize("digits", [25, 5000])
def test_a_huge_number_is_refused_by_its_flag(command, digits, capsys):
    try:
        status = data_prep(*command.split(), "9" * digits)
    except SystemExit as exit:
        status = exit.code
    assert status and command.split()[-1] in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize(
    "command",
    [
        "data_prep build --vocab a --vocab b",
        "data_prep build --held-out=0.01 --held-out 0.01",
        "data_prep subset --seed 1 --seed 2",
        "electra plan tiny --steps 1 --steps 2",
        "electra launch tiny --wandb --wandb x",
        "electra finetune glue --out a --out b",
    ],
)
def test_a_flag_with_one_value_cannot_be_given_twice(command, capsys):
    program, *words = command.split()
    with pytest.raises(SystemExit, match="2"):
        data_prep(*words) if program == "data_prep" else electra(words)
    assert "multiple times" in capsys.readouterr().err


def test_a_flag_with_several_values_gathers_them():
    flags = "--seq-len 16 --seq-len 32 64 --vocab train:99 --out out"
    assert data_prep("build", save_text(documents(2)), *flags.split()) == 0
    assert len(list(Path("out").glob("seq_len_*"))) == 3
