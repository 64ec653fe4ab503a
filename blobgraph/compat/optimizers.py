"""The rarer of Caffe2's optimizers. Their operators say what they compute."""

from typing import Any

from blobgraph.errors import Error, require
from blobgraph.graph.net import Net
from blobgraph.graph.reference import BlobNames, BlobReference, GradientSlice
from blobgraph.train.model import ModelHelper
from blobgraph.train.optimizers.adaptive import AdaptiveOptimizer, blobs_of, update_operator
from blobgraph.train.optimizers.base import Gradient, Optimizer, iteration_counter
from blobgraph.train.optimizers.building import apply


def _refuse_sparse(name: str, param: BlobReference, grad: Gradient) -> None:
    if isinstance(grad, GradientSlice):
        raise Error(
            f'{name} cannot use the sparse gradient of "{param}". Gather from net.EnsureDense '
            "of it."
        )


class FtrlOptimizer(AdaptiveOptimizer):
    """Follow the regularized leader, whose rate `alpha` has no schedule."""

    _operator = "Ftrl"

    def __init__(
        self,
        alpha: float = 0.01,
        beta: float = 1e-4,
        lambda1: float = 0,
        lambda2: float = 0,
        sparse_dedup_aggregator: str | None = None,
        engine: str = "",
    ) -> None:
        require(
            isinstance(engine or "", str), f"The engine cannot be {engine!r}. The rate is alpha=."
        )
        super().__init__(alpha, "fixed", sparse_dedup_aggregator, engine)
        self.beta, self.lambda1, self.lambda2 = beta, lambda1, lambda2

    def update(self, net: Net, init_net: Net, param: BlobReference, grad: Gradient) -> None:
        name = f"{param}_{self._operator.lower()}_nz"
        sums = init_net.ConstantFill(param, name, extra_shape=[2], value=0.0)
        self._aux_params.local.append(sums)
        update_operator(net, self._operator, grad)(
            [param, sums, *blobs_of(grad)],
            [param, sums],
            **{key: float(getattr(self, key)) for key in ("alpha", "beta", "lambda1", "lambda2")},
            engine=self.engine,
        )


class GFtrlOptimizer(FtrlOptimizer):
    """Ftrl with a group lasso, for dense gradients."""

    _operator = "GFtrl"

    def update(self, net: Net, init_net: Net, param: BlobReference, grad: Gradient) -> None:
        _refuse_sparse("GFtrl", param, grad)
        super().update(net, init_net, param, grad)


