"""Adding an optimizer for a model's parameters."""

from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any, TypeVar

import numpy as np

from blobgraph.errors import Error, did_you_mean, require
from blobgraph.graph.reference import (
    BlobNames,
    BlobReference,
    ScopedBlobReference,
    as_list,
    blob_name,
    resolve,
)
from blobgraph.runtime.current import current
from blobgraph.train.model import ModelHelper
from blobgraph.train.optimizers.adaptive import (
    AdadeltaOptimizer,
    AdagradOptimizer,
    AdamOptimizer,
    AdamWOptimizer,
    RmsPropOptimizer,
)
from blobgraph.train.optimizers.base import Optimizer, constant, refuse_second_update
from blobgraph.train.optimizers.gradients import (
    clip_gradients,
    clipping_ratio,
    each_parameter,
    ensure_weight_decay,
)
from blobgraph.train.optimizers.sgd import (
    FP16SgdOptimizer,
    MultiPrecisionSgdOptimizer,
    SgdOptimizer,
)

SomeOptimizer = TypeVar("SomeOptimizer", bound=Optimizer)

_INJECTION = "lr_injection"


def apply(
    model: ModelHelper,
    optimizer: SomeOptimizer,
    parameters: BlobNames | None = None,
    max_gradient_norm: float | None = None,
    allow_lr_injection: bool = False,
    weight_decay: float = 0.0,
) -> SomeOptimizer:
    """Update each parameter with its own optimizer if it has one, and else with this one."""
    with nullcontext() if parameters is None else model.optimizing_only(_chosen(model, parameters)):
        infos = model.GetOptimizationParamInfo()
        require(
            infos,
            f'The optimizer has nothing to update: model "{model.name}" gives it no parameter with '
            "a gradient. Register blobs that no layer made with model.AddParameter, and check "
            "that the loss depends on them.",
        )
        for info in infos:
            refuse_second_update(model.net, info)
        ensure_weight_decay(model, weight_decay)
        if optimizer.clips_gradients and max_gradient_norm is not None:
            clip_gradients(model, max_gradient_norm)
            max_gradient_norm = None
        multiplier = _multiplier(model, max_gradient_norm, allow_lr_injection)
        for info, _ in each_parameter(model):
            chosen = info.optimizer or optimizer
            if multiplier is not None:
                chosen.add_lr_multiplier(multiplier)
            chosen(model.net, model.param_init_net, info)
    return optimizer


def _chosen(model: ModelHelper, parameters: BlobNames) -> Iterator[BlobReference]:
    known = {*map(str, model.params), *map(str, model.param_to_grad)}
    for blob in as_list(parameters):
        name = resolve(blob) if resolve(blob) in known else blob_name(blob)
        if name not in known:
            raise Error(
                f'Model "{model.name}" has no parameter "{name}".{did_you_mean(name, known)}'
            )
        yield BlobReference(name)


def _multiplier(
    model: ModelHelper, max_gradient_norm: float | None, allow_lr_injection: bool
) -> BlobReference | None:
    ratio = None if max_gradient_norm is None else clipping_ratio(model, max_gradient_norm)
    if not allow_lr_injection:
        return ratio
    injection = constant(model.param_init_net, _INJECTION, 1, names_device=False)
    return model.net.Mul([injection, ratio], "lr_multiplier", broadcast=1) if ratio else injection


def build_sgd(
    model: ModelHelper,
    base_learning_rate: float,
    max_gradient_norm: float | None = None,
    allow_lr_injection: bool = False,
    weight_decay: float = 0.0,
    parameters: BlobNames | None = None,
    **kwargs: Any,
) -> SgdOptimizer:
    """Add SGD for these `parameters`, by default all; see `SgdOptimizer` and LearningRate.

    In a run where the norm of all gradients is past `max_gradient_norm`, the rate is lowered in
    proportion. `allow_lr_injection` lets `set_lr_injection` scale the rate. `weight_decay` does
    what `add_weight_decay` does; if that was already called, it must be the same.
    """
    optimizer = SgdOptimizer(base_learning_rate, **kwargs)
    return apply(model, optimizer, parameters, max_gradient_norm, allow_lr_injection, weight_decay)


