"""The one-pass loss on rows of several texts, against Transformers on each text alone."""

from dataclasses import replace

import numpy as np
import tensorflow as tf
import torch

from electra.data.bigrams import Bigrams
from electra.data.masking import Batch, mask_rows
from electra.data.splitting import split_rows
from electra.planning.rules import ONE_PASS
from electra.pretraining.loss import ElectraLoss
from tests.electra.model.test_parity import torch_networks
from tests.electra.support import MICRO_MODEL, VOCABULARY, busy_weights, random_rows, recipe


def test_both_losses_are_those_of_each_text_read_alone():
    model = replace(MICRO_MODEL, layers=2, generator_heads=2, max_positions=64)
    settings, keys = recipe(**ONE_PASS), np.arange(8, dtype=np.uint64)
    ids = split_rows(random_rows(8, 64), keys, VOCABULARY, 1.0)
    bigrams = Bigrams(random_rows(500, 64, seed=1), VOCABULARY)
    batch = mask_rows(ids, keys, VOCABULARY, settings.mask_prob, settings.hide_prob, 5, bigrams)
    stored = busy_weights(model, settings)
    ours = tf.function(ElectraLoss(model, settings))(stored, Batch(*map(tf.constant, batch)))

    generator, discriminator = torch_networks(model, stored)
    surprisals, errors, texts, replacements = [], [], 0, 0
    for row, starts in enumerate(batch.starts):
        chosen = batch.positions[row, batch.position_weights[row] > 0]
        for places in np.split(np.flatnonzero(batch.token_weights[row]), starts[starts < 64][1:]):
            shown, true, segments = (
                torch.tensor(each[row, places]).long()
                for each in (batch.masked_ids, batch.ids, batch.token_type_ids)
            )
            with torch.no_grad():
                filled, judged = (
                    network(shown[None], token_type_ids=segments[None]).logits[0]
                    for network in (generator, discriminator)
                )
            losses = torch.nn.functional.cross_entropy(filled, true, reduction="none")
            surprisals += losses[np.isin(places, chosen)].tolist()
            is_seen, is_replaced = shown != VOCABULARY.mask_id, shown != true
            errors += (torch.nn.functional.softplus(judged) - is_replaced * judged)[
                is_seen
            ].tolist()
            texts, replacements = texts + 1, replacements + int((is_seen & is_replaced).sum())

    assert texts > len(ids) and replacements
    np.testing.assert_allclose(ours.metric_sums["masked_lm_loss"], np.mean(surprisals), rtol=1e-4)
    # The divisor is the expected count of visible tokens, so that it needs no sum over workers.
    expected = np.count_nonzero(batch.token_weights) * (1 - settings.mask_prob * settings.hide_prob)
    np.testing.assert_allclose(ours.metric_sums["disc_loss"], sum(errors) / expected, rtol=1e-4)
