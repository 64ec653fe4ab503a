"""Optimizers that adapt each element's step to its past gradients. `alpha` is the base rate."""

from typing import Any

from blobgraph.errors import Error, require
from blobgraph.graph.net import Net
from blobgraph.graph.reference import BlobReference, GradientSlice
from blobgraph.proto.dtypes import DataType
from blobgraph.runtime.current import current
from blobgraph.train.optimizers.base import (
    Gradient,
    Optimizer,
    constant,
    dense,
    iteration_counter,
    values_of,
)
from blobgraph.train.parameters import ParameterInfo

# Caffe2 has these options, but was released without their operators.
_MISSING_OPTIONS = "pruning_options", "swa_options", "ema_options"


class AdaptiveOptimizer(Optimizer):
    def __init__(
        self, alpha: float, policy: str, aggregator: str | None, engine: str, /, **schedule: Any
    ) -> None:
        require(alpha >= 0, f"The learning rate {alpha} is negative.")
        require(
            "sparse_dedup_aggregator" not in schedule,
            f"{type(self).__name__} takes no sparse_dedup_aggregator; leave it out.",
        )
        for name in _MISSING_OPTIONS:
            is_off = not schedule.pop(name, None)
            require(is_off, f"{type(self).__name__} does not support {name}; leave it out.")
        super().__init__(alpha, policy, aggregator, **schedule)
        self.engine = engine

    @property
    def alpha(self) -> float:
        return self.base_learning_rate

    @alpha.setter
    def alpha(self, value: float) -> None:
        self.base_learning_rate = value


def blobs_of(grad: Gradient) -> list[BlobReference]:
    return [grad.indices, grad.values] if isinstance(grad, GradientSlice) else [grad]


def update_operator(net: Net, name: str, grad: Gradient, row_wise: bool = False) -> Any:
    """The dense, sparse or row-wise form of an update."""
    is_sparse = isinstance(grad, GradientSlice)
    return getattr(net, "RowWise" * row_wise + "Sparse" * is_sparse + name)


def _is_vector(init_net: Net, param: BlobReference) -> bool:
    shapes, _ = current().InferShapesAndTypes([init_net])
    return len(shapes.get(str(param), ())) == 1


class AdagradOptimizer(AdaptiveOptimizer):
    """Adagrad. With `rowWise`, a table with a sparse gradient has one moment for each row.

    `weight_decay` spares parameters of one dimension, such as biases. With `counter_halflife`, a
    row of such a table decays the more, the rarer it is; see RowWiseCounter. `weight_scale` has the
    arguments of WeightScale as attributes, and `to_aux` to scale the moments too.
    """

    def __init__(
        self,
        alpha: float = 0.01,
        epsilon: float = 1e-4,
        decay: float = 1.0,
        weight_decay: float = 0.0,
        policy: str = "fixed",
        sparse_dedup_aggregator: str | None = None,
        rowWise: bool = False,
        engine: str = "",
        lars: float | None = None,
        output_effective_lr: bool = False,
        output_effective_lr_and_update: bool = False,
        weight_scale: Any = None,
        counter_halflife: int = -1,
        **kwargs: Any,
    ) -> None:
        super().__init__(alpha, policy, sparse_dedup_aggregator, engine, **kwargs)
        self.epsilon, self.decay, self.weight_decay = epsilon, decay, weight_decay
        require(rowWise or counter_halflife <= 0, "counter_halflife needs rowWise=True.")
        self.rowWise, self.lars = rowWise, lars
        self.weight_scale, self.counter_halflife = weight_scale, counter_halflife
        self.output_effective_lr = output_effective_lr
        self.output_effective_lr_and_update = output_effective_lr_and_update

    def update(self, net: Net, init_net: Net, param: BlobReference, grad: Gradient) -> None:
        rate = self.layer_rate(net, init_net, param, grad, -1, self.lars)
        row_wise = self.rowWise and isinstance(grad, GradientSlice)
        name = f"{param}_avg_squared_sum" if row_wise else f"{param}_squared_sum"
        state = [param, self.state(init_net, param, name, row_wise)]
        arguments, reports = {"epsilon": float(self.epsilon)}, []
        if isinstance(grad, GradientSlice):
            require(self.decay == 1, f'"{param}" has a sparse gradient, so decay must be 1.')
        else:
            arguments["decay"] = float(self.decay)
            if self.output_effective_lr or self.output_effective_lr_and_update:
                reports.append(f"{param}_effective_lr")
            if self.output_effective_lr_and_update:
                reports.append(f"{param}_update")
        if self.weight_decay and not _is_vector(init_net, param):
            arguments["weight_decay"] = float(self.weight_decay)
        inputs, counts = [*state, *blobs_of(grad), rate], []
        if row_wise and self.counter_halflife > 0:
            counts = [
                self.state(init_net, param, f"{param}_prev_update_iter", True, DataType.INT64),
                self.state(init_net, param, f"{param}_update_counter", True, DataType.DOUBLE),
            ]
            inputs.append(counts[1])
            arguments["counter_halflife"] = self.counter_halflife
        update_operator(net, "Adagrad", grad, row_wise)(
            inputs, [*state, *reports], engine=self.engine, **arguments
        )
        if counts:
            reads = [*counts, blobs_of(grad)[0], self.shared(iteration_counter(net, init_net))]
            net.RowWiseCounter(reads, counts, counter_halflife=self.counter_halflife)
        if scaling := self.weight_scale:
            for blob in state if scaling.to_aux else [param]:
                net.WeightScale(
                    [blob, iteration_counter(net, init_net)],
                    blob,
                    stepsize=scaling.stepsize,
                    upper_bound_iter=scaling.upper_bound_iter,
                    scale=float(scaling.scale),
                )


