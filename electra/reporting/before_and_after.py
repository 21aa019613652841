"""What a run changed: the held-out scores of step 0 beside the latest, for each set of shards."""

from typing import NamedTuple

from electra.planning import display
from electra.reporting.snapshot import Snapshot

OWN_TEXT = "the run's own text"
CLEAR_CHANGE = 0.05
"""In nats."""


class Change(NamedTuple):
    text: str
    loss_before: float
    loss_after: float
    auc_before: float
    auc_after: float

    def row(self) -> list[str]:
        return [self.text, *(f"{score:.3f}" for score in self[1:])]

    def sentence(self) -> str:
        rise = self.loss_after - self.loss_before
        subject = f"On {self.text}, the masked-LM loss"
        if abs(rise) < CLEAR_CHANGE:
            return f"{subject} is within {CLEAR_CHANGE} of where it began."
        if rise < 0:
            return f"{subject} fell by {-rise:.2f}."
        if self.text == OWN_TEXT:
            return f"{subject} rose by {rise:.2f}. Lower the learning rate, or add text."
        return (
            f"{subject} rose by {rise:.2f}: the model has forgotten some of it. To keep more, "
            "give those shards a share of the training, with --data and --weights."
        )


def changes(snapshot: Snapshot) -> list[Change]:
    """There are none for a run that did not score step 0, or has scored nothing since."""
    # An extension's step 0 may be from before the decay, which would flatter it.
    before = snapshot.run.scores_before_extension() or snapshot.history.scores_at_start
    after = snapshot.scores if snapshot.scored_step else {}
    prefixes = [key.removesuffix("probe_auc") for key in before if key.endswith("probe_auc")]
    return [
        Change(
            prefix.removesuffix("/") or OWN_TEXT,
            *(scores[f"{prefix}masked_lm_loss"] for scores in (before, after)),
            *(scores[f"{prefix}probe_auc"] for scores in (before, after)),
        )
        for prefix in prefixes
        if f"{prefix}probe_auc" in after
    ]


def table(found: list[Change]) -> list[list[str]]:
    header = ["held-out rows of", "masked-LM loss before", "after", "probe AUC before", "after"]
    return [header, *(change.row() for change in found)]


def text(snapshot: Snapshot) -> str:
    """For the console, with a blank line after it."""
    if not (found := changes(snapshot)):
        return ""
    sentences = [display.bullet(change.sentence()) for change in found]
    return "\n".join([*display.table(table(found)), "", *sentences, "", ""])
