"""Our bindings and the stand-in's models, against the real cuBLAS and cuDNN. No GPU is needed."""

import ctypes
import importlib
import re
import subprocess
from importlib import metadata

import pytest

from blobgraph.backends.cuda import cublas, cudnn
from tests.support import run_python

BINDINGS = {"cublas": cublas, "cudnn": cudnn}
C_TYPES = {
    "void*": ctypes.c_void_p,
    "int": ctypes.c_int,
    "long long": ctypes.c_longlong,
    "size_t": ctypes.c_size_t,
}


def installed_files(library):
    packages = (f"nvidia-{library}{end}" for end in ("", "-cu13", "-cu12"))
    found = [each for name in packages for each in metadata.distributions(name=name)]
    if not found:
        pytest.skip(f"needs NVIDIA's wheel of {library}, which is too large for the test extra")
    return [file.locate() for file in found[0].files]


def headers(library):
    names = {"cublas_api.h", "cudnn_cnn.h", "cudnn_graph.h", "cudnn_ops.h"}
    texts = [path.read_text() for path in installed_files(library) if path.name in names]
    return re.sub(r"(?s)/\*.*?\*/", "", "\n".join(texts))


def type_of(parameter):
    if re.search(r"\*|(Handle|Descriptor|Stream)_t", parameter):
        return ctypes.c_void_p
    return next((C_TYPES[n] for n in ("long long", "size_t") if n in parameter), ctypes.c_int)


@pytest.mark.parametrize("library", BINDINGS)
def test_the_models_take_what_the_bindings_pass(standin, library):
    prototypes = importlib.import_module(f"cuda.{library}").library.prototypes
    modelled = {name: [C_TYPES[kind] for kind in kinds] for name, kinds in prototypes.items()}
    assert modelled == BINDINGS[library].PROTOTYPES


@pytest.mark.parametrize("library", BINDINGS)
def test_prototypes_are_those_of_the_headers(library):
    text = headers(library)
    for name, types in BINDINGS[library].PROTOTYPES.items():
        declared = re.search(rf"WINAPI\s+{name}\(([^)]*)\)", text)[1]
        assert list(map(type_of, declared.split(","))) == types, name


@pytest.mark.parametrize("direction", [cudnn.FORWARD, cudnn.BACKWARD_DATA, cudnn.BACKWARD_FILTER])
def test_operands_come_in_the_order_of_the_headers(direction):
    declared = re.search(rf"WINAPI\s+cudnnConvolution{direction.name}\(([^)]*)\)", headers("cudnn"))
    first, second, result = direction.operands
    assert re.findall(r"(x|w|y|conv)Desc,", declared[1]) == [first, second, "conv", result]


@pytest.mark.parametrize(
    ("library", "names"),
    [
        ("cublas", "COMPUTE_32F COMPUTE_32F_FAST_TF32 GEMM_DEFAULT"),
        ("cublas", "MATH_DISALLOW_REDUCED_PRECISION_REDUCTION"),
        ("cudnn", "DATA_FLOAT DATA_HALF DATA_BFLOAT16 CROSS_CORRELATION TENSOR_NCHW TENSOR_NHWC"),
        ("cudnn", "DEFAULT_MATH TENSOR_OP_MATH FMA_MATH"),
    ],
)
def test_constants_are_those_of_the_headers(library, names):
    for name in names.split():
        declared = re.search(rf"\b{library.upper()}_{name}\s+= (-?\d+)", headers(library))[1]
        assert getattr(BINDINGS[library], name) == int(declared), name


@pytest.mark.parametrize(
    ("kind", "direction"),
    [
        ("FWD", cudnn.FORWARD),
        ("BWD_DATA", cudnn.BACKWARD_DATA),
        ("BWD_FILTER", cudnn.BACKWARD_FILTER),
    ],
)
def test_no_algorithm_mixes_whole_tiles(kind, direction):
    found = re.findall(rf"CUDNN_CONVOLUTION_{kind}_ALGO_(\w+)\s+= (\d+)", headers("cudnn"))
    names = {int(number): name for name, number in found}
    assert not [a for a in direction.algorithms if re.search("FFT|WINOGRAD", names[a])]


def test_the_performance_struct_is_that_of_the_header(compiler):
    fields = re.search(r"(?s)struct cudnnConvolutionFwdAlgoPerfStruct (\{.*?\})", headers("cudnn"))[
        1
    ]
    claims = [f"sizeof(S) == {ctypes.sizeof(cudnn.Performance)}"]
    claims += [
        f"offsetof(S, {name}) == {getattr(cudnn.Performance, name).offset}"
        for name, _ in cudnn.Performance._fields_
    ]
    code = f"#include <stddef.h>\nstruct S {re.sub(r'cudnn[A-Za-z]+_t', 'int', fields)};"
    code += f"static_assert({' && '.join(claims)});"
    subprocess.run(
        ["g++", "-std=c++17", "-fsyntax-only", "-xc++", "-"], input=code, text=True, check=True
    )


PROGRAM = """
from ctypes import byref, c_int
from types import SimpleNamespace
from blobgraph.backends.cuda import cublas, cudnn
from blobgraph.backends.cuda.libraries import Library
from blobgraph.proto.dtypes import to_dtype

Library("cublas", cublas.PROTOTYPES, "cublasGetStatusName")
library = Library("cudnn", cudnn.PROTOTYPES, "cudnnGetErrorString")
for is_last, kind in ((False, "float"), (True, "float"), (True, "float16"), (True, "bfloat16")):
    shapes = (2, 6, 17, 19), (8, 3, 3, 5), (2, 8, 8, 7)
    problem = cudnn.Problem(*shapes, (1, 2), (2, 3), (2, 1), 2, is_last, False, to_dtype(kind))
    described = cudnn.Described(SimpleNamespace(library=library), problem)
    sizes, tell = [c_int() for _ in "nchw"], library.native.cudnnGetConvolution2dForwardOutputDim
    x, w = (described._tensors[name] for name in "xw")
    status = tell(described._window, x, w, *map(byref, sizes))
    print(status, *(size.value for size in sizes))
"""


def test_the_real_libraries_load_and_take_our_descriptors():
    for library in BINDINGS:
        installed_files(library)
    assert run_python("-c", PROGRAM).stdout == "0 2 8 8 7\n" * 4