class AdadeltaOptimizer(AdaptiveOptimizer):
    """Adadelta, whose steps `alpha` multiplies. The published method has alpha=1."""

    def __init__(
        self,
        alpha: float = 0.01,
        epsilon: float = 1e-4,
        decay: float = 0.95,
        policy: str = "fixed",
        sparse_dedup_aggregator: str | None = None,
        engine: str = "",
        **kwargs: Any,
    ) -> None:
        super().__init__(alpha, policy, sparse_dedup_aggregator, engine, **kwargs)
        self.epsilon, self.decay = epsilon, decay

    def update(self, net: Net, init_net: Net, param: BlobReference, grad: Gradient) -> None:
        rate = self.learning_rate(net, init_net, sign=-1)
        names = f"{param}_squared_moment", f"{param}_squared_moment_update"
        state = [param, *(self.state(init_net, param, name) for name in names)]
        update_operator(net, "Adadelta", grad)(
            [*state, *blobs_of(grad), rate],
            state,
            epsilon=float(self.epsilon),
            decay=float(self.decay),
            engine=self.engine,
        )


class AdamOptimizer(AdaptiveOptimizer):
    """Adam. With `rowWise`, a table with a sparse gradient has one second moment for each row.

    `use_lr_adaption` adds LearningRateAdaption after each update. With `use_smart_decay`, a table
    with a sparse gradient is updated by SmartDecaySparseAdam.
    """

    def __init__(
        self,
        alpha: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        policy: str = "fixed",
        use_lr_adaption: bool = False,
        lr_alpha: float = 0.01,
        normalized_lr_adaption: bool = True,
        sparse_dedup_aggregator: str | None = None,
        rowWise: bool = False,
        engine: str = "",
        enableRAdam: bool = False,
        use_smart_decay: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(alpha, policy, sparse_dedup_aggregator, engine, **kwargs)
        self.beta1, self.beta2, self.epsilon = beta1, beta2, epsilon
        self.use_lr_adaption, self.lr_alpha = use_lr_adaption, lr_alpha
        self.normalized_lr_adaption = normalized_lr_adaption
        require(
            not (use_smart_decay and (rowWise or enableRAdam or use_lr_adaption)),
            "use_smart_decay does not go with rowWise, enableRAdam or use_lr_adaption.",
        )
        self.rowWise, self.enableRAdam, self.use_smart_decay = rowWise, enableRAdam, use_smart_decay

    def update(self, net: Net, init_net: Net, param: BlobReference, grad: Gradient) -> None:
        rate = self.learning_rate(net, init_net, sign=-1)
        counter = self.shared(iteration_counter(net, init_net))
        row_wise = self.rowWise and isinstance(grad, GradientSlice)
        second = param + ("_avg_second_moment" if row_wise else "_second_moment")
        state = [
            param,
            self.state(init_net, param, param + "_first_moment"),
            self.state(init_net, param, second, row_wise),
        ]
        step = param + "_effective_grad"
        add = update_operator(net, "Adam", grad, row_wise)
        if self.use_smart_decay:
            # A dense parameter gets the blob too, since Caffe2's checkpoints have it.
            last_seen = self.state(init_net, param, param + "_last_seen", True, DataType.INT64)
            if isinstance(grad, GradientSlice):
                add, state = net.SmartDecaySparseAdam, [*state, last_seen]
        add(
            [*state, *blobs_of(grad), rate, counter],
            [*state, step] if self.use_lr_adaption else state,
            beta1=float(self.beta1),
            beta2=float(self.beta2),
            epsilon=float(self.epsilon),
            enableRAdam=self.enableRAdam or None,
        )
        if self.use_lr_adaption:
            net.LearningRateAdaption(
                [rate, values_of(grad), step],
                rate,
                lr_alpha=float(self.lr_alpha),
                normalized_lr_adaption=self.normalized_lr_adaption,
            )


class AdamWOptimizer(AdaptiveOptimizer):
    """AdamW: each step also shrinks a parameter by the rate times `weight_decay`.

    Parameters of one dimension, such as biases and the scales of norms, decay only with
    `decay_vectors`. A sparse gradient is made dense, so that all rows of a table take every step.
    """

    clips_gradients = True

    def __init__(
        self,
        alpha: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        weight_decay: float = 0.01,
        decay_vectors: bool = False,
        policy: str = "fixed",
        **kwargs: Any,
    ) -> None:
        require(weight_decay >= 0, f"The weight decay {weight_decay} is negative.")
        super().__init__(alpha, policy, None, "", **kwargs)
        self.beta1, self.beta2, self.epsilon = beta1, beta2, epsilon
        self.weight_decay, self.decay_vectors = weight_decay, decay_vectors

    def gradient_of(self, net: Net, info: ParameterInfo) -> Gradient:
        require(
            not (info.weight_decay and self.weight_decay),
            f'add_weight_decay already decays "{info.blob}", and AdamW would do so again. Leave '
            "that call out, or give AdamW weight_decay=0.",
        )
        return super().gradient_of(net, info)

    def update(self, net: Net, init_net: Net, param: BlobReference, grad: Gradient) -> None:
        rate = self.learning_rate(net, init_net, sign=-1)
        counter = self.shared(iteration_counter(net, init_net))
        names = param + "_first_moment", param + "_second_moment"
        state = [param, *(self.state(init_net, param, name) for name in names)]
        net.AdamW(
            [*state, dense(net, param, grad), rate, counter],
            state,
            beta1=float(self.beta1),
            beta2=float(self.beta2),
            epsilon=float(self.epsilon),
            weight_decay=float(self.weight_decay),
            decay_vectors=self.decay_vectors,
        )


class RmsPropOptimizer(AdaptiveOptimizer):
    """RMSProp, for dense gradients.

    As in Caffe2, each step carries on `momentum` times the rate of the step before, not `momentum`.
    """

    def __init__(
        self,
        alpha: float = 0.01,
        decay: float = 0.9,
        momentum: float = 0.0,
        epsilon: float = 1e-5,
        policy: str = "fixed",
        engine: str = "",
        **kwargs: Any,
    ) -> None:
        super().__init__(alpha, policy, None, engine, **kwargs)
        self.decay, self.momentum, self.epsilon = decay, momentum, epsilon

    def update(self, net: Net, init_net: Net, param: BlobReference, grad: Gradient) -> None:
        if isinstance(grad, GradientSlice):
            raise Error(
                f'RMSProp cannot use the sparse gradient of "{param}". Use Adagrad or Adam, or '
                "gather from net.EnsureDense of it."
            )
        one, rate = constant(init_net, "ONE", 1), self.learning_rate(net, init_net, sign=1)
        step = init_net.ConstantFill(param, f"{param}_grad_o", value=0.0)
        mean_square = self.state(init_net, param, f"{param}_mean_squares")
        velocity = self.state(init_net, param, f"{param}_momentum")
        net.RmsProp(
            [grad, mean_square, velocity, one],
            [step, mean_square, velocity],
            decay=float(self.decay),
            momentum=float(self.momentum),
            epsilon=float(self.epsilon),
            engine=self.engine,
        )
        net.MomentumSGDUpdate([step, velocity, rate, param], [step, velocity, param])
