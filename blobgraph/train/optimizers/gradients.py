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
from blobgraph.train.optimizers.base import Gradient, constant, values_of
from blobgraph.train.parameters import ParameterInfo

_DECAYED = "DECAYED"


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
    users = Counter(values_of(grad) for _, grad in pairs)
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


def decay_weights(model: ModelHelper, weight_decay: float, names_device: bool = True) -> None:
    require(weight_decay >= 0, f"The weight decay {weight_decay} is negative.")
    net, init_net, weights = model.net, model.param_init_net, set(model.weights)
    for info, grad in each_parameter(model) if weight_decay else ():
        if info.blob in weights:
            require(
                not isinstance(grad, GradientSlice),
                f'Weight "{info.blob}" has a sparse gradient, to which no decay can be added.',
            )
            one = constant(init_net, "ONE", 1, names_device)
            factor = constant(init_net, "wd", weight_decay, names_device)
            net.WeightedSum([grad, one, info.blob, factor], grad)
            info.tags.add(_DECAYED)


def add_weight_decay(model: ModelHelper, weight_decay: float) -> None:
    """Add `weight_decay` times each weight to its gradient. Call it before the optimizer."""
    decay_weights(model, weight_decay)


def has_weight_decay(model: ModelHelper) -> bool:
    return any(_DECAYED in info.tags for info in model.GetOptimizationParamInfo())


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
            limit = model.param_init_net.ConstantFill(
                [], "clip_norm", shape=[], value=float(max_norm)
            )
            ratio: BlobReference = net.Div(
                [limit, net.Max([norm, limit], "max_norm")], "norm_ratio"
            )
    return ratio
