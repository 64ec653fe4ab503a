"""Optimizers: the operators that update a model's parameters at the end of each run."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

from blobgraph.errors import Error, require, warn
from blobgraph.graph.net import Net
from blobgraph.graph.reference import BlobReference, GradientSlice, ScopedBlobReference
from blobgraph.graph.scope import CurrentDeviceScope, DeviceOption, DeviceScope
from blobgraph.proto import caffe2_pb2
from blobgraph.proto.dtypes import DataType
from blobgraph.train.model import ModelHelper
from blobgraph.train.parameters import ParameterInfo

_instance_numbers: dict[str, Iterator[int]] = defaultdict(itertools.count)


def _current_device() -> caffe2_pb2.DeviceOption:
    return CurrentDeviceScope() or DeviceOption(caffe2_pb2.CPU)


def constant(init_net: Net, name: str, value: float, names_device: bool = True) -> BlobReference:
    """A blob of one float, of which each device has its own."""
    device = _current_device()
    blob = ScopedBlobReference(name + f"_{device.device_type}_{device.device_id}" * names_device)
    init_net.ConstantFill([], blob, shape=[1], value=float(value))
    return blob


def iteration_counter(net: Net, init_net: Net) -> BlobReference:
    """The number of runs so far, this one included. All optimizers of a net share it."""
    counter = ScopedBlobReference("optimizer_iteration")
    if not net.BlobIsDefined(counter):
        with DeviceScope(DeviceOption(caffe2_pb2.CPU)):
            init_net.ConstantFill([], counter, shape=[1], value=0, dtype=DataType.INT64)
            net.AtomicIter([init_net.CreateMutex([], "iteration_mutex"), counter], counter)
    return counter


class Optimizer:
    """Called once for each parameter. A subclass says in `update` which operators that adds."""

    def __init__(self, base_learning_rate: float, policy: str, **schedule: Any) -> None:
        self.base_learning_rate, self.policy, self.schedule = base_learning_rate, policy, schedule
        self._name = f"{type(self).__name__}_{next(_instance_numbers[type(self).__name__])}"
        self._rates: dict[tuple[str, str], BlobReference] = {}

    def __call__(self, net: Net, param_init_net: Net, param: Any, grad: Any = None) -> None:
        info = param if grad is None else ParameterInfo(BlobReference(param), grad=grad)
        if info.grad is None:
            raise Error(f'Parameter "{info.blob}" has no gradient.')
        self.update(net, param_init_net, info.blob, info.grad)

    def update(
        self, net: Net, init_net: Net, param: BlobReference, grad: BlobReference | GradientSlice
    ) -> None:
        raise NotImplementedError

    def make_unique_blob_name(self, base_str: str) -> str:
        """A name for this optimizer's blob on the current device, such as SgdOptimizer_0_lr_cpu."""
        device = _current_device()
        where = f"gpu{device.device_id}" if device.device_type == caffe2_pb2.CUDA else "cpu"
        return f"{self._name}_{base_str}_{where}"

    def learning_rate(self, net: Net, init_net: Net, sign: int) -> BlobReference:
        """The scheduled rate times `sign`, computed once in each run for each device."""
        name = ScopedBlobReference(self.make_unique_blob_name("lr"))
        key = net.Name(), str(name)
        if key not in self._rates:
            counter, base = iteration_counter(net, init_net), sign * float(self.base_learning_rate)
            rate = net.LearningRate(
                counter, name, base_lr=base, policy=self.policy, **self.schedule
            )
            self._rates[key] = rate
        return self._rates[key]


