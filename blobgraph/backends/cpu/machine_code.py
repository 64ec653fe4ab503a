"""From LLVM IR to object code for this processor, on all cores."""

import ctypes
import threading
from queue import SimpleQueue
from typing import Any

import llvmlite.binding as llvm
from llvmlite.binding import ffi

from blobgraph.backends.cpu import target
from blobgraph.interrupts import uninterrupted

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()


def target_machine(cpu: str = target.CPU_NAME) -> Any:
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=cpu,
        features=target.CPU_FEATURES,
        opt=3,
        reloc="static" if target.IS_X86 else "default",
        codemodel="jitdefault",
        jit=True,
    )


def _unlocked(name: str) -> Any:
    """One of llvmlite's C functions, without the lock that it takes around every call.

    LLVM needs none for threads that each have their own context, target machine and passes.
    """
    return getattr(ffi.lib, name)._cfn


def compile_ir(text: str) -> bytes:
    machine = target_machine()
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        _optimize(module)
        with ffi.OutputString() as error:
            emit = _unlocked("LLVMPY_TargetMachineEmitToMemory")
            if not (buffer := emit(machine, module, True, error)):
                raise RuntimeError(str(error))
    code = ctypes.string_at(
        ffi.lib.LLVMPY_GetBufferStart(buffer), ffi.lib.LLVMPY_GetBufferSize(buffer)
    )
    ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)
    return code


def _optimize(module: Any) -> None:
    """Inline, unroll and tidy up. Kernels come vectorized, so -O2 would only take longer."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_instruction_combine_pass()
    passes.add_loop_rotate_pass()
    passes.add_jump_threading_pass()
    passes.add_loop_unroll_pass()
    passes.add_simplify_cfg_pass()
    passes.add_instruction_combine_pass()
    # Tuned for this core, LLVM would also unroll short loops of unknown length, which costs time.
    machine = target_machine(cpu="")
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(1))
    _unlocked("LLVMPY_RunNewModulePassManager")(passes, module, builder)


class Compilers:
    """Threads that compile what is submitted. Leaving the context drops what has not begun.

    Python's own executor would refuse a thread that runs a net after the main one has ended.
    """

    def __init__(self, most: int) -> None:
        self._most, self._is_closed = most, False
        self._threads: list[threading.Thread] = []
        self._waiting: SimpleQueue[tuple[str, str]] = SimpleQueue()
        self._finished: SimpleQueue[tuple[str, bytes] | Exception] = SimpleQueue()

    def submit(self, name: str, text: str) -> None:
        self._waiting.put((name, text))
        if len(self._threads) < self._most:
            thread = threading.Thread(target=self._serve, name="blobgraph-compiler", daemon=True)
            with uninterrupted():
                thread.start()
                self._threads.append(thread)

    def has_finished_one(self) -> bool:
        return not self._finished.empty()

    def next_finished(self) -> tuple[str, bytes]:
        if isinstance(result := self._finished.get(), Exception):
            raise result
        return result

    def _serve(self) -> None:
        while (job := self._waiting.get()) and not self._is_closed:
            try:
                self._finished.put((job[0], compile_ir(job[1])))
            except Exception as error:
                self._finished.put(error)

    def __enter__(self) -> "Compilers":
        return self

    def __exit__(self, *_: object) -> None:
        with uninterrupted():  # LLVM cannot be left half-way
            self._is_closed = True
            for _thread in self._threads:
                self._waiting.put(("", ""))
            for thread in self._threads:
                thread.join()
