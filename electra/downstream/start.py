"""What fine-tuning finds in the model that it starts from."""

from dataclasses import replace

from pydantic import TypeAdapter, ValidationError

from data_prep.common.errors import UserError
from electra.config.plan import FinetuneConfig, Plan
from electra.hub.embedding_scale import at_ordinary_scale
from electra.hub.pretrained import Pretrained, account
from electra.model import layout
from electra.model.init import Arrays, random_weights
from electra.progress import announce
from electra.tasks import registry
from electra.tasks.finetuning.task import TASK_KEY

QUESTION_LENGTH = 384


def learnt_task(model: Pretrained) -> FinetuneConfig | None:
    """What the model is fine-tuned for, whether here or by Transformers."""
    try:
        task, stored = _task_by_head(model), model.config.get(TASK_KEY)
        noted = TypeAdapter(FinetuneConfig).validate_python(stored) if stored else None
    except ValidationError:
        raise UserError(
            f"The task or the labels in the config.json of {model.name} are damaged. Mend them."
        ) from None
    if not task:
        return None
    # Transformers keeps our note in a model that it goes on to train for something else.
    if noted and (noted.head, noted.labels) == (task.head, task.labels):
        task = noted
    return replace(task, seq_len=min(task.seq_len, model.network.max_positions))


def check_head_is_usable(model: Pretrained) -> None:
    """For a model that is to be used as it is."""
    if model.config.get("problem_type") == "multi_label_classification":
        kind = "several labels to a text"
    elif "classifier.weight" in model.weights:
        kind = "BERT's pooled output, or each token"
    else:
        return
    raise UserError(
        f"{model.name} has a head for {kind}, which only Transformers can run. To give its encoder "
        "a new head, use `electra finetune`."
    )


def _task_by_head(model: Pretrained) -> FinetuneConfig | None:
    width = model.network.width
    for head in ("span", "joint_span"):
        if model.has(registry.head_class(head).shapes(width, 0)):
            return FinetuneConfig("squad", head, QUESTION_LENGTH)
    count = len(model.weights.get("classifier.out_proj.bias", ()))
    if not model.has(registry.head_class("labels").shapes(width, count)):
        return None
    names = TypeAdapter(dict[int, str]).validate_python(model.config.get("id2label", {}))
    labels = tuple(names.get(n, f"LABEL_{n}") for n in range(count))
    return FinetuneConfig(
        "custom", "labels", model.network.max_positions, labels if count > 1 else ()
    )


def task_weights(plan: Plan, model: Pretrained, at_random: bool) -> Arrays:
    """The model's encoder, and its head too if that is for the same labels."""
    weights = random_weights(registry.task_of(plan).weight_shapes(), plan.seed)
    if at_random:
        announce(f"Every weight is random, as asked. {model.name} gave its shape and vocabulary.")
        return weights
    ours, theirs = plan.fine_tuning, learnt_task(model)
    same_head = ours and theirs and (ours.head, ours.labels) == (theirs.head, theirs.labels)
    loaded = weights.keys() if same_head else layout.encoder_shapes(model.network).keys()
    announce(account(model.name, loaded, weights.keys() - loaded, model.weights.keys() - loaded))
    weights |= {name: model.weights[name] for name in loaded}
    # A gain on the word table's rate is meant for the table as it is stored.
    return at_ordinary_scale(weights) if plan.recipe_settings.word_rate_gain == 1 else weights
