"""Stochastic gradient descent, in single and in half precision."""

from typing import Any

from blobgraph.errors import Error, require
from blobgraph.graph.net import Net
from blobgraph.graph.reference import BlobReference, GradientSlice
from blobgraph.proto.dtypes import DataType
from blobgraph.train.optimizers.base import Gradient, Optimizer, constant, values_of
from blobgraph.train.parameters import ParameterInfo


class SgdOptimizer(Optimizer):
    """Stochastic gradient descent. `lars` is the offset of layer-wise rates; see Lars."""

    def __init__(
        self,
        base_learning_rate: float = 0.01,
        policy: str = "fixed",
        momentum: float = 0.0,
        nesterov: bool = True,
        sparse_dedup_aggregator: str | None = None,
        lars: float | None = None,
        **kwargs: Any,
    ) -> None:
        require(base_learning_rate >= 0, f"The learning rate {base_learning_rate} is negative.")
        super().__init__(base_learning_rate, policy, sparse_dedup_aggregator, **kwargs)
        self.momentum, self.nesterov, self.lars = momentum, nesterov, lars

    def update(self, net: Net, init_net: Net, param: BlobReference, grad: Gradient) -> None:
        rate = self.layer_rate(net, init_net, param, grad, 1 if self.momentum else -1, self.lars)
        one = self.shared(constant(init_net, "ONE", 1))  # Caffe2 has it with momentum too
        if not self.momentum:
            if isinstance(grad, GradientSlice):
                net.ScatterWeightedSum([param, one, grad.indices, grad.values, rate], param)
            else:
                net.WeightedSum([param, one, grad, rate], param)
            return
        velocity = self.state(init_net, param, self.velocity_name(param))
        inputs = [values_of(grad), velocity, rate, param]
        outputs = [values_of(grad), velocity, param]
        arguments: dict[str, Any] = {"momentum": float(self.momentum), "nesterov": self.nesterov}
        if isinstance(grad, GradientSlice):
            net.SparseMomentumSGDUpdate([*inputs, grad.indices], outputs, **arguments)
        else:
            net.MomentumSGDUpdate(inputs, outputs, **arguments)

    def velocity_name(self, param: BlobReference) -> str:
        return f"{param}_momentum"


def _copy_of(info: ParameterInfo, data_type: int) -> BlobReference | None:
    return (info.blob_copy or {}).get(data_type)


class MultiPrecisionSgdOptimizer(SgdOptimizer):
    """SGD that keeps a parameter's float32 form exact, and rounds it to its float16 form."""

    def __init__(
        self,
        base_learning_rate: float = 0.1,
        momentum: float = 0.0,
        policy: str = "fixed",
        nesterov: bool = True,
        sparse_dedup_aggregator: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            base_learning_rate, policy, momentum, nesterov, sparse_dedup_aggregator, **kwargs
        )
        self._halves: dict[BlobReference, BlobReference] = {}

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        param, grad = param_info.blob, self.gradient_of(net, param_info)
        single = _copy_of(param_info, DataType.FLOAT) or param
        half = _copy_of(param_info, DataType.FLOAT16) or param
        if single != param:
            self._halves[single] = half
            values = net.HalfToFloat(values_of(grad), values_of(grad) + "_fp32")
            grad = grad._replace(values=values) if isinstance(grad, GradientSlice) else values
        self.update(net, param_init_net, single, grad)
        if half != single:
            net.FloatToHalf(single, half)

    def velocity_name(self, param: BlobReference) -> str:
        return super().velocity_name(self._halves.get(param, param))


class FP16SgdOptimizer(SgdOptimizer):
    """SGD with weight decay on all parameters, in float16 for those that have that form."""

    def __init__(
        self,
        base_learning_rate: float = 0.1,
        momentum: float = 0.0,
        policy: str = "fixed",
        nesterov: bool = True,
        weight_decay: float = 0.0001,
        sparse_dedup_aggregator: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            base_learning_rate, policy, momentum, nesterov, sparse_dedup_aggregator, **kwargs
        )
        self.weight_decay = weight_decay

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        param, grad = param_info.blob, self.gradient_of(net, param_info)
        if isinstance(grad, GradientSlice):
            raise Error(f'"{param}" has a sparse gradient. Use build_multi_precision_sgd for it.')
        single = _copy_of(param_info, DataType.FLOAT)
        velocity = self.state(param_init_net, single or param, f"{param}_momentum_fp32")
        if single is not None:
            velocity = param_init_net.FloatToHalf(velocity, f"{param}_momentum")
            self._aux_params.local[-1] = velocity
        rate = self.layer_rate(net, param_init_net, param, grad, 1, self.lars)
        update = net.FP32MomentumSGDUpdate if single is None else net.FP16MomentumSGDUpdate
        update(
            [grad, velocity, rate, param],
            [grad, velocity, param],
            momentum=float(self.momentum),
            nesterov=self.nesterov,
            weight_decay=float(self.weight_decay),
        )
        if half := _copy_of(param_info, DataType.FLOAT16):
            net.FloatToHalf(param, half)
