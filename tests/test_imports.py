"""Imports run one way, from the commands down to `data_prep`, and TensorFlow has one way in."""

import ast
import subprocess
import sys

from tests.conftest import ROOT

LOWEST_FIRST = {
    "data_prep": [
        {"__init__", "common", "sample"},
        {"sources", "records", "migrations", "in_memory"},
        {"tokenization", "tables"},
        {"manifest", "wiki"},
        {"listing", "subsetting", "reading_options"},
        {"readers"},
        {"cleaning"},
        {"corpus"},
        {"build"},
        {"commands"},
        {"cli"},
        {"__main__"},
    ],
    "electra": [
        {"config"},
        {"runtime", "data"},
        {"model", "distributed"},
        {"planning"},
        {"runs"},
        {"training", "hub", "reporting"},
        {"pretraining", "finetuning"},
        {"inference", "launching", "diagnostics"},
        {"commands"},
        {"cli", "__init__"},
        {"__main__"},
    ],
}
"""A package may import only those on earlier lines than its own, even inside a function."""
SOURCES = [path for name in ("data_prep", "electra") for path in (ROOT / name).rglob("*.py")]


def imports_in(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{each.name}" for each in node.names)
        elif isinstance(node, ast.Import):
            yield from (each.name for each in node.names)


def test_a_package_imports_only_those_below_it():
    levels = [(top, names) for top, own in LOWEST_FIRST.items() for names in own]
    level = {(top, name): n for n, (top, names) in enumerate(levels) for name in names}
    for path in SOURCES:
        own = path.relative_to(ROOT).with_suffix("").parts[:2]
        for name in imports_in(ast.parse(path.read_text())):
            if (other := tuple(name.split(".")[:2]))[0] in LOWEST_FIRST and other != own:
                assert level[other] < level[own], f"{path} imports {name}"


def test_no_function_of_electra_imports_tensorflow():
    for path in (ROOT / "electra").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.FunctionDef):
                packages = {name.partition(".")[0] for name in imports_in(node)}
                assert "tensorflow" not in packages, f"{path}:{node.lineno}"


def test_importing_every_module_loads_no_tensorflow():
    modules = (path.relative_to(ROOT).with_suffix("").parts for path in SOURCES)
    names = [".".join(parts) for parts in modules if not parts[-1].startswith("__")]
    script = f"import sys, {', '.join(names)}; sys.exit('tensorflow' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
