"""Adding the operators that update a model's parameters."""

from blobgraph.compat.optimizers import (
    DecayAdagradOptimizer,
    FtrlOptimizer,
    GFtrlOptimizer,
    StormOptimizer,
    WngradOptimizer,
    YellowFinOptimizer,
    build_decay_adagrad,
    build_ftrl,
    build_gftrl,
    build_storm,
    build_wngrad,
    build_yellowfin,
)
from blobgraph.train.optimizers.adaptive import (
    AdadeltaOptimizer,
    AdagradOptimizer,
    AdamOptimizer,
    AdamWOptimizer,
    RmsPropOptimizer,
)
from blobgraph.train.optimizers.base import (
    AuxOptimizerParams,
    Optimizer,
    reset_optimizer_instance_count,
)
from blobgraph.train.optimizers.building import (
    build_adadelta,
    build_adagrad,
    build_adam,
    build_adamw,
    build_fp16_sgd,
    build_multi_precision_sgd,
    build_rms_prop,
    build_sgd,
    get_lr_injection,
    set_lr_injection,
)
from blobgraph.train.optimizers.gradients import add_weight_decay
from blobgraph.train.optimizers.sgd import (
    FP16SgdOptimizer,
    MultiPrecisionSgdOptimizer,
    SgdOptimizer,
)

__all__ = [
    "AdadeltaOptimizer",
    "AdagradOptimizer",
    "AdamOptimizer",
    "AdamWOptimizer",
    "AuxOptimizerParams",
    "DecayAdagradOptimizer",
    "FP16SgdOptimizer",
    "FtrlOptimizer",
    "GFtrlOptimizer",
    "MultiPrecisionSgdOptimizer",
    "Optimizer",
    "RmsPropOptimizer",
    "SgdOptimizer",
    "StormOptimizer",
    "WngradOptimizer",
    "YellowFinOptimizer",
    "add_weight_decay",
    "build_adadelta",
    "build_adagrad",
    "build_adam",
    "build_adamw",
    "build_decay_adagrad",
    "build_fp16_sgd",
    "build_ftrl",
    "build_gftrl",
    "build_multi_precision_sgd",
    "build_rms_prop",
    "build_sgd",
    "build_storm",
    "build_wngrad",
    "build_yellowfin",
    "get_lr_injection",
    "reset_optimizer_instance_count",
    "set_lr_injection",
]
