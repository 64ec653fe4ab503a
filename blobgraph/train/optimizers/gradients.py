"""Work on all of a model's gradients, before its optimizer uses them."""

from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext

from blobgraph.errors import require
from blobgraph.graph.reference import BlobReference, GradientSlice
from blobgraph.graph.scope import DeviceOption, DeviceScope, NameScope
from blobgraph.proto.caffe2_pb2 import CPU
from blobgraph.proto.dtypes import DataType
from blobgraph.train.model import ModelHelper
from blobgraph.train.optimizers.base import Gradient, constant, dense, is_updated, values_of
from blobgraph.train.parameters import ParameterInfo


def each_parameter(model: ModelHelper) -> Iterator[tuple[ParameterInfo, Gradient]]:
    """The parameters that have gradients, each under the device scope that it was made in."""
    devices = {
        name: op.device_option
        for net in (model.net, model.param_init_net)
        for op in net.Proto().op
        if op.device_option.HasField("device_type")
        for name in op.output
    }
    pairs = [(info, info.grad) for info in model.GetOptimizationParamInfo() if info.grad]
    users = Counter(map(values_of, model.param_to_grad.values()))
    for info, grad in pairs:
        device = devices.get(info.name) or devices.get(str(values_of(grad)))
        with DeviceScope(device) if device else nullcontext():
            yield info, _own_gradient(model, info, grad) if users[values_of(grad)] > 1 else grad


def _own_gradient(model: ModelHelper, info: ParameterInfo, grad: Gradient) -> Gradient:
    """Updates overwrite gradients, so parameters that were passed the same one each need a copy."""
    own = model.net.Copy(values_of(grad), model.net.NextBlob(f"{info.name}_grad"))
    grad = grad._replace(values=own) if isinstance(grad, GradientSlice) else own
    model.param_to_grad[info.blob] = info.grad = grad
    return grad


def _weights(model: ModelHelper) -> list[ParameterInfo]:
    """The weights that have gradients. If none is tagged as a weight, all but the biases count."""
    weights = set(model.weights) or set(model.param_to_grad).difference(model.biases)
    return [info for info in model.GetOptimizationParamInfo() if info.blob in weights]


def decay_weights(model: ModelHelper, weight_decay: float, names_device: bool = True) -> None:
    require(weight_decay >= 0, f"The weight decay {weight_decay} is negative.")
    if weight_decay:
        _decay(model, _weights(model), weight_decay, names_device)


def _decay(
    model: ModelHelper, weights: list[ParameterInfo], weight_decay: float, names_device: bool = True
) -> None:
    net, init_net, chosen = model.net, model.param_init_net, set(weights)
    for info in weights:
        require(
            not is_updated(net, info),
            f'"{info.blob}" already has an optimizer, which would not see a weight decay that '
            "comes after it. Add the decay first.",
        )
    for info, grad in each_parameter(model):
        if info in chosen:
            one = constant(init_net, "ONE", 1, names_device)
            factor = constant(init_net, "wd", weight_decay, names_device)
            rows = info.blob
            if isinstance(grad, GradientSlice):
                rows = net.Gather([rows, grad.indices], net.NextBlob(f"{info.name}_decayed_rows"))
            net.WeightedSum([values_of(grad), one, rows, factor], values_of(grad))
            info.weight_decay += weight_decay


def add_weight_decay(model: ModelHelper, weight_decay: float) -> None:
    """Add `weight_decay` times each weight to its gradient. Call it before the optimizer.

    A row of a table with a sparse gradient decays each time that it is looked up.
    """
    decay_weights(model, weight_decay)


def ensure_weight_decay(model: ModelHelper, weight_decay: float) -> None:
    """`add_weight_decay` for the weights that do not have this decay yet."""
    require(weight_decay >= 0, f"The weight decay {weight_decay} is negative.")
    if not weight_decay:
        return
    weights = _weights(model)
    require(weights, f"weight_decay={weight_decay} decays only weights, and none is updated here.")
    for info in weights:
        require(
            info.weight_decay in (0, weight_decay),
            f"weight_decay={weight_decay} disagrees with the {info.weight_decay} that "
            f'add_weight_decay gave "{info.blob}". Give only one of them.',
        )
    _decay(model, [info for info in weights if not info.weight_decay], weight_decay)


def clipping_ratio(model: ModelHelper, max_norm: float) -> BlobReference:
    """A blob of the factor, at most 1, that brings the norm of all gradients down to `max_norm`."""
    require(max_norm > 0, f"max_gradient_norm={max_norm} must be positive.")
    net, squares = model.net, []
    with NameScope("norm_clipped_grad_update"):
        for number, (info, grad) in enumerate(each_parameter(model)):
            values = values_of(grad)
            if DataType.FLOAT in (info.blob_copy or ()):
                values = net.HalfToFloat(values, f"grad_{number}_fp32")
            squares.append(net.SumSqrElements(values, f"grad_{number}_squared_sum"))
        with DeviceScope(DeviceOption(CPU)):
            norm = net.Pow(net.Sum(squares, "grad_squared_full_sum"), "global_norm", exponent=0.5)
            limit = constant(model.param_init_net, "clip_norm", max_norm, False, shape=())
            ratio: BlobReference = net.Div(
                [limit, net.Max([norm, limit], "max_norm")], "norm_ratio"
            )
    return ratio


def clip_gradients(model: ModelHelper, max_norm: float) -> None:
    """Multiply all gradients by `clipping_ratio`."""
    for info, grad in each_parameter(model):  # repeated rows must be added before they are squared
        model.param_to_grad[info.blob] = dense(model.net, info.blob, grad)
    ratio = clipping_ratio(model, max_norm)
    for _, grad in each_parameter(model):
        model.net.WeightedSum([values_of(grad), ratio], values_of(grad))  # Mul takes one type
