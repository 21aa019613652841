"""The networks, the loss and its gradients, against Transformers' PyTorch classes."""

from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf
import torch
from transformers import ElectraConfig, ElectraForMaskedLM, ElectraForPreTraining

from electra.config.presets import load_config
from electra.data.masking import Batch
from electra.hub.pretrained import model_config
from electra.model import layout
from electra.pretraining.loss import ElectraLoss, token_states
from electra.pretraining.text_losses import USUAL_SHARE_LOGIT
from tests.electra.support import VOCABULARY, busy_weights, detect, random_batch, recipe

CLASSES = {"generator": ElectraForMaskedLM, "discriminator": ElectraForPreTraining}


def torch_networks(model, stored):
    loaded = {}
    weights = layout.split_by_network({n: w for n, w in stored.items() if layout.is_exported(n)})
    for role, network in layout.networks(model, len(VOCABULARY)).items():
        config = ElectraConfig(**model_config(role, network, VOCABULARY.pad_id))
        loaded[role] = CLASSES[role](config).eval()
        state = {name: torch.tensor(values) for name, values in weights[role].items()}
        if role == "generator":
            state["generator_lm_head.weight"] = state[layout.WORD_EMBEDDINGS]
        loaded[role].load_state_dict(state, strict=True)
    return loaded["generator"], loaded["discriminator"]


def torch_inputs(ids, batch):
    return {
        "input_ids": torch.tensor(np.asarray(ids)).long(),
        "token_type_ids": torch.tensor(batch.token_type_ids).long(),
        "attention_mask": torch.tensor(batch.token_weights > 0).long(),
    }


def match_loss(generator, head, states, seen, batch):
    """Token by token, from its definition."""

    def error(state, target, temperature=1):
        weight, bias = (head[f"discriminator.{layout.MATCH_HEAD}.{n}"] for n in ("weight", "bias"))
        logit = state @ weight[0] + bias[0]
        logit = USUAL_SHARE_LOGIT + (logit - USUAL_SHARE_LOGIT) / temperature
        return torch.nn.functional.softplus(logit) - target * logit

    surprisal, total = -generator.generator_lm_head.bias.detach().log_softmax(0), 0
    for row, ids in enumerate(seen):
        kinds, real = batch.token_type_ids[row], np.flatnonzero(batch.token_weights[row])
        matched = {
            n: any(ids[m] == ids[n] and kinds[m] != kinds[n] for m in real) for n in real[1:]
        }
        share = sum(surprisal[ids[n]] * matched[n] for n in matched)
        share = share / sum(surprisal[ids[n]] for n in matched)
        for n, target in matched.items():
            total += error(states[row, n], float(target)) + error(states[row, 0], share, 4)
    return total / np.count_nonzero(batch.token_weights)


def summary_loss(generator, head, states, seen, batch):
    """Row by row, from its definition."""
    weight, bias = (head[f"discriminator.{layout.SUMMARY_HEAD}.{n}"] for n in ("weight", "bias"))
    table = generator.get_input_embeddings().weight.detach()
    frequencies = generator.generator_lm_head.bias.detach().softmax(0)
    importance = 1 / (1 + 1000 * frequencies)
    usual = (frequencies * importance) @ table / (frequencies @ importance)
    total = 0
    for state, ids, length in zip(states, seen, (batch.token_weights > 0).sum(1), strict=True):
        mean = importance[ids[1:length]] @ table[ids[1:length]] / importance[ids[1:length]].sum()
        total += int(length) * (
            1 - torch.cosine_similarity(weight @ state[0] + bias, mean - usual, 0)
        )
    return total / np.count_nonzero(batch.token_weights)


def sized(size, layers):
    model = load_config(size).model
    return replace(model, layers=layers or model.layers)


SIZES = [
    ("tiny", None, "reduced"),
    ("small", 2, "reference"),
    pytest.param("small", None, "reduced", marks=pytest.mark.slow),
    pytest.param("base", None, "reference", marks=pytest.mark.slow),
    pytest.param("large", None, "reduced", marks=pytest.mark.slow),
]


