"""The commands that pretrain, and the launcher that every training command ends in."""

import signal
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from data_prep.common.console import say
from data_prep.common.errors import UserError, writing_to
from data_prep.common.options import REPEATED, Json, OnProgress, Quiet, command
from data_prep.common.program import Done, in_shell
from electra.commands import options
from electra.commands.planning import plan_request, shown_plan
from electra.commands.runs import Run
from electra.config import nvidia
from electra.data.dataset import Location
from electra.finetuning.setup import arguments_to_resume
from electra.launching.train import Result, train
from electra.launching.worker import train_in_subprocess
from electra.pretraining.request import PretrainRequest
from electra.pretraining.resuming import extend_request, resume_request
from electra.runs import folder as stored
from electra.training.request import TrainRequest, budget_of, train_options


@command
def pretrain(
    preset: options.Preset = None,
    data: options.Data = None,
    *,
    weights: options.Weights = (),
    out: options.Out = None,
    epochs: options.Epochs = None,
    tokens: options.Tokens = None,
    steps: options.Steps = None,
    time: options.Time = None,
    settings: options.Settings = None,
    init_from: options.InitFrom = None,
    eval_data: Annotated[
        options.Folders, "Other shards to score before and after, but not to train on."
    ] = (),
    seed: options.Seed = None,
    precision: options.Precision = None,
    gpu: options.Gpu = None,
    gpus: options.Gpus = None,
    log_every: options.LogEvery = None,
    save_every: options.SaveEvery = None,
    stop_after: options.StopAfter = None,
    workers: options.Workers = None,
    engine: options.Engine = None,
    devices: options.Devices = None,
    wandb: options.Wandb = False,
    quiet: Quiet = False,
    on_progress: OnProgress = None,
) -> Run:
    """Plan, train every phase and export. The same command resumes.

    With no budget, it trains for the preset's epochs, or for as many of them as pay.
    """
    given = dict(locals())
    return trained(plan_request(given["preset"], given))


@command
def launch(
    *words: Annotated[str, REPEATED, "A preset's name, a TOML file, or NVIDIA's arguments."],
    dry_run: Annotated[bool, "Stop after the plan."] = False,
    measure: Annotated[bool, "Time real steps, with --dry-run."] = False,
    json: Annotated[Json, "Print the plan as JSON, with --dry-run."] = False,
    **given: Annotated[Any, pretrain],
) -> None:
    """Build the shards if they are missing or stale, then pretrain.

    This is scripts/run_pretraining.sh. In place of a preset, it also takes the positional
    arguments of NVIDIA's script of that name.
    """
    if (json or measure) and not dry_run:
        raise UserError("--json and --measure are for a plan without training. Add --dry-run.")
    request = replace(_launch_request(words, given), builds_shards=True)
    if dry_run:
        shown_plan(request, measure, json)
    else:
        trained(request)


def _launch_request(words: Sequence[str], given: dict[str, Any]) -> PretrainRequest:
    if words and words[0].isdigit():
        translation = nvidia.translate(words)
        say(str(translation))
        request = plan_request(translation.preset, given, translation.settings)
        if request.location:
            return replace(request, nvidia=replace(translation, patterns=()))
        data = Location((translation.data,)) if translation.data else None
        return replace(request, location=data, nvidia=translation)
    if len(words) > 1:
        raise UserError(f"{words[1]!r} is not an option. Change a setting with --set KEY=VALUE.")
    return plan_request(words[0] if words else None, given)


@command
def resume(
    run: options.RunFolder,
    *,
    data: options.MovedData = None,
    settings: options.Changes = None,
    log_every: options.LogEvery = None,
    save_every: options.SaveEvery = None,
    stop_after: options.StopAfter = None,
    workers: options.Workers = None,
    engine: options.Engine = None,
    devices: options.Devices = None,
    wandb: options.Wandb = False,
    quiet: Quiet = False,
    on_progress: OnProgress = None,
) -> Run:
    """Go on with a run that stopped, from its last checkpoint."""
    given = dict(locals())
    changes, moved_to = options.settings_of(given), given["data"] or ()
    request = resume_request(
        Path(run), changes, train_options(given), moved_to=moved_to, started=options.started()
    )
    if arguments := arguments_to_resume(stored.Run(Path(run)), changes, moved_to):
        from electra.commands.finetuning import finetune

        return finetune(**arguments, **vars(request.options))
    return trained(request)


@command
def finish(run: options.RunFolder, **given: Annotated[Any, resume]) -> Run:
    """End a run early, after a short decay of the learning rate, with its evaluation and export.

    A run that is going is only told to, and ends by itself. One that has stopped ends here.
    """
    unfinished = stored.Run.existing(Path(run))
    if not unfinished.result():
        with writing_to(unfinished.finish_request):
            unfinished.finish_request.touch()
        if unfinished.is_claimed():
            say(f"{run} will now decay its learning rate, and end. `electra status` shows when.")
            return Run(Path(run))
    return resume(run, **given)


@command
def extend(
    run: Annotated[options.RunFolder, "A finished run, which stays as it is."],
    *,
    epochs: options.Epochs = None,
    tokens: options.Tokens = None,
    steps: options.Steps = None,
    time: options.Time = None,
    out: Annotated[options.Out, "The new run's folder. Default: as in RUN-plus-500-steps."] = None,
    data: options.MovedData = None,
    settings: options.Changes = None,
    log_every: options.LogEvery = None,
    save_every: options.SaveEvery = None,
    stop_after: options.StopAfter = None,
    workers: options.Workers = None,
    engine: options.Engine = None,
    devices: options.Devices = None,
    wandb: options.Wandb = False,
    quiet: Quiet = False,
    on_progress: OnProgress = None,
) -> Run:
    """Train a finished run for longer, on the text that comes next, into a new folder.

    The budget says how much more to train.
    """
    given = dict(locals())
    asked = Path(run), budget_of(given), options.settings_of(given), train_options(given)
    return trained(extend_request(*asked, moved_to=given["data"] or (), started=options.started()))


def trained(request: TrainRequest, in_others: Callable[[Any], Result] | None = None) -> Run:
    """The shell trains in its own process, and Python in a new one.

    `in_others` takes the place of both, and starts its processes itself.
    """
    if not in_shell():
        folder, status = (in_others or train_in_subprocess)(request)
        if status or not folder:
            raise UserError(f"Training ended with status {status}. The same call resumes.")
        return Run(folder)
    status = (_until_terminated(in_others, request) if in_others else train(request)).status
    raise SystemExit(status) if status else Done


def _until_terminated(in_others: Callable[[Any], Result], request: TrainRequest) -> Result:
    """Leaving by an exception has the other processes save and stop first."""

    def leave(number: int, _frame: object) -> None:
        raise SystemExit(128 + number)

    before = signal.signal(signal.SIGTERM, leave)
    try:
        return in_others(request)
    finally:
        signal.signal(signal.SIGTERM, before)
