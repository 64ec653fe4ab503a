"""Autotuning: timing several ways to compute the same thing on the GPU at hand."""

import contextlib
import fcntl
import hashlib
import json
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from blobgraph import settings
from blobgraph.backends.cuda.device import Gpu
from blobgraph.backends.cuda.launcher import Launcher, Replay
from blobgraph.backends.cuda.libraries import Unsuited
from blobgraph.backends.cuda.source import Grid, Source
from blobgraph.backends.interface import Buffer, Launch, Memory, Storage, allocate, storages_of
from blobgraph.errors import Error
from blobgraph.files import atomic_write
from blobgraph.graph.spec import FLOAT32, Array, DType, Spec

Candidate = Callable[[Sequence[Buffer]], Sequence[Launch]]
"""Gives the launches that compute the last buffer from the others, or raises `Error`."""

TOLERANCES = {False: 1e-4, True: 1e-2}
"""The allowed error relative to the largest result, in float32 and in a lower precision."""

_SCRAMBLE = Source(__file__, "autotune.cu")["scramble"]
_COMPARED = 1 << 18  # elements at each end of the result
_CHOICES = 1 << 12  # different numbers in an operand
_BYTE = np.dtype(np.uint8)
_SAMPLES = 3
_HOPELESS = 1.5  # a candidate this many times slower than the best is timed only once

_MOST_ATTEMPTS = 3
_RULES = 3  # part of the cache key: raise it when the trials change

_rankings: dict[str, list[str]] = {}
_attempts: Counter[str] = Counter()


class _Trial(NamedTuple):
    """Operands on which a candidate must agree with the trusted one."""

    name: str
    level: float = 0
    spread: float = 1
    has_nan: bool = False
    least_tolerance: float = 0


_TRIALS = (
    # On these a long sum drifts the most. They are small, so that it stays within float16's range.
    _Trial("equal numbers", 0.0125, 0, least_tolerance=1e-3),
    _Trial("an image with one NaN", has_nan=True),  # which must stay within its windows
    _Trial("random numbers"),
)


class Choice(NamedTuple):
    """A problem to autotune. Candidates that fail, or disagree with the first, are dropped."""

    candidates: Mapping[str, Candidate]
    sizes: Sequence[int]
    """The number of elements in each buffer."""
    image: int
    """The index of the buffer that holds the image, where one trial puts a NaN."""
    repeats: int
    """How often a timed graph repeats the work, so that the cost of launching it is small."""
    dtype: DType = FLOAT32
    tolerance: float = TOLERANCES[False]


def ranking(gpu: Gpu, kind: object, choice: Choice) -> list[str]:
    """The candidates that work, the fastest first.

    Each `kind` of problem is autotuned once. The ranking is kept on disk, so that later processes
    start at once and round in the same way. After a passing failure, such as a lack of memory, it
    is done again, up to `_MOST_ATTEMPTS` times.
    """
    title = repr((_RULES, gpu.describe(), kind, list(choice.candidates)))
    with gpu.stream:  # other threads' work would spoil the times
        if title in _rankings:
            return _rankings[title]
        path = _folder() / f"{hashlib.sha256(title.encode()).hexdigest()[:32]}.json"
        if not (names := _load(path, choice)):
            try:
                names, is_spoiled = _tune(gpu, choice, title, path)
            finally:
                gpu.release_memory()
            _attempts[title] += 1
            if is_spoiled and _attempts[title] < _MOST_ATTEMPTS:
                return names
        return _rankings.setdefault(title, names)


def _folder() -> Path:
    return settings.cache_folder() / "cuda"


def _load(path: Path, choice: Choice) -> list[str]:
    try:
        return [name for name in json.loads(path.read_bytes())["ms"] if name in choice.candidates]
    except (OSError, ValueError, KeyError, TypeError):
        return []


def _tune(gpu: Gpu, choice: Choice, title: str, path: Path) -> tuple[list[str], bool]:
    """The ranking, and whether a candidate failed for a reason that may be temporary."""
    times: dict[str, float] = {}
    failures: dict[str, str] = {}
    bench, is_spoiled = _Bench(gpu, choice), False
    for name, candidate in choice.candidates.items():
        try:
            times[name] = bench.time(candidate, _HOPELESS * min(times.values(), default=math.inf))
        except Unsuited as error:
            failures[name] = str(error)
        except RuntimeError:
            is_spoiled = True
        gpu.release_memory()  # the libraries allocate outside CuPy's memory pool
    times = dict(sorted(times.items(), key=lambda item: item[1]))
    if times and not is_spoiled:
        with contextlib.suppress(OSError):
            _publish(path, choice, {"problem": title, "ms": times, "out": failures})
    return _load(path, choice) or list(times), is_spoiled


