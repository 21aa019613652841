"""The page on serving: every other tool gives the vectors that `embed` gives."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest

import electra
from tests.electra.support import ROOT
from tests.electra.test_docs import blocks
from tests.electra.test_how_to import copy_run, smaller

PAGE = ROOT / "docs/how-to/serve-and-publish-a-model.md"
OPTIMUM = Path(os.environ.get("ELECTRA_TEST_OPTIMUM", ROOT / ".venv/optimum")).resolve() / "bin"

pytestmark = pytest.mark.slow


def test_sentence_transformers_and_the_saved_model_agree_with_embed():
    copy_run()
    exec(smaller("\n".join(blocks(PAGE, "python"))), names := {})
    expected = electra.embed("results/mine", names["texts"])
    for vectors in (names["vectors"], names["served_vectors"]):
        np.testing.assert_allclose(vectors, expected, atol=1e-4)


@pytest.mark.skipif(not OPTIMUM.exists(), reason="point ELECTRA_TEST_OPTIMUM at Optimum's venv")
def test_onnx_agrees_with_embed():
    copy_run()
    electra.export("results/mine", out="model")
    program, *words = shlex.split(blocks(PAGE, "sh")[0].splitlines()[-1])
    subprocess.run([OPTIMUM / program, *words], check=True)
    printed = subprocess.check_output([OPTIMUM / "python", "-c", *blocks(PAGE, "py")])
    expected = electra.embed("results/mine", ["The pump has stopped."])
    np.testing.assert_allclose(json.loads(printed), expected, atol=1e-4)
