"""Time a detector's training steps, and the part of them that stays on the host beside a GPU.

The steps run on the CPU. The host's time is the CPU time of the thread that trains, less what that
thread spends in the native runs of segments, for which a GPU has kernels. Operators that run
eagerly count in full, even where their code is native. To stand for staging, every blob that such
an operator writes and a segment reads is copied once more.

It leaves out what only a GPU can show: the driver's time for launches and downloads. The loader's
threads work beside the step, so their time is given apart.
"""

import argparse
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from benchmarks.detection import CONFIG
from benchmarks.race import duration
from blobgraph.backends.cpu import table
from blobgraph.detection import Trainer, load_config
from blobgraph.detection.data.minibatch import Minibatches
from blobgraph.experiments import Position
from blobgraph.runtime import executor

WARM_UP_STEPS = 2
COMPILING, KERNELS, REST = "compiling and binding", "kernels", "the rest of the step"
STAGING = "staging"


class Clock:
    """Charges each moment of this thread's CPU time to one part of the step."""

    def __init__(self) -> None:
        self.seconds = Counter[str]()
        self._thread, self._part, self._since = threading.current_thread(), "", 0.0

    def _switch(self, part: str) -> None:
        now = time.thread_time()
        self.seconds[self._part] += now - self._since
        self._part, self._since = part, now

    @contextmanager
    def charging(self, part: str) -> Iterator[None]:
        outer = self._part
        self._switch(part)
        try:
            yield
        finally:
            self._switch(outer)

    def watch(self, owner: object, name: str, part_for: Callable[..., str]) -> None:
        """Charge the calls that the step makes of a function, unless they are inside a part."""
        function = getattr(owner, name)

        def timed(*arguments):
            if threading.current_thread() is not self._thread or self._part != REST:
                return function(*arguments)
            with self.charging(part_for(*arguments)):
                return function(*arguments)

        setattr(owner, name, timed)


def _watch_loader() -> list[float]:
    """From now on, add the CPU time that each minibatch takes to the list."""
    make, seconds = Minibatches.of, []

    def timed(*arguments):
        start = time.thread_time()
        minibatch = make(*arguments)
        seconds.append(time.thread_time() - start)
        return minibatch

    Minibatches.of = timed
    return seconds


class Staging:
    """Copies what would go to the GPU after each eager operator, as into page-locked memory."""

    def __init__(self, trainer: Trainer, clock: Clock) -> None:
        self.nbytes, self._clock, self._slot = 0, clock, np.ones(64 << 20, np.uint8)
        self._trainer, self._run = trainer, executor.run_eagerly
        self._eager: set[str] = set()
        self._sent: set[str] = set()
        executor.run_eagerly = self._run_and_stage

    def find_blobs(self) -> None:
        """Once a step has shown which operators run eagerly: stage what the others read."""
        ops = self._trainer.model.net.Proto().op
        self._sent = {name for op in ops if op.output[0] not in self._eager for name in op.input}

    def _run_and_stage(self, op, workspace, net_name: str) -> str:
        kernel = self._run(op, workspace, net_name)
        if workspace is self._trainer.workspace:
            self._eager.update(op.output_names)
            for name in self._sent.intersection(op.output_names):
                with self._clock.charging(STAGING):
                    self._stage(workspace.blob(name).read().reshape(-1).view(np.uint8))
        return kernel

    def _stage(self, contents: np.ndarray) -> None:
        self.nbytes += len(contents)
        for start in range(0, len(contents), len(self._slot)):
            piece = contents[start : start + len(self._slot)]
            self._slot[: len(piece)] = piece


def _resident_megabytes() -> float:
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def _report(seconds: Counter[str], steps: int, staged: int, loading: list[float]) -> None:
    parts = {part: total / steps for part, total in seconds.items() if part not in ("", KERNELS)}
    compiling = parts.pop(COMPILING)
    for part, each in [
        *sorted(parts.items(), key=lambda pair: -pair[1]),
        ("on the host, without compiling", sum(parts.values())),
        ("on the host, in all", sum(parts.values()) + compiling),
        ("a minibatch, in the loader's threads", sum(loading) / len(loading)),
    ]:
        note = f" for {staged / steps / 1e6:.1f} MB" * (part == STAGING)
        print(f"  {part:46}{each * 1e3:8.2f} ms{note}")


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.detection_training",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--data", required=True, help="a COCO file")
    parser.add_argument("--config", default=CONFIG, help=f"(default: examples/{CONFIG.name})")
    parser.add_argument("--steps", type=int, default=6, help="in each round (default: 6)")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("overrides", nargs="*", metavar="KEY VALUE")
    options = parser.parse_args()
    os.environ["BLOBGRAPH_DEVICE"] = "cpu"

    config = load_config(options.config, ["TRAIN.DATASETS", options.data, *options.overrides])
    trainer, position, clock, loading = Trainer(config), Position(), Clock(), _watch_loader()
    clock.watch(table, "run_table", lambda *_: KERNELS)
    clock.watch(executor.CompiledNet, "segment_at", lambda *_: COMPILING)
    clock.watch(executor, "run_eagerly", lambda op, *_: op.definition.name or op.definition.type)
    staging = Staging(trainer, clock)
    trainer.begin(position, None)
    for number, steps in enumerate([WARM_UP_STEPS] + [options.steps] * options.rounds):
        start, staging.nbytes = time.perf_counter(), 0
        clock.seconds.clear()
        for _ in range(steps):
            with clock.charging(REST):
                trainer.compute(position)
            position = position.after_step(config.train.ims_per_batch)
        seconds, compiling = time.perf_counter() - start, clock.seconds[COMPILING]
        staging.find_blobs()
        if number:
            print(
                f"to step {position.step}: {duration(seconds / steps)} a step, of which compiling "
                f"{duration(compiling / steps)} ({compiling / seconds:.1%}); "
                f"{_resident_megabytes():.0f} MiB resident"
            )
            _report(clock.seconds, steps, staging.nbytes, loading)
    trainer.close()


if __name__ == "__main__":
    main()
