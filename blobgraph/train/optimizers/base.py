"""What all optimizers share: the iteration counter, the learning rate and their state's names."""

import inspect
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from blobgraph.errors import Error, require
from blobgraph.graph.definitions import FIELDS
from blobgraph.graph.net import Net
from blobgraph.graph.reference import (
    BlobName,
    BlobReference,
    GradientSlice,
    ScopedBlobReference,
    resolve,
)
from blobgraph.graph.scope import CurrentDeviceScope, DeviceOption
from blobgraph.graph.strays import HINTS, meant_by
from blobgraph.ops.optim.schedules import settings_of, unread_setting
from blobgraph.proto import caffe2_pb2
from blobgraph.proto.dtypes import DataType
from blobgraph.train.optimizers.iteration import (
    ITERATION_MUTEX_NAME,
    OPTIMIZER_ITERATION_NAME,
    count_runs,
)
from blobgraph.train.parameters import ParameterInfo

Gradient: TypeAlias = BlobReference | GradientSlice

_OF_BUILDERS = ("parameters", "weight_decay", "max_gradient_norm", "allow_lr_injection")
_instance_numbers: dict[str, Iterator[int]] = defaultdict(itertools.count)
_constants: "WeakKeyDictionary[Net, dict[str, list[float]]]" = WeakKeyDictionary()


def reset_optimizer_instance_count() -> None:
    """Number the next optimizer of each class 0 again, in the names of its blobs."""
    _instance_numbers.clear()


def _current_device() -> caffe2_pb2.DeviceOption:
    return CurrentDeviceScope() or DeviceOption(caffe2_pb2.CPU)


def constant(
    init_net: Net, name: str, value: float, names_device: bool = True, shape: Sequence[int] = (1,)
) -> BlobReference:
    """A blob of one float, of which each device has its own. Another value gets another name."""
    device = _current_device()
    blob = ScopedBlobReference(name + f"_{device.device_type}_{device.device_id}" * names_device)
    values = _constants.setdefault(init_net, {}).setdefault(str(blob), [])
    if value not in values:
        values.append(value)
    if number := values.index(value):
        blob += f"_auto_{number}"
    init_net.ConstantFill([], blob, shape=shape, value=float(value))
    return blob


def iteration_counter(net: Net, init_net: Net, start: int = 0) -> BlobReference:
    """The number of runs so far, this one included. All optimizers of a net share it."""
    counter = ScopedBlobReference(OPTIMIZER_ITERATION_NAME)
    if not net.BlobIsDefined(counter):
        count_runs(net, init_net, counter, start, ITERATION_MUTEX_NAME)
    elif start:
        fills = (op for op in init_net.Proto().op if str(counter) in op.output)
        require(
            any(arg.name == "value" and arg.i == start for op in fills for arg in op.arg),
            f"The optimizers of a net share one counter, so iter_val={start} must go to the first.",
        )
    return counter


def values_of(gradient: Gradient) -> BlobReference:
    return gradient.values if isinstance(gradient, GradientSlice) else gradient


def dense(net: Net, param: BlobReference, gradient: Gradient) -> BlobReference:
    """The gradient in the parameter's shape. The repeated rows of a sparse one are added up."""
    if not isinstance(gradient, GradientSlice):
        return gradient
    whole: BlobReference = net.SparseToDense([*gradient, param], param + "_grad_dense")
    return whole


def is_updated(net: Net, info: ParameterInfo) -> bool:
    """Whether the net already applies the parameter's gradient, by an optimizer or by hand."""
    return info.grad is not None and net.computes_from(info.blob, values_of(info.grad))


def refuse_second_update(net: Net, info: ParameterInfo) -> None:
    require(
        not is_updated(net, info),
        f'Net "{net}" already has an optimizer for "{info.blob}". To replace it, build the model '
        "anew. To have several, give each its own `parameters`.",
    )


class AuxOptimizerParams(NamedTuple):
    """An optimizer's state, which a checkpoint must hold beside the parameters."""

    local: list[BlobReference]
    """The blobs that belong to one parameter each, such as its momentum."""
    shared: list[BlobReference]


