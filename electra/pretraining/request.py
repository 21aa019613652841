"""A request to pretrain: a preset, a budget and a corpus, and the plan that comes of them."""

import time
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from data_prep.common.console import warn
from data_prep.common.errors import UserError, quoted
from data_prep.manifest import Manifest
from data_prep.sample import SAMPLE_DUMP
from electra.config.hardware import Hardware
from electra.config.nvidia import Translation
from electra.config.plan import Plan
from electra.config.presets import load_config
from electra.config.schema import AUTO_SIZE, PRETRAINING, Config
from electra.config.units import format_duration
from electra.data.dataset import Dataset, Location, ShardDataset, SyntheticDataset
from electra.data.mixture import eval_sets, open_dataset
from electra.model.init import Arrays
from electra.planning.costs import replicas_fill_cores
from electra.planning.estimate import Estimate, estimate, plan_warnings
from electra.planning.extension import rows_seen
from electra.planning.fitting import fit_to_time, is_open_ended, plan_run
from electra.planning.unbuilt import Unbuilt
from electra.pretraining.continuing import (
    NO_PRESET,
    check_can_continue,
    check_can_share_encoder,
    fitted_to_start,
    judged_against_start,
    vocabulary_for,
)
from electra.pretraining.task import pretrain_task_of
from electra.runs.folder import Run, describe_request
from electra.runtime import startup
from electra.training.request import TrainRequest

DAY = 24 * 3600


@dataclass(kw_only=True)
class PretrainRequest(TrainRequest):
    location: Location | None = None
    """What `--data` and `--weights` name. Without it, the current set is taken."""
    unbuilt: Unbuilt | None = None
    """Plan for this corpus, in place of `location`."""
    builds_shards: bool = False
    """Whether shards that are missing or stale are built first."""
    nvidia: Translation | None = None
    """NVIDIA's arguments, whose patterns of files have to name the shards."""
    eval_data: tuple[Path, ...] = ()
    """Further shards to score."""

    def prepare(self) -> None:
        self.data = self.dataset()
        self.identity = describe_request(self.config, self.budget, self.data)
        # A resume has its plan, and no longer needs the model that it started from.
        if not self.run_for(self.identity).has_plan:
            if self.nvidia and self.nvidia.expects_to_resume:
                warn(
                    "argument 9 asks to resume, but there is no run with these settings and shards "
                    "yet, so a new one starts. To go on with another, use `electra resume RUN`."
                )
            check_can_continue(self.config.job.init_from, self.data)
            # This refuses what does not fit before TensorFlow is loaded.
            self.plan(Hardware.expected_by(self.config.job))

    def plan(self, hardware: Hardware) -> Plan:
        plan = self._plan_on(self.data, hardware)
        _refuse_days_on_a_cpu(self, plan, hardware)
        return plan

    def begin(self, run: Run) -> None:
        run.begin(self.identity, self.data, self.config)

    def initial_weights(self, plan: Plan) -> Arrays:
        from electra.pretraining.starting_weights import starting_weights

        return starting_weights(plan, self.data, self.config.job.init_from)

    def dataset(self) -> Dataset:
        if self.unbuilt:
            tokens, name, caveat = self.unbuilt
            return SyntheticDataset(tokens, self.config, name, caveat)
        if self.nvidia:
            self.nvidia.check_patterns_match()
        location = self.location or Location((self._find_shards().folder,))
        if (parent := Run.at(self.config.job.init_from)) and not parent.plan().fine_tuning:
            theirs = parent.data_location()
            location = replace(location, earlier=(*theirs.folders, *theirs.earlier))
        dataset = open_dataset(location)
        for source in dataset.sources():
            if isinstance(source.dataset, ShardDataset):
                self._check(source.dataset.shards)
        return dataset

    def _check(self, shards: Manifest) -> None:
        wanted = self.config.job.vocab
        if "vocab" in self.config.asked and shards.settings.get("vocab") != wanted:
            warn(
                f"vocab={wanted} is for shards that are yet to be built, and {shards.folder} keeps "
                f"its own. To change that, run `data_prep build --vocab {quoted(wanted)}`."
            )
        if self.nvidia:
            self.nvidia.check_patterns_name(shards)

    def _plan_on(self, dataset: Dataset, hardware: Hardware) -> Plan:
        plan = plan_run(self._fitted, dataset.stats(), self.budget, hardware)
        pretrain_task_of(plan)  # This refuses the name of a fine-tuning task.
        plan = on_next_rows(plan, self.config, dataset)
        plan = replace(plan, eval_sets=eval_sets(self.eval_data, dataset, plan))
        check_can_share_encoder(plan)
        plan = judged_against_start(plan, self.config.job.init_from)
        if plan.adaptation or plan.task != PRETRAINING:
            return plan
        is_free = is_open_ended(self.config, self.budget) and plan.recipe != "reference"
        return replace(plan, keeps_peak=True, ends_when_level=is_free)

    def plan_and_estimate(self, measured: bool = False) -> tuple[Plan, Estimate]:
        """Plan for the preset's machine, or time real steps on the first device that is here."""
        job, dataset = self.config.job, self.dataset()
        if not self.unbuilt:
            check_can_continue(job.init_from, dataset)
        if measured:
            hardware = startup.hardware_for(job, startup.use_first_device(job))
        else:
            hardware = Hardware.named_by(job)
        plan = self._plan_on(dataset, hardware)
        expected = estimate(plan, self.config, hardware)
        for note in plan_warnings(plan, self.config, expected):
            warn(note)
        if measured:
            expected = self._measure(plan, dataset, expected)
        return fit_to_time(plan, expected), expected

    def _measure(self, plan: Plan, dataset: Dataset, expected: Estimate) -> Estimate:
        """Go through a run's whole start-up, so that its length is measured too."""
        from electra.training.build import build_trainer

        hardware = expected.hardware
        startup.start_on(hardware, replicas_fill_cores(plan, hardware, expected.micro_batches))
        task = pretrain_task_of(plan)
        measured = build_trainer(task, dataset, task.initial_weights(dataset), expected).measured
        if hardware.count > 1:
            warn(f"one of the {hardware.count} devices was timed, so the all-reduce is left out.")
        return replace(measured, start_up_seconds=time.monotonic() - self.started)

    @cached_property
    def _fitted(self) -> Config:
        """Only a new plan needs it, so a resume does not open the model that it started from."""
        return fitted_to_start(self.config)

    def _find_shards(self) -> Manifest:
        from data_prep.build.current import current_shards
        from data_prep.build.pipeline import build, ensure_shards, warn_if_stale
        from data_prep.common.files import data_folder

        (vocab, cased), lengths = vocabulary_for(self.config), self.config.wanted_lengths
        if self.config.job.sample_corpus:
            # In a folder of its own, so that the demo leaves the user's current set alone.
            out = data_folder() / "sample"
            return build([str(SAMPLE_DUMP)], out=out, vocab=vocab, seq_lens=lengths, cased=cased)
        if self.builds_shards:
            return ensure_shards(vocab, lengths, cased)
        warn_if_stale()
        return current_shards()


