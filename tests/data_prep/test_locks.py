import errno
import fcntl
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import pytest

from data_prep.common import locks
from data_prep.common.errors import UserError
from data_prep.common.locks import lock
from tests.data_prep.corpora import data_prep, documents, save_text, save_vocabulary
from tests.data_prep.dumps import dump, page, save

PATH = Path("folder/lock")


def test_a_lock_has_one_holder_at_a_time():
    with lock(PATH, ""), pytest.raises(UserError, match="It is taken"):
        lock(PATH, "It is taken.")
    with lock(PATH, "") as again:
        assert not again.closed


def test_one_who_waited_holds_the_lock_though_its_folder_was_deleted(monkeypatch):
    is_waiting = Event()
    monkeypatch.setattr(locks, "say", lambda _: is_waiting.set())
    with ThreadPoolExecutor(1) as threads:
        with lock(PATH, ""):
            second = threads.submit(lock, PATH, "", wait=True)
            assert is_waiting.wait(60)
            shutil.rmtree(PATH.parent)
        with second.result(60), pytest.raises(UserError, match="It is taken"):
            lock(PATH, "It is taken.")


def test_commands_work_on_a_file_system_without_locks(monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", refuse)
    text, wiki = save_text(documents(30)), save(dump([page("Pear", "A fruit.")]))
    assert data_prep("build", text, "--vocab", save_vocabulary(), "--out", "shards") == 0
    assert data_prep("subset", wiki, "--pages", "all", "--out", "subset.xml") == 0
