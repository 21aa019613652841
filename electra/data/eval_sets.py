"""Shards that a run is scored on but not trained on, so that forgetting shows."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from data_prep.common.errors import UserError, quoted
from data_prep.manifest import open_shards
from electra.config.plan import EvalSet, Plan
from electra.data.dataset import Dataset, ShardDataset, Source
from electra.data.mixture import MOST_SOURCES


def eval_sets(folders: Sequence[Path], trained_on: Dataset, plan: Plan) -> tuple[EvalSet, ...]:
    """For the plan. Refuses shards that the run could not score."""
    if len(folders) > MOST_SOURCES:
        raise UserError(f"A run takes up to {MOST_SOURCES} --eval-data. Build some into one set.")
    if folders and not plan.evaluations:
        raise UserError(
            f"{trained_on.name} has no held-out text, so the run scores nothing. Leave out "
            "--eval-data, or build those shards from at least two documents."
        )
    seq_len, sets = plan.scored_seq_len, list[EvalSet]()
    names = {source.name for source in trained_on.sources()}
    for folder in dict.fromkeys(each.resolve() for each in folders):
        dataset = ShardDataset(open_shards(folder))
        if dataset.vocabulary() != trained_on.vocabulary() or not dataset.held_out_rows(seq_len):
            vocabulary = quoted(trained_on.location.folders[0])
            raise UserError(
                f"To be scored, {folder} needs the run's vocabulary, and held-out text at length "
                f"{seq_len}. Build it again, from at least two documents, with `data_prep build "
                f"--vocab {vocabulary} --seq-len {seq_len}`."
            )
        name = str(folder) if folder.name in names else folder.name
        names.add(name)
        sets.append(EvalSet(name, str(dataset.location.folders[0]), dataset.fingerprint))
    return tuple(sets)


def open_eval_set(planned: EvalSet) -> Source | None:
    """A source with no share. None if its shards are gone or rebuilt, which a resume survives."""
    with suppress(UserError, OSError):
        dataset = ShardDataset(open_shards(Path(planned.folder)))
        if dataset.fingerprint == planned.fingerprint:
            return Source(planned.name, 0.0, dataset)
    return None
