"""A training log, as a CSV file in the working directory."""

import csv
import io
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from blobgraph.errors import warn

__all__ = ["ExternalLogger", "ModelTrainerLog"]


class ExternalLogger(ABC):
    """Something else that wants each line of a `ModelTrainerLog`."""

    @abstractmethod
    def set_runtime_args(self, runtime_args: dict[str, Any]) -> None: ...

    @abstractmethod
    def log(self, log_dict: dict[str, Any]) -> None: ...


class ModelTrainerLog:
    """Appends to `<expname>_<date>_<time>.log`: a comment with the arguments, and then a table."""

    def __init__(
        self,
        expname: str,
        runtime_args: Any,
        external_loggers: Iterable[ExternalLogger] | None = None,
    ) -> None:
        self.experiment_id = f"{expname}_{time.strftime('%Y%m%d_%H%M%S')}"
        self.filename = f"{self.experiment_id}.log"
        self.headers: list[str] | None = None
        self.start_time = self.last_time = time.time()
        self.last_input_count = 0
        self.external_loggers = list(external_loggers or ())
        self.logstr("# " + re.sub(r"[\r\n]+", " ", str(runtime_args)))
        for logger in self.external_loggers:
            arguments = runtime_args if isinstance(runtime_args, Mapping) else vars(runtime_args)
            logger.set_runtime_args({**arguments, "experiment_id": self.experiment_id})

    def logstr(self, line: str) -> None:
        with Path(self.filename).open("a", encoding="utf-8") as file:
            file.write(line + "\n")

    def log(self, input_count: int, batch_count: int, additional_values: Mapping[str, Any]) -> None:
        """Add a row. Both counts are totals since the start."""
        now = time.time()
        seconds, inputs = now - self.last_time, input_count - self.last_input_count
        row = {
            "time_spent": seconds,
            "cumulative_time_spent": now - self.start_time,
            "input_count": inputs,
            "cumulative_input_count": input_count,
            "cumulative_batch_count": batch_count,
            "inputs_per_sec": inputs / seconds if seconds > 0 else 0.0,
            **dict(sorted(additional_values.items())),
        }
        self.last_time, self.last_input_count = now, input_count
        if self.headers != list(row):
            self.headers = list(row)
            self._write_row(self.headers)
        self._write_row(row.values())
        for logger in self.external_loggers:
            try:
                logger.log(row)
            except Exception as error:  # A failing logger is no reason to lose a training run.
                warn(f"{type(logger).__name__} failed to log: {error}")

    def _write_row(self, cells: Iterable[object]) -> None:
        line = io.StringIO()
        csv.writer(line).writerow(map(str, cells))
        self.logstr(line.getvalue().removesuffix("\r\n"))
