"""Adding an optimizer for all of a model's parameters."""

from collections.abc import Iterable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from blobgraph.errors import require, warn
from blobgraph.graph.net import Net
from blobgraph.graph.reference import BlobName, ScopedBlobReference
from blobgraph.runtime.current import current
from blobgraph.train.model import ModelHelper
from blobgraph.train.optimizers.adaptive import (
    AdadeltaOptimizer,
    AdagradOptimizer,
    AdamOptimizer,
    RmsPropOptimizer,
)
from blobgraph.train.optimizers.base import Optimizer, constant
from blobgraph.train.optimizers.gradients import (
    clipping_ratio,
    decay_weights,
    each_parameter,
    has_weight_decay,
)
from blobgraph.train.optimizers.sgd import (
    FP16SgdOptimizer,
    MultiPrecisionSgdOptimizer,
    SgdOptimizer,
)

SomeOptimizer = TypeVar("SomeOptimizer", bound=Optimizer)

_INJECTION = "lr_injection"
_updated: "WeakKeyDictionary[Net, set[str]]" = WeakKeyDictionary()


def apply(
    model: ModelHelper,
    optimizer: SomeOptimizer,
    max_gradient_norm: float | None = None,
    allow_lr_injection: bool = False,
    weight_decay: float = 0.0,
) -> SomeOptimizer:
    """Update each parameter with its own optimizer if it has one, and else with this one."""
    if not model.GetOptimizationParamInfo():
        warn(
            f'Model "{model.name}" has no parameter with a gradient, so nothing will be trained. '
            "Register blobs that no layer made with model.AddParameter."
        )
        return optimizer
    _warn_of_second_update(model)
    if not has_weight_decay(model):
        decay_weights(model, weight_decay)
    multiplier = None if max_gradient_norm is None else clipping_ratio(model, max_gradient_norm)
    if allow_lr_injection:
        injection = constant(model.param_init_net, _INJECTION, 1, names_device=False)
        if multiplier is None:
            multiplier = injection
        else:
            multiplier = model.net.Mul([injection, multiplier], "lr_multiplier", broadcast=1)
    for info, _ in each_parameter(model):
        chosen = info.optimizer or optimizer
        if multiplier is not None:
            chosen.add_lr_multiplier(multiplier)
        chosen(model.net, model.param_init_net, info)
    return optimizer


def _warn_of_second_update(model: ModelHelper) -> None:
    names = [info.name for info in model.GetOptimizationParamInfo()]
    updated = _updated.setdefault(model.net, set())
    if twice := [name for name in names if name in updated]:
        warn(
            f'Model "{model.name}" already has an optimizer for "{twice[0]}". Now it has two, and '
            "every run will apply both. To replace the first, build the model anew."
        )
    updated.update(names)


def build_sgd(
    model: ModelHelper,
    base_learning_rate: float,
    max_gradient_norm: float | None = None,
    allow_lr_injection: bool = False,
    weight_decay: float = 0.0,
    **kwargs: Any,
) -> SgdOptimizer:
    """Add SGD for all parameters; see `SgdOptimizer` and the LearningRate operator.

    In a run where the norm of all gradients is past `max_gradient_norm`, the rate is lowered in
    proportion. `allow_lr_injection` lets `set_lr_injection` scale the rate. `weight_decay` does
    what `add_weight_decay` does, unless that was already called.
    """
    optimizer = SgdOptimizer(base_learning_rate, **kwargs)
    return apply(model, optimizer, max_gradient_norm, allow_lr_injection, weight_decay)


def build_multi_precision_sgd(
    model: ModelHelper,
    base_learning_rate: float,
    max_gradient_norm: float | None = None,
    allow_lr_injection: bool = False,
    weight_decay: float = 0.0,
    **kwargs: Any,
) -> MultiPrecisionSgdOptimizer:
    """`build_sgd` with a `MultiPrecisionSgdOptimizer`."""
    optimizer = MultiPrecisionSgdOptimizer(base_learning_rate, **kwargs)
    return apply(model, optimizer, max_gradient_norm, allow_lr_injection, weight_decay)