def build_multi_precision_sgd(
    model: ModelHelper,
    base_learning_rate: float,
    max_gradient_norm: float | None = None,
    allow_lr_injection: bool = False,
    weight_decay: float = 0.0,
    parameters: BlobNames | None = None,
    **kwargs: Any,
) -> MultiPrecisionSgdOptimizer:
    """`build_sgd` with a `MultiPrecisionSgdOptimizer`."""
    optimizer = MultiPrecisionSgdOptimizer(base_learning_rate, **kwargs)
    return apply(model, optimizer, parameters, max_gradient_norm, allow_lr_injection, weight_decay)


def build_fp16_sgd(
    model: ModelHelper,
    base_learning_rate: float,
    max_gradient_norm: float | None = None,
    allow_lr_injection: bool = False,
    parameters: BlobNames | None = None,
    **kwargs: Any,
) -> FP16SgdOptimizer:
    """`build_sgd` with an `FP16SgdOptimizer`, which has a weight decay of its own."""
    optimizer = FP16SgdOptimizer(base_learning_rate, **kwargs)
    return apply(model, optimizer, parameters, max_gradient_norm, allow_lr_injection)


def build_adagrad(
    model: ModelHelper,
    base_learning_rate: float,
    parameters: BlobNames | None = None,
    max_gradient_norm: float | None = None,
    allow_lr_injection: bool = False,
    **kwargs: Any,
) -> AdagradOptimizer:
    """`build_sgd` with an `AdagradOptimizer`, which has a weight decay of its own."""
    optimizer = AdagradOptimizer(base_learning_rate, **kwargs)
    return apply(model, optimizer, parameters, max_gradient_norm, allow_lr_injection)


def build_adadelta(
    model: ModelHelper,
    base_learning_rate: float,
    parameters: BlobNames | None = None,
    max_gradient_norm: float | None = None,
    allow_lr_injection: bool = False,
    weight_decay: float = 0.0,
    **kwargs: Any,
) -> AdadeltaOptimizer:
    """`build_sgd` with an `AdadeltaOptimizer`."""
    optimizer = AdadeltaOptimizer(base_learning_rate, **kwargs)
    return apply(model, optimizer, parameters, max_gradient_norm, allow_lr_injection, weight_decay)


def build_adam(
    model: ModelHelper,
    base_learning_rate: float,
    max_gradient_norm: float | None = None,
    allow_lr_injection: bool = False,
    weight_decay: float = 0.0,
    parameters: BlobNames | None = None,
    **kwargs: Any,
) -> AdamOptimizer:
    """`build_sgd` with an `AdamOptimizer`."""
    optimizer = AdamOptimizer(base_learning_rate, **kwargs)
    return apply(model, optimizer, parameters, max_gradient_norm, allow_lr_injection, weight_decay)


def build_adamw(
    model: ModelHelper,
    base_learning_rate: float,
    max_gradient_norm: float | None = None,
    allow_lr_injection: bool = False,
    parameters: BlobNames | None = None,
    **kwargs: Any,
) -> AdamWOptimizer:
    """`build_sgd` with an `AdamWOptimizer`, which has a weight decay of its own.

    Here `max_gradient_norm` scales the gradients and not the rate, so that one large gradient
    does not linger in the moments.
    """
    optimizer = AdamWOptimizer(base_learning_rate, **kwargs)
    return apply(model, optimizer, parameters, max_gradient_norm, allow_lr_injection)


def build_rms_prop(
    model: ModelHelper,
    base_learning_rate: float,
    max_gradient_norm: float | None = None,
    allow_lr_injection: bool = False,
    weight_decay: float = 0.0,
    parameters: BlobNames | None = None,
    **kwargs: Any,
) -> RmsPropOptimizer:
    """`build_sgd` with an `RmsPropOptimizer`."""
    optimizer = RmsPropOptimizer(base_learning_rate, **kwargs)
    return apply(model, optimizer, parameters, max_gradient_norm, allow_lr_injection, weight_decay)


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
