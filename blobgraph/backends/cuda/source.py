"""CUDA C files, the kernels in them, and the grids that those run on."""

import re
from pathlib import Path
from typing import NamedTuple

from blobgraph.backends.cuda.signature import Signature, read_signatures

WARP = 32
MAX_THREADS = 256
_MAX_STRIDING_BLOCKS = 1 << 15

MAX_ELEMENTS = (1 << 31) - 2 * _MAX_STRIDING_BLOCKS * MAX_THREADS
"""Kernels count in 32 bits, and an index may overshoot its tensor by a whole grid."""

_PRELUDE = Path(__file__).with_name("prelude.cuh")

# A kernel's name, and what follows its first statement. It can refuse only through its `run`.
_KERNEL_BODY = re.compile(
    r"^KERNEL (\w+)[^;]*;(?=(.*?)(?:^\}|^KERNEL|\Z))", re.MULTILINE | re.DOTALL
)
_USE_OF_RUN = re.compile(r"^(?:(?!//).)*\brun\b", re.MULTILINE)

SOURCES: list["Source"] = []
"""All that have been declared, so that they can be compiled ahead of their use."""


def _find(module: Path, name: str) -> Path:
    path = module.with_name(name)
    return path if path.exists() else module.parent.with_name(name)


class Source:
    """CUDA C files joined into one text, with some macros defined.

    Each file lies in the folder of the module `beside`, or else in the one above it.
    """

    def __init__(self, beside: str, *names: str, **macros: int | str) -> None:
        meanings = {macro: str(meaning) for macro, meaning in macros.items()}
        self.name = " ".join([names[-1], *map("=".join, meanings.items())])
        # One text, since CuPy's cache would not notice a change to an included file.
        parts = [f"#define {macro} {meaning}" for macro, meaning in meanings.items()]
        for path in (_PRELUDE, *(_find(Path(beside), name) for name in names)):
            parts += f'#line 1 "{path.name}"', path.read_text(encoding="utf-8")
        self.text = "\n".join(parts)
        self.signatures = read_signatures(self.text, meanings)
        bodies = _KERNEL_BODY.findall(self.text)
        self.refusing = {name for name, body in bodies if _USE_OF_RUN.search(body)}
        SOURCES.append(self)

    def __getitem__(self, name: str) -> "Kernel":
        return Kernel(self, self.signatures[name])


class Kernel(NamedTuple):
    source: Source
    signature: Signature

    @property
    def can_refuse(self) -> bool:
        return self.signature.kernel in self.source.refusing


def ceil_div(count: int, divisor: int) -> int:
    return -(-count // divisor)


class Grid(NamedTuple):
    """Grids have one dimension, as the other two are limited to 65,535 blocks."""

    blocks: int
    threads: int = MAX_THREADS

    @classmethod
    def over(cls, count: int, per_thread: int = 1) -> "Grid":
        """For a kernel that strides over its elements with FOR_EACH."""
        return cls(min(ceil_div(count, per_thread * MAX_THREADS), _MAX_STRIDING_BLOCKS))

    def check(self) -> None:
        if not (0 < self.blocks < 1 << 31 and self.threads in range(WARP, MAX_THREADS + 1, WARP)):
            raise ValueError(f"No kernel can run on {self}.")
