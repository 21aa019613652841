import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from electra.runtime.cuda import is_older_than

ROOT = Path(__file__).parent.parent

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def skip_outside_ci(reason):
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def pytest_configure(config):
    """Many processes compile the same small programs, so they share a cache for this run."""
    if "TF_XLA_FLAGS" not in os.environ and not is_older_than((2, 22)):
        cache = tempfile.TemporaryDirectory(prefix="xla-cache-")
        config.add_cleanup(cache.cleanup)
        os.environ["TF_XLA_FLAGS"] = f"--tf_xla_persistent_cache_directory={cache.name}"


@pytest.fixture(scope="session")
def shared():
    """The folder of real inputs, with `data/` and `cases/` in it."""
    folder = (ROOT / os.environ.get("ELECTRA_TEST_DATA", "../shared")).resolve()
    if not (folder / "data").is_dir():
        skip_outside_ci(f"no test data in {folder}; point ELECTRA_TEST_DATA at it")
    return folder


@pytest.fixture(autouse=True)
def workdir(tmp_path, monkeypatch):
    """Each test runs in an empty folder, so the default `data/` and `results/` land there."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DATA_PREP_WORKING_DIR", raising=False)
    return tmp_path
