"""Exports, as Transformers and TensorFlow load them."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import torch
import transformers

from data_prep.tokenization.tokenizer import Tokenizer
from data_prep.tokenization.vocabulary import Vocabulary
from data_prep.tokenization.words import Rules
from electra.config.hardware import Hardware
from electra.config.plan import Budget, FinetuneConfig
from electra.config.presets import load_config
from electra.data.examples import Examples
from electra.finetuning.plan import fine_tuning_config, for_fused_attention, plan_fine_tuning
from electra.hub.export import export_networks
from electra.hub.pretrained import open_model
from electra.inference.predictor import load
from electra.inference.saved_model import saved_model
from electra.model.fusion import unfused
from electra.planning.planner import plan_budget
from electra.pretraining.loss import ElectraLoss
from tests.electra.support import VOCABULARY, busy_weights, corpus_of, detect, random_batch

SLOW = pytest.mark.slow
NAMES = ("Émile", "Zürich", "emile", "zurich", "émile", "zürich", "visits")
QUARTER = {"embedding_size": 128, "hidden_size": 256, "generator_hidden_size": 64, "layers": 1}


def exported(preset="tiny", vocabulary=VOCABULARY, **settings):
    plan = plan_budget(load_config(preset, settings), corpus_of(10**6, vocab_size=len(VOCABULARY)))
    stored = busy_weights(plan.model, plan.recipe_settings)
    export_networks(plan, stored, vocabulary, Path("out"))
    return plan, stored


@pytest.mark.parametrize("recipe", ["reduced", "reference"])
@pytest.mark.parametrize(
    ("preset", "settings"),
    [
        ("small", QUARTER),
        ("tiny", {}),
        *(pytest.param(size, {}, marks=SLOW) for size in ("small", "base", "large")),
    ],
)
def test_transformers_loads_both_halves_whole_with_the_same_logits(preset, settings, recipe):
    plan, stored = exported(preset, recipe=recipe, **settings)
    loaded = {}
    for role, kind in (("discriminator", "PreTraining"), ("generator", "MaskedLM")):
        auto = getattr(transformers, f"AutoModelFor{kind}")
        loaded[role], found = auto.from_pretrained(f"out/{role}", output_loading_info=True)
        assert not any(found.values())
        _, found = transformers.AutoModel.from_pretrained(f"out/{role}", output_loading_info=True)
        assert not found["missing_keys"]

    batch = random_batch()
    real = batch.token_weights > 0
    objective = ElectraLoss(plan.model, replace(plan.recipe_settings, dropout=0.0))
    with unfused():
        _, discriminator = objective.encoders({n: tf.constant(w) for n, w in stored.items()})
        logits = detect(discriminator, batch.ids, batch.token_type_ids, real, batch.keys)
    inputs = [torch.tensor(each).long() for each in (batch.ids, real, batch.token_type_ids)]
    np.testing.assert_allclose(logits, loaded["discriminator"](*inputs).logits.detach(), atol=1e-4)
    generator = saved_model(open_model("out/generator")).__call__
    logits = generator(batch.ids, real.astype(np.int32), batch.token_type_ids)["logits"]
    np.testing.assert_allclose(logits, loaded["generator"](*inputs).logits.detach(), atol=1e-4)


@pytest.mark.parametrize(("recipe", "dropout"), [("reduced", 0), ("reference", 0.1)])
def test_fine_tuning_gets_the_dropout_of_pretraining_unless_it_is_set(recipe, dropout):
    exported(recipe=recipe)
    config = transformers.AutoConfig.from_pretrained("out/discriminator")
    assert config.hidden_dropout_prob == config.attention_probs_dropout_prob == dropout

    task = FinetuneConfig("custom", "labels", 8, ("a", "b"))
    train = Examples.of([[np.array([7, 8])]] * 2, np.arange(2), VOCABULARY)
    for settings, expected in ({}, dropout), ({"dropout": 0.2}, 0.2):
        asked, model = fine_tuning_config("custom", settings), open_model("out")
        plan = plan_fine_tuning(asked, model, task, train, None, Budget("steps", 2))
        on_cpu, on_gpu = (
            for_fused_attention(plan, asked, Hardware.named_by(load_config("tiny", each).job))
            for each in ({"machine": "cpu"}, {"machine": "a100"})
        )
        assert on_cpu.recipe_settings.dropouts == (expected, expected)
        assert on_gpu.recipe_settings.dropouts == (expected, expected * bool(settings))


@pytest.mark.parametrize(
    ("cased", "rules", "expected"),
    [
        (True, Rules(), "Émile visits Zürich"),
        (False, Rules(), "emile visits zurich"),
        (False, Rules(strip_accents=False, cut_long_words=True), "émile visits zürich"),
    ],
)
def test_the_tokenizer_keeps_the_settings_of_the_shards(cased, rules, expected):
    vocabulary = Vocabulary(VOCABULARY.tokens[: -len(NAMES)] + NAMES, cased, rules)
    text = "Émile visits Zürich"
    exported(vocabulary=vocabulary)
    ids, _ = Tokenizer(vocabulary).encode([text.encode()])
    assert vocabulary.decode(ids) == expected
    tokenizer = transformers.AutoTokenizer.from_pretrained("out/discriminator")
    assert tokenizer(text).input_ids == [vocabulary.cls_id, *ids, vocabulary.sep_id]
    assert open_model("out").vocabulary == vocabulary
    assert [each.token for each in load("out").detect([text])[0]] == vocabulary.decode(ids).split()


def test_predict_fills_and_detects_as_transformers_does(electra):
    exported()
    fill = transformers.pipeline("fill-mask", "out/generator")
    texts = "w1 [MASK] w2", "w3 w4 w5", "[MASK] w9"
    status, out, _ = electra("predict", "out", *texts, "--json")
    first, second, third = map(json.loads, out.splitlines())
    for ours in (first, third):
        theirs = fill(ours["text"])
        assert [g["token"] for g in ours["masks"][0]] == [g["token_str"] for g in theirs]
        assert ours["masks"][0][0]["probability"] == pytest.approx(theirs[0]["score"], rel=1e-3)
    model = transformers.ElectraForPreTraining.from_pretrained("out/discriminator")
    expected = model(**fill.tokenizer(texts[1], return_tensors="pt")).logits.sigmoid()[0, 1:-1]
    suspicions = [each["probability"] for each in second["tokens"]]
    assert status == 0 and suspicions == pytest.approx(expected.tolist(), abs=1e-4)

    status, _, err = electra("predict", "out", "w1 " * 600)
    assert status == 1 and "has 602 tokens" in err
    status, _, err = electra("predict", "out", "--question", "w1", "--context", "w2")
    assert status == 1 and "electra finetune squad" in err


@pytest.mark.parametrize(("command", "out"), [("predict", "a.parquet"), ("embed", "a.csv")])
def test_text_is_not_written_under_the_name_of_another_format(electra, command, out):
    status, _, err = electra(command, "out", "w1", "--out", out)
    assert status == 1 and f"cannot be written as {out}" in err and not Path(out).exists()
