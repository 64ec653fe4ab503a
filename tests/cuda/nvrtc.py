"""NVIDIA's compiler, which needs no GPU."""

import ctypes
import re
from functools import cache
from importlib import metadata

import pytest

# What CuPy passes, and then what makes the assembler report on each kernel.
_OPTIONS = ["--std=c++17", "-ftz=true", "--device-as-default-execution-space"]
_OPTIONS += ["--ptxas-options=-v", "--no-cache"]
_REPORT = re.compile(
    r"properties for (\w+)\s.*?(\d+) bytes stack frame, (\d+) bytes spill stores", re.DOTALL
)
_TRIGONOMETRY = re.compile(r"= (sin|cos|tan)f?\(v")  # CUDA's own keep huge angles on the stack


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


def _text(program, name):
    size = ctypes.c_size_t()
    library()[f"nvrtcGet{name}Size"](program, ctypes.byref(size))
    buffer = ctypes.create_string_buffer(size.value)
    library()[f"nvrtcGet{name}"](program, buffer)
    return buffer.raw.replace(b"\0", b"").decode()


def _compile(source, architecture):
    """The compiler's messages and the PTX. Raises RuntimeError with the messages if it fails."""
    nvrtc, program = library(), ctypes.c_void_p()
    options = [option.encode() for option in (f"-arch={architecture}", *_OPTIONS)]
    assert (
        nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), None, 0, None, None) == 0
    )
    failed = nvrtc.nvrtcCompileProgram(
        program, len(options), (ctypes.c_char_p * len(options))(*options)
    )
    log, ptx = _text(program, "ProgramLog"), _text(program, "PTX")
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    if failed:
        raise RuntimeError(log)
    return log, ptx


def compile_cleanly(source, architecture="sm_90"):
    """The PTX of a source that must compile without warnings or spills."""
    log, ptx = _compile(source.text, architecture)
    assert "warning" not in log, log
    sizes = {name: (int(stack), int(spills)) for name, stack, spills in _REPORT.findall(log)}
    assert log.count("Compiling entry function") == len(source.signatures)
    assert sizes.keys() >= source.signatures.keys()
    allowed = 40 if _TRIGONOMETRY.search(source.text) else 0
    assert all(stack <= allowed and not spills for stack, spills in sizes.values()), log
    return ptx


needed = pytest.mark.skipif(not library(), reason="needs the package nvidia-cuda-nvrtc")