def build_fp16_sgd(
    model: ModelHelper,
    base_learning_rate: float,
    max_gradient_norm: float | None = None,
    allow_lr_injection: bool = False,
    **kwargs: Any,
) -> FP16SgdOptimizer:
    """`build_sgd` with an `FP16SgdOptimizer`, which has a weight decay of its own."""
    optimizer = FP16SgdOptimizer(base_learning_rate, **kwargs)
    return apply(model, optimizer, max_gradient_norm, allow_lr_injection)


def build_adagrad(
    model: ModelHelper,
    base_learning_rate: float,
    parameters: Iterable[BlobName] | None = None,
    max_gradient_norm: float | None = None,
    allow_lr_injection: bool = False,
    **kwargs: Any,
) -> AdagradOptimizer:
    """`build_sgd` with an `AdagradOptimizer`, which has a weight decay of its own."""
    _warn_of_selection(model, parameters)
    optimizer = AdagradOptimizer(base_learning_rate, **kwargs)
    return apply(model, optimizer, max_gradient_norm, allow_lr_injection)


def build_adadelta(
    model: ModelHelper,
    base_learning_rate: float,
    parameters: Iterable[BlobName] | None = None,
    max_gradient_norm: float | None = None,
    allow_lr_injection: bool = False,
    weight_decay: float = 0.0,
    **kwargs: Any,
) -> AdadeltaOptimizer:
    """`build_sgd` with an `AdadeltaOptimizer`."""
    _warn_of_selection(model, parameters)
    optimizer = AdadeltaOptimizer(base_learning_rate, **kwargs)
    return apply(model, optimizer, max_gradient_norm, allow_lr_injection, weight_decay)


def _warn_of_selection(model: ModelHelper, parameters: Iterable[BlobName] | None) -> None:
    trained = {info.name for info in model.GetOptimizationParamInfo()}
    if parameters is not None and not trained <= set(map(str, parameters)):
        warn(
            "`parameters` has no effect: all parameters are updated. To choose, call an optimizer "
            "object once for each parameter that it is to update."
        )


def build_adam(
    model: ModelHelper,
    base_learning_rate: float,
    max_gradient_norm: float | None = None,
    allow_lr_injection: bool = False,
    weight_decay: float = 0.0,
    **kwargs: Any,
) -> AdamOptimizer:
    """`build_sgd` with an `AdamOptimizer`."""
    optimizer = AdamOptimizer(base_learning_rate, **kwargs)
    return apply(model, optimizer, max_gradient_norm, allow_lr_injection, weight_decay)


def build_rms_prop(
    model: ModelHelper,
    base_learning_rate: float,
    max_gradient_norm: float | None = None,
    allow_lr_injection: bool = False,
    weight_decay: float = 0.0,
    **kwargs: Any,
) -> RmsPropOptimizer:
    """`build_sgd` with an `RmsPropOptimizer`."""
    optimizer = RmsPropOptimizer(base_learning_rate, **kwargs)
    return apply(model, optimizer, max_gradient_norm, allow_lr_injection, weight_decay)


def _injection_blob() -> str:
    name = str(ScopedBlobReference(_INJECTION))
    name = name if current().HasBlob(name) else _INJECTION
    require(
        current().HasBlob(name),
        f'There is no blob "{name}". Build the optimizer with allow_lr_injection=True, run the '
        "model's param_init_net, and call this under the optimizer's name scope.",
    )
    return name


def get_lr_injection() -> Any:
    """The factor by which the learning rate is multiplied, as an array of one value."""
    return current().FetchBlob(_injection_blob())


def set_lr_injection(lr_injection_value: float) -> None:
    """Multiply the learning rate by this factor from now on."""
    current().FeedBlob(_injection_blob(), np.full(1, lr_injection_value, np.float32))
