"""What the user says about how to read a task's file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from data_prep.common.errors import UserError
from electra.task_files.labels import label_key
from electra.task_files.lines import lines_of, opened


@dataclass(frozen=True)
class Layout:
    """What is empty or None is found from the file."""

    text_columns: Sequence[str] = ()
    label_columns: Sequence[str] = ()
    regression: bool | None = None
    multi_label: bool | None = None
    label_names: Sequence[str] = ()
    """In the order of the ids that the file has in their place."""
    missing_labels: Sequence[str] | None = None
    """Those that mean "no label"."""

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.text_columns, *self.label_columns)


AS_FOUND = Layout()


def read_label_names(path: Path) -> tuple[str, ...]:
    with opened(path) as source:
        names = tuple(line.strip() for line in lines_of(source).lines if line.strip())
    if len(set(map(label_key, names))) < len(names):
        raise UserError(f"{path} repeats a name. Give each label once, on a line of its own.")
    return names
