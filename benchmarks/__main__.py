"""Time blobgraph beside its peers, and print the tables of docs/performance.md."""

import argparse
import os
import sys
import tempfile
from importlib import metadata
from pathlib import Path

from benchmarks import machine
from benchmarks.race import Contender, duration, engines_for, race
from benchmarks.works import WORKS, save
from blobgraph import settings
from blobgraph.backends.cpu.device import HOST


def _table(heading: str, rows: list[list[object]]) -> None:
    if rows:
        columns = heading.split("|")
        lines = [columns, ["---"] * len(columns), *rows]
        print("", *("| " + " | ".join(map(str, line)) + " |" for line in lines), sep="\n")


def _against_fastest(ours: Contender, peers: list[Contender]) -> list[str]:
    if not peers:
        return ["none", ""]
    return [
        f"{duration(peers[0].seconds)}, {peers[0].name}",
        f"**{peers[0].seconds / ours.seconds:.2f}**",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("works", nargs="*", metavar="WORK", help=f"of {', '.join(WORKS)}, start-up")
    parser.add_argument(
        "--threads", type=int, nargs="+", default=sorted({1, settings.thread_count()})
    )
    parser.add_argument("--turns", type=int, default=9, help="for each contender (default: 9)")
    parser.add_argument(
        "--caffe2", default=os.environ.get("CAFFE2_PYTHON"), help="a Python with real Caffe2"
    )
    options = parser.parse_args()
    chosen = options.works or [*WORKS, "start-up"]
    if unknown := set(chosen) - {*WORKS, "start-up"}:
        parser.error(f"there is no work {', '.join(sorted(unknown))}")

    os.environ["BLOBGRAPH_DEVICE"] = "cpu"
    peak, speeds, memory, start_up = machine.peak_flops_per_core(), [], [], []
    packages = ("numba", "torch", "onnxruntime")
    versions = [f"{p} {d.version}" for p in packages for d in metadata.distributions(name=p)]
    print(f"{HOST.describe()}; {peak / 1e9:.0f} GFLOP/s for each at best; {', '.join(versions)}")
    for name in chosen:
        with tempfile.TemporaryDirectory() as scratch:
            work, folder = WORKS.get(name, WORKS["resnet50"]), Path(scratch)
            description = save(work, folder)
            if name == "start-up":
                times = machine.start_up_times(folder).items()
                start_up = [[program, *map(duration, seconds)] for program, seconds in times]
                continue
            flops = machine.flops_of(description, folder)
            for threads in options.threads:
                engines = engines_for(description, options.caffe2)
                ours, *peers = race(engines, folder, threads, options.turns)
                details = ", ".join(f"{c.name} {duration(c.seconds)}" for c in (ours, *peers))
                print(f"{name} on {threads}: {details}", file=sys.stderr)
                share = f"{flops / ours.seconds / (threads * peak):.0%}"
                row = [work.title, threads, duration(ours.seconds), share]
                speeds.append([*row, *_against_fastest(ours, peers)])
            pytorch = [peer.megabytes for peer in peers if peer.engine == "pytorch"]
            if pytorch and name.startswith("resnet50"):
                memory.append([work.title, f"{ours.megabytes:.0f} MiB", f"{min(pytorch):.0f} MiB"])
    _table("Work|Threads|blobgraph|Of peak|Fastest peer|Ratio", speeds)
    _table("Peak memory|blobgraph|PyTorch", memory)
    _table("Start to exit|Empty cache|Full cache", start_up)


main()
