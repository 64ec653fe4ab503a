"""Time a detector's training steps, and split up the CPU time of the thread that trains.

Planning is all that new shapes cost: compiling, sizing and binding. The first rounds meet the most
new shapes, so each round is given apart. The loader's threads work beside the step.

With --idle-gpu, the steps run on a GPU that takes no time, which leaves the host's share of them.
"""

import argparse
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks import idle_gpu
from benchmarks.detection import CONFIG
from benchmarks.race import duration
from blobgraph.backends.cpu import table
from blobgraph.backends.cuda.context import Context
from blobgraph.detection import Trainer, load_config
from blobgraph.detection.data.minibatch import Minibatches
from blobgraph.experiments import Position
from blobgraph.runtime import executor

WARM_UP_STEPS = 2
PLANNING, REST = "planning", "the rest"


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


def _resident_megabytes() -> float:
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def _run_round(trainer: Trainer, position: Position, steps: int, clock: Clock) -> Position:
    clock.seconds.clear()
    idle_gpu.calls.clear()
    start, replayed = time.perf_counter(), 0
    for _ in range(steps):
        launches = idle_gpu.calls["kernel launches"]
        with clock.charging(REST):
            trainer.compute(position)
        replayed += launches == idle_gpu.calls["kernel launches"]
        position = position.after_step(trainer.config.train.ims_per_batch)
    parts = {part: total / steps for part, total in clock.seconds.most_common() if part}
    busy, elapsed = sum(parts.values()), (time.perf_counter() - start) / steps
    print(
        f"to step {position.step}: {duration(elapsed)} a step, and {duration(busy)} of CPU time; "
        f"{_resident_megabytes():.0f} MiB resident"
    )
    for part, each in parts.items():
        print(f"  {part:24}{each * 1e3:9.2f} ms{each / busy:8.1%}")
    if counts := [f"{n / steps:.1f} {kind}" for kind, n in sorted(idle_gpu.calls.items()) if n]:
        print(f"  {replayed} of {steps} steps reuse their graphs. A step has {', '.join(counts)}.")
    return position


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
    parser.add_argument("--idle-gpu", action="store_true")
    parser.add_argument("overrides", nargs="*", metavar="KEY VALUE")
    options = parser.parse_args()
    config = load_config(options.config, ["TRAIN.DATASETS", options.data, *options.overrides])
    if options.idle_gpu:
        if config.model.mask_on or config.model.keypoints_on:
            parser.error("An idle GPU draws no RoIs for masks or keypoints. Switch those off.")
        idle_gpu.install()

    trainer, position, clock, loading = Trainer(config), Position(), Clock(), _watch_loader()
    clock.watch(table, "run_table", lambda *_: "CPU kernels")
    clock.watch(Context, "upload", lambda *_: "staging")
    clock.watch(executor.CompiledNet, "segment_at", lambda *_: PLANNING)
    clock.watch(executor, "run_eagerly", lambda op, *_: op.definition.name or op.definition.type)
    trainer.begin(position, None)
    for steps in [WARM_UP_STEPS] + [options.steps] * options.rounds:
        position = _run_round(trainer, position, steps, clock)
    trainer.close()
    print(f"A minibatch takes the loader's threads {duration(sum(loading) / len(loading))}.")


if __name__ == "__main__":
    main()
