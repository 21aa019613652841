"""The one runner: what it keeps between calls, and that batching changes no result."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch

import electra as api
from electra.data.examples import Examples
from electra.hub import runner
from electra.hub.pretrained import open_model
from tests.electra.models import save_model
from tests.electra.support import VOCABULARY


def test_examples_of_any_lengths_get_the_states_that_each_has_alone(monkeypatch):
    monkeypatch.setattr(runner, "CPU_TOKENS", 100)
    model, random = save_model("model"), np.random.default_rng(0)
    texts = [[random.integers(6, 150, n)] for n in [0, 126, *random.integers(0, 60, 20)]]
    examples = Examples.of(texts, np.zeros(len(texts)), VOCABULARY)
    ours = runner.Runner(open_model("model"))
    found = dict(ours.by_token(runner.States(2), examples))
    for number, ids in enumerate(np.split(examples.ids, examples.lengths.cumsum()[:-1])):
        expected = model(torch.tensor(ids[None]).long()).last_hidden_state[0].detach()
        np.testing.assert_allclose(found[number], expected, atol=1e-4)


def test_a_model_is_traced_once_and_kept_until_its_files_change(monkeypatch):
    traces, encode = [], runner.Encoder.packed
    monkeypatch.setattr(runner.Encoder, "packed", lambda *a: traces.append(1) or encode(*a))
    classifier = {"architecture": "ElectraForSequenceClassification", "num_hidden_layers": 1}
    save_model("model", **classifier)
    first = api.embed("model", ["w1"])
    for count in (1, 7, 50):
        api.embed("model", ["w1 " * count] * count)
        api.predict("model", ["w1 " * count] * count)
    assert len(traces) == 2 and api.load("model") is api.load("model")

    model = save_model("model", **classifier, seed=1)
    expected = model.electra(torch.tensor([[1, 7, 5]])).last_hidden_state[0].mean(0).detach()
    assert api.embed("model", ["w1"])[0] == pytest.approx(expected, abs=1e-4)
    assert not np.allclose(first[0], expected, atol=0.01)


def test_inference_on_a_cpu_loads_no_tensorflow_and_reports_to_nobody():
    save_model("model", architecture="ElectraForSequenceClassification")
    program = (
        "import electra, os, sys; electra.embed('model', ['w1']); electra.predict('model', ['w1']);"
        "print('tensorflow' in sys.modules, os.environ['ORT_DISABLE_TELEMETRY'])"
    )
    others = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}
    output = subprocess.check_output([sys.executable, "-c", program], env=others, text=True)
    assert output.split()[-2:] == ["False", "1"]
