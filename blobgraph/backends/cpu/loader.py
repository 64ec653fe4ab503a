"""Loading machine code into the process. What the cache lacks is compiled on all cores."""

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, TypeAlias

import llvmlite.binding as llvm

from blobgraph import settings
from blobgraph.backends.cpu import cache as disk
from blobgraph.backends.cpu.machine_code import Compilers, target_machine
from blobgraph.backends.cpu.progress import PROGRESS
from blobgraph.backends.cpu.translator.module import Module
from blobgraph.interrupts import uninterrupted

_LOCK = threading.RLock()
os.register_at_fork(
    before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_LOCK.release
)
_addresses: dict[str, int] = {}

Units: TypeAlias = dict[str, Callable[[], str]]
"""Functions to compile: each one's symbol, which changes with its code, and what writes its IR."""


class Native:
    """A function that is loaded from the cache, or else compiled, when first needed."""

    _address = 0

    def declare(self, module: Module, units: Units) -> str:
        """Add it, and all that it links to, to the units. Returns its symbol."""
        raise NotImplementedError

    @property
    def natives(self) -> Sequence["Native"]:
        """What must be loaded to launch it."""
        return (self,)

    @property
    def address(self) -> int:
        if not self._address:
            load([self])
        return self._address


def load(natives: Iterable[Native]) -> None:
    """Give each its address. That is quicker for many at once than for one after the other."""
    if not (waiting := dict.fromkeys(native for native in natives if not native._address)):
        return
    with _LOCK:
        module, units = Module(), Units()
        symbols = {native: native.declare(module, units) for native in waiting}
        stored = {symbol: disk.read(symbol) for symbol in units if symbol not in _addresses}
        compiled = _compile({symbol: units[symbol] for symbol in stored if not stored[symbol]})
        with uninterrupted():
            _link({symbol: code or compiled[symbol] for symbol, code in stored.items()})
        for native, symbol in symbols.items():
            native._address = _addresses[symbol]


def _compile(units: Units) -> dict[str, bytes]:
    """This thread writes the IR, while others, which do not hold the GIL, compile it."""
    codes, unwritten = dict[str, bytes](), list(reversed(units))
    PROGRESS.expect(len(units))
    with Compilers(settings.thread_count()) as compilers:
        while len(codes) < len(units):
            if unwritten and not compilers.has_finished_one():
                symbol = unwritten.pop()
                compilers.submit(symbol, units[symbol]())
            else:
                symbol, code = compilers.next_finished()
                disk.write(symbol, code)
                codes[symbol] = code
                PROGRESS.advance()
    return codes


def _link(codes: dict[str, bytes]) -> None:
    engine = _engine()
    for code in codes.values():
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _addresses.update({symbol: int(engine.get_function_address(symbol)) for symbol in codes})


@cache
def _engine() -> Any:
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
    engine.close = lambda: None  # worker threads may still be in its code when Python exits
    return engine
