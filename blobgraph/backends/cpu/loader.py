"""Loading object code into the process."""

import os
import threading
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from blobgraph.backends.cpu import target

LOCK = threading.RLock()
"""Held while code is compiled or loaded."""
os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release)

ADDRESSES: dict[str, int] = {}
"""Of the symbols that have been loaded."""


def load(code: bytes, symbol: str) -> None:
    engine = _engine()
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    address = int(engine.get_function_address(symbol))
    llvm.add_symbol(symbol, address)
    ADDRESSES[symbol] = address


def target_machine(cpu: str = target.CPU_NAME) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=cpu,
        features=target.CPU_FEATURES,
        opt=3,
        reloc="static" if target.IS_X86 else "default",
        codemodel="jitdefault",
        jit=True,
    )


@cache
def _engine() -> Any:
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
    engine.close = lambda: None  # worker threads may still be in its code when Python exits
    return engine
