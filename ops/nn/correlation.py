"""Correlations in which every sample brings its own kernel, as in Siamese trackers."""

import numpy as np

from blobgraph.autograd import via
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Floats
from blobgraph.graph.spec import Array, Result, Shaped, Spec
from blobgraph.ops.common import expect_rank, expect_shape
from blobgraph.ops.nn.convolution import Convolution
from blobgraph.ops.nn.windows import Window


class _Correlating(Operator):
    """Both kinds are one convolution of a single image, with the samples among its groups."""

    def convolution(self, x: Shaped, k: Shaped) -> Convolution:
        raise NotImplementedError

    def window(self, x: Shaped, k: Shaped) -> Window:
        require(self.arguments.get("order", b"NCHW") == b"NCHW", "It takes only NCHW order.")
        expect_rank("x", x, 4, 4)
        expect_rank("k", k, 4, 4)
        require(len({x.shape[0], k.shape[0]}) == 1, "x and k must have the same batch size.")
        image, kernel = x.shape[2:], k.shape[2:]
        positions = tuple(size - span + 1 for size, span in zip(image, kernel))
        require(min(positions + kernel) > 0, "k must be no larger than x, and not empty.")
        return Window(image, kernel, (1, 1), (1, 1), (0, 0), positions)

    def result(self, x: Shaped, k: Shaped) -> Spec:
        raise NotImplementedError

    def operands(self, x: Array, k: Array) -> tuple[Convolution, Array, Array]:
        conv = self.convolution(x, k)
        filters = k.reshape(conv.groups * conv.outputs, conv.inputs, *k.shape[2:])
        return conv, _as_one_image(x), np.moveaxis(filters, 1, -1)


def _as_one_image(batch: Array) -> Array:
    planes = batch.reshape(batch.shape[0] * batch.shape[1], *batch.shape[2:])
    return np.moveaxis(planes, 0, -1)[None]


class _Depthwise(_Correlating):
    def convolution(self, x: Shaped, k: Shaped) -> Convolution:
        window = self.window(x, k)
        require(x.shape[1] == k.shape[1], "x and k must have the same number of channels.")
        return Convolution(1, x.shape[0] * x.shape[1], 1, 1, window)

    def result(self, x: Shaped, k: Shaped) -> Spec:
        return Spec(x.shape[:2] + self.convolution(x, k).window.positions, x.dtype)


class _UpChannel(_Correlating):
    def convolution(self, x: Shaped, k: Shaped) -> Convolution:
        window, channels = self.window(x, k), x.shape[1]
        require(
            channels and k.shape[1] % channels == 0,
            f"The {k.shape[1]} channels of k must be a multiple of the {channels} of x.",
        )
        return Convolution(1, x.shape[0], channels, k.shape[1] // channels, window)

    def result(self, x: Shaped, k: Shaped) -> Spec:
        conv = self.convolution(x, k)
        return Spec((conv.groups, conv.outputs, *conv.window.positions), x.dtype)


class _Forward(_Correlating):
    def infer(self, x: Spec, k: Spec) -> Spec:
        return self.result(x, k)

    def flops(self, x: Spec, k: Spec) -> int:
        return self.convolution(x, k).flops

    def run(self, x: Floats, k: Floats) -> Result:
        conv, image, filters = self.operands(x, k)
        return np.moveaxis(conv.forward(image, filters), -1, 1).reshape(self.result(x, k).shape)


class _Backward(_Correlating):
    outputs = "dx dk"

    def infer(self, x: Spec, k: Spec, dy: Spec) -> Specs:
        expect_shape("dy", dy, self.result(x, k).shape)
        return x, k

    def flops(self, x: Spec, k: Spec, dy: Spec) -> int:
        return 2 * self.convolution(x, k).flops

    def run(self, x: Floats, k: Floats, dy: Floats) -> Arrays:
        conv, image, filters = self.operands(x, k)
        dx = conv.input_gradient(filters, _as_one_image(dy))
        dk = conv.weight_gradient(image, _as_one_image(dy))
        return np.moveaxis(dx, -1, 1).reshape(x.shape), np.moveaxis(dk, -1, 1).reshape(k.shape)


class XCorrDepthwise(_Depthwise, _Forward):
    """Each plane of x[N,C,H,W] correlated with its own plane of k[N,C,h,w], without padding.

    y[n,c,i,j] is the sum over u and v of x[n,c,i+u,j+v] · k[n,c,u,v].
    """

    gradient = via("XCorrDepthwiseGradient", "x k dy -> dx dk")


class XCorrDepthwiseGradient(_Depthwise, _Backward):
    pass


class XCorr(_UpChannel, _Forward):
    """Each sample of x[N,C,H,W] correlated with its own M filters in k[N,M·C,h,w].

    y[n,m,i,j] is the sum over c, u and v of x[n,c,i+u,j+v] · k[n,m·C+c,u,v].
    """

    gradient = via("XCorrGradient", "x k dy -> dx dk")


class XCorrGradient(_UpChannel, _Backward):
    pass
