"""A run's folder: which request it belongs to, its plan, and whether it has finished."""

import errno
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from data_prep.common.errors import UserError, quoted, unknown_name
from data_prep.common.files import (
    Migration,
    check_is_not_stored,
    load,
    lock,
    read_versioned_json,
    write_json,
)
from data_prep.manifest import fingerprint_of
from data_prep.tokenization.hub import is_hub_name
from data_prep.tokenization.loading import check_is_runs_own
from data_prep.tokenization.vocabulary import Vocabulary, stored_rules
from electra.config.plan import Budget, Plan
from electra.config.schema import Config
from electra.data.dataset import Dataset, Location
from electra.data.mixture import open_dataset
from electra.planning import display
from electra.planning.estimate import Estimate
from electra.planning.tasks import TASKS, task_of
from electra.runs import migrations
from electra.runs.checkpoints import Checkpoint, Checkpoints
from electra.runs.dllog import RESTORE

FORMAT_VERSION = 1
RESULTS = Path("results")
MAY_CHANGE = {
    *("micro_batch", "log_every", "save_every"),
    *("gpus", "machine", "xla", "fused_attention", "recompute", "compress_gradients"),
}
"""Settings that do not alter what is learnt, so that a resume may change them."""

_WRITTEN = (
    *("plan.json", "result.json", "corpus.json", "samples.json", "vocab.txt", "dllogger.log"),
    *("predictions.json", "nbest_predictions.json", "report.html"),
    *("classes.json", "null_odds.json", "split.json", "test_classes.json", "test_null_odds.json"),
    *("test_predictions.json", "test_nbest_predictions.json"),
    *("checkpoints", "export", "tensorboard"),
)
_READ_FROM_FILES = {
    "training examples": "training examples",
    "development examples": "development examples",
    "test examples": "test examples",
    "weights": "starting weights",
}
"""The parts of a fine-tuning's request that change when a file does, with their names in words."""
_ELSEWHERE = "Give another folder with --out."
AS_BERT = "bert"
"""The export of an adapted BERT has this folder beside its two networks."""


def describe_request(config: Config, budget: Budget | None, dataset: Dataset) -> dict[str, Any]:
    """Return a run's identity. It leaves out the defaults, since an upgrade may change them."""
    request = {"preset": config.name, "shards": dataset.fingerprint, **lasting_settings(config)}
    if budget:
        request[f"--{budget.unit}"] = budget.amount
    return request


def lasting_settings(config: Config) -> dict[str, Any]:
    """The user's settings that a resume must repeat."""
    settings = {k: v for k, v in config.asked.items() if k.rpartition(".")[2] not in MAY_CHANGE}
    # A bare name counts as a path, so that the run is the same once that folder is deleted.
    if (source := config.job.init_from) and not ("/" in source and is_hub_name(source)):
        settings["init_from"] = str(Path(source).resolve())
    return settings


def check_same_vocabulary(model: str, ours: Vocabulary, dataset: Dataset) -> None:
    if ours != (theirs := dataset.vocabulary()):
        raise UserError(
            f"{model} was trained with a vocabulary of {len(ours)} tokens ({ours.description}), "
            f"and {dataset.name} has another, of {len(theirs)} ({theirs.description}). Rebuild the "
            f"shards with `data_prep build --vocab {quoted(model)}{' --cased' * ours.cased}`."
        )


