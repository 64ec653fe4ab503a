"""The environment variables that blobgraph reads."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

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
    """Whether 3x3 and 5x5 convolutions may use Winograd's algorithm."""
    return _choice("BLOBGRAPH_WINOGRAD", "1", "0") == "1"


def stop_at_nan() -> bool:
    """Whether runs stop at the first NaN or infinity, until `StopAtNaN` says otherwise."""
    return _choice("BLOBGRAPH_STOP_AT_NAN", "0", "1") == "1"


SWITCHES = {
    "kernels": "BLOBGRAPH_CUDA_KERNELS",
    "cublas": "BLOBGRAPH_CUBLAS",
    "cudnn": "BLOBGRAPH_CUDNN",
    "tf32": "BLOBGRAPH_TF32",
    "graphs": "BLOBGRAPH_CUDA_GRAPHS",
    "tuning": "BLOBGRAPH_CUDA_TUNING",
}


def uses(route: str) -> bool:
    """Whether one of the GPU's `SWITCHES` is on. All but TF32 are by default."""
    choices = ("0", "1") if route == "tf32" else ("1", "0")
    return _choice(SWITCHES[route], *choices) == "1"


def vectors() -> str:
    """Which instruction set's vector width and tiles CPU kernels use. Any runs on any host."""
    sets = "sse", "avx2", "avx2_vnni", "avx512", "avx512_vnni", "neon"
    return _choice("BLOBGRAPH_VECTORS", "auto", *sets)


class Job(NamedTuple):
    """How many processes were started together, and this one's place among its machine's."""

    size: int = 1
    local_rank: int = 0
    local_size: int = 1


def _first_number(*variables: str, default: int) -> int:
    values = (os.environ.get(variable, "") for variable in variables)
    return next((int(value) for value in values if value.isdecimal()), default)


def job() -> Job:
    """What Open MPI's or MPICH's mpiexec, or srun, says. With BLOBGRAPH_MPI=0 it is not heard."""
    if _choice("BLOBGRAPH_MPI", "1", "0") == "0":
        return Job()
    return Job(
        _first_number("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS", default=1),
        _first_number("OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID", default=0),
        _first_number("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", default=1),
    )


def cores() -> set[int]:
    """Those that this process may run on."""
    affinity = getattr(os, "sched_getaffinity", None)
    return set(affinity(0) if affinity else range(os.cpu_count() or 1))


def _quotas(root: Path) -> Iterator[float]:
    """In cores, those of this process's control groups and their parents, in either version."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if controllers and "cpu" not in controllers.split(","):
                continue
            mount, group = root / "sys/fs/cgroup" / ("cpu" if controllers else ""), Path(name[1:])
            files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            for folder in group, *group.parents:
                with suppress(OSError, ValueError):  # there is no limit, or it is "max"
                    words = " ".join((mount / folder / file).read_text() for file in files).split()
                    yield int(words[0]) / int(words[1])


def usable_cores(root: Path = Path("/")) -> int:
    """How many cores this process can keep busy. A container's quota may be less than it sees."""
    return min([len(cores()), *(math.ceil(quota) for quota in _quotas(root) if quota > 0)])


def thread_count() -> int:
    """How many threads CPU kernels use: by default, this process's share of its cores."""
    text = os.environ.get("BLOBGRAPH_NUM_THREADS", "").strip()
    if not text:
        return min(max(usable_cores() // max(job().local_size, 1), 1), MAX_THREADS)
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
