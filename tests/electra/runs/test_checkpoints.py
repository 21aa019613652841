from pathlib import Path

import numpy as np
import pytest

from data_prep.common.errors import UserError
from electra.runs import checkpoints
from electra.runs.checkpoints import Checkpoint, Checkpoints, Progress


def saved(*steps):
    store = Checkpoints(Path("checkpoints"))
    for step in steps:
        state = {"weights/w": np.full(500, step, np.float32), "count": np.asarray(step)}
        store.save(Checkpoint(Progress(step, 1.5, (20, 80)), state))
    store.wait()
    return store


def files():
    return sorted(path.name for path in Path("checkpoints").iterdir())


def test_the_last_three_and_each_phases_end_are_kept_with_other_peoples_files():
    Path("checkpoints").mkdir()
    Path("checkpoints/notes.txt").touch()
    newest = saved(10, 20, 30, 40, 50, 60).newest()
    assert files() == ["notes.txt", *(f"step-000000{n}.safetensors" for n in (20, 40, 50, 60))]
    assert newest.progress == Progress(60, 1.5, (20, 80))
    assert newest.weights["w"][0] == 60 and newest.state["count"].shape == ()


@pytest.mark.parametrize(
    "damage",
    [
        lambda b: b[:-100],
        lambda b: b"",
        lambda b: b[:-9] + b"x" + b[-8:],
        lambda b: b.replace(b"1.5", b"2.5"),
    ],
    ids=["cut short", "empty", "changed weight", "changed progress"],
)
def test_a_damaged_checkpoint_falls_back_and_never_starts_again_from_zero(damage, capsys):
    store = saved(50, 100)
    older, newer = sorted(Path("checkpoints").iterdir())
    newer.write_bytes(damage(newer.read_bytes()))
    assert store.newest().progress.step == 50
    assert newer.name in capsys.readouterr().err

    older.write_bytes(damage(older.read_bytes()))
    with pytest.raises(UserError, match="Every checkpoint"):
        store.newest()


def test_a_full_disk_loses_no_older_checkpoint(monkeypatch):
    saved(30, 40, 50)
    before = files()

    def fill_the_disk(state, path, metadata):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(checkpoints, "save_file", fill_the_disk)
    with pytest.raises(UserError, match="No space left"):
        saved(60)
    assert files() == before


def test_a_later_format_is_not_taken_for_damage(monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(checkpoints, "FORMAT_VERSION", 2)
        store = saved(10)
    with pytest.raises(UserError, match="later release"):
        store.newest()
