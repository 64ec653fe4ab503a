"""The routes for a convolution's product (our kernels, cuBLAS, cuDNN), and the choice of one."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import cast

from blobgraph import settings
from blobgraph.backends.cuda import autotune
from blobgraph.backends.cuda.cublas import Cublas
from blobgraph.backends.cuda.cudnn import WORKSPACE_ALIGNMENT, Cudnn, Direction, Problem, call_name
from blobgraph.backends.cuda.device import Gpu
from blobgraph.backends.cuda.launcher import Call
from blobgraph.backends.cuda.libraries import Unsuited
from blobgraph.backends.interface import Buffer, Launch
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.expressions.expression import Expression
from blobgraph.compiler.expressions.indexing import joined
from blobgraph.compiler.expressions.nests import Access, Kernel, Statement
from blobgraph.compiler.trace import Trace
from blobgraph.errors import Error, require
from blobgraph.graph.spec import FLOAT32
from blobgraph.ops.cuda.math.blas import BlasProduct
from blobgraph.ops.cuda.math.contraction import NO_EPILOGUE, Epilogue, contract
from blobgraph.ops.cuda.nn import depthwise
from blobgraph.ops.cuda.nn.directions import Product
from blobgraph.ops.cuda.nn.epilogue import apply_in_place
from blobgraph.sizes import example, largest, pinned, sizing

Route = Callable[[Builder, Product, Sequence[Buffer], Epilogue], None]
"""A route adds its launches, or raises `Error`."""

OWN = "own"
LEAST_TUNED_FLOPS = 1 << 22
"""Smaller products are not autotuned: launches dominate, and our kernels need the fewest."""

_FLOPS_PER_SAMPLE = 1 << 31
_MOST_REPEATS = 8
_LEAST_WORKSPACE_LIMIT = 64 << 20
_WORKSPACE_PER_OPERAND_BYTE = 6


def launch_product(
    b: Builder,
    product: Product,
    operands: Sequence[Buffer],
    epilogue: Epilogue,
    is_dense: bool = False,
) -> str:
    """Launch the product, and return the name of its route. Dense layers never use cuDNN."""
    gpu, may_use_own = b.device, settings.uses("kernels")
    assert isinstance(gpu, Gpu)
    is_tuned = settings.uses("tuning")
    if may_use_own and (
        product.conv.flops < LEAST_TUNED_FLOPS if is_tuned else depthwise.suits(product)
    ):
        _own(b, product, operands, epilogue)
        return OWN
    routes = {**({} if is_dense else _cudnn_routes(gpu, product)), **_cublas_routes(gpu, product)}
    names = list(routes)
    if is_tuned and routes:
        routes = {OWN: _own, **routes} if may_use_own else routes
        names = _ranking(gpu, product, routes, epilogue != NO_EPILOGUE)
    start = len(b.steps)
    for name in names:
        try:
            routes[name](b, product, operands, epilogue)
        except Error:
            del b.steps[start:]
            continue
        return name
    _own(b, product, operands, epilogue)
    return OWN


def _ranking(gpu: Gpu, product: Product, routes: dict[str, Route], has_epilogue: bool) -> list[str]:
    """Autotune the routes. Similar batch and image sizes share a ranking, as detection needs."""
    (batch, *channels, window), order, direction, dtype, is_rounded = product
    scale = [size.bit_length() for size in (batch, math.prod(window.positions))]
    product = example(product)  # the ranking serves all that have its key
    geometry = window.kernel, window.strides, window.dilations, window.pads
    libraries = gpu.library(Cublas), gpu.library(Cudnn)
    versions = [getattr(library, "version", None) for library in libraries]
    manner = direction.name, order, has_epilogue, dtype.name, is_rounded, versions

    def launches(route: Route, buffers: Sequence[Buffer]) -> list[Launch]:
        b = Builder(Trace())
        b.device = gpu
        shift, *operands = buffers
        route(b, product, operands, Epilogue(shift=shift) if has_epilogue else NO_EPILOGUE)
        return cast(list[Launch], b.steps)

    choice = autotune.Choice(
        {name: partial(launches, routes[name]) for name in sorted(routes, key=_trust)},
        [product.result_shape[1], *product.sizes],
        2 if direction.operands[0] == "w" else 1,
        max(1, min(_FLOPS_PER_SAMPLE // product.conv.flops, _MOST_REPEATS)),
        dtype,
        autotune.TOLERANCES[is_rounded],
    )
    return autotune.ranking(gpu, pinned((*scale, *channels, *geometry, *manner)), choice)


def _trust(name: str) -> tuple[bool, str]:
    return name != OWN, name


def _own(b: Builder, product: Product, operands: Sequence[Buffer], epilogue: Epilogue) -> None:
    if product.dtype != FLOAT32:
        _in_float32(_own, b, product, operands)
    elif depthwise.suits(product):
        depthwise.launch(b, product, operands, epilogue)
    else:
        for contraction in product.contractions(operands):
            contract(b, contraction, epilogue)


def _in_float32(route: Route, b: Builder, product: Product, operands: Sequence[Buffer]) -> None:
    """Take a product of half floats through a route that needs float32, to the same result."""
    sizes = product.sizes
    wide = [b.scratch(size) for size in sizes]
    for factor in range(2):
        _cast(b, operands[factor], wide[factor], sizes[factor])
    route(b, product._replace(dtype=FLOAT32), wide, NO_EPILOGUE)
    _cast(b, wide[-1], operands[-1], sizes[-1])


def _cast(b: Builder, source: Buffer, target: Buffer, count: int) -> None:
    element = Expression("input", (), source.dtype, detail=0).cast(target.dtype)
    load, store = (Access(buffer, joined([(count, 1)])) for buffer in (source, target))
    b.generate(Kernel(Statement.of(element, [load], store)).nest())


def _apply_epilogue_in_place(
    b: Builder, product: Product, result: Buffer, epilogue: Epilogue
) -> None:
    if epilogue != NO_EPILOGUE:
        _, channels, *image = shape = product.result_shape
        inner = math.prod(image) if product.order == "NCHW" else 1
        apply_in_place(b, epilogue, result, math.prod(shape), channels, inner)


def _cublas_routes(gpu: Gpu, product: Product) -> dict[str, Route]:
    """In NCHW order, a product for each sample needs fewer copies; one for all has fuller tiles."""
    cublas = gpu.library(Cublas)
    if isinstance(cublas, Error):
        return {}

    def route(
        by_sample: bool,
        b: Builder,
        product: Product,
        operands: Sequence[Buffer],
        epilogue: Epilogue,
    ) -> None:
        contractions = product.contractions(operands)
        filled = [each for each in contractions if all(each.sizes.values())]
        calls = [BlasProduct(each.grouped_by("n") if by_sample else each) for each in filled]
        if not all(call.fits() for call in calls):
            raise Unsuited("Its copies would be too large.")
        is_direct = filled == contractions and all(call.is_direct for call in calls)
        if product.dtype != FLOAT32 and not is_direct:
            _in_float32(partial(route, by_sample), b, product, operands)
            return
        for contraction in contractions:
            if contraction not in filled:  # pixels that no tap reaches
                contract(b, contraction)
        for call in calls:
            call.launch(b, cublas, product.is_rounded)
        _apply_epilogue_in_place(b, product, operands[-1], epilogue)

    routes: dict[str, Route] = {}
    if product.order == "NCHW" and product.conv.batch > 1 and product.conv.groups == 1:
        routes["cuBLAS by sample"] = partial(route, True)
    return routes | {"cuBLAS": partial(route, False)}


def _problem(product: Product) -> Problem:
    window = product.conv.window
    for size, kernel, stride, dilation, pad, positions in zip(*window):
        room = size + 2 * pad - (kernel - 1) * dilation - 1
        require(
            pad >= 0 and room >= 0 and room // stride + 1 == positions, "Its padding is uneven."
        )
    geometry = window.pads, window.strides, window.dilations, product.conv.groups
    x, w, y = map(product.shape, "xwy")
    return Problem(x, w, y, *geometry, product.order == "NHWC", product.is_rounded, product.dtype)


@sizing
def _cudnn_call(
    cudnn: Cudnn, problem: Problem, direction: Direction, algorithm: int
) -> tuple[Callable[..., None], int]:
    """The function, and the bytes of its workspace."""
    described = cudnn.describe(problem)
    return described.product(direction, algorithm), described.workspace_bytes(direction, algorithm)


def _cudnn_routes(gpu: Gpu, product: Product) -> dict[str, Route]:
    """A route for each algorithm. Without autotuning, they come in cuDNN's recommended order."""
    cudnn = gpu.library(Cudnn)
    if isinstance(cudnn, Error):
        return {}
    try:
        described, direction = cudnn.describe(example(_problem(product))), product.direction
        is_tuned = settings.uses("tuning")
        algorithms = direction.algorithms if is_tuned else described.recommended(direction)
    except Error:
        return {}

    def route(
        algorithm: int, b: Builder, product: Product, operands: Sequence[Buffer], epilogue: Epilogue
    ) -> None:
        function, nbytes = _cudnn_call(cudnn, _problem(product), direction, algorithm)
        room = _WORKSPACE_PER_OPERAND_BYTE * sum(each.storage.nbytes for each in operands)
        if nbytes > largest(room, _LEAST_WORKSPACE_LIMIT):
            raise Unsuited("Its workspace would be too large.")
        workspace = b.scratch((nbytes + WORKSPACE_ALIGNMENT) // FLOAT32.itemsize + 1)
        b.launch(Call(call_name(direction), function), None, *operands, workspace)
        _apply_epilogue_in_place(b, product, operands[-1], epilogue)

    return {f"cuDNN {algorithm}": partial(route, algorithm) for algorithm in algorithms}