def on_next_rows(plan: Plan, config: Config, dataset: Dataset) -> Plan:
    """A run that starts from the weights of another does not repeat that run's sequences."""
    if not (run := Run.at(config.job.init_from)) or (theirs := run.plan()).fine_tuning:
        return plan
    has_own_seed = "seed" in config.asked
    if not run.trains_on(dataset):
        # Another mixture of the same sets would read each of them in the same order.
        is_remixed = theirs.sources and plan.sources and not has_own_seed
        return replace(plan, seed=(theirs.seed + 1) % 2**63) if is_remixed else plan
    if has_own_seed and plan.seed != theirs.seed:
        return plan
    progress = run.checkpoints.newest_progress()
    theirs = theirs.with_steps(progress.phase_steps) if progress.step else theirs
    left = theirs.steps_left(progress.step or theirs.steps)
    done = [phase.steps - round(n) for phase, n in zip(theirs.phases, left, strict=True)]
    reason = f"{run.folder} trained on the same shards, so this run reads the next sequences."
    return replace(
        plan,
        seed=theirs.seed,
        rows_before=rows_seen(theirs, done),
        reasons=(*plan.reasons, reason),
    )


def on_this_machine(config: Config) -> Config:
    """`auto`, and a run with no preset, name no machine. They are planned for the one here."""
    job = config.job
    if "machine" in config.asked or not (job.model == AUTO_SIZE or config.name == NO_PRESET):
        return config
    machine = startup.local_machine()
    # Several GPUs were asked for, so this is a plan for another host.
    machine = "a100" if machine == "cpu" and job.gpus > 1 else machine
    return replace(config, job=replace(job, machine=machine))


def _refuse_days_on_a_cpu(request: PretrainRequest, plan: Plan, hardware: Hardware) -> None:
    """A preset for a GPU does not start a long run on a CPU unless the user chose that."""
    config = request.config
    if config.job.machine == "cpu" or not hardware.device.is_cpu:
        return
    seconds = estimate(plan, config, hardware).seconds(plan)
    if seconds <= DAY or not is_open_ended(config, request.budget):
        return
    auto = load_config("auto")
    instead = plan_run(auto, request.data.stats(), None, hardware)
    eta = format_duration(instead.time_limit or estimate(instead, auto, hardware).seconds(instead))
    folders = request.location.folders if request.location else ()
    command = "".join(["auto", *(f" --data {quoted(str(each))}" for each in folders)])
    raise UserError(
        f"{config.name} is for a GPU, and there is none here, so this run would take about "
        f"{format_duration(seconds)}. Nothing was trained. Choose one:\n"
        f"  `bash scripts/run_pretraining.sh {command}` trains a size for this CPU, in {eta}.\n"
        "  The same command with `--time 8h` trains this size for 8 hours.\n"
        "  The same command with `--gpu cpu --gpus 1` goes ahead with the whole plan."
    )