class WngradOptimizer(AdaptiveOptimizer):
    """WNGrad, whose divisor starts at `moment_init`."""

    def __init__(
        self,
        alpha: float = 1.0,
        epsilon: float = 1e-9,
        policy: str = "fixed",
        sparse_dedup_aggregator: str | None = None,
        engine: str = "",
        moment_init: float = 100.0,
        lars: float | None = None,
        output_effective_lr: bool = False,
        output_effective_lr_and_update: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(alpha, policy, sparse_dedup_aggregator, engine, **kwargs)
        self.epsilon, self.moment_init, self.lars = epsilon, moment_init, lars
        count = 2 if output_effective_lr_and_update else output_effective_lr
        self._reports = ("effective_lr", "update")[:count]

    def update(self, net: Net, init_net: Net, param: BlobReference, grad: Gradient) -> None:
        rate = self.layer_rate(net, init_net, param, grad, -1, self.lars)
        state = [param, self.filled_state(init_net, f"{param}_moment", self.moment_init)]
        reports = () if isinstance(grad, GradientSlice) else self._reports
        update_operator(net, "Wngrad", grad)(
            [*state, *blobs_of(grad), rate],
            [*state, *(f"{param}_{report}" for report in reports)],
            epsilon=float(self.epsilon),
            engine=self.engine,
        )


class StormOptimizer(Optimizer):
    """STORM, whose sum of squared gradients starts at `grad_sq_init`."""

    def __init__(
        self,
        lr: float = 0.1,
        momentum: float = 10.0,
        beta: float = 0.1,
        grad_sq_init: float = 0.01,
        policy: str = "fixed",
        sparse_dedup_aggregator: str | None = None,
        lars: float | None = None,
        **kwargs: Any,
    ) -> None:
        require(lr >= 0, f"The learning rate {lr} is negative.")
        super().__init__(lr, policy, sparse_dedup_aggregator, **kwargs)
        self.momentum, self.beta, self.grad_sq_init, self.lars = momentum, beta, grad_sq_init, lars

    def update(self, net: Net, init_net: Net, param: BlobReference, grad: Gradient) -> None:
        rate = self.layer_rate(net, init_net, param, grad, -1, self.lars)
        state = [
            param,
            self.state(init_net, param, f"{param}_moment"),
            self.filled_state(init_net, f"{param}_grad_sq_sum", self.grad_sq_init),
        ]
        update_operator(net, "Storm", grad)(
            [*state, *reversed(blobs_of(grad)), rate],
            state,
            momentum=float(self.momentum),
            beta=float(self.beta),
        )


class DecayAdagradOptimizer(AdaptiveOptimizer):
    """Adagrad with momentum. A table with a sparse gradient gets plain Adagrad, with no decay."""

    def __init__(
        self,
        alpha: float = 0.01,
        beta1: float = 0.0,
        beta2: float = 0.999,
        epsilon: float = 0.1,
        weight_decay: float = 0.0,
        ema_options: None = None,
        bias_correction_first: bool = True,
        policy: str = "fixed",
        engine: str = "",
        **kwargs: Any,
    ) -> None:
        super().__init__(alpha, policy, None, engine, ema_options=ema_options, **kwargs)
        self.beta1, self.beta2, self.epsilon = beta1, beta2, epsilon
        self.weight_decay, self.bias_correction_first = weight_decay, bias_correction_first

    def update(self, net: Net, init_net: Net, param: BlobReference, grad: Gradient) -> None:
        rate = self.learning_rate(net, init_net, sign=-1)
        if isinstance(grad, GradientSlice):
            state = [param, self.state(init_net, param, f"{param}_squared_sum")]
            net.SparseAdagrad([*state, *grad, rate], state, epsilon=float(self.epsilon))
            return
        # The slip in the first name is in Caffe2's checkpoints.
        names = param + "_first_mo1ment", param + "_second_moment"
        state = [param, *(self.state(init_net, param, name) for name in names)]
        net.DecayAdagrad(
            [*state, grad, rate, self.shared(iteration_counter(net, init_net))],
            state,
            beta1=float(self.beta1),
            beta2=float(self.beta2),
            epsilon=float(self.epsilon),
            weight_decay=float(self.weight_decay),
            bias_correction_first=self.bias_correction_first,
        )


class YellowFinOptimizer(AdaptiveOptimizer):
    """YellowFin, for dense gradients. It tunes the rate and the momentum from `alpha` and `mu`."""

    def __init__(
        self,
        alpha: float = 0.1,
        mu: float = 0.0,
        beta: float = 0.999,
        curv_win_width: int = 20,
        zero_debias: bool = True,
        epsilon: float = 1e-6,
        policy: str = "fixed",
        sparse_dedup_aggregator: str | None = None,
    ) -> None:
        require(
            policy == "fixed", f'YellowFin sets its own rate, so it takes no policy "{policy}".'
        )
        super().__init__(alpha, policy, sparse_dedup_aggregator, "")
        self.mu, self.beta, self.epsilon = mu, beta, epsilon
        self.curv_win_width, self.zero_debias = curv_win_width, zero_debias

    def update(self, net: Net, init_net: Net, param: BlobReference, grad: Gradient) -> None:
        _refuse_sparse("YellowFin", param, grad)
        state = [
            param,
            self.state(init_net, param, param + "_moment"),
            self.filled_state(init_net, param + "_lr_avg", self.alpha),
            self.filled_state(init_net, param + "_mu_avg", self.mu),
            self.filled_state(init_net, param + "_curv_win", 0, self.curv_win_width),
            self.state(init_net, param, param + "_g_avg"),
            self.state(init_net, param, param + "_g2_avg"),
            self.filled_state(init_net, param + "_scalars_memory", 0, 5),
        ]
        net.YellowFin(
            [*state, grad, self.shared(iteration_counter(net, init_net))],
            state,
            beta=float(self.beta),
            epsilon=float(self.epsilon),
            curv_win_width=self.curv_win_width,
            zero_debias=self.zero_debias,
        )


def build_ftrl(
    model: ModelHelper, engine: str = "", parameters: BlobNames | None = None, **kwargs: Any
) -> FtrlOptimizer:
    """Add an `FtrlOptimizer` for these `parameters`, by default all."""
    return apply(model, FtrlOptimizer(engine=engine, **kwargs), parameters)


def build_gftrl(
    model: ModelHelper, engine: str = "", parameters: BlobNames | None = None, **kwargs: Any
) -> GFtrlOptimizer:
    """Add a `GFtrlOptimizer` for these `parameters`, by default all."""
    return apply(model, GFtrlOptimizer(engine=engine, **kwargs), parameters)


def build_wngrad(
    model: ModelHelper,
    base_learning_rate: float,
    parameters: BlobNames | None = None,
    max_gradient_norm: float | None = None,
    allow_lr_injection: bool = False,
    weight_decay: float = 0.0,
    **kwargs: Any,
) -> WngradOptimizer:
    """`build_sgd` with a `WngradOptimizer`."""
    optimizer = WngradOptimizer(base_learning_rate, **kwargs)
    return apply(model, optimizer, parameters, max_gradient_norm, allow_lr_injection, weight_decay)


def build_storm(
    model: ModelHelper,
    base_learning_rate: float,
    parameters: BlobNames | None = None,
    max_gradient_norm: float | None = None,
    allow_lr_injection: bool = False,
    weight_decay: float = 0.0,
    **kwargs: Any,
) -> StormOptimizer:
    """`build_sgd` with a `StormOptimizer`."""
    optimizer = StormOptimizer(base_learning_rate, **kwargs)
    return apply(model, optimizer, parameters, max_gradient_norm, allow_lr_injection, weight_decay)


def build_decay_adagrad(
    model: ModelHelper,
    base_learning_rate: float,
    max_gradient_norm: float | None = None,
    allow_lr_injection: bool = False,
    parameters: BlobNames | None = None,
    **kwargs: Any,
) -> DecayAdagradOptimizer:
    """`build_sgd` with a `DecayAdagradOptimizer`, which has a weight decay of its own."""
    optimizer = DecayAdagradOptimizer(base_learning_rate, **kwargs)
    return apply(model, optimizer, parameters, max_gradient_norm, allow_lr_injection)


def build_yellowfin(
    model: ModelHelper,
    base_learning_rate: float = 0.1,
    parameters: BlobNames | None = None,
    **kwargs: Any,
) -> YellowFinOptimizer:
    """Add a `YellowFinOptimizer` for these `parameters`, by default all."""
    return apply(model, YellowFinOptimizer(base_learning_rate, **kwargs), parameters)
