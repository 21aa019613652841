"""Going on from a BERT: with no preset, with new tokens, and with scores before and after."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from data_prep.build.pipeline import build
from data_prep.sample import SAMPLE_DUMP
from data_prep.tokenization.tokenizer import tokenizers_wordpiece
from electra.config.plan import Adaptation
from electra.data.dataset import ShardDataset
from electra.data.mixture import open_eval_set
from electra.hub.pretrained import open_model
from electra.model import layout
from electra.planning.planner import plan_budget
from electra.pretraining.continuing import config_for, fitted_to_start, judged_against_start
from electra.pretraining.evaluator import held_out_sets
from electra.pretraining.starting_weights import starting_weights
from electra.runs.dllog import History
from electra.runs.folder import Run
from tests.electra.models import save_model


def plan_from(model, shards, **settings):
    config = fitted_to_start(config_for(None, {"init_from": model, **settings}))
    return judged_against_start(plan_budget(config, ShardDataset(shards).stats()), model)


def started_from(model, shards, **settings):
    plan, dataset = plan_from(model, shards, **settings), ShardDataset(shards)
    return plan, layout.split_by_network(starting_weights(plan, dataset, model))


def test_both_networks_start_as_the_bert_and_no_weight_is_listed_twice(shards, capsys):
    bert = save_model("bert", "BertForPreTraining", shards.vocabulary())
    _, ours = started_from("bert", shards)
    for name, weight in bert.bert.named_parameters():
        for network in ours.values() if "pooler" not in name else ():
            np.testing.assert_array_equal(network[f"electra.{name}"], weight.detach())
    bias = bert.cls.predictions.bias.detach()
    np.testing.assert_array_equal(ours["generator"][layout.VOCABULARY_BIAS], bias)
    _, new, unused, generator = capsys.readouterr().out.splitlines()
    assert "lm_head" not in new and "encoder" not in new and "with its masked-LM head" in generator
    assert unused == "Not used: cls.seq_relationship, electra.pooler.dense."


def test_a_generator_of_another_size_is_new_and_warned_of(shards, capsys):
    save_model("bert", "BertForMaskedLM", shards.vocabulary())
    plan, _ = started_from("bert", shards, generator_hidden_size=64)
    assert plan.model.generator_hidden_size == 64
    assert "the generator is random" in capsys.readouterr().err


def test_a_new_token_starts_at_the_mean_of_its_old_pieces(shards):
    new = shards.vocabulary()
    old = replace(new, tokens=new.tokens[:-40])
    save_model("bert", "BertForMaskedLM", old)
    _, ours = started_from("bert", shards)
    words = [token for token in new.tokens[-40:] if not token.startswith("##")]
    assert len(words) > 10
    for word in words:
        pieces = tokenizers_wordpiece(old)(word)
        tables = [network[layout.WORD_EMBEDDINGS] for network in ours.values()]
        for table in (*tables, ours["generator"][layout.VOCABULARY_BIAS]):
            np.testing.assert_allclose(table[new.ids[word]], table[pieces].mean(0), atol=1e-7)


@pytest.mark.parametrize(
    ("architecture", "setting", "shares"),
    [
        ("BertModel", "generator_heads=2", True),
        ("BertModel", "shared_encoder=no", False),
        ("BertModel", "embeddings=disentangled", False),
        ("ElectraForPreTraining", "seed=1", False),
    ],
)
def test_the_generator_is_the_model_shared_or_not(architecture, setting, shares, shards):
    model = save_model("model", architecture, shards.vocabulary()).base_model
    plan, ours = started_from("model", shards, **dict([setting.split("=")]))
    assert plan.recipe_settings.shared_encoder == shares
    for name, weight in model.encoder.named_parameters():
        for network in ours.values():
            np.testing.assert_array_equal(network[f"electra.encoder.{name}"], weight.detach())


@pytest.mark.parametrize(
    ("architecture", "score", "new_heads"),
    [
        ("BertForMaskedLM", "masked_lm_loss", ("discriminator",)),
        ("BertModel", "masked_lm_loss", ("generator", "discriminator")),
        ("ElectraForPreTraining", "quality", ("generator",)),
    ],
)
def test_a_model_is_judged_by_the_head_that_it_brings(architecture, score, new_heads, shards):
    save_model("model", architecture, shards.vocabulary())
    assert started_from("model", shards)[0].adaptation == Adaptation(score, new_heads)


def test_a_run_that_does_harm_exports_the_model_that_it_began_with(electra, shards):
    bert = save_model("bert", "BertForMaskedLM", shards.vocabulary(), num_hidden_layers=1)
    command = "pretrain", "--init-from=bert", "--data", shards.folder, "--steps=3", "--out=run"
    command += "--set=global_batch=4", "--precision=fp32", "--set=learning_rate=2"
    assert electra(*command, "--stop-after=1")[0] == 0
    assert Run(Path("run")).trained().progress.step == 1
    status, out, _ = electra("resume", "run")
    assert status == 0 and "Scores at step 0" in out
    # An extension starts from the last step, and still has to beat the first.
    assert electra("extend", "run", "--steps=1", "--out=more")[0] == 0
    for run in ("run", "more"):
        exported = open_model(f"{run}/export").weights
        for name, weight in bert.bert.encoder.named_parameters():
            np.testing.assert_array_equal(exported[f"electra.encoder.{name}"], weight.detach())


def test_unlike_networks_cannot_share_an_encoder(electra):
    status, _, err = electra("plan", "tiny", "--corpus-tokens=1e6", "--set=shared_encoder=true")
    assert status == 1 and "shared_encoder=false" in err


def test_with_neither_a_preset_nor_a_model_both_are_offered(electra):
    status, _, err = electra("pretrain")
    assert status == 1 and "preset" in err and "--init-from" in err


def test_shards_that_cannot_be_scored_are_refused_before_training(electra, shards):
    save_model("bert", "BertModel", shards.vocabulary())
    build([str(SAMPLE_DUMP)], out=Path("other"), vocab="train:200", seq_lens=[16], workers=1)
    command = "pretrain", "--init-from=bert", "--data", shards.folder, "--eval-data=other"
    status, _, err = electra(*command)
    assert status == 1 and f"--vocab {shards.folder} --seq-len 16" in err
    assert not Path("results").exists()


def test_a_run_scores_the_untouched_bert_and_then_its_own_work(electra, shards):
    vocab = str(shards.folder / "vocab.txt")
    Path("wiki.txt").write_text("\n".join(f"The town of {n} lies on a river." for n in range(200)))
    other = build(["wiki.txt"], out=Path("wiki"), vocab=vocab, seq_lens=[16], held_out=0.3)
    bert = save_model("bert", "BertForMaskedLM", shards.vocabulary(), num_hidden_layers=1)
    command = "pretrain", "--init-from=bert", "--data", shards.folder, "--eval-data=wiki"
    options = "--steps=3", "--set=global_batch=4", "--precision=fp32", "--out=run"
    status, out, _ = electra(*command, *options)
    assert status == 0 and "Did it forget?" in out

    run = Run(Path("run"))
    before, after = History.read(run.log).scores_at_start, run.result()["scores"]
    page = run.report.read_text().partition("Before and after")[2].partition("</section>")[0]
    for key, each in (("masked_lm_loss", shards), ("wiki/masked_lm_loss", other)):
        (held_out,) = held_out_sets(ShardDataset(each), 16, run.plan().evaluation_rows)
        assert before[key] == pytest.approx(masked_lm_loss(bert, held_out.batch), abs=1e-4)
        assert f"<td>{before[key]:.3f}</td><td>{after[key]:.3f}</td>" in page

    as_bert, info = type(bert).from_pretrained(run.export / "bert", output_loading_info=True)
    assert not info["missing_keys"] and not info["unexpected_keys"]
    assert masked_lm_loss(as_bert, held_out.batch) == pytest.approx(after[key], abs=1e-4)

    # With no preset, a run passes on its shape and its gentle recipe.
    again, _ = started_from("run", shards)
    assert (again.model, again.recipe_settings) == (run.plan().model, run.plan().recipe_settings)
    _, apart = started_from("run", shards, shared_encoder=False, embeddings="disentangled")
    for name, weight in layout.split_by_network(run.trained().weights)["discriminator"].items():
        np.testing.assert_array_equal(apart["discriminator"][name], weight)
    shutil.rmtree("wiki")
    assert open_eval_set(*run.plan().eval_sets, run.dataset()) is None


def masked_lm_loss(model, batch):
    labels = np.where(batch.masked_ids != batch.ids, batch.ids, -100)
    inputs = batch.masked_ids, batch.token_weights > 0, batch.token_type_ids
    given = (torch.tensor(each).long() for each in inputs)
    return model(*given, labels=torch.tensor(labels).long()).loss.item()
