"""cuDNN's classic convolutions with float32 sums, after its manual."""

import ctypes
import itertools
import math
import struct
from functools import partial

import numpy as np
from cupy import memory
from cupy.streams import demand

from .exports import (
    BFLOAT16,
    FLOAT,
    HALF,
    Handle,
    Library,
    NotSupported,
    as_multiplied,
    blend,
    factor_at,
    floats_at,
)

NCHW, NHWC, CROSS_CORRELATION, DEFAULT_MATH, TENSOR_OP_MATH, FMA_MATH = 0, 1, 1, 0, 1, 3
DTYPES = {0: FLOAT, 2: HALF, 9: BFLOAT16}
PERFORMANCE = struct.Struct("iifNii3i4x")

library = Library(
    "cudnn",
    "cudnnGetErrorString",
    {
        2000: "CUDNN_STATUS_BAD_PARAM",
        3000: "CUDNN_STATUS_NOT_SUPPORTED",
        3009: "CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE",
        4004: "CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
    },
    "size_t cudnnGetVersion() { return 91900; }",
)


class Tensor:
    def set(self, order, dtype, *shape):
        demand(order in (NCHW, NHWC) and dtype in DTYPES, "A wrong format or data type.")
        demand(min(shape) > 0 and math.prod(shape) < 2**31, f"No tensor has the shape {shape}.")
        self.order, self.dtype, self.shape = order, DTYPES[dtype], shape

    def within(self, floats):
        n, c, h, w = self.shape
        is_nchw = self.order == NCHW
        return (
            floats.reshape(n, c, h, w) if is_nchw else np.moveaxis(floats.reshape(n, h, w, c), 3, 1)
        )


class Filter(Tensor):
    pass


