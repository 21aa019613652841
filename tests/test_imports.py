"""Imports run one way, from the commands down to `data_prep`."""

import ast

from tests.conftest import ROOT

LOWEST_FIRST = [
    *(
        "clock",
        "cuda",
        "hashing",
        "units",
        "config",
        "model",
        "planning",
        "runs",
        "export",
        "workers",
    ),
    *("evaluation", "hub", "report", "training", "task_files", "downstream", "bench", "doctor"),
    *("commands", "cli", "api"),
]
# It imports nothing of `training`, and was released there.
AT_ANY_LEVEL = "electra.data.shuffle"


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{each.name}" for each in node.names)
        elif isinstance(node, ast.Import):
            yield from (each.name for each in node.names)


def test_no_package_imports_one_above_it():
    for path in (ROOT / "electra").rglob("*.py"):
        own = path.relative_to(ROOT).with_suffix("").parts[1]
        if path.stem == "__main__" or own == "__init__":
            continue
        allowed = LOWEST_FIRST[: LOWEST_FIRST.index(own) + 1]
        for name in imports_of(path):
            if name.startswith("electra.") and not name.startswith(AT_ANY_LEVEL):
                assert name.split(".")[1] in allowed, f"{path} imports {name}"


def test_data_prep_stands_alone():
    names = [name for path in (ROOT / "data_prep").rglob("*.py") for name in imports_of(path)]
    assert names and not [name for name in names if name.partition(".")[0] == "electra"]
