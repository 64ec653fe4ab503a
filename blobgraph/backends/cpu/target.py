"""The host's processor, and the vector width and register tile that suit it."""

import platform

import llvmlite.binding as llvm

from blobgraph import settings

# Floats in a vector; then the rows, and the vectors in a row, of a tile that fills the registers.
_GEOMETRIES = {
    "avx512": (16, 6, 4),  # 24 accumulators in 32 registers
    "avx2": (8, 6, 2),  # 12 in 16
    "neon": (4, 5, 4),  # 20 in 32
    "sse": (4, 4, 2),  # 8 in 16, since without FMA the products need registers too
}


def _host_features() -> str:
    try:
        return str(llvm.get_host_cpu_features().flatten())
    except RuntimeError:  # LLVM cannot tell on some systems
        return ""


def _instruction_set() -> str:
    if (chosen := settings.vectors()) != "auto":
        return chosen
    if platform.machine().lower() in ("arm64", "aarch64"):
        return "neon"
    features = CPU_FEATURES.split(",")
    return "avx512" if "+avx512f" in features else "avx2" if "+fma" in features else "sse"


CPU_NAME = str(llvm.get_host_cpu_name())
CPU_FEATURES = _host_features()
IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
INSTRUCTION_SET = _instruction_set()
WIDTH, TILE_ROWS, TILE_VECTORS = _GEOMETRIES[INSTRUCTION_SET]