@pytest.mark.parametrize(("size", "layers", "recipe_name"), SIZES)
def test_logits_loss_and_gradients_match_transformers(size, layers, recipe_name):
    model, settings = sized(size, layers), recipe(recipe_name, dropout=0.0)
    stored, batch = busy_weights(model, settings), random_batch(4, 24)
    real = batch.token_weights > 0
    objective = ElectraLoss(model, settings)

    @tf.function(autograph=False)
    def ours(weights, batch):
        with tf.GradientTape() as tape:
            tape.watch(weights)
            outcome = objective(weights, batch)
        gradients = tf.nest.map_structure(
            tf.convert_to_tensor, tape.gradient(outcome.loss, weights)
        )
        generator, discriminator = objective.encoders(weights)
        inputs = batch.token_type_ids, batch.token_weights > 0, batch.keys
        states = token_states(generator, generator(batch.masked_ids, *inputs))
        token_logits = tf.matmul(
            states, generator.weights[layout.WORD_EMBEDDINGS], transpose_b=True
        )
        token_logits += generator.weights[layout.VOCABULARY_BIAS]
        return outcome, gradients, token_logits, detect(discriminator, outcome.corrupted, *inputs)

    outcome, gradients, token_logits, detections = ours(stored, Batch(*map(tf.constant, batch)))

    generator, discriminator = torch_networks(model, stored)
    rows, slots = np.nonzero(batch.position_weights)
    chosen = rows, batch.positions[rows, slots]
    labels = np.full(batch.ids.shape, -100)
    labels[chosen] = batch.ids[chosen]
    replaced = outcome.corrupted.numpy() != batch.ids
    filled = generator(**torch_inputs(batch.masked_ids, batch), labels=torch.tensor(labels))
    seen = torch_inputs(outcome.corrupted, batch)
    judged = discriminator(**seen, labels=torch.tensor(replaced), output_hidden_states=True)
    loss = filled.loss + 50 * judged.loss
    np.testing.assert_allclose(outcome.metric_sums["total_loss"], loss.item(), atol=1e-4)
    heads = {
        name: torch.tensor(values, requires_grad=True)
        for name, values in stored.items()
        if not layout.is_exported(name)
    }
    if heads:
        states, ids = judged.hidden_states[-1], seen["input_ids"].tolist()
        loss = loss + settings.match_weight * match_loss(generator, heads, states, ids, batch)
        loss = loss + settings.summary_weight * summary_loss(generator, heads, states, ids, batch)
    loss.backward()

    assert replaced.any() and (labels[replaced] != -100).all()
    close = {"atol": 1e-4, "rtol": 0}
    np.testing.assert_allclose(token_logits[real.ravel()], filled.logits.detach()[real], **close)
    np.testing.assert_allclose(detections[real], judged.logits.detach()[real], **close)
    np.testing.assert_allclose(outcome.loss, loss.item(), **close)

    expected = {
        f"{role}.{name}": parameter.grad.numpy()
        for role, network in (("generator", generator), ("discriminator", discriminator))
        for name, parameter in network.named_parameters()
    }
    expected |= {name: head.grad.numpy() for name, head in heads.items()}
    for name in set(expected) - set(stored):
        assert settings.embeddings == "shared"
        expected[name.replace("discriminator", "generator", 1)] += expected.pop(name)
    assert set(expected) == set(gradients)
    for name, gradient in gradients.items():
        tolerance = 1e-4 * max(1e-2, np.abs(expected[name]).max())
        np.testing.assert_allclose(gradient, expected[name], atol=tolerance, rtol=0, err_msg=name)


@pytest.mark.parametrize("size", ["tiny", "small", "base", "large"])
def test_every_size_has_exactly_the_weights_of_transformers(size):
    model = load_config(size).model
    ours = layout.stored_shapes(model, 30_522, recipe(match_weight=0, summary_weight=0))
    theirs = {}
    for role, network in layout.networks(model, 30_522).items():
        with torch.device("meta"):
            built = CLASSES[role](ElectraConfig(**model_config(role, network, 0)))
        theirs |= {f"{role}.{name}": tuple(p.shape) for name, p in built.named_parameters()}
    assert ours == theirs


@pytest.mark.parametrize(("size", "millions"), [("small", 14), ("base", 109), ("large", 335)])
def test_discriminators_have_the_published_size(size, millions):
    shapes = layout.stored_shapes(
        load_config(size).model, 30_522, recipe("reference", embeddings="disentangled")
    )
    count = sum(np.prod(s) for name, s in shapes.items() if name.startswith("discriminator."))
    assert round(count / 1e6) == millions
