"""A run's reports: progress, a log file, JSON statistics and TensorBoard events."""

import json
import logging
import math
import resource
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from blobgraph import __version__
from blobgraph.experiments.events import Events
from blobgraph.experiments.order import Position
from blobgraph.files import naming

LOG_FILE, STATISTICS_FILE = "train.log", "statistics.jsonl"

log = logging.getLogger(__name__)


class Report:
    """Gathers the steps' statistics, and gives out their medians whenever it is asked to."""

    def __init__(self, records: Path, events: Events, position: Position) -> None:
        self._records, self._events = records, events
        self._measured: dict[str, list[float]] = defaultdict(list)
        self._latest: dict[str, float] = {}
        self._since = time.monotonic(), position

    def add(self, measured: Mapping[str, float], latest: Mapping[str, float]) -> None:
        for name, value in measured.items():
            self._measured[name].append(value)
        self._latest.update((name, float(value)) for name, value in latest.items())

    def give(self, position: Position, steps_left: int) -> None:
        """Report on the steps since the last report."""
        now, (then, start) = time.monotonic(), self._since
        seconds = max(now - then, 1e-9)
        step_seconds = seconds / (position.step - start.step)
        eta = str(timedelta(seconds=round(step_seconds * steps_left)))
        medians = {name: statistics.median(values) for name, values in self._measured.items()}
        values = medians | self._latest
        self._measured.clear()
        self._latest, self._since = {}, (now, position)

        shown = {name: value for name, value in values.items() if "/" not in name}
        log.info(
            "step %d/%d  %s  %.3g s/step  %.1f samples/s  %s left",
            position.step,
            position.step + steps_left,
            "  ".join(f"{name} {value:.4g}" for name, value in shown.items()),
            step_seconds,
            (position.sample - start.sample) / seconds,
            eta,
        )
        record = {"iter": position.step, "time": step_seconds, "eta": eta, "mem": _peak_megabytes()}
        record |= {name: x if math.isfinite(x) else None for name, x in shown.items()}
        with naming("write the statistics", self._records), self._records.open("a") as file:
            print(json.dumps(record), file=file)
        self._events.add(position.step, values | {"time": step_seconds})


@contextmanager
def logging_to(folder: Path, settings: str) -> Iterator[None]:
    """Send the package's messages to the terminal, and to a file that starts with the settings."""
    with naming("write the log", folder / LOG_FILE):
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / LOG_FILE).open("a", encoding="utf-8") as file:
            print(f"blobgraph {__version__}\n{settings.rstrip()}\n", file=file)
        to_file = logging.FileHandler(
            folder / LOG_FILE, encoding="utf-8", errors="backslashreplace"
        )
    to_file.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    package = logging.getLogger("blobgraph")
    handlers: list[logging.Handler] = [to_file]
    if not package.hasHandlers():  # or else the program has its own way to show messages
        handlers.append(logging.StreamHandler(sys.stdout))
    level = package.level
    package.setLevel(min(package.getEffectiveLevel(), logging.INFO))
    for handler in handlers:
        package.addHandler(handler)
    try:
        yield
    except Exception as error:
        to_file.handle(logging.makeLogRecord({"msg": f"Training failed: {error}"}))
        raise
    finally:
        package.setLevel(level)
        for handler in handlers:
            package.removeHandler(handler)
        with suppress(OSError):  # a full disk, which must not hide the error that says so
            to_file.close()


@contextmanager
def logging_nowhere() -> Iterator[None]:
    """For the ranks that would only repeat the first one's messages."""
    package, handler = logging.getLogger("blobgraph"), logging.NullHandler()
    package.addHandler(handler)
    try:
        yield
    finally:
        package.removeHandler(handler)


@contextmanager
def reporting_to(folder: Path, position: Position) -> Iterator[Report]:
    """Records of steps past `position`, which a killed run has left, give way to the new ones."""
    records = folder / STATISTICS_FILE
    with naming("write the statistics", records):
        _drop_records_after(records, position.step)
    with closing(Events(folder, position.step + 1)) as events:
        yield Report(records, events, position)


def _drop_records_after(path: Path, step: int) -> None:
    with path.open("a+b") as file:
        file.seek(0)
        kept = 0
        with suppress(ValueError, LookupError, TypeError):
            for line in file:
                if not line.endswith(b"\n") or json.loads(line)["iter"] > step:
                    break
                kept += len(line)
        file.truncate(kept)


def _peak_megabytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit // 2**20
