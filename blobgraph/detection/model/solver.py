"""SGD as Detectron does it: the rate's schedule, the update, and the momentum's correction."""

import bisect
import math

from blobgraph import core
from blobgraph.detection.config import Solver
from blobgraph.detection.model.layers import DetectionModel, scoped
from blobgraph.experiments import world
from blobgraph.workspace import Workspace


def rate_at(step: int, solver: Solver) -> float:
    stage, progress = max(bisect.bisect_right(solver.steps, step) - 1, 0), step / solver.max_iter
    match solver.lr_policy:
        case "steps_with_lrs":
            rate = solver.lrs[stage]
        case "steps_with_decay":
            rate = solver.base_lr * solver.gamma**stage
        case "step":
            rate = solver.base_lr * solver.gamma ** (step // solver.step_size)
        case "exp_decay":
            rate = solver.base_lr * solver.gamma**progress
        case "cosine_decay":
            rate = solver.base_lr * (1 + math.cos(math.pi * progress)) / 2
    if step >= solver.warm_up_iters:
        return rate
    warmth = step / solver.warm_up_iters if solver.warm_up_method == "linear" else 0
    return rate * (solver.warm_up_factor * (1 - warmth) + warmth)


def add_gradients_and_update(model: DetectionModel) -> None:
    """Add the backward pass and SGD. Biases have twice the learning rate, and no weight decay."""
    net, init_net, solver = model.net, model.param_init_net, model.config.solver
    share = 1 / world().size  # so that the sum over all ranks is their mean
    model.AddGradientOperators(
        {loss: net.ConstantFill(loss, loss + "_grad", value=share) for loss in model.losses}
    )
    world().allreduce_gradients(model)
    values = {"lr": 0.0, "one": 1.0, "wd": solver.weight_decay, "wd_gn": solver.weight_decay_gn}
    rate, one, decay, gn_decay = (
        init_net.ConstantFill([], name, shape=[1], value=value) for name, value in values.items()
    )
    for parameter, gradient in model.param_to_grad.items():
        velocity = init_net.ConstantFill(parameter, parameter + "_momentum", value=0.0)
        model.momenta.append(velocity)
        if parameter in model.biases:
            net.Scale(gradient, gradient, scale=2.0)
        else:
            own_decay = gn_decay if parameter in model.group_norm_scales else decay
            net.WeightedSum([gradient, one, parameter, own_decay], gradient)
        net.MomentumSGDUpdate(
            [gradient, velocity, rate, parameter],
            [gradient, velocity, parameter],
            momentum=solver.momentum,
        )


def set_rate(model: DetectionModel, workspace: Workspace, new: float) -> None:
    """Set the learning rate. If it jumps, rescale the momenta too, since they include it."""
    solver, blob = model.config.solver, workspace.FetchBlob(scoped("lr"))
    old, blob[0] = float(blob[0]), new
    workspace.FeedBlob(scoped("lr"), blob)
    is_jump = max(old, new) > solver.scale_momentum_threshold * min(old, new)
    if solver.scale_momentum and old > 1e-7 and is_jump:
        workspace.RunOperatorsOnce(
            core.CreateOperator("Scale", velocity, velocity, scale=new / old)
            for velocity in model.momenta
        )
