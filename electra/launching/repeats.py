"""A fine-tuning and its repeats: with other seeds for `--seeds`, and for `--baseline`."""

import statistics
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from data_prep.common.console import announce
from data_prep.common.errors import UserError
from electra.distributed.rendezvous import find_rank_info
from electra.finetuning.setup import FinetuneRequest
from electra.launching.train import Result
from electra.launching.worker import train_in_subprocess
from electra.reporting.findings import baseline_finding
from electra.reporting.page import write_report
from electra.reporting.snapshot import Snapshot
from electra.runs.best import reported_scores
from electra.runs.folder import Run


def train_with_repeats(request: FinetuneRequest) -> Result:
    """Each run has a process of its own, since TensorFlow sets up its devices only once."""
    if rank_info := find_rank_info():
        raise UserError(
            f"--baseline and --seeds train several times, and {rank_info.launcher} starts the "
            "workers once. Start more jobs with --random-weights or --seed instead, and give all "
            "the runs to `electra report`."
        )
    first = train_in_subprocess(request)
    if not (first.folder and (result := (run := Run(first.folder)).result())):
        return first

    seeds = range(request.config.job.seed, request.config.job.seed + request.seeds)
    repeats: dict[str, dict[str, Any]] = {f"seed-{seed}": {"seed": seed} for seed in seeds[1:]}
    if request.baseline:
        repeats["baseline"] = {"at_random": True}
    results = {}
    for name, change in repeats.items():
        announce(
            f"\nNow {name.replace('-', ' ')}: the same task and settings, in {run.folder / name}"
        )
        status = train_in_subprocess(_repeat(request, run, name, **change)).status
        if not (found := Run(run.folder / name).result()):
            return Result(run.folder, status)
        results[name] = found

    if baseline := results.pop("baseline", None):
        kept = {
            key: baseline[key] for key in ("scores", "test_scores", "headline") if key in baseline
        }
        result |= {"baseline": kept} | {k: v for k, v in baseline.items() if k == "dev_examples"}
    if results:
        result["seeds"] = {"values": list(seeds), **spread_of([result, *results.values()])}
    run.finish(**result)
    write_report([run], run.report)
    if results:
        mean, std = result["seeds"]["mean"], result["seeds"]["std"]
        scores = ", ".join(f"{name} {mean[name]:.2f} ± {std[name]:.2f}" for name in mean)
        announce(
            f"\nMean ± standard deviation, {len(seeds)} seeds, on {reported_scores(result)[0][0]}:"
        )
        announce(scores)
    if baseline:
        announce(f"\n{baseline_finding(Snapshot.of(run))}")
    announce(f"The first run is in {run.folder}, and its report in {run.report}")
    return Result(run.folder, 0)


def spread_of(results: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Each run's headline scores, with their means and their sample standard deviations."""
    scores = [reported_scores(result)[0][1] for result in results]
    columns = {name: [each[name] for each in scores] for name in scores[0]}
    return {
        "scores": scores,
        "mean": {name: statistics.fmean(values) for name, values in columns.items()},
        "std": {name: statistics.stdev(values) for name, values in columns.items()},
    }


def _repeat(
    request: FinetuneRequest, run: Run, name: str, seed: int | None = None, at_random: bool = False
) -> FinetuneRequest:
    """It has the first run's split, which does not depend on the seed."""
    arguments = {k: v for k, v in request.arguments.items() if k not in ("baseline", "seeds")}
    config, task = request.config, run.plan().fine_tuning
    assert task
    if at_random:
        arguments["random_weights"] = True
    if seed is not None:
        arguments["settings"] = {**arguments["settings"], "seed": str(seed)}
        job, asked = replace(config.job, seed=seed), config.asked | {"seed": seed}
        config = replace(config, job=job, asked=asked)
    return replace(
        request,
        config=config,
        recipe=run.plan().recipe_settings,
        task=request.task.of_version(task.data_version),
        options=replace(request.options, out=run.folder / name),
        random_weights=request.random_weights or at_random,
        baseline=False,
        seeds=1,
        arguments=arguments,
        started=time.monotonic(),
    )
