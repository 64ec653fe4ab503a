"""Time blobgraph beside its peers, and print the tables of docs/performance.md."""

import argparse
import itertools
import os
import statistics
import sys
import tempfile
from importlib import metadata
from pathlib import Path

from benchmarks import machine
from benchmarks.race import TOLERANCE, Contender, duration, engines_for, race
from benchmarks.works import GROUPS, WORKS, save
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


def _summaries(ratios: dict[tuple[str, int], float], counts: list[int]) -> list[list[object]]:
    """A row for each group of which every work had a peer."""
    rows = []
    for (group, names), threads in itertools.product(GROUPS.items(), counts):
        if all((name, threads) in ratios for name in names):
            found = {name: ratios[name, threads] for name in names}
            mean, worst = statistics.geometric_mean(found.values()), min(found, key=found.get)
            rows.append([group, threads, f"**{mean:.2f}**", f"{found[worst]:.2f}, {worst}"])
    return rows


def _options() -> argparse.Namespace:
    known = [*GROUPS, *WORKS, "start-up"]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("works", nargs="*", metavar="WORK", help=f"of {', '.join(known)}")
    parser.add_argument(
        "--quick", action="store_true", help="only eager PyTorch; by default one thread, 3 turns"
    )
    parser.add_argument("--threads", type=int, nargs="+", help="default: one, and all")
    parser.add_argument("--turns", type=int, help="for each contender (default: 9)")
    parser.add_argument(
        "--caffe2", default=os.environ.get("CAFFE2_PYTHON"), help="a Python with real Caffe2"
    )
    options = parser.parse_args()
    if unknown := set(options.works) - set(known):
        parser.error(f"there is no work {', '.join(sorted(unknown))}")
    if options.turns is None:
        options.turns = 3 if options.quick else 9
    options.threads = options.threads or sorted(
        {1, 1 if options.quick else settings.thread_count()}
    )
    if min(options.turns, *options.threads) < 1:
        parser.error("--turns and --threads must be positive")
    chosen = [name for work in options.works for name in GROUPS.get(work, [work])]
    options.works = chosen or [*WORKS, "start-up"]
    return options


def main() -> None:
    options, ratios = _options(), {}
    os.environ["BLOBGRAPH_DEVICE"] = "cpu"
    peak, speeds, memory, start_up = machine.peak_flops_per_core(), [], [], []
    packages = ("llvmlite", "torch", "onnxruntime", "openvino")
    versions = [f"{p} {d.version}" for p in packages for d in metadata.distributions(name=p)]
    print(f"{HOST.describe()}; {peak / 1e9:.0f} GFLOP/s for each at best; {', '.join(versions)}")
    for name in options.works:
        with tempfile.TemporaryDirectory() as scratch:
            work, folder = WORKS.get(name, WORKS["resnet50"]), Path(scratch)
            description = save(work, folder)
            if name == "start-up":
                times = machine.start_up_times(folder).items()
                start_up = [[program, *map(duration, seconds)] for program, seconds in times]
                continue
            flops = None if options.quick else machine.flops_of(description, folder)
            tolerance = description.get("tolerance", TOLERANCE)
            for threads in options.threads:
                engines = engines_for(description, options.caffe2, options.quick)
                ours, *peers = race(engines, folder, threads, options.turns, tolerance=tolerance)
                details = ", ".join(f"{c.name} {duration(c.seconds)}" for c in (ours, *peers))
                print(f"{name} on {threads}: {details}", file=sys.stderr)
                share = f"{flops / ours.seconds / (threads * peak):.0%}" if flops else ""
                row = [work.title, threads, duration(ours.seconds), share]
                speeds.append([*row, *_against_fastest(ours, peers)])
                if peers:
                    ratios[name, threads] = peers[0].seconds / ours.seconds
            pytorch = [peer.megabytes for peer in peers if peer.engine == "pytorch"]
            if pytorch and name.startswith("resnet50"):
                memory.append([work.title, f"{ours.megabytes:.0f} MiB", f"{min(pytorch):.0f} MiB"])
    _table("Work|Threads|blobgraph|Of peak|Fastest peer|Ratio", speeds)
    _table("Group|Threads|Geometric mean|Worst", _summaries(ratios, options.threads))
    _table("Peak memory|blobgraph|PyTorch", memory)
    _table("Start to exit|Empty cache|Full cache", start_up)


main()