class Optimizer:
    """Called once for each parameter. A subclass says in `update` which operators that adds.

    `sparse_dedup_aggregator`, "sum" or "mean", merges a sparse gradient's repeated rows first.
    Further keywords are the arguments of the learning-rate policy; see LearningRate.
    """

    clips_gradients: ClassVar[bool] = False
    """Whether `max_gradient_norm` scales the gradients. Otherwise it scales the rate."""

    def __init__(
        self,
        base_learning_rate: float = 0.01,
        policy: str = "fixed",
        sparse_dedup_aggregator: str | None = None,
        **schedule: Any,
    ) -> None:
        self.base_learning_rate, self.policy, self.schedule = base_learning_rate, policy, schedule
        self.sparse_dedup_aggregator = sparse_dedup_aggregator
        self._check_schedule()
        self._name = f"{type(self).__name__}_{next(_instance_numbers[type(self).__name__])}"
        self._aux_params = AuxOptimizerParams([], [])
        self._lr_multiplier: BlobReference | None = None
        self._rates: dict[tuple[str, str], tuple[BlobReference, BlobReference]] = {}

    def _check_schedule(self) -> None:
        """Check the learning rate's schedule, which gets all keywords but the optimizer's own."""
        name = type(self).__name__
        given = {key: value for key, value in self.schedule.items() if value is not None}
        try:
            read = settings_of({**given, "policy": self.policy, "base_lr": 1.0})
        except Error as error:
            raise Error(f"{name}: {error}") from None
        own = [key for key in inspect.signature(type(self)).parameters if key != "kwargs"]
        known = list(dict.fromkeys([*own, *read, "iter_val", "learning_rate_blob"]))
        for key in given:
            if key in _OF_BUILDERS:
                raise Error(f'{name} takes no "{key}". Give it to a function such as build_sgd.')
            if key not in (*known, *FIELDS, *HINTS):
                offered = [*known, *meant_by(key, _OF_BUILDERS)]
                raise Error(f"{name}: {unread_setting(key, self.policy, offered)}")

    def __call__(self, net: Net, param_init_net: Net, param: Any, grad: Any = None) -> None:
        if grad is not None:
            grad = grad if isinstance(grad, GradientSlice) else BlobReference(grad)
            param = ParameterInfo(BlobReference(param), grad=grad)
        require(isinstance(param, ParameterInfo), f'Pass the gradient of "{param}" too.')
        refuse_second_update(net, param)
        self._run(net, param_init_net, param)

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        """Optimizers that were written for Caffe2 override this."""
        self.update(net, param_init_net, param_info.blob, self.gradient_of(net, param_info))

    def update(self, net: Net, init_net: Net, param: BlobReference, grad: Gradient) -> None:
        raise NotImplementedError(f"{type(self).__name__} defines no `update`.")

    def gradient_of(self, net: Net, info: ParameterInfo) -> Gradient:
        if info.grad is None:
            raise Error(f'Parameter "{info.blob}" has no gradient.')
        return self.dedup(net, self.sparse_dedup_aggregator, info.grad)

    @staticmethod
    def dedup(net: Net, sparse_dedup_aggregator: str | None, grad: Gradient) -> Gradient:
        if sparse_dedup_aggregator and isinstance(grad, GradientSlice):
            return net.DeduplicateGradientSlices(grad, sparse_dedup_aggregator)
        return grad

    # ---- State ----

    def get_auxiliary_parameters(self) -> AuxOptimizerParams:
        return self._aux_params

    def state(
        self,
        init_net: Net,
        like: BlobReference,
        name: BlobName,
        per_row: bool = False,
        dtype: int | None = None,
    ) -> BlobReference:
        """A new blob of zeros, with a value for each element of a parameter or for each row.

        A name that is a string gets the current scope, even on top of the parameter's own.
        """
        blob = BlobReference(resolve(name), init_net)
        if per_row:
            row_count = init_net.Shape(like, BlobReference(f"{like}_numrows"), axes=[0])
            zero = 0 if dtype == DataType.INT64 else 0.0
            init_net.ConstantFill(row_count, blob, input_as_shape=True, value=zero, dtype=dtype)
        else:
            init_net.ConstantFill(like, blob, value=0.0)
        self._aux_params.local.append(blob)
        return blob

    def filled_state(
        self, init_net: Net, name: BlobName, value: float, size: int = 1
    ) -> BlobReference:
        """A new blob of `size` equal values."""
        blob: BlobReference = init_net.ConstantFill([], name, shape=[size], value=float(value))
        self._aux_params.local.append(blob)
        return blob

    def shared(self, blob: BlobReference) -> BlobReference:
        if blob not in self._aux_params.shared:
            self._aux_params.shared.append(blob)
        return blob

    def make_unique_blob_name(self, base_str: str) -> str:
        """A name for this optimizer's blob on the current device, such as SgdOptimizer_0_lr_cpu."""
        device = _current_device()
        if device.device_type == caffe2_pb2.CUDA:
            return self.get_gpu_blob_name(base_str, device.device_id, device.node_name)
        return self.get_cpu_blob_name(base_str, device.node_name)

    def get_cpu_blob_name(self, base_str: str, node_name: str = "") -> str:
        return f"{self._name}_{base_str}{node_name}_cpu"

    def get_gpu_blob_name(self, base_str: str, gpu_id: int, node_name: str = "") -> str:
        return f"{self._name}_{base_str}{node_name}_gpu{gpu_id}"

    # ---- The learning rate ----

    def scale_learning_rate(self, scale: float) -> None:
        """Multiply the base rate, for the nets that this optimizer is added to from now on."""
        self.base_learning_rate *= scale

    def add_lr_multiplier(self, lr_multiplier: BlobName | None) -> None:
        """Multiply the rate by a blob of one value, for the parameters that are still to come."""
        self._lr_multiplier = None if lr_multiplier is None else BlobReference(lr_multiplier)

    def build_lr(
        self,
        net: Net,
        param_init_net: Net,
        base_learning_rate: float,
        learning_rate_blob: str | None = None,
        policy: str = "fixed",
        iter_val: int = 0,
        **kwargs: Any,
    ) -> tuple[BlobReference, BlobReference]:
        """A rate that is the negative of `base_learning_rate` at first, and the iteration counter.

        Each run computes them once for each device.
        """
        name = ScopedBlobReference(learning_rate_blob or self.make_unique_blob_name("lr"))
        key = net.Name(), str(name)
        if key not in self._rates:
            counter = iteration_counter(net, param_init_net, iter_val)
            base = -float(base_learning_rate)
            rate = net.LearningRate(counter, name, base_lr=base, policy=policy, **kwargs)
            self._rates[key] = rate, counter
        rate, counter = self._rates[key]
        if self._lr_multiplier is not None:
            names = self.make_unique_blob_name
            multiplier = net.CopyFromCPUInput(self._lr_multiplier, names("lr_multiplier"))
            rate = net.Mul([rate, multiplier], names("scaled_lr"), broadcast=1)
        return rate, counter

    def learning_rate(self, net: Net, init_net: Net, sign: int) -> BlobReference:
        """The scheduled rate times `sign`."""
        base = -sign * self.base_learning_rate
        return self.build_lr(net, init_net, base, policy=self.policy, **self.schedule)[0]

    def layer_rate(
        self,
        net: Net,
        init_net: Net,
        param: BlobReference,
        grad: Gradient,
        sign: int,
        lars: float | None,
    ) -> Any:
        """`learning_rate`; with the offset `lars`, times a dense parameter's factor from Lars."""
        rate, names = self.learning_rate(net, init_net, sign), self.make_unique_blob_name
        if lars is None or isinstance(grad, GradientSlice):
            return rate
        require(lars >= 0, f"The offset lars={lars} is negative.")
        settings = {"weight_decay": 0.0, "trust": 1.0, "lr_max": float(np.finfo(np.float32).max)}
        blobs = [constant(init_net, *setting, names_device=False) for setting in settings.items()]
        name = names(f"{param}_lars")
        factor = net.Lars([param, grad, *blobs], name, offset=float(lars), lr_min=0.0)
        return net.Mul([rate, factor], names("local_scaled_lr"), broadcast=1)
