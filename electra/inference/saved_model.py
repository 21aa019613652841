"""A stored model as a TensorFlow SavedModel."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path

from data_prep.common.errors import UserError
from data_prep.common.files import atomic_write
from electra.finetuning.task import head_class, learnt_task
from electra.hub.pretrained import Pretrained
from electra.hub.runner import DETECTOR
from electra.model import layout
from electra.model.encoder import Encoder
from electra.model.fusion import unfused
from electra.pretraining.loss import detector_logits, token_states
from electra.runtime.loading import tf


def saved_model(model: Pretrained) -> tf.Module:
    """A module that takes unpacked ids, with the inputs and outputs that Transformers has."""
    module, task = tf.Module(), learnt_task(model)
    variables = {name: tf.Variable(values) for name, values in model.weights.items()}

    def forward(
        input_ids: tf.Tensor, attention_mask: tf.Tensor, token_type_ids: tf.Tensor
    ) -> dict[str, tf.Tensor]:
        def by_token(values: tf.Tensor) -> tf.Tensor:
            return tf.reshape(values, [*tf.unstack(tf.shape(input_ids)), values.shape[-1]])

        weights = {name: variable.value() for name, variable in variables.items()}
        encoder = Encoder(model.network, weights)
        with unfused():
            hidden = encoder(input_ids, token_type_ids, attention_mask > 0)
            outputs = {"last_hidden_state": by_token(hidden)}
            if task:
                outputs |= head_class(task.head).plain_outputs(encoder, task, by_token(hidden))
            elif layout.VOCABULARY_BIAS in weights:
                states = token_states(encoder, hidden)
                products = tf.matmul(states, weights[layout.WORD_EMBEDDINGS], transpose_b=True)
                outputs["logits"] = by_token(products + weights[layout.VOCABULARY_BIAS])
            elif DETECTOR in weights:
                outputs["logits"] = by_token(detector_logits(encoder, hidden))[..., 0]
        return outputs

    names = "input_ids", "attention_mask", "token_type_ids"
    signature = [tf.TensorSpec([None, None], tf.int32, name) for name in names]
    module._weights = dict(variables)
    module.__call__ = tf.function(forward, input_signature=signature, autograph=False)
    return module


def write_saved_model(model: Pretrained, folder: Path) -> None:
    module = saved_model(model)
    # TensorFlow would leave half a model behind, and its errors name no path.
    with tempfile.TemporaryDirectory() as whole:
        try:
            tf.saved_model.save(module, whole, signatures=module.__call__)
        except tf.errors.ResourceExhaustedError:
            raise UserError(f"{whole} is on a full disk. Set TMPDIR to another.") from None
        # Nothing loads a folder without its graph, so that comes last.
        for file in sorted(Path(whole).rglob("*.*"), key=lambda x: x.name == "saved_model.pb"):
            target = folder / file.relative_to(whole)
            target.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(target) as copy, file.open("rb") as source:
                shutil.copyfileobj(source, copy)
