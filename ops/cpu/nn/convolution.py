"""Lowering Conv, ConvTranspose, FC and XCorr: choosing an algorithm, and what to fuse into it."""

from typing import Any, Protocol

from blobgraph.backends.interface import Buffer, Layout
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import tuned
from blobgraph.compiler.trace import Node, Value
from blobgraph.ops.cpu.epilogue import compose, write_rows_with_epilogue, write_with_epilogue
from blobgraph.ops.cpu.math.microkernel import NO_EPILOGUE
from blobgraph.ops.cpu.math.packing import narrowed
from blobgraph.ops.cpu.nn import depthwise, direct, disjoint, merging, shallow, winograd
from blobgraph.ops.cpu.nn.channels import Pixels, sum_pixels
from blobgraph.ops.cpu.nn.geometry import fits_geometry, pixel_layout
from blobgraph.ops.epilogue import Affine, fuse_affines
from blobgraph.ops.nn.convolution import (
    Conv,
    ConvGradient,
    Convolution,
    ConvTranspose,
    ConvTransposeGradient,
)
from blobgraph.ops.nn.correlation import XCorr, XCorrGradient
from blobgraph.ops.nn.dense import FC, FCGradient, FCTransposed, FCTransposedGradient
from blobgraph.ops.nn.windows import along_a_line


class Algorithm(Protocol):
    """One way to apply channels-last filters to channels-last images."""

    name: str

    def prepare(self, b: Builder, w: Buffer, scale: Buffer | None, /) -> Any:
        """Prepack the filters for `apply`. Only forward algorithms take a `scale`."""

    def apply(self, b: Builder, source: Buffer, w: Any, target: Buffer, epilogue: Any, /) -> None:
        """`epilogue` is the argument for a `microkernel.Epilogue`."""


def _forward(conv: Convolution, is_read_only: bool) -> Algorithm:
    if depthwise.applies(conv):
        return depthwise.Forward(conv)
    if points := winograd.chosen_points(conv, is_read_only):
        return winograd.Forward(conv, points)
    return shallow.Forward(conv) if shallow.applies(conv) else direct.Forward(conv)


def _backward(conv: Convolution, is_read_only: bool) -> Algorithm:
    if depthwise.applies(conv):
        return depthwise.Backward(conv)
    if points := winograd.chosen_points(winograd.reversed_convolution(conv), is_read_only):
        return winograd.Backward(conv, points)
    if direct.is_pointwise(conv):
        return direct.PointwiseBackward(conv)
    return disjoint.Backward(conv) if disjoint.pays_off(conv) else direct.Backward(conv)


def _weight_gradient(b: Builder, conv: Convolution, x: Buffer, dy: Buffer, dw: Buffer) -> str:
    """Returns the name of the algorithm."""
    if depthwise.applies(conv):
        depthwise.weight_gradient(b, conv, x, dy, dw)
        return depthwise.Forward.name
    if winograd.suits_weight_gradient(conv):
        winograd.weight_gradient(b, conv, x, dy, dw)
        return winograd.Forward.name
    direct.weight_gradient(b, conv, x, dy, dw)
    return direct.Forward.name


def _values_of(affines: list[Affine]) -> list[Value]:
    return [value for affine in affines for value in affine.values()]


def _with_affines(
    b: Builder, node: Node[Any], order: str, fixed_only: bool = False
) -> tuple[Value, list[Affine]]:
    """Fuse the scales and shifts that follow a layer. The first of all is its own bias."""
    y, affines = fuse_affines(b, node.outputs[0], order, fixed_only)
    return y, [*(Affine(bias=value) for value in node.inputs[2:]), *affines]


def _kept_narrow(b: Builder, algorithm: Algorithm, filters: Any, w: Value) -> Any:
    """Only the microkernel widens half-precision filters as it loads them."""
    widens = isinstance(algorithm, direct.Forward) and not isinstance(algorithm, shallow.Forward)
    return narrowed(b, filters, w) if widens else filters


