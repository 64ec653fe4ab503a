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


def host_has(features: str) -> bool:
    """Whether the processor has all of these, by LLVM's names."""
    return {f"+{name}" for name in features.split()} <= {*CPU_FEATURES.split(",")}


def _vectors() -> str:
    if (chosen := settings.vectors()) != "auto":
        return chosen
    if platform.machine().lower() in ("arm64", "aarch64"):
        return "neon"
    if host_has("avx512f"):
        return "avx512_vnni" if host_has("avx512vnni") else "avx512"
    return "avx2_vnni" if host_has("avxvnni") else "avx2" if host_has("fma") else "sse"


def _second_level_cache() -> int:
    """Its size in floats. Only Linux tells; elsewhere this guesses half a mebibyte."""
    sizes = Path("/sys/devices/system/cpu/cpu0/cache").glob("index2/size")
    return next((int(size.read_text().strip("K\n")) * 256 for size in sizes), 128 * 1024)


CACHE_FLOATS = min(max(_second_level_cache(), 64 * 1024), 512 * 1024)
"""What a core's own cache holds. Larger ones are shared among cores."""
CPU_NAME = str(llvm.get_host_cpu_name())
CPU_FEATURES = _host_features()
IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
VECTORS = _vectors()
INSTRUCTION_SET = VECTORS.removesuffix("_vnni")
HAS_VNNI = VECTORS != INSTRUCTION_SET
"""Whether one instruction adds up products of bytes without saturating."""
WIDTH, TILE_ROWS, TILE_VECTORS = _GEOMETRIES[INSTRUCTION_SET]