@dataclass(frozen=True)
class Run:
    folder: Path

    @classmethod
    def default_for(cls, request: dict[str, Any]) -> "Run":
        return cls(RESULTS / f"{request['preset']}-{fingerprint_of(request)}")

    @classmethod
    def existing(cls, folder: Path) -> "Run":
        run = cls(folder)
        if not run.has_plan and (folder / "run.json").exists():
            raise UserError(
                f"There is no run in {folder} yet: it has not got as far as its plan. If it has "
                "stopped, give the command that started it again."
            )
        if not run.has_plan:
            raise UserError(
                f"There is no run in {folder}. Give the folder that `electra pretrain` printed, "
                f"which is under {RESULTS}/ by default."
            )
        return run

    @classmethod
    def at(cls, model: str | None) -> "Run | None":
        """The run that `model` names, or whose export it names."""
        if not model:
            return None
        path = Path(model)
        exported_by = (each.parent for each in (path, path.parent) if each.name == "export")
        return next((run for run in map(cls, (path, *exported_by)) if run.has_plan), None)

    @property
    def log(self) -> Path:
        return self.folder / "dllogger.log"

    @property
    def tensorflow_log(self) -> Path:
        return self.folder / "tensorflow.log"

    @property
    def export(self) -> Path:
        return self.folder / "export"

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    @property
    def finish_request(self) -> Path:
        """An empty file, by which `electra finish` reaches the process that trains."""
        return self.folder / ".finish"

    @cached_property
    def checkpoints(self) -> Checkpoints:
        return Checkpoints(self.folder / "checkpoints", self.fingerprint)

    @cached_property
    def best(self) -> Checkpoints:
        """The weights of the best evaluation, in a run that keeps them."""
        return Checkpoints(self.checkpoints.folder / "best", self.fingerprint)

    @property
    def resume_command(self) -> str:
        return f"electra resume {quoted(self.folder)}"

    @property
    def extend_command(self) -> str:
        """The command that trains for as many steps again."""
        return f"electra extend {quoted(self.folder)} --steps {self.plan().steps}"

    @property
    def has_plan(self) -> bool:
        return (self.folder / "plan.json").exists() and (self.folder / "run.json").exists()

    @contextmanager
    def claimed(self, request: dict[str, Any]) -> Iterator[None]:
        """Hold the folder for this process, if it is empty or already belongs to `request`."""
        self._check_belongs_to(request)
        busy = (
            f"Another command is training in {self.folder}. Wait for it or stop it. "
            "To train beside it, give another folder with --out."
        )
        with lock(self.folder / ".lock", busy):
            yield

    def is_claimed(self) -> bool:
        """This takes no lock, since even a shared one could turn away a run that is starting."""
        try:
            with (self.folder / ".lock").open("rb") as file:
                return _is_locked(file.fileno())
        except OSError:
            return False

    def begin(self, request: dict[str, Any], dataset: Dataset, config: Config, **more: Any) -> None:
        """Record a new run. Until it has a plan, another request may still take its place."""
        folders, weights = list(map(str, dataset.location.folders)), dataset.location.weights
        where: dict[str, Any] = {"shards": folders[0]}
        if len(folders) > 1:
            where = {"mixture": {"folders": folders, "weights": weights}}
        where["earlier_shards"] = list(map(str, dataset.location.earlier))
        settings = {"extends": config.extends, "settings": config.asked}
        self.begin_with(request, dataset.vocabulary(), config=settings, **where, **more)
        if counts := dataset.summary():
            self.write("corpus.json", **counts)

    def begin_with(self, request: dict[str, Any], vocabulary: Vocabulary, **more: Any) -> None:
        tokenizer = {"cased": vocabulary.cased, "tokenizer_rules": asdict(vocabulary.rules)}
        self.checkpoints.discard_step_zero()  # An extension may have stopped before its plan.
        self.write("run.json", request=request, vocab_sha256=vocabulary.sha256, **tokenizer, **more)
        vocabulary.write(self.folder / "vocab.txt")

    def record(self) -> dict[str, Any]:
        """The content of run.json."""
        return self.read("run.json", migrations.run)

    def request(self) -> dict[str, Any]:
        return self.record()["request"]

    def fingerprint(self) -> str:
        record = self.record()
        return fingerprint_of(record["request"], record["vocab_sha256"])

    def arguments(self) -> dict[str, Any] | None:
        """The arguments that a fine-tuning was started with."""
        return self.record().get("arguments")

    def parent(self) -> "Run | None":
        """The run that this one extends or starts from, if that is still there."""
        record = self.record()
        if record["request"].get("random_weights"):
            return None
        return Run.at(record.get("extends", {}).get("run") or record["request"].get("init_from"))

    def stored_plan(self) -> dict[str, Any]:
        """The plan with its estimate, as `electra plan --json` prints it."""
        return self.read("plan.json", migrations.plan)

    def plan(self) -> Plan:
        def without_estimate(stored: dict[str, Any]) -> dict[str, Any]:
            plan = migrations.plan(stored)
            return plan | {"reasons": plan["budget_reasons"], "advice": plan["budget_advice"]}

        path = self.folder / "plan.json"
        plan = load(path, Plan, newest=FORMAT_VERSION, fix=RESTORE, migrate=without_estimate)
        if plan.task not in TASKS:
            raise UserError(f"{path}: {unknown_name('task', plan.task, TASKS)} Upgrade to open it.")
        return plan

    def write_plan(self, plan: Plan, expected: Estimate) -> None:
        write_json(self.folder / "plan.json", display.plan_json(plan, expected))

    def finish(self, **result: Any) -> None:
        """This file is written last, so it marks the run as complete."""
        self.write("result.json", **result)

    def result(self) -> dict[str, Any] | None:
        result = self.read_if_present("result.json")
        if result and not {"steps", "seconds"} <= result.keys():
            raise UserError(f"{self.folder / 'result.json'} is damaged. {RESTORE}")
        return result

    def corpus(self) -> dict[str, Any] | None:
        """What `data_prep inspect --json` said of the shards, which the run may outlive."""
        return self.read_if_present("corpus.json", migrations.corpus)

    def wandb(self) -> dict[str, Any]:
        """The `project` and the `id` of the run in Weights & Biases."""
        path, fix = self.folder / "wandb.json", "Delete it, and the run goes on under a new id."
        stored = read_versioned_json(path, FORMAT_VERSION, fix) if path.exists() else {}
        return migrations.wandb(stored, self.folder)

    def vocabulary(self) -> Vocabulary:
        stored = self.record()
        rules = stored_rules(stored, self.folder / "run.json")
        vocabulary = Vocabulary.read(self.folder / "vocab.txt", stored["cased"], rules)
        check_is_runs_own(vocabulary, self.folder)
        return vocabulary

    def check_vocabulary(self, dataset: Dataset) -> None:
        check_same_vocabulary(str(self.folder), self.vocabulary(), dataset)

    def data_location(self) -> Location:
        stored = self.record()
        mixture = stored.get("mixture") or {"folders": [stored["shards"]], "weights": []}
        earlier = tuple(map(Path, stored["earlier_shards"]))
        return Location(tuple(map(Path, mixture["folders"])), tuple(mixture["weights"]), earlier)

    def content_hash(self) -> str:
        """It is the same for all runs on shards with the same bytes, however those were built."""
        stored = (self.corpus() or {}).get("content_hash")
        return stored or migrations.content_hash(self.request()["shards"], self.data_location())

    def trains_on(self, dataset: Dataset) -> bool:
        is_named = dataset.fingerprint == self.request()["shards"]
        return is_named or dataset.content_hash == self.content_hash()

    def dataset(self, moved_to: Sequence[Path] = ()) -> Dataset:
        """Open the shards that the run trains on, and refuse any others."""
        own = self.data_location()
        location = replace(own, folders=tuple(moved_to)) if moved_to else own
        if gone := [folder for folder in location.folders if not (moved_to or folder.exists())]:
            raise UserError(
                f"{self.folder} was trained on {gone[0]}, which is no longer there. Say where "
                "the shards are now with --data."
            )
        dataset = open_dataset(location)
        if not self.trains_on(dataset):
            raise UserError(
                f"The shards in {dataset.name} are not those that {self.folder} was trained on. "
                "Give those with --data. To train on other shards, start a run with `electra "
                f"pretrain --init-from {quoted(self.folder)} --data DIR`."
            )
        return dataset

    def newest_checkpoint(self) -> Checkpoint | None:
        checkpoint = self.checkpoints.newest()
        if checkpoint and self.has_plan:
            shapes = {name: values.shape for name, values in checkpoint.weights.items()}
            if shapes != task_of(self.plan()).weight_shapes():
                raise UserError(
                    f"The checkpoint of step {checkpoint.progress.step:,} in {self.folder} is of "
                    "another model than the run's. Move it out of that folder."
                )
        return checkpoint

    def trained(self) -> Checkpoint:
        """Return the run's model. A finished run gives only the one that it scored."""
        if not (result := self.result()):
            # Pretraining is scored so seldom that its best may long be the model it began with.
            best = self.best.newest() if self.plan().fine_tuning else None
            if checkpoint := best or self.newest_checkpoint():
                return checkpoint
            raise UserError(
                f"{self.folder} has no checkpoint yet. If it has stopped, run "
                f"`{self.resume_command}`."
            )
        step = result.get("best_step", result["steps"])
        for newest in (self.best.newest, self.newest_checkpoint):
            if (checkpoint := newest()) and checkpoint.progress.step == step:
                return checkpoint
        raise UserError(
            f"The checkpoint of step {step:,}, which {self.folder} scored and exported, is gone or "
            f"damaged. Restore it, or use the model in {self.export}, which has those weights."
        )

    def write(self, name: str, /, **content: Any) -> None:
        write_json(self.folder / name, {"format_version": FORMAT_VERSION} | content)

    def write_files(self, files: Mapping[str, Any]) -> None:
        """Write files as they are, such as predictions in another program's format."""
        for name, content in files.items():
            write_json(self.folder / name, content)

    def read(self, name: str, migrate: Migration = dict) -> dict[str, Any]:
        path = self.folder / name
        return load(path, dict, newest=FORMAT_VERSION, fix=RESTORE, migrate=migrate)

    def read_if_present(self, name: str, migrate: Migration = dict) -> dict[str, Any] | None:
        return self.read(name, migrate) if (self.folder / name).exists() else None

    def _check_belongs_to(self, request: dict[str, Any]) -> None:
        if self.folder.is_file():
            raise UserError(f"{self.folder} is a file. {_ELSEWHERE}")
        if self.has_plan:
            self._check_same_request(request)
        elif (self.folder / "run.json").exists():
            self.record()
        else:
            for name in _WRITTEN:
                if (self.folder / name).exists():
                    raise UserError(
                        f"{self.folder} is not a run, and its {name} would be lost. {_ELSEWHERE}"
                    )
            try:
                check_is_not_stored(self.folder / "vocab.txt")
            except UserError:
                raise UserError(
                    f"{self.folder} holds a model, which a run's vocabulary would spoil. "
                    f"{_ELSEWHERE}"
                ) from None

    def _check_same_request(self, request: dict[str, Any]) -> None:
        stored = self.request()
        changed = sorted(key for key in stored | request if stored.get(key) != request.get(key))
        if not changed:
            return
        differences = "; ".join(
            f"{key} is {stored.get(key, 'unset')} there and {request.get(key, 'unset')} here"
            for key in changed
        )
        from_files = [name for key, name in _READ_FROM_FILES.items() if key in changed]
        if not self.result() and from_files:
            # A resume reads the same files again, so it would be refused too.
            advice = (
                f"That run needs the {' and '.join(from_files)} that it began with. To finish it, "
                "put their files back as they were. To train on these, give `electra finetune` "
                "another folder with --out."
            )
        elif not self.result():
            advice = f"{_ELSEWHERE} To finish that run, use `{self.resume_command}`."
        elif self.plan().fine_tuning:
            advice = f"{_ELSEWHERE} To go on from its model, add --init-from {quoted(self.folder)}."
        else:
            advice = f"{_ELSEWHERE} To go on from that run, use `{self.extend_command}`."
        raise UserError(f"{self.folder} holds another run: {differences}. {advice}")


def _is_locked(descriptor: int) -> bool:
    # Linux lists its locks. The list's device numbers are not `stat`'s on Btrfs or an overlay.
    with suppress(OSError):
        entry = rf"FLOCK +\w+ +WRITE +\S+ +\w+:\w+:{os.fstat(descriptor).st_ino} "
        if re.search(entry, Path("/proc/locks").read_text()):
            return True
    # On NFS and macOS an `flock` is a record lock, which can be asked about from any host.
    try:
        os.lockf(descriptor, os.F_TEST, 0)
    except OSError as error:
        return error.errno in (errno.EACCES, errno.EAGAIN)
    return False
