"""The environment variables that blobgraph reads."""

import os
from pathlib import Path

from blobgraph.errors import require

MAX_THREADS = 256


def _choice(variable: str, *choices: str) -> str:
    """The variable's value, which is the first of the choices when it is unset."""
    value = os.environ.get(variable, "").strip().lower() or choices[0]
    require(value in choices, f"{variable} is '{value}'; set it to one of {', '.join(choices)}.")
    return value


def device() -> str:
    """Where operators without a device option run: auto, cpu or cuda."""
    return _choice("BLOBGRAPH_DEVICE", "auto", "cpu", "cuda")


def winograd() -> bool:
    """Whether 3x3 convolutions may use Winograd's algorithm."""
    return _choice("BLOBGRAPH_WINOGRAD", "1", "0") == "1"


def vectors() -> str:
    """Which instruction set's vector width and tiles CPU kernels use. Any runs on any host."""
    return _choice("BLOBGRAPH_VECTORS", "auto", "sse", "avx2", "avx512", "neon")


def thread_count() -> int:
    """How many threads CPU kernels use: by default, every core that this process may run on."""
    text = os.environ.get("BLOBGRAPH_NUM_THREADS", "").strip()
    if not text:
        affinity = getattr(os, "sched_getaffinity", None)
        return min(len(affinity(0)) if affinity else os.cpu_count() or 1, MAX_THREADS)
    require(
        text.isdecimal() and 1 <= int(text) <= MAX_THREADS,
        f"BLOBGRAPH_NUM_THREADS is '{text}'; set it to a whole number from 1 to {MAX_THREADS}.",
    )
    return int(text)


def cache_folder() -> Path:
    """Where compiled kernels are kept."""
    if chosen := os.environ.get("BLOBGRAPH_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "blobgraph").expanduser()
