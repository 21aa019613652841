"""A task that is only written and registered goes through `train` to its export."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic

import numpy as np
import tensorflow as tf
import torch
import transformers

from electra.config.plan import Budget, FinetuneConfig
from electra.data.examples import NO_TARGET, Examples
from electra.downstream.planning import fine_tuning_config, plan_fine_tuning
from electra.downstream.start import task_weights
from electra.hub.pretrained import open_model
from electra.model import layout
from electra.model.encoder import Encoder
from electra.requests.training import TrainOptions
from electra.tasks.base import Export
from electra.tasks.finetuning.head import FinetuneOutput
from electra.tasks.finetuning.task import LabelledData
from electra.tasks.pretraining.base import PretrainTask
from electra.tasks.registry import TASKS
from electra.train import train
from tests.electra.models import save_model
from tests.electra.support import VOCABULARY, training_lines


@dataclass
class MaskedLoss:
    network: layout.Network
    recipe: object
    dtype: object

    def metric_shapes(self):
        return {"total_loss": ()}

    def lr_scales(self):
        return {}

    def __call__(self, weights, batch):
        encoder = Encoder(self.network, weights, self.dtype)
        hidden = encoder(
            batch.masked_ids, batch.token_type_ids, batch.token_weights > 0, batch.keys
        )
        logits = tf.cast(encoder.dense("words", hidden), tf.float32)
        errors = tf.nn.sparse_softmax_cross_entropy_with_logits(
            batch.ids, tf.reshape(logits, [*batch.ids.shape, -1])
        )
        loss = tf.reduce_sum(
            tf.gather(errors, batch.positions, batch_dims=1) * batch.position_weights
        )
        return FinetuneOutput(loss, {"total_loss": loss})


class MaskedLanguageModel(PretrainTask):
    description = "pretrained as a masked language model"

    def networks(self):
        return {"encoder": super().networks()["discriminator"]}

    def weight_shapes(self):
        network = self.networks()["encoder"]
        head = layout.dense_shapes("words", network.width, network.vocab_size)
        return layout.encoder_shapes(network) | head

    def loss_fn(self, dtype, options):
        return MaskedLoss(self.networks()["encoder"], self.plan.recipe_settings, dtype)

    def training_metrics(self, sums, updates):
        return {"total_loss": float(sums["total_loss"]) / updates}

    def evaluator(self, data, model):
        return None

    def exports(self, weights):
        return {"": Export("ElectraModel", self.networks()["encoder"], dict(weights), {})}


def test_another_objective(electra, micro_preset, shards, monkeypatch):
    words = ["pretrain", micro_preset, "--data", shards.folder, "--steps", 30, "--out", "run"]
    assert "'mlm'" in electra(*words, "--set", "objective=mlm")[2]
    assert "objective 'span'" in electra(*words, "--set", "objective=span")[2]
    monkeypatch.setitem(TASKS, "mlm", MaskedLanguageModel)
    assert electra(*words, "--set", "objective=mlm", "--set", "phase2.passes=0")[0] == 0
    lines = training_lines("run")
    assert lines[30]["total_loss"] < lines[1]["total_loss"] - 0.1
    assert "masked language model" in Path("run/export/README.md").read_text()
    assert json.loads(electra("status", "run", "--json")[1])["state"] == "finished"


@dataclass
class Tagging:
    """A request, and its own set-up. The tag of a token is whether its id is odd."""

    config: object
    options: TrainOptions
    started: float = field(default_factory=monotonic)
    source = "memory"

    def prepare(self):
        texts = [[ids] for ids in np.random.default_rng(0).integers(6, 16, (64, 6))]
        examples = Examples.of(texts, np.zeros(len(texts)), VOCABULARY)
        tags = np.where(examples.ids < 6, NO_TARGET, examples.ids % 2).astype(np.int32)
        self.data = LabelledData(examples._replace(token_targets=tags), None, None)
        self.identity, self.model = {"preset": "tags"}, open_model("model")
        return self

    def plan(self, hardware):
        task, budget = FinetuneConfig("parity", "tags", 8, ("even", "odd")), Budget("steps", 40)
        return plan_fine_tuning(self.config, self.model, task, self.data.train, None, budget)

    def begin(self, run):
        run.begin_with(self.identity, VOCABULARY)

    def initial_weights(self, plan):
        return task_weights(plan, self.model, at_random=False)


def test_token_classification_learns_and_opens_in_transformers():
    save_model("model")
    config = fine_tuning_config("tags", {"learning_rate": 2e-2, "global_batch": 16})
    assert train(Tagging(config, TrainOptions(Path("run")))).status == 0
    model = transformers.AutoModelForTokenClassification.from_pretrained("run/export")
    ids = [VOCABULARY.cls_id, 7, 8, 10, 13, 15, 6, VOCABULARY.sep_id]
    classes = model(torch.tensor([ids])).logits[0, 1:-1].argmax(-1).tolist()
    assert [model.config.id2label[n] for n in classes] == "odd even even odd odd even".split()  # noqa: SIM905