class SgdOptimizer(Optimizer):
    """Stochastic gradient descent. Further keywords are the learning-rate policy's arguments."""

    def __init__(
        self,
        base_learning_rate: float = 0.01,
        policy: str = "fixed",
        momentum: float = 0.0,
        nesterov: bool = True,
        **kwargs: Any,
    ) -> None:
        require(base_learning_rate >= 0, f"The learning rate {base_learning_rate} is negative.")
        super().__init__(base_learning_rate, policy, **kwargs)
        self.momentum, self.nesterov = momentum, nesterov

    def update(
        self, net: Net, init_net: Net, param: BlobReference, grad: BlobReference | GradientSlice
    ) -> None:
        rate = self.learning_rate(net, init_net, sign=1 if self.momentum else -1)
        if not self.momentum:
            one = constant(init_net, "ONE", 1)
            if isinstance(grad, GradientSlice):
                net.ScatterWeightedSum([param, one, grad.indices, grad.values, rate], param)
            else:
                net.WeightedSum([param, one, grad, rate], param)
            return
        velocity = init_net.ConstantFill(param, f"{param}_momentum", value=0.0)
        arguments = {"momentum": float(self.momentum), "nesterov": self.nesterov}
        if isinstance(grad, GradientSlice):
            inputs = [grad.values, velocity, rate, param, grad.indices]
            net.SparseMomentumSGDUpdate(inputs, [grad.values, velocity, param], **arguments)
        else:
            net.MomentumSGDUpdate(
                [grad, velocity, rate, param], [grad, velocity, param], **arguments
            )


def each_parameter(model: ModelHelper) -> Iterator[ParameterInfo]:
    """The parameters that have gradients, each under the device scope that it was made in."""
    devices = {
        name: op.device_option
        for net in (model.net, model.param_init_net)
        for op in net.Proto().op
        if op.device_option.HasField("device_type")
        for name in op.output
    }
    infos = model.GetOptimizationParamInfo()
    users = Counter(_values_of(info.grad) for info in infos)
    for info in infos:
        device = devices.get(info.name) or devices.get(str(_values_of(info.grad)))
        with DeviceScope(device) if device else nullcontext():
            if users[_values_of(info.grad)] > 1:
                _give_own_gradient(model, info)
            yield info


def _values_of(gradient: Any) -> Any:
    return gradient.values if isinstance(gradient, GradientSlice) else gradient


def _give_own_gradient(model: ModelHelper, info: ParameterInfo) -> None:
    """Updates overwrite gradients, so parameters that were passed the same one each need a copy."""
    own = model.net.Copy(_values_of(info.grad), model.net.NextBlob(f"{info.name}_grad"))
    info.grad = info.grad._replace(values=own) if isinstance(info.grad, GradientSlice) else own
    model.param_to_grad[info.blob] = info.grad


def decay_weights(model: ModelHelper, weight_decay: float, names_device: bool = True) -> None:
    require(weight_decay >= 0, f"The weight decay {weight_decay} is negative.")
    net, init_net, weights = model.net, model.param_init_net, set(model.weights)
    for info in each_parameter(model) if weight_decay else ():
        if info.blob in weights:
            require(
                not isinstance(info.grad, GradientSlice),
                f'Weight "{info.blob}" has a sparse gradient, to which no decay can be added.',
            )
            one = constant(init_net, "ONE", 1, names_device)
            factor = constant(init_net, "wd", weight_decay, names_device)
            net.WeightedSum([info.grad, one, info.blob, factor], info.grad)
            info.tags.add(_DECAYED)


_DECAYED = "DECAYED"


def add_weight_decay(model: ModelHelper, weight_decay: float) -> None:
    """Add `weight_decay` times each weight to its gradient. Call it before the optimizer."""
    decay_weights(model, weight_decay)


def apply(model: ModelHelper, optimizer: Optimizer) -> None:
    if not model.GetOptimizationParamInfo():
        warn(
            f'Model "{model.name}" has no parameter with a gradient, so nothing will be trained. '
            "Register blobs that no layer made with model.AddParameter."
        )
    for info in each_parameter(model):
        optimizer(model.net, model.param_init_net, info)


def build_sgd(
    model: ModelHelper, base_learning_rate: float, weight_decay: float = 0.0, **kwargs: Any
) -> SgdOptimizer:
    """Add SGD for all parameters; see `SgdOptimizer` and the LearningRate operator.

    `weight_decay` does what `add_weight_decay` does, unless that was already called.
    """
    optimizer = SgdOptimizer(base_learning_rate, **kwargs)
    if not any(_DECAYED in info.tags for info in model.GetOptimizationParamInfo()):
        decay_weights(model, weight_decay)
    apply(model, optimizer)
    return optimizer
