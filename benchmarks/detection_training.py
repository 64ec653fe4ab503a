"""Time a detector's training steps, with the share of compiling, and watch the memory."""

import argparse
import os
import time
from pathlib import Path

from benchmarks.detection import CONFIG
from benchmarks.race import duration
from blobgraph.detection import Trainer, load_config
from blobgraph.experiments import Position
from blobgraph.runtime.executor import CompiledNet

WARM_UP_STEPS = 2


def _time_compiling() -> list[float]:
    """From now on, add to the list's one value all time spent compiling and binding segments.

    That is the thread's own time, so waiting for the loader to give up the GIL does not count.
    """
    segment_at, seconds = CompiledNet.segment_at, [0.0]

    def timed(*arguments):
        start = time.thread_time()
        try:
            return segment_at(*arguments)
        finally:
            seconds[0] += time.thread_time() - start

    CompiledNet.segment_at = timed
    return seconds


def _resident_megabytes() -> float:
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.detection_training", description=__doc__
    )
    parser.add_argument("--data", required=True, help="a COCO file")
    parser.add_argument("--config", default=CONFIG, help=f"(default: examples/{CONFIG.name})")
    parser.add_argument("--steps", type=int, default=6, help="in each round (default: 6)")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("overrides", nargs="*", metavar="KEY VALUE")
    options = parser.parse_args()

    config = load_config(options.config, ["TRAIN.DATASETS", options.data, *options.overrides])
    trainer, position, compiling = Trainer(config), Position(), _time_compiling()
    trainer.begin(position, None)
    for number, steps in enumerate([WARM_UP_STEPS] + [options.steps] * options.rounds):
        start, compiling[0] = time.perf_counter(), 0
        for _ in range(steps):
            trainer.compute(position)
            position = position.after_step(config.train.ims_per_batch)
        seconds = time.perf_counter() - start
        if number:
            print(
                f"to step {position.step}: {duration(seconds / steps)} a step, of which compiling "
                f"{duration(compiling[0] / steps)} ({compiling[0] / seconds:.1%}); "
                f"{_resident_megabytes():.0f} MiB resident"
            )
    trainer.close()


if __name__ == "__main__":
    main()
