"""TensorBoard's event files."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from blobgraph.errors import import_extra
from blobgraph.files import naming


class Events:
    """Writes at once, since on a full disk SummaryWriter's thread dies and its callers hang."""

    def __init__(self, folder: Path, first_step: int) -> None:
        files, self._messages = (
            import_extra(f"tensorboardX.{module}", "experiments", "Training")
            for module in ("event_file_writer", "proto.event_pb2")
        )
        self._folder = folder
        with naming("write events in", folder):
            ending = f".{os.getpid()}.{first_step}"
            self._file = files.EventsWriter(str(folder.resolve() / "events"), ending)
        # TensorBoard then drops what an earlier run has recorded from this step on.
        self._write(first_step, session_log={"status": "START"})

    def add(self, step: int, values: Mapping[str, float]) -> None:
        scalars = [{"tag": name, "simple_value": value} for name, value in values.items()]
        self._write(step, summary={"value": scalars})

    def close(self) -> None:
        with suppress(OSError):  # all has been written, or has already failed
            self._file.close()

    def _write(self, step: int, **content: Any) -> None:
        with naming("write events in", self._folder):
            self._file.write_event(
                self._messages.Event(wall_time=time.time(), step=step, **content)
            )
            self._file.flush()