def _publish(path: Path, choice: Choice, outcome: Mapping[str, object]) -> None:
    """Save the ranking, unless another rank has. The first one saved holds for all of them."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_name("lock").open("ab") as lock:
        with contextlib.suppress(OSError):  # not every disk has locks
            fcntl.flock(lock, fcntl.LOCK_EX)
        if not _load(path, choice):
            with atomic_write(path) as file:
                file.write(json.dumps(outcome).encode())


class _Bench:
    """Operands on the GPU, and the results that are expected of them."""

    def __init__(self, gpu: Gpu, choice: Choice) -> None:
        self._gpu, self._repeats = gpu, choice.repeats
        self._sizes, self._image = choice.sizes, choice.image
        self._dtype, self._tolerance = choice.dtype, choice.tolerance
        *self._buffers, self._choices = (
            Buffer(Storage(gpu, size * choice.dtype.itemsize), choice.dtype)
            for size in (*choice.sizes, _CHOICES)
        )
        self._choices_memory = allocate(gpu, self._choices.storage.nbytes, "timing a layer")
        self._memories: dict[Storage, Memory] = {}
        self._expected: dict[_Trial, Array] = {}

    def time(self, candidate: Candidate, limit: float) -> float:
        """Check a candidate, and return its milliseconds. One above `limit` is timed only once."""
        gpu, launches = self._gpu, list(candidate(self._buffers))
        for trial in _TRIALS:
            self._fill(trial)
            self._bind(launches).run(1)
            self._check_result(trial)
        replay = self._bind(launches * self._repeats)
        if settings.uses("graphs"):
            try:
                replay.capture()
            except Unsuited as error:  # the same calls have just worked
                raise Error(str(error)) from error
            replay.run(1)  # a graph's first launch also uploads it
        best, start, end = math.inf, gpu.cupy.cuda.Event(), gpu.cupy.cuda.Event()
        for _ in range(_SAMPLES):
            start.record(gpu.stream.native)
            replay.run(1)
            end.record(gpu.stream.native)
            end.synchronize()
            best = min(best, gpu.cupy.cuda.get_elapsed_time(start, end) / self._repeats)
            if best > limit:
                break
        return best

    def _bind(self, launches: Sequence[Launch]) -> Replay:
        memories = self._memories | {self._choices.storage: self._choices_memory}
        shared = {buffer.storage for buffer in self._buffers}
        for storage in (storage for launch in launches for storage in storages_of(launch)):
            if storage not in memories:
                memories[storage] = allocate(self._gpu, storage.nbytes, "timing a layer")
        self._memories = {storage: memories[storage] for storage in shared & memories.keys()}
        return Launcher(self._gpu, launches).bind(memories.__getitem__)

    def _fill(self, trial: _Trial) -> None:
        """Fill all buffers, the result's too, so that no other candidate's result is left there."""
        self._upload(
            self._choices_memory, trial.level + trial.spread * np.linspace(-1, 1, _CHOICES)
        )
        choices = self._choices, _CHOICES, self._dtype.itemsize
        fills = [
            Launch(self._gpu, _SCRAMBLE, Grid.over(size), (buffer, *choices, seed, size))
            for seed, (buffer, size) in enumerate(zip(self._buffers, self._sizes))
        ]
        self._bind(fills).run(1)
        if trial.has_nan:
            self._upload(self._memories[self._buffers[self._image].storage], np.full(1, np.nan))

    def _upload(self, memory: Memory, numbers: Array) -> None:
        """As bytes, since CuPy may lack the dtype."""
        contents = numbers.astype(self._dtype).view(_BYTE)
        self._gpu.upload(memory.view(Spec.of(contents)), contents)

    def _check_result(self, trial: _Trial) -> None:
        result, size = self._buffers[-1], self._sizes[-1]
        count, locate = min(size, _COMPARED), self._memories.__getitem__
        spec = Spec((count * self._dtype.itemsize,), _BYTE)
        ends = [self._gpu.download((result + at).view(locate, spec)) for at in {0, size - count}]
        got = np.concatenate(ends).view(self._dtype).astype(FLOAT32)
        expected = self._expected.get(trial, got)
        counts = ~(np.isnan(expected) & trial.has_nan)
        error, scale = (np.abs(x).max(initial=0, where=counts) for x in (got - expected, expected))
        if not error <= max(self._tolerance, trial.least_tolerance) * scale:
            raise Unsuited(f"It is off by {error:.1e} in results of {scale:.1e}, on {trial.name}.")
        self._expected[trial] = expected
