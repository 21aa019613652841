"""The check, with other kernels in cuDNN's place: a right one, and each way of being wrong."""

import numpy as np
import pytest
import tensorflow as tf

from electra.config.hardware import Hardware
from electra.config.presets import load_config
from electra.model import cudnn_attention
from electra.model.options import EncoderOptions
from electra.planning import costs
from electra.planning.estimate import estimate, with_plain_attention
from electra.planning.planner import plan_budget
from electra.pretraining.loss import ElectraLoss
from electra.training import attention_check
from electra.training.attention_check import Shape
from electra.training.train_module import TrainModule
from tests.electra.support import MICRO_MODEL, busy_weights, corpus_of, random_batch, recipe

SHAPES = [Shape(4, 16, heads=2, width=32, is_packed=is_packed) for is_packed in (False, True)]


def in_cudnns_place(monkeypatch, fault=None):
    """Takes the custom calls' operands, in their order."""

    def forward(query, key, value, bias, query_lengths, key_lengths):
        query, key, value = (tf.cast(each, tf.float32) for each in (query, key, value))
        scores = tf.einsum("btnh,bsnh->bnts", query, key) / query.shape[-1] ** 0.5
        scores += tf.cast(bias, tf.float32) * (fault != "mixes texts")
        places = tf.range(query.shape[1])
        if fault != "sees padding":
            scores = tf.where((places < key_lengths[:, None])[:, None, None], scores, -np.inf)
        context = tf.einsum("bnts,bsnh->btnh", tf.nn.softmax(scores), value)
        written = places < (key_lengths if fault == "skips padding" else query_lengths)[:, None]
        return tf.where(written[..., None, None], context, np.nan), tf.reduce_logsumexp(scores, -1)

    def call(operands, backward, is_packed):
        parts, dtype = operands[:3], operands[0].dtype
        whole = tf.constant([parts[0].shape[1]])
        masks = (operands[3 + 2 * backward], whole, whole) if is_packed else (0.0, *operands[-2:])
        with tf.GradientTape() as tape:
            tape.watch(parts)
            context, log_sums = forward(*parts, *masks)
            context = tf.cast(context, dtype)
        if not backward:
            return [context, log_sums]
        gradients = tape.gradient(context, parts, operands[4])
        return [
            gradients[0],
            gradients[1] * (0.9 if fault == "wrong gradient" else 1),
            gradients[2],
        ]

    monkeypatch.setattr(cudnn_attention, "_call", call)


def with_seconds(monkeypatch, fused, plain):
    seconds = iter([[fused], [plain]])
    monkeypatch.setattr(attention_check.timeit, "repeat", lambda *_, **__: next(seconds))


@pytest.mark.parametrize("dtype", [tf.bfloat16, tf.float16])
def test_a_right_and_faster_kernel_passes(dtype, monkeypatch):
    in_cudnns_place(monkeypatch)
    with_seconds(monkeypatch, 1.0, 1.1)
    assert attention_check.compare(SHAPES, dtype) is None


@pytest.mark.parametrize(
    "fault", ["sees padding", "skips padding", "mixes texts", "wrong gradient"]
)
def test_a_wrong_kernel_fails(fault, monkeypatch):
    in_cudnns_place(monkeypatch, fault)
    assert "does not give" in attention_check.compare(SHAPES, tf.bfloat16)


def test_a_slower_kernel_fails(monkeypatch):
    in_cudnns_place(monkeypatch)
    with_seconds(monkeypatch, 1.2, 1.0)
    assert attention_check.compare(SHAPES, tf.bfloat16) == "is 20% slower"


def test_a_missing_kernel_costs_one_line(capsys):
    config = load_config("dgxa100_1gpu_amp")
    plan, hardware = plan_budget(config, corpus_of(10**7)), Hardware.named_by(config.job)
    assert not attention_check.use_fused_attention(plan, hardware, [1, 1])
    (line,) = capsys.readouterr().err.splitlines()
    assert "could not be checked" in line and "uses plain attention" in line


@pytest.mark.parametrize(("recompute", "texts", "dropout"), [(False, 2, 0.1), (True, 1, 0.0)])
def test_a_fused_step_is_the_plain_one(recompute, texts, dropout, monkeypatch):
    in_cudnns_place(monkeypatch)
    states, settings = [], recipe(dropout=dropout, attention_dropout=0.0)
    batch = random_batch(4)._replace(starts=np.array([[0, 5][:texts]] * 4, np.int32))
    for options in (EncoderOptions(), EncoderOptions(recompute, fused_attention=True, on_gpu=True)):
        weights = busy_weights(MICRO_MODEL, settings)
        trainer = TrainModule(
            ElectraLoss(MICRO_MODEL, settings, options=options), weights, xla=False
        )
        # The second micro-batch has two empty rows.
        trainer.train_step(batch, 3, 0.0)
        states.append(trainer.state())
    for name, values in states[0].items():
        np.testing.assert_allclose(states[1][name], values, 1e-3, 1e-6, err_msg=name)


@pytest.mark.parametrize(
    ("settings", "fuses"),
    [
        ({}, True),
        ({"precision": "fp16"}, True),
        ({"precision": "tf32"}, False),
        ({"machine": "v100-16gb"}, False),
        ({"machine": "cpu"}, False),
        ({"recipe": "reference"}, False),
        ({"recipe": "reference", "attention_dropout": 0}, True),
        ({"model": "small"}, True),
        ({"heads": 4}, False),
        ({"fused_attention": False}, False),
    ],
)
def test_it_is_tried_only_where_cudnn_can_serve(settings, fuses):
    config = load_config("base", settings)
    plan = plan_budget(config, corpus_of(10**7))
    assert costs.fuses_attention(plan, Hardware.named_by(config.job)) == fuses


def test_after_a_fallback_the_micro_batches_fit_beside_the_scores():
    config = load_config("large", {"machine": "a100"})
    plan, hardware = plan_budget(config, corpus_of(10**8)), Hardware.named_by(config.job)
    fused = estimate(plan, config, hardware)
    plain = with_plain_attention(plan, fused)
    for expected, fits in ((fused, False), (plain, True)):
        needed = costs.memory_bytes(plan, plan.phases[1], plain.hardware, expected.micro_batches[1])
        assert (needed < costs.USABLE_MEMORY * 40e9) == fits