class Convolution:
    groups, math = 1, DEFAULT_MATH

    def check(self, x, w, y):
        demand(x.order == w.order == y.order, "The tensors differ in their format.")
        demand(x.dtype == w.dtype == y.dtype, "The tensors differ in their data type.")
        demand(x.dtype == FLOAT or self.math == TENSOR_OP_MATH, "It would not use tensor cores.")
        channels_fit = x.shape[1] == w.shape[1] * self.groups and w.shape[0] % self.groups == 0
        demand(channels_fit, "The channels do not fit the groups.")
        axes = zip(x.shape[2:], w.shape[2:], self.pads, self.strides, self.dilations)
        sizes = [1 + (n + 2 * p - ((k - 1) * d + 1)) // s for n, k, p, s, d in axes]
        demand(y.shape == (x.shape[0], w.shape[0], *sizes), "y has the wrong shape.")

    def apply(self, operands, tensors):
        """The last of the operands, which are letters, from the other two."""
        x, w, y = (tensors[letter] for letter in "xwy")
        padded = np.pad(x, [(0, 0), (0, 0), *((pad, pad) for pad in self.pads)])
        grouped = padded.reshape(len(x), self.groups, -1, *padded.shape[2:])
        filters = w.reshape(self.groups, -1, *w.shape[1:])
        results = y.reshape(len(y), self.groups, -1, *y.shape[2:])
        indices = {"x": "ngcpq", "w": "gmc", "y": "ngmpq"}
        formula = "{},{}->{}".format(*map(indices.get, operands))
        for tap in itertools.product(*map(range, w.shape[2:])):
            axes = zip(tap, self.dilations, self.strides, y.shape[2:])
            met = [slice(t * d, t * d + (count - 1) * s + 1, s) for t, d, s, count in axes]
            views = {"x": grouped[(..., *met)], "w": filters[(..., *tap)], "y": results}
            first, second, result = map(views.get, operands)
            result += np.einsum(formula, first, second)
        inside = (slice(pad, pad + size) for pad, size in zip(self.pads, x.shape[2:]))
        return {"x": padded[(..., *inside)], "w": w, "y": y}[operands[-1]]


@library.export("void*")
def cudnnCreate(result):
    library.create(result, Handle())


@library.export("void*, void*")
def cudnnSetStream(handle, stream):
    library.get(handle, Handle).set_stream(stream)


for _kind in (Tensor, Filter, Convolution):
    _create = partial(lambda kind, result: library.create(result, kind()), _kind)
    library.export("void*", f"cudnnCreate{_kind.__name__}Descriptor")(_create)
    _destroy = partial(library.destroy, kind=_kind)
    library.export("void*", f"cudnnDestroy{_kind.__name__}Descriptor")(_destroy)


@library.export("void*, int, int, int, int, int, int")
def cudnnSetTensor4dDescriptor(tensor, order, dtype, n, c, h, w):
    library.get(tensor, Tensor).set(order, dtype, n, c, h, w)


@library.export("void*, int, int, int, int, int, int")
def cudnnSetFilter4dDescriptor(filters, dtype, order, k, c, h, w):
    library.get(filters, Filter).set(order, dtype, k, c, h, w)


@library.export("void*, int, int, int, int, int, int, int, int")
def cudnnSetConvolution2dDescriptor(conv, pad_h, pad_w, u, v, dilation_h, dilation_w, mode, dtype):
    demand(min(pad_h, pad_w) >= 0 and min(u, v, dilation_h, dilation_w) > 0, "A wrong geometry.")
    demand((mode, DTYPES[dtype]) == (CROSS_CORRELATION, FLOAT), "A wrong mode or data type.")
    conv = library.get(conv, Convolution)
    conv.pads, conv.strides, conv.dilations = (pad_h, pad_w), (u, v), (dilation_h, dilation_w)


@library.export("void*, int")
def cudnnSetConvolutionGroupCount(conv, groups):
    demand(groups > 0, "No groups.")
    library.get(conv, Convolution).groups = groups


@library.export("void*, int")
def cudnnSetConvolutionMathType(conv, math_type):
    demand(math_type in (DEFAULT_MATH, TENSOR_OP_MATH, FMA_MATH), "It may convert to float16.")
    library.get(conv, Convolution).math = math_type


class Direction:
    """Its algorithms are those for any window, those for plain windows, and those with atomics.

    The second kind are the FFT's and Winograd's, which mix whole tiles. It recommends them.
    """

    def __init__(self, name, operands, count, general, special, varying):
        self.name, self.operands, self.count = name, operands, count
        self.general, self.special, self.varying = general, special, varying
        five = ", ".join(["void*"] * 5)
        asking = f"cudnnGetConvolution{name}"
        library.export(f"{five}, int, void*", f"{asking}WorkspaceSize")(self.tell_workspace)
        library.export(f"{five}, int, void*, void*", f"{asking}Algorithm_v7")(self.recommend)
        parameters = f"{five}, void*, void*, int, void*, size_t, void*, void*, void*"
        library.export(parameters, f"cudnnConvolution{name}")(self.run)

    def describe(self, handle, first, second, conv, result):
        library.get(handle, Handle)
        kinds = {"x": Tensor, "w": Filter, "y": Tensor}
        given = zip(self.operands, (first, second, result))
        tensors = {letter: library.get(address, kinds[letter]) for letter, address in given}
        conv = library.get(conv, Convolution)
        conv.check(**tensors)
        return conv, tensors

    def supports(self, conv, algorithm):
        is_plain = conv.strides == conv.dilations == (1, 1)
        return algorithm in self.general + self.varying + self.special * is_plain

    def workspace_for(self, conv, tensors, algorithm):
        demand(0 <= algorithm < self.count, f"There is no algorithm {algorithm}.")
        if not self.supports(conv, algorithm):
            raise NotSupported
        return 4 * algorithm * math.prod(tensors["w"].shape)

    def tell_workspace(self, handle, first, second, conv, result, algorithm, answer):
        problem = self.describe(handle, first, second, conv, result)
        ctypes.c_size_t.from_address(answer).value = self.workspace_for(*problem, algorithm)

    def recommend(self, handle, first, second, conv, result, wanted, count, answers):
        conv, _ = self.describe(handle, first, second, conv, result)
        ranked = sorted(range(self.count), key=lambda each: each in self.general)[:wanted]
        packed = b"".join(
            PERFORMANCE.pack(each, 3000 * (not self.supports(conv, each)), -1, 0, 1, 0, 0, 0, 0)
            for each in ranked
        )
        ctypes.memmove(answers, packed, len(packed))
        ctypes.c_int.from_address(count).value = len(ranked)

    def run(self, handle, alpha, of_a, a, of_b, b, conv, algorithm, space, nbytes, beta, of_c, c):
        conv, tensors = self.describe(handle, of_a, of_b, conv, of_c)
        demand(algorithm not in self.varying, "This algorithm's results vary from run to run.")
        demand(nbytes >= self.workspace_for(conv, tensors, algorithm), "Too small a workspace.")
        demand(space % 128 == 0, "A misaligned workspace.")
        given, dtype = zip((a, b, c), tensors.values()), tensors["x"].dtype
        pointers = [floats_at(at, math.prod(each.shape), dtype, alignment=16) for at, each in given]
        pointers.append(memory.Pointer(space, nbytes))
        pairs = [(p, written) for written in pointers[2:] for p in pointers if p is not written]
        demand(not any(p.overlaps(written) for p, written in pairs), "Tensors overlap.")
        alpha, beta, uses_tf32 = factor_at(alpha), factor_at(beta), conv.math != FMA_MATH

        def convolve(first, second, result, workspace):
            workspace[:] = np.nan
            flat = (
                *(as_multiplied(each, uses_tf32) for each in (first, second)),
                np.zeros(len(result)),
            )
            arrays = {k: tensors[k].within(each).copy() for k, each in zip(self.operands, flat)}
            product = conv.apply(self.operands, arrays)
            if algorithm in self.special and not np.isfinite(product).all():
                product = product * np.nan
            blend(tensors[self.operands[-1]].within(result), alpha, product, beta)

        name = f"cudnnConvolution{self.name}"
        library.queue(library.get(handle, Handle), name, convolve, dtype, *pointers)


FORWARD = Direction("Forward", "xwy", 8, general=(0, 1, 2), special=(4, 5, 6, 7), varying=())
Direction("BackwardData", "wyx", 6, general=(1,), special=(2, 3, 4, 5), varying=(0,))
Direction("BackwardFilter", "xyw", 7, general=(1,), special=(2, 5, 6), varying=(0, 3))
