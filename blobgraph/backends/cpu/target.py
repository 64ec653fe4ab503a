"""The host's processor, and the vector width, register tile and blocks that suit it."""

import platform
from pathlib import Path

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


def _second_level_cache() -> int:
    """Its size in floats. Only Linux tells; elsewhere this guesses half a mebibyte."""
    sizes = Path("/sys/devices/system/cpu/cpu0/cache").glob("index2/size")
    return next((int(size.read_text().strip("K\n")) * 256 for size in sizes), 128 * 1024)


CACHE_FLOATS = min(max(_second_level_cache(), 64 * 1024), 512 * 1024)
"""What a core's own cache holds. Larger ones are shared among cores."""
CPU_NAME = str(llvm.get_host_cpu_name())
CPU_FEATURES = _host_features()
IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
INSTRUCTION_SET = _instruction_set()
WIDTH, TILE_ROWS, TILE_VECTORS = _GEOMETRIES[INSTRUCTION_SET]
