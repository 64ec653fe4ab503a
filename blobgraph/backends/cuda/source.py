"""CUDA C files, the kernels in them, and the grids that those run on."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from blobgraph.backends.cuda.signature import Signature, read_signatures
from blobgraph.sizes import sizing, smallest

WARP = 32
MAX_THREADS = 256
_MAX_STRIDING_BLOCKS = 1 << 15

MAX_ELEMENTS = (1 << 31) - 2 * _MAX_STRIDING_BLOCKS * MAX_THREADS
"""Kernels count in 32 bits, and an index may overshoot its tensor by a whole grid."""

_FOLDER = Path(__file__).parent

# A kernel's name, and what follows its first statement. It can refuse only through its `run`.
_KERNEL_BODY = re.compile(
    r"^KERNEL (\w+)[^;]*;(?=(.*?)(?:^\}|^KERNEL|\Z))", re.MULTILINE | re.DOTALL
)
_USE_OF_RUN = re.compile(r"^(?:(?!//).)*(?<!\.)\brun\b", re.MULTILINE)

SOURCES: list["Source"] = []
"""All that have been declared, so that they can be compiled ahead of their use."""


def read_files(beside: str, *names: str) -> str:
    """Each file lies in the folder of the module `beside`, in the one above it, or in this one."""
    folders, parts = (*Path(beside).parents[:2], _FOLDER), list[str]()
    for name in names:
        path = next((f for f in folders if (f / name).exists()), folders[0]) / name
        parts += f'#line 1 "{name}"', path.read_text(encoding="utf-8")
    return "\n".join(parts)


_PRELUDE = read_files(__file__, "prelude.cuh")


class Code:
    """CUDA C, with some macros defined. `label` stands for its kernels' names in explanations."""

    def __init__(
        self, name: str, text: str, macros: Mapping[str, int | str], label: str = ""
    ) -> None:
        self.name, self.label = name, label
        meanings = {macro: str(meaning) for macro, meaning in macros.items()}
        # One text, since CuPy's cache would not notice a change to an included file.
        definitions = (f"#define {macro} {meaning}" for macro, meaning in meanings.items())
        self.text = "\n".join([*definitions, _PRELUDE, text])
        self.signatures = read_signatures(self.text, meanings)
        bodies = _KERNEL_BODY.findall(self.text)
        self.refusing = {name for name, body in bodies if _USE_OF_RUN.search(body)}

    def __getitem__(self, name: str) -> "Kernel":
        return Kernel(self, self.signatures[name])


class Source(Code):
    """Hand-written files, joined into one text."""

    def __init__(self, beside: str, *names: str, **macros: int | str) -> None:
        name = " ".join([names[-1], *(f"{macro}={meaning}" for macro, meaning in macros.items())])
        super().__init__(name, read_files(beside, *names), macros)
        SOURCES.append(self)


class Kernel(NamedTuple):
    source: Code
    signature: Signature

    @property
    def can_refuse(self) -> bool:
        return self.signature.kernel in self.source.refusing


def ceil_div(count: int, divisor: int) -> int:
    return -(-count // divisor)


def power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


@sizing
def divisor(value: int) -> tuple[int, int, int]:
    """The fields of a `Divisor`, which divides by multiplying.

    After Granlund and Montgomery, "Division by invariant integers using multiplication".
    """
    shift = (value - 1).bit_length()
    return value, (((1 << shift) - value) << 32) // value + 1, shift


class Grid(NamedTuple):
    """Grids have one dimension, as the other two are limited to 65,535 blocks."""

    blocks: int
    threads: int = MAX_THREADS

    @classmethod
    def over(cls, count: int, per_thread: int = 1) -> "Grid":
        """For a kernel that strides over its elements with FOR_EACH."""
        return cls(smallest(ceil_div(count, per_thread * MAX_THREADS), _MAX_STRIDING_BLOCKS))

    def check(self) -> None:
        fits = 0 < self.threads <= MAX_THREADS and self.threads % WARP == 0
        if not (0 < self.blocks < 1 << 31 and fits):
            raise ValueError(f"No kernel can run on {self}.")
