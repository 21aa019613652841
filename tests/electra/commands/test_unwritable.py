"""Each command that writes says where it could not, and leaves nothing half written."""

import errno
import shutil
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import pytest

from data_prep.cli import main as data_prep
from electra.cli import main as electra
from electra.runtime.loading import tf
from tests.electra.support import ROOT

RELEASED = ROOT / "tests/fixtures/8cac4ae"
SHARDS = "data/shards/98590c5b5e8b"
COMMANDS = {
    "finetune tags --train a.conll --init-from run --out out/run": "out/run",
    "finetune classify --train reviews.csv --init-from run --out out/run": "out/run",
    "predict fine-tuned --file reviews.csv --out out/a.csv": "out/a.csv",
    "embed run --file reviews.csv --out out/a.npy": "out/a.npy",
    f"extend run --steps 2 --data {SHARDS} --out out/run": "out/run",
    "vocab reviews.csv --extend run --add 3 --out out/a.txt": "out/a.txt",
}


@pytest.fixture(autouse=True)
def inputs():
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True)
    Path("a.conll").write_text("".join(f"the O\n{c * 3} B-THING\n\n" for c in "aeinorst" * 3))


@contextmanager
def no_room():
    """As a write does, it names no file."""

    def fail(_descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("os.fsync", fail)
        yield


@contextmanager
def read_only():
    """Root ignores a folder's mode."""
    real = Path.open

    def opened(path, mode="r", *more, **options):
        if path.parts[0] == "out" and mode[0] != "r":
            raise OSError(errno.EROFS, "Read-only file system", str(path))
        return real(path, mode, *more, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "open", opened)
        yield


def error_of(command, capsys):
    status = (data_prep if command.startswith("vocab") else electra)(command.split())
    assert status == 1
    return capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize("accident", [no_room, read_only])
@pytest.mark.parametrize("command", COMMANDS)
def test_an_output_that_cannot_be_written_is_named(command, accident, capsys):
    with accident():
        said = error_of(command, capsys)
    assert said.startswith(f"error: {COMMANDS[command]}")
    assert not list(Path().rglob("*.partial"))


def test_a_run_that_cannot_be_written_to_is_not_resumed(capsys):
    Path("unfinished").rename("out")
    with read_only():
        assert error_of(f"resume out --data {SHARDS}", capsys).startswith("error: out/")


@pytest.mark.parametrize("command", ["predict fine-tuned river", "embed run river", "resume run"])
def test_a_full_standard_output_is_named_and_can_be_closed(command, capsys):
    with Path("/dev/full").open("w", buffering=1) as full, redirect_stdout(full):
        assert error_of(command, capsys).startswith("error: standard output: No space left")


def test_a_compilation_cache_that_fills_up_is_named(monkeypatch, capsys):
    def fail():
        message = "cache/xla_compile_cache__1.tmp; No space left on device [Op:square]"
        raise tf.errors.ResourceExhaustedError(None, None, message)

    monkeypatch.setattr("electra.hub.runner.cuda.driver", lambda: True)
    monkeypatch.setattr("electra.hub.runner.start_tensorflow", fail)
    assert "cache/xla_compile_cache__1.tmp; No space left" in error_of("embed run river", capsys)
