import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = """
import os, pathlib, sys
from data_prep.common.tensorflow_import import logged_to, quiet_start_up
with logged_to(pathlib.Path("a $log")):
    with quiet_start_up():
        os.write(2, b"W0000 native\\n")
    print("python", file=sys.stderr)
    {ending}
os.write(2, b"after\\n")
"""


def stderr_of(ending, level="1"):
    command = [sys.executable, "-c", SCRIPT.format(ending=ending)]
    variables = os.environ | {"TF_CPP_MIN_LOG_LEVEL": level}
    return subprocess.run(command, capture_output=True, text=True, env=variables).stderr


def test_native_lines_go_to_the_file_and_pythons_to_the_user():
    assert stderr_of("pass") == stderr_of("pass") == "python\nafter\n"
    assert Path("a $log").read_text() == 2 * "W0000 native\n"
    assert stderr_of("pass", level="0") == "W0000 native\npython\nafter\n"


@pytest.mark.parametrize("line", ["F0000 Check failed", "2026-01-01 10:00:00.1: F heap.cc:1] No"])
def test_a_fatal_error_of_this_launch_reaches_the_user(line):
    Path("a $log").write_text("F0000 An earlier launch's\n")
    assert stderr_of(f"os.write(2, b'{line}\\n'); os._exit(134)") == f"python\n{line}\n"
