"""Where a new run's weights come from: its recipe, an earlier run, or a Hugging Face model."""

from pathlib import Path

from data_prep.common.errors import UserError
from electra.config.plan import Plan
from electra.config.schema import PRETRAINING
from electra.data.dataset import Dataset
from electra.hub.continuing import continued_weights, is_foreign, open_pair, own_embeddings
from electra.hub.pretrained import account
from electra.model import layout
from electra.model.init import Arrays
from electra.progress import announce
from electra.runs.folder import Run, check_same_vocabulary
from electra.tasks.registry import pretrain_task_of


def starting_weights(plan: Plan, dataset: Dataset, init_from: str | None) -> Arrays:
    if init_from is None:
        if plan.recipe_settings.counted_tokens:
            announce("Counting which words occur together, to start their embeddings.")
        return pretrain_task_of(plan).initial_weights(dataset)
    if plan.task != PRETRAINING:
        raise UserError(f"The objective {plan.task} starts from random weights. Drop --init-from.")
    if not is_foreign(init_from):
        theirs = _of_run(plan, dataset, Run(Path(init_from)))
        # The two recipes may differ in their further heads.
        new = pretrain_task_of(plan).initial_weights(dataset)
        loaded = new.keys() & theirs.keys()
        announce(account(init_from, loaded, new.keys() - loaded, theirs.keys() - loaded))
        return new | {name: theirs[name] for name in loaded}

    generator, model = open_pair(init_from)
    check_same_vocabulary(model.name, model.vocabulary, dataset)
    weights, loaded = continued_weights(plan, generator, model, dataset.token_counts())
    unused = [name for name in model.weights if f"discriminator.{name}" not in weights]
    unused = [name for name in unused if not name.startswith(layout.EMBEDDINGS)]
    announce(account(init_from, loaded, weights.keys() - loaded, unused))
    return weights


def _of_run(plan: Plan, dataset: Dataset, source: Run) -> Arrays:
    source.check_vocabulary(dataset)
    theirs = source.plan()
    for key, value in theirs.model.architecture().items():
        if value != getattr(plan.model, key):
            raise UserError(
                f"{source.folder} has {key} {value}, but this run has {getattr(plan.model, key)}. "
                f"Use the preset that it was trained with, {theirs.preset}, and its settings."
            )
    weights = source.trained().weights
    if theirs.recipe_settings.embeddings == plan.recipe_settings.embeddings:
        return weights
    if plan.recipe_settings.embeddings == "shared":
        raise own_embeddings(str(source.folder))
    for name, values in layout.split_by_network(weights)["discriminator"].items():
        is_offset = name in (layout.WORD_EMBEDDINGS, layout.POSITIONS)
        weights[f"discriminator.{name}"] = values * 0 if is_offset else values
    return weights
