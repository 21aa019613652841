"""A request to fine-tune, from the command's options to what training needs."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from itertools import product
from pathlib import Path
from typing import Any, Literal

from data_prep.common.console import each_warning_once, reporting
from data_prep.common.errors import UserError
from data_prep.common.options import made_from
from data_prep.tables import TableOptions
from data_prep.tokenization.hub import is_hub_name
from electra.config.hardware import Hardware
from electra.config.plan import Budget, Plan, QAConfig
from electra.config.presets import Settings, usual_key
from electra.config.schema import Config, Recipe
from electra.finetuning.classify.glue import Glue, find_task
from electra.finetuning.classify.task import Classify
from electra.finetuning.data import FinetuneData, read_data
from electra.finetuning.kind import TaskKind, TaskOptions
from electra.finetuning.plan import (
    BATCH,
    fine_tuning_config,
    for_fused_attention,
    plan_fine_tuning,
    task_weights,
)
from electra.finetuning.squad.task import Squad
from electra.finetuning.tables import ColumnOptions, Rows, read_label_names
from electra.finetuning.tags.task import Tagging
from electra.finetuning.task import LabelledData, outputs_of
from electra.hub.pretrained import Pretrained, open_model
from electra.hub.runner import Runner
from electra.model.init import Arrays
from electra.runs.best import final_scores
from electra.runs.folder import FORMAT_VERSION, RESULTS, Run, lasting_settings
from electra.training.request import TrainOptions, TrainRequest, budget_of

Kind = Literal["classify", "tags", "squad", "glue"]
KINDS: dict[str, type[TaskKind]] = {
    "classify": Classify,
    "tags": Tagging,
    "squad": Squad,
    "glue": Glue,
}

Arguments = Mapping[str, Any]
"""It has the options of `electra finetune` that were given, by their names."""

_EXCLUSIVE = (
    ("dev_share", "dev"),
    ("dev_share", "no_eval"),
    ("regression", "multi_label"),
    ("baseline", "no_eval"),
    ("baseline", "random_weights"),
)
IN_MEMORY = "(rows in memory)"
"""A run keeps this in place of a file's path."""
_READINGS = (
    *(TableOptions(header, 0, quotes) for header, quotes in product((None, True, False), repeat=2)),
    TableOptions(rows_key="data"),
)
"""Version 1 of the data read every table in one of these ways."""


def kind_of(options: TaskOptions, model: Pretrained) -> TaskKind:
    """`finetune glue` without a task reads a user's own texts."""
    name = "classify" if options.kind == "glue" and not options.task else options.kind
    return KINDS[name](options, model)


@dataclass(kw_only=True)
class FinetuneRequest(TrainRequest):
    task: TaskOptions
    random_weights: bool = False
    baseline: bool = False
    """Whether the same training is to follow from random weights."""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """What the request was made from, which the run keeps for `electra resume`."""
    seeds: int = 1
    """How many fine-tunings there are in all, each with the next seed."""
    recipe: Recipe | None = None
    """A repeat has the first run's, whichever machine it is on."""

    def prepare(self) -> None:
        self._model = open_model(str(self.config.job.init_from))
        self._weights = self._model.fingerprint
        with each_warning_once():
            read, budget, self.identity = self._of_earlier_run() or self._read_files(self.task)
        if (self.baseline or self.seeds > 1) and not read.headline:
            raise UserError(
                "--baseline and --seeds need a development set. Give --dev or --dev-share."
            )
        dev = read.evaluated.examples if read.evaluated else None
        self._plan = plan_fine_tuning(self.config, self._model, read.task, read.train, dev, budget)
        self._read = read
        self.data = LabelledData(read.train, dev, read.evaluated)

    @property
    def source(self) -> str:
        return self._read.source

    def plan(self, hardware: Hardware) -> Plan:
        if self.recipe:
            return replace(self._plan, recipe_settings=self.recipe)
        return for_fused_attention(self._plan, self.config, hardware)

    def begin(self, run: Run) -> None:
        more = {"arguments": self.arguments, "dev_fingerprint": self._read.dev_fingerprint}
        run.begin_with(self.identity, self._model.vocabulary, **more)
        if numbers := {name: [n + 1 for n in own] for name, own in self._read.held_out.items()}:
            run.write_files({"split.json": {"format_version": FORMAT_VERSION, **numbers}})

    def initial_weights(self, plan: Plan) -> Arrays:
        return task_weights(plan, self._model, self.random_weights, self._read.train)

    def conclude(self, run: Run, weights: Arrays, hardware: Hardware) -> dict[str, Any]:
        """Score each set that training did not, once, and return what the result gains."""
        read, tuned = self._read, replace(self._model, _read=lambda: weights)
        result = {**read.counts, "score_labels": read.labels}
        for name, each in read.sets.items():
            if each is read.evaluated:
                scores = final_scores(run)
            else:
                outputs = outputs_of(Runner(tuned, hardware), read.task, each.examples)
                scores, files = each.compute_metrics(outputs)
                prefix = "test_" * (name == "test")
                run.write_files({prefix + file: content for file, content in files.items()})
            result["scores" if name == "dev" else f"{name}_scores"] = scores
            result[f"{name}_examples"] = each.size
            if name == read.headline:
                result["headline"] = {
                    "set": "train" if name in read.trained_on else name,
                    "scores": scores,
                    "examples": each.size,
                    "label": read.labels[name],
                }
        return result

    def _read_files(self, options: TaskOptions) -> tuple[FinetuneData, Budget, dict[str, Any]]:
        """The data, the budget, and the identity of the run."""
        kind = kind_of(options, self._model)
        budget = self.budget or Budget("epochs", kind.epochs)
        batch = self.config.phases[0].global_batch or BATCH
        by_steps = budget.unit == "steps"
        read = read_data(
            kind, lambda size: budget.amount * (min(batch / size, 1) if by_steps else 1)
        )
        identity = {
            "preset": self.config.name,
            **lasting_settings(self.config),
            **read.identity(),
            f"--{budget.unit}": budget.amount,
            "weights": self._weights,
            "random_weights": self.random_weights,
        }
        return read, budget, identity

    def _of_earlier_run(self) -> tuple[FinetuneData, Budget, dict[str, Any]] | None:
        """Read the files as the run did, if it began with another version of the data."""
        out = self.options.out
        runs = map(Run, [out] if out else RESULTS.glob(f"{self.config.name}-*"))
        versions = {
            task.data_version
            for run in runs
            if run.has_plan and run.request().get("weights") == self._weights
            if (task := run.plan().fine_tuning)
        }
        for version in versions - {self.task.data_version}:
            options = self.task.of_version(version)
            # That version asked nothing of a doubtful file. Its fingerprints tell what it read.
            for table in (options.layout.table, *_READINGS):
                reading = replace(options, layout=replace(options.layout, table=table))
                with suppress(UserError), reporting(quiet=True):
                    found = self._read_files(reading)
                    run = self.run_for(found[2])
                    if run.has_plan and run.request() == found[2]:
                        return found
                    if table is options.layout.table:  # The files left no doubt.
                        break
            if out:
                return self._read_files(options)
        return None


