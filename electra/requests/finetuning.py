"""A request to fine-tune."""

from dataclasses import dataclass, field

from electra.clock import command_start
from electra.config.hardware import Hardware
from electra.config.plan import Budget, Plan
from electra.config.schema import Config
from electra.downstream.planning import plan_fine_tuning
from electra.downstream.reading import TaskOptions, read_finetune_data
from electra.downstream.start import task_weights
from electra.hub.pretrained import open_model
from electra.model.init import Arrays
from electra.requests.training import TrainOptions
from electra.runs.folder import Run, lasting_settings
from electra.tasks.finetuning.task import LabelledData


@dataclass(frozen=True)
class FinetuneRequest:
    config: Config
    task: TaskOptions
    options: TrainOptions
    budget: Budget | None = None
    random_weights: bool = False
    started: float = field(default_factory=command_start)

    def prepare(self) -> "FinetuneSetup":
        return FinetuneSetup(self)


class FinetuneSetup:
    def __init__(self, request: FinetuneRequest) -> None:
        config, self._at_random = request.config, request.random_weights
        self._model = model = open_model(str(config.job.init_from))
        read = read_finetune_data(request.task, model)
        budget = request.budget or Budget("epochs", read.epochs)
        dev = read.eval_set.examples if read.eval_set else None
        self._plan = plan_fine_tuning(config, model, read.task, read.train, dev, budget)
        self.data, self.source = LabelledData(read.train, dev, read.eval_set), str(read.source)
        self.identity = {
            "preset": config.name,
            **lasting_settings(config),
            **read.identity(),
            f"--{budget.unit}": budget.amount,
            "weights": model.fingerprint,
            "random_weights": self._at_random,
        }

    def plan(self, hardware: Hardware) -> Plan:
        return self._plan

    def begin(self, run: Run) -> None:
        run.begin_with(self.identity, self._model.vocabulary)

    def initial_weights(self, plan: Plan) -> Arrays:
        return task_weights(plan, self._model, self._at_random)
