"""NVIDIA's compiler, which needs no GPU."""

import ctypes
import re
from functools import cache
from importlib import metadata

# What CuPy passes, and then what makes the assembler report on each kernel.
_OPTIONS = ["--std=c++17", "-ftz=true", "--device-as-default-execution-space"]
_OPTIONS += ["--ptxas-options=-v", "--no-cache"]
_REPORT = re.compile(
    r"properties for (\w+)\s.*?(\d+) bytes stack frame, (\d+) bytes spill stores", re.DOTALL
)


@cache
def library():
    """None if it is not installed."""
    try:
        files = {file.name: str(file.locate()) for file in metadata.files("nvidia-cuda-nvrtc")}
    except metadata.PackageNotFoundError:
        return None
    for name, path in files.items():
        if name.startswith("libnvrtc-builtins.so"):
            ctypes.CDLL(path)  # NVRTC later asks for it by its bare name
    return next(ctypes.CDLL(path) for name, path in files.items() if name.startswith("libnvrtc.so"))


def compile_log(source, architecture):
    """The compiler's messages. Raises RuntimeError with them if it fails."""
    nvrtc, program, size = library(), ctypes.c_void_p(), ctypes.c_size_t()
    options = [option.encode() for option in (f"-arch={architecture}", *_OPTIONS)]
    assert (
        nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), None, 0, None, None) == 0
    )
    failed = nvrtc.nvrtcCompileProgram(
        program, len(options), (ctypes.c_char_p * len(options))(*options)
    )
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    buffer = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetProgramLog(program, buffer)
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    log = buffer.raw.replace(b"\0", b"").decode()
    if failed:
        raise RuntimeError(log)
    return log


def bytes_outside_registers(log):
    """For each function, its stack frame and its spills."""
    return {name: int(stack) + int(spills) for name, stack, spills in _REPORT.findall(log)}
