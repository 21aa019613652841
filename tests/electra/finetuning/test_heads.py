"""Packed rows give what Transformers gives for each example alone."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import torch

from electra.config.plan import Budget, FinetuneConfig, QAConfig
from electra.data.examples import NO_TARGET, Examples
from electra.data.packing import Packing
from electra.finetuning.plan import fine_tuning_config, plan_fine_tuning, task_weights
from electra.finetuning.squad.spans import best_spans
from electra.finetuning.task import FinetuneLoss, Predictions, head_class, learnt_task, outputs_of
from electra.hub.export import export_networks
from electra.hub.pretrained import open_model
from electra.hub.runner import Runner
from electra.model import layout
from electra.model.fusion import unfused
from electra.model.init import random_weights
from electra.planning.tasks import task_of
from tests.electra.models import save_model
from tests.electra.support import VOCABULARY, recipe

LENGTHS = (3, 20), (2, 6), (4, 9), (1, 5), (2, 5)
SPANS = np.array([(6, 9), (0, 0), (6, 6), (3, 7), (8, 8)])
ANSWERING = QAConfig(n_best=30, beam=30, max_answer_length=4, may_abstain=True)


def examples_with(targets):
    random = np.random.default_rng(0)
    texts = [[random.integers(6, len(VOCABULARY), n) for n in pair] for pair in LENGTHS]
    return Examples.of(texts, np.array(targets), VOCABULARY)


def one_by_one(examples):
    rows = np.split(examples.ids, examples.lengths.cumsum()[:-1])
    for ids, first in zip(rows, examples.first_lengths, strict=True):
        segments = torch.arange(len(ids))[None] >= first
        yield {"input_ids": torch.tensor(ids)[None].long(), "token_type_ids": segments.long()}


def ours(task, weights, examples):
    """The summed loss, its gradients, and the predictions."""
    network, packing = open_model("model").network, Packing(examples)
    batch = packing.fill(packing.read(0, len(packing)), np.zeros(len(packing)))
    assert len(packing) < examples.size
    variables = {name: tf.Variable(values) for name, values in weights.items()}
    with unfused(), tf.GradientTape() as tape:
        loss = FinetuneLoss(network, head_class(task.head), task, recipe(dropout=0.0))(
            variables, batch
        ).loss
    model = replace(open_model("model"), _read=lambda: weights)
    outputs = outputs_of(Runner(model), task, examples)
    return float(loss), tape.gradient(loss, variables), outputs


def check_loss(model, losses, loss, gradients):
    sum(losses).backward()
    assert loss == pytest.approx(sum(losses).item(), rel=1e-5)
    for name, weight in model.named_parameters():
        gradient = tf.convert_to_tensor(gradients[name.replace("bert.", "electra.")])
        np.testing.assert_allclose(gradient, weight.grad, atol=2e-4)


def check_best_spans(row, task, scores, first, no_answer):
    """`scores[start, end]` of one example, whose passage starts at `first`."""
    passage = range(first, len(scores) - 1)
    every = [(scores[a, b].item(), a, b) for a in passage for b in passage if 0 <= b - a < 4]
    found = best_spans(row, passage, task)
    np.testing.assert_allclose(found.best, sorted(every, reverse=True)[:30], atol=1e-4)
    assert found.no_answer == pytest.approx(no_answer, abs=1e-4)


@pytest.mark.parametrize("family", ["Electra", "Bert"])
@pytest.mark.parametrize(
    ("labels", "targets"), [(("a", "b", "c"), [2, 0, 1, 1, 2]), ((), [0.5, 4.0, 1.5, 0.0, 3.0])]
)
def test_classes_and_scores(labels, targets, family):
    model = save_model("model", f"{family}ForSequenceClassification", num_labels=len(labels) or 1)
    task = FinetuneConfig("t", "labels", 32, labels, pooler=family == "Bert")
    examples = examples_with(targets)
    loss, gradients, outputs = ours(task, open_model("model").weights, examples)
    theirs = [
        model(**inputs, labels=torch.tensor([target]))
        for inputs, target in zip(one_by_one(examples), targets, strict=True)
    ]
    check_loss(model, [each.loss for each in theirs], loss, gradients)
    np.testing.assert_allclose(outputs, torch.cat([t.logits for t in theirs]).detach(), atol=1e-4)


def test_several_labels():
    model = save_model("model", "ElectraForSequenceClassification", num_labels=3)
    ids = [[-1, -1, 2], [-1, 0, 1], [-1, -1, -1], [0, 1, 2], [-1, -1, 0]]
    examples, task = examples_with(ids), FinetuneConfig("t", "multi_label", 32, tuple("abc"))
    loss, gradients, _ = ours(task, open_model("model").weights, examples)
    losses = [
        model(**inputs, labels=torch.tensor([[float(n in own) for n in range(3)]])).loss
        for inputs, own in zip(one_by_one(examples), ids, strict=True)
    ]
    assert model.config.problem_type == "multi_label_classification"
    check_loss(model, losses, loss, gradients)


def test_a_class_for_each_token():
    model = save_model("model", "ElectraForTokenClassification", num_labels=4)
    examples, task = examples_with([0.5] * 5), FinetuneConfig("t", "tags", 32, tuple("abcd"))
    tags = np.random.default_rng(1).integers(NO_TARGET, 4, len(examples.ids), np.int32)
    examples = examples._replace(token_targets=tags)
    loss, gradients, outputs = ours(task, open_model("model").weights, examples)
    labels = torch.tensor(np.where(tags == NO_TARGET, -100, tags)).long()
    losses = []
    for inputs, own, row in zip(
        one_by_one(examples), labels.split(examples.lengths.tolist()), outputs, strict=True
    ):
        theirs = model(**inputs, labels=own[None])
        probabilities, classes = theirs.logits[0].detach().softmax(-1).max(-1)
        expected = np.stack([classes, probabilities], -1)
        np.testing.assert_allclose(row.reshape(-1, 2)[: len(own)], expected, atol=1e-4)
        losses.append(0.5 * theirs.loss * (own >= 0).sum())
    check_loss(model, losses, loss, gradients)


def test_spans():
    model, examples = save_model("model", "ElectraForQuestionAnswering"), examples_with(SPANS)
    task = FinetuneConfig("t", "span", 32, answering=ANSWERING)
    loss, gradients, outputs = ours(task, open_model("model").weights, examples)
    losses = []
    for n, inputs in enumerate(one_by_one(examples)):
        first, last = torch.tensor(SPANS[n])[:, None]
        theirs = model(**inputs, start_positions=first, end_positions=last)
        scores = theirs.start_logits.T + theirs.end_logits
        check_best_spans(outputs[n], task, scores, examples.first_lengths[n], scores[0, 0].item())
        losses.append(theirs.loss)
    check_loss(model, losses, loss, gradients)
    # A run's own evaluation takes this other way to the same outputs.
    traced = Runner(open_model("model")).by_example(Predictions(head_class("span"), task), examples)
    for row, other, length in zip(outputs, traced, examples.lengths, strict=True):
        np.testing.assert_allclose(row[: 2 * length], other[: 2 * length], atol=1e-4)


@torch.no_grad()
def test_the_joint_head_follows_its_formula():
    model, examples = save_model("model"), examples_with(SPANS)
    task = FinetuneConfig("t", "joint_span", 32, answering=ANSWERING)
    head = random_weights(head_class("joint_span").shapes(32, task), 0, lambda *_: 0.3)
    loss, _, outputs = ours(task, open_model("model").weights | head, examples)

    def dense(name, *inputs):
        joined = torch.cat(torch.broadcast_tensors(*inputs), -1)
        return joined @ torch.tensor(head[f"joint_head.{name}.weight"]).T

    expected = 0.0
    for n, inputs in enumerate(one_by_one(examples)):
        states, first = model(**inputs)[0][0], examples.first_lengths[n]
        barred = torch.zeros(len(states))
        barred[1:first] = barred[-1] = -torch.inf
        starts = (dense("start", states)[:, 0] + barred).log_softmax(0)
        joined = dense("end.dense", states[None], states[:, None]).tanh()
        ends = dense("end.out_proj", torch.layer_norm(joined, [32], eps=1e-12))[..., 0] + barred
        scores = starts[:, None] + ends.log_softmax(1)
        pooled = dense("no_answer.dense", starts.exp() @ states, states[0]).tanh()
        null = dense("no_answer.out_proj", pooled).item()
        check_best_spans(outputs[n], task, scores, first, null)
        no_answer_loss = np.logaddexp(0, null if SPANS[n, 0] else -null)
        expected += (no_answer_loss - scores[tuple(SPANS[n])].item()) / 2
    assert loss == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("deviation", "settings", "start"),
    [(0.02, {}, None), (0.3, {}, 0.06), (0.3, {"word_rate_gain": 2}, None)],
)
def test_a_large_word_table_starts_at_an_ordinary_scale(deviation, settings, start):
    save_model("model", initializer_range=deviation)
    model, task = open_model("model"), FinetuneConfig("t", "span", 32)
    config, budget = fine_tuning_config("t", settings), Budget("steps", 1)
    plan = plan_fine_tuning(config, model, task, examples_with(SPANS), None, budget)
    table = task_weights(plan, model, at_random=False)[layout.WORD_EMBEDDINGS]
    assert table.std() == pytest.approx(start or model.weights[layout.WORD_EMBEDDINGS].std())


def test_the_rate_falls_with_each_layer_down():
    network = layout.Network(12, 32, 2, 24, 100, 32)
    task = FinetuneConfig("t", "span", 32, layer_decay=0.8)
    scales = FinetuneLoss(
        network, head_class(task.head), task, recipe(word_rate_gain=3.0)
    ).lr_scales()
    assert scales[layout.WORD_EMBEDDINGS] == pytest.approx(3 * 0.8**14)
    depths = {layout.POSITIONS: 0, f"{layout.PROJECTION}.bias": 0}
    depths |= {f"{layout.layer_name(n)}.output.dense.weight": n + 1 for n in (0, 1, 11)}
    for name, depth in depths.items():
        assert scales[name] == pytest.approx(0.8 ** (14 - depth))
    assert "qa_outputs.weight" not in scales


def starting_weights(task):
    model, examples = open_model("model"), examples_with([0] * 5)
    config, budget = fine_tuning_config("custom", {}), Budget("steps", 5)
    plan = plan_fine_tuning(config, model, replace(task, data_version=2), examples, None, budget)
    return plan, model.weights, task_weights(plan, model, at_random=False)


@pytest.mark.parametrize(
    ("architecture", "head", "bias"),
    [
        ("ElectraForSequenceClassification", "labels", "classifier.out_proj.bias"),
        ("ElectraForTokenClassification", "tags", "classifier.bias"),
    ],
)
def test_a_trained_head_is_kept_for_the_same_labels_in_any_order(architecture, head, bias):
    save_model("model", architecture, id2label={0: "Pos", 1: "neg", 2: "mixed"})
    _, theirs, ours = starting_weights(FinetuneConfig("x", head, 32, ("mixed", "neg", "pos")))
    for name in (bias, bias.replace("bias", "weight")):
        np.testing.assert_equal(ours[name], theirs[name][::-1])
    _, _, other = starting_weights(FinetuneConfig("x", head, 32, ("mixed", "neg", "spam")))
    assert not other[bias].any()


def test_a_regressions_head_is_kept_unless_its_units_are_far_off():
    save_model("model", "ElectraForSequenceClassification", num_labels=1)
    task, name = (
        FinetuneConfig("x", "labels", 32, target_mean=2, target_scale=0.5),
        "classifier.out_proj",
    )
    plan, theirs, ours = starting_weights(task)
    exported = task_of(plan).exports(ours)[""].weights
    for part in ("weight", "bias"):
        np.testing.assert_allclose(exported[f"{name}.{part}"], theirs[f"{name}.{part}"], atol=1e-6)
    assert not starting_weights(replace(task, target_mean=2_000))[2][f"{name}.bias"].any()


def test_suffixed_tags_are_exported_with_prefixes_and_stay_the_users_here():
    save_model("model", num_hidden_layers=1)
    task = FinetuneConfig("tags", "tags", 32, ("O", "PER-B", "PER-I"))
    plan, _, weights = starting_weights(task)
    export_networks(plan, weights, VOCABULARY, Path("out"))
    assert [*open_model("out").config["id2label"].values()] == ["O", "B-PER", "I-PER"]
    assert learnt_task(open_model("out")).labels == task.labels