def _lower_forward(b: Builder, node: Node[Any], conv: Convolution, layout: Layout) -> str:
    x, w, *_ = node.inputs
    order = "NCHW" if layout is Layout.CHANNELS_LAST else "NHWC"
    y, affines = _with_affines(b, node, order)
    channels, sources = conv.groups * conv.outputs, [w, *_values_of(affines)]
    is_fixed = type(node.op) is Conv and all(value.is_read_only for value in sources)
    if second := is_fixed and merging.mergeable(b, y, conv, order):
        b.fuse(second)
        mixing, (y, later) = second.inputs[1], _with_affines(b, second, order, fixed_only=True)
        conv = conv._replace(outputs=mixing.shape[0])
        sources += [mixing, *_values_of(later)]
    algorithm = _forward(conv, w.is_read_only)
    with b.prepacking(*sources):
        filters: Any = b.read(w, layout)
        scale, shift = compose(b, affines, channels)
        if second:
            filters = merging.mixed(b, mixing, filters, w.size // channels, scale)
            shift = shift and merging.mixed(b, mixing, shift, 1)
            scale, shift = compose(b, later, conv.outputs, shift)
        filters = algorithm.prepare(b, filters, scale)
        if scale is None and not second:  # scaled or merged filters would be rounded
            filters = _kept_narrow(b, algorithm, filters, w)
    if isinstance(algorithm, direct.Forward | winograd.Forward):
        target = write_rows_with_epilogue(b, y, layout, shift, conv.groups * conv.outputs)
        algorithm.apply(b, b.read(x, layout), filters, *target)
    else:
        algorithm.apply(b, b.read(x, layout), filters, *write_with_epilogue(b, y, layout, shift))
    return algorithm.name


def _apply(
    b: Builder,
    algorithm: Algorithm,
    source: Value,
    w: Value,
    result: Value,
    layout: Layout,
    shift: Buffer | None = None,
) -> None:
    if isinstance(algorithm, direct.Backward):  # it can only shift
        target: tuple[Buffer, Any] = b.write(result, layout), (shift, *NO_EPILOGUE[1:])
    else:
        target = write_with_epilogue(b, result, layout, shift)
    with b.prepacking(w):
        filters = _kept_narrow(b, algorithm, algorithm.prepare(b, b.read(w, layout), None), w)
    algorithm.apply(b, b.read(source, layout), filters, *target)


def _lower_gradients(
    b: Builder, node: Node[Any], conv: Convolution, layout: Layout, has_bias: bool = True
) -> str:
    x, w, dy = node.inputs
    is_transposed = isinstance(node.op, ConvTransposeGradient | FCTransposedGradient)
    names = ("dw", "db", "dx") if has_bias else ("dw", "dx")
    wanted = {name: value for name, value in zip(names, node.outputs) if value.is_needed}
    used = []
    if "db" in wanted:
        pixels = Pixels(dy.size // wanted["db"].size, wanted["db"].size)
        sum_pixels(b, b.read(dy, layout), pixels, b.write(wanted["db"]))
    if "dw" in wanted:
        source, gradient = (b.read(v, layout) for v in ((dy, x) if is_transposed else (x, dy)))
        dw = b.write(wanted["dw"], layout)
        if "dx" in wanted and not is_transposed and winograd.gradients_share_work(conv):
            filters = winograd.transposed_filters(b, conv, b.read(w, layout))
            back = filters, b.write(wanted["dx"], layout)
            winograd.weight_gradient(b, conv, source, gradient, dw, back)
            return winograd.Backward.name
        used.append(_weight_gradient(b, conv, source, gradient, dw))
    if "dx" in wanted:
        algorithm = (_forward if is_transposed else _backward)(conv, w.is_read_only)
        used.append(algorithm.name)
        _apply(b, algorithm, dy, w, wanted["dx"], layout)
    return " and ".join(dict.fromkeys(used))


def _convolution_of(node: Node[Any]) -> Convolution:
    conv: Convolution = node.op.convolution(node.inputs[0].spec, node.inputs[1].spec)
    return conv


@tuned("cpu", Conv, when=fits_geometry)
def conv(b: Builder, node: Node[Conv]) -> str:
    return _lower_forward(b, node, _convolution_of(node), pixel_layout(node.op))


@tuned("cpu", ConvTranspose, when=fits_geometry)
def conv_transpose(b: Builder, node: Node[ConvTranspose]) -> str:
    (x, w, *bias), layout = node.inputs, pixel_layout(node.op)
    algorithm = _backward(_convolution_of(node), w.is_read_only)
    _apply(b, algorithm, x, w, node.outputs[0], layout, b.read(bias[0]) if bias else None)
    return algorithm.name


@tuned("cpu", ConvGradient, ConvTransposeGradient, when=fits_geometry)
def conv_gradient(b: Builder, node: Node[ConvGradient | ConvTransposeGradient]) -> str:
    layout, has_bias = pixel_layout(node.op), not node.op.no_bias
    return _lower_gradients(b, node, _convolution_of(node), layout, has_bias)


def _as_convolution(node: Node[FC | FCGradient]) -> Convolution:
    """A pointwise convolution along a line, with a pixel for each row.

    FCTransposed runs it backwards, as ConvTranspose does.
    """
    rows, inputs, outputs = node.op.sizes(node.inputs[0].spec, node.inputs[1].spec)
    if isinstance(node.op, FCTransposed | FCTransposedGradient):
        inputs, outputs = outputs, inputs
    return Convolution(1, 1, inputs, outputs, along_a_line(rows))


@tuned("cpu", FC)
def dense(b: Builder, node: Node[FC]) -> None:
    _lower_forward(b, node, _as_convolution(node), Layout.PLAIN)


@tuned("cpu", FCTransposed)
def dense_transposed(b: Builder, node: Node[FCTransposed]) -> None:
    (x, w, bias), algorithm = node.inputs, direct.PointwiseBackward(_as_convolution(node))
    _apply(b, algorithm, x, w, node.outputs[0], Layout.PLAIN, b.read(bias))


@tuned("cpu", FCGradient, FCTransposedGradient)
def dense_gradient(b: Builder, node: Node[FCGradient]) -> None:
    _lower_gradients(b, node, _as_convolution(node), Layout.PLAIN)


class _PerSample:
    """XCorr as one convolution for each sample."""

    def __init__(self, b: Builder, node: Node[XCorr | XCorrGradient]) -> None:
        whole, (x, k, *_) = _convolution_of(node), node.inputs
        self.samples, self.conv = whole.groups, whole._replace(groups=1)
        self.filter_shape = self.samples * whole.outputs, whole.inputs, whole.window.cells
        self.x, self.filters = b.read(x, Layout.CHANNELS_LAST), b.scratch(k.size)
        b.transpose(b.read(k), self.filters, *self.filter_shape)

    def of(self, sample: int, buffer: Buffer) -> Buffer:
        return buffer + sample * (buffer.storage.nbytes // buffer.dtype.itemsize // self.samples)

    def apply(self, b: Builder, algorithm: Algorithm, source: Buffer, target: Buffer) -> None:
        for n in range(self.samples):
            filters = algorithm.prepare(b, self.of(n, self.filters), None)
            algorithm.apply(b, self.of(n, source), filters, self.of(n, target), NO_EPILOGUE)


@tuned("cpu", XCorr)
def xcorr(b: Builder, node: Node[XCorr]) -> None:
    each, y = _PerSample(b, node), b.write(node.outputs[0], Layout.CHANNELS_LAST)
    each.apply(b, _forward(each.conv, is_read_only=False), each.x, y)


@tuned("cpu", XCorrGradient)
def xcorr_gradient(b: Builder, node: Node[XCorrGradient]) -> None:
    each, (dx, dk) = _PerSample(b, node), node.outputs
    dy = b.read(node.inputs[2], Layout.CHANNELS_LAST)
    if dx.is_needed:
        each.apply(
            b, _backward(each.conv, is_read_only=False), dy, b.write(dx, Layout.CHANNELS_LAST)
        )
    if dk.is_needed:
        gradients, (filters, channels, taps) = b.scratch(dk.size), each.filter_shape
        for n in range(each.samples):
            _weight_gradient(
                b, each.conv, each.of(n, each.x), each.of(n, dy), each.of(n, gradients)
            )
        b.transpose(gradients, b.write(dk), filters, taps, channels)