def finetune_request(
    arguments: Arguments, settings: Settings, options: TrainOptions, started: float
) -> FinetuneRequest:
    task, config = task_options(arguments), task_config(arguments, settings)
    kept = {
        name: str(value.absolute()) if isinstance(value, Path) else value
        for name, value in arguments.items()
    }
    kept |= {name: IN_MEMORY for name, value in arguments.items() if isinstance(value, Rows)}
    source = str(config.job.init_from)
    source = source if is_hub_name(source) else str(Path(source).resolve())
    kept["settings"] = {**settings, "init_from": source}
    parts = {"config": config, "task": task, "options": options, "budget": budget_of(arguments)}
    return made_from(FinetuneRequest, arguments, **parts, arguments=kept, started=started)


def arguments_to_resume(run: Run, changes: Settings, data: Sequence[Path]) -> Arguments | None:
    """The keywords of `finetune` that began the run, if it is a fine-tuning with work left."""
    kept = run.arguments() or {}
    # A finished fine-tuning may still have its baseline or its other seeds to train.
    if not run.plan().fine_tuning or (
        run.result() and not (kept.get("baseline") or "seeds" in kept)
    ):
        return None
    if data:
        raise UserError(
            f"{run.folder} is a fine-tuning run, which has no shards. Leave out --data."
        )
    if not kept:
        raise UserError(
            f"{run.folder} was begun by an earlier release, which did not note its files. Give the "
            "`electra finetune` command that started it again."
        )
    if IN_MEMORY in kept.values():
        raise UserError(
            f"{run.folder} was given its examples in memory. Make the call to `electra.finetune` "
            "that started it again."
        )
    settings = {usual_key(key): value for key, value in kept["settings"].items()}
    return {**kept, "settings": settings | changes}


def task_config(arguments: Arguments, settings: Settings) -> Config:
    name = "custom" if arguments["kind"] in ("classify", "glue") else arguments["kind"]
    name = find_task(arguments["task"]).name if arguments.get("task") else name
    config = fine_tuning_config(name, settings)
    if not config.job.init_from:
        raise UserError(
            "Name the model to start from with --init-from: a run's folder, a Hugging Face "
            "folder, or a name on the Hub."
        )
    return config


def task_options(arguments: Arguments) -> TaskOptions:
    """An option reaches the field of its own name in `TaskOptions`, or in one of its parts."""
    for pair in _EXCLUSIVE:
        if all(arguments.get(name, False) is not False for name in pair):
            first, second = (f"--{name.replace('_', '-')}" for name in pair)
            raise UserError(f"{first} and {second} conflict. Give only one.")
    names = arguments.get("label_names")
    layout = made_from(
        ColumnOptions,
        arguments,
        label_columns=arguments.get("label_column", ()),
        label_names=read_label_names(names) if names else (),
        table=made_from(TableOptions, arguments),
    )
    answering = {x.name: arguments[x.name] for x in fields(QAConfig) if x.name in arguments}
    return made_from(TaskOptions, arguments, layout=layout, answering=answering)
