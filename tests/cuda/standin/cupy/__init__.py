"""A stand-in for the little of CuPy that blobgraph uses. It runs CUDA C on the host.

To use it, put the folder above on PYTHONPATH; it needs g++. It refuses what CuPy refuses, and also
what CuPy lets pass with a wrong result. It says nothing about speed.

STANDIN_GPUS      how many GPUs there are; 2 by default, and with 0 there is no driver
STANDIN_COMPILER  the C++ compiler; g++ by default
STANDIN_LAUNCHES  a file to which each kernel's count of launches is written at exit, as JSON;
                  with "-" they are printed
"""

from . import cuda
from .arrays import empty, ndarray, transfers
from .kernels import RawModule, launches

__all__ = ["RawModule", "cuda", "empty", "launches", "ndarray", "transfers"]
