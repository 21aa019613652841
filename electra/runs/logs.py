"""One history of a run, written to `dllogger.log`, TensorBoard and, on request, W&B."""

import errno
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from data_prep.common.errors import writing_to
from electra.runs import dllog
from electra.runs.folder import Run
from electra.runs.wandb_run import start_wandb
from electra.runtime.loading import tf

UNITS = {"training_sequences_per_second": "sequences/s", "final_loss": None, "e2e_train_time": "s"}


class Logs:
    def __init__(
        self, run: Run, step: int, parameters: Mapping[str, Any], wandb_project: str | None
    ) -> None:
        """Go on from the checkpoint at `step`."""
        self._path = run.log
        dllog.rewind(run.log, step)
        self._board = _TensorBoard(run.folder / "tensorboard")
        for record in dllog.records(run.log):
            if (after := int(dllog.step_of(record))) or record.get("step") == dllog.EVALUATION:
                self._board.add(after, record["data"], float(record["timestamp"]))
        self._wandb = start_wandb(run, step, parameters, wandb_project) if wandb_project else None

        self._logger = dllog.open_logger(run.log)
        with writing_to(self._path):
            self._logger.log(dllog.PARAMETER, parameters)
            if not step:
                for metric, unit in UNITS.items():
                    self._logger.metadata(metric, {"unit": unit})
            self._logger.flush()

    def training(self, step: int, data: Mapping[str, float]) -> None:
        self._write([step], step, data)

    def evaluation(self, step: int, scores: Mapping[str, float]) -> None:
        data = {"step": step, **{dllog.HELD_OUT + name: value for name, value in scores.items()}}
        self._write(dllog.EVALUATION, step, data)

    def divergence(self, step: int) -> None:
        self._write(dllog.DIVERGED, step, {"step": step})

    def last_training_line(self) -> dict[str, float]:
        return dllog.last_training_line(self._path)

    def summary(self, seconds: float) -> None:
        last = self.last_training_line()
        totals = {
            "training_sequences_per_second": last.get("train_perf", 0.0),
            "final_loss": last.get("total_loss"),
            "e2e_train_time": seconds,
        }
        self._log([], last | totals)

    def close(self, has_failed: bool = False) -> None:
        if self._wandb:
            self._wandb.finish(exit_code=int(has_failed))
        self._board.close()

    def _log(self, label: dllog.Step, data: Mapping[str, Any]) -> None:
        with writing_to(self._path):
            self._logger.log(label, data)
            self._logger.flush()

    def _write(self, label: dllog.Step, step: int, data: Mapping[str, float]) -> None:
        self._log(label, data)
        self._board.add(step, data, time.time())
        if self._wandb:
            self._wandb.log({**data, "step": step})


class _TensorBoard:
    """Each launch writes the whole history anew, so that no step appears twice."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        for earlier in folder.glob("events.out.tfevents.*.electra"):
            earlier.unlink()
        self._path = folder / f"events.out.tfevents.{time.time():.0f}.electra"
        with self._disk_errors():
            self._writer = tf.io.TFRecordWriter(str(self._path))
        self._emit(wall_time=time.time(), file_version="brain.Event:2")

    def add(self, step: int, data: Mapping[str, float], wall_time: float) -> None:
        values = [{"tag": k, "simple_value": v} for k, v in data.items() if k != "step"]
        self._emit(wall_time=wall_time, step=step, summary={"value": values})

    def close(self) -> None:
        with self._disk_errors():
            self._writer.close()

    def _emit(self, **fields: Any) -> None:
        with self._disk_errors():
            self._writer.write(tf.compat.v1.Event(**fields).SerializeToString())
            self._writer.flush()

    @contextmanager
    def _disk_errors(self) -> Iterator[None]:
        """TensorFlow reports a full disk with the error that also means a full device."""
        try:
            yield
        except tf.errors.OpError as error:
            raise OSError(errno.EIO, error.message.rpartition("; ")[2], self._path) from None
