"""RetinaNet's head: two towers that give every anchor of every level a class and a box."""

import math

from blobgraph.core import BlobReference
from blobgraph.detection.data.retinanet_targets import COUNT, level_names
from blobgraph.detection.geometry import grids
from blobgraph.detection.model.layers import DetectionModel, gaussian
from blobgraph.models import Features


def add_retinanet(model: DetectionModel) -> list[BlobReference]:
    """For inference, it returns each level's probabilities, and then each level's deltas."""
    net, config, head = model.net, model.config, model.config.retinanet
    all_grids, classes = grids(config), config.model.num_classes - 1
    # Nearly all anchors are background. If they began undecided, their loss would swamp the rest.
    logits = _towers(model, "cls", classes, math.log(head.prior_prob / (1 - head.prior_prob)))
    deltas = _towers(model, "bbox", 4, 0.0)
    if not model.is_training:
        names = [f"retnet_cls_prob{grid.suffix}" for grid in all_grids]
        return [*(net.Sigmoid(x, name) for x, name in zip(logits, names)), *deltas]
    for grid, scores, moves in zip(all_grids, logits, deltas):
        labels, targets, places = level_names(grid)
        model.losses += [
            net.SigmoidFocalLoss(
                [scores, labels, COUNT],
                f"fl{grid.suffix}",
                gamma=head.loss_gamma,
                alpha=head.loss_alpha,
                num_classes=classes,
            ),
            net.SelectSmoothL1Loss(
                [moves, targets, places, COUNT],
                f"retnet_loss_bbox{grid.suffix}",
                beta=head.bbox_reg_beta,
                scale=head.bbox_reg_weight,
            ),
        ]
    return []


def _towers(model: DetectionModel, kind: str, width: int, bias: float) -> list[BlobReference]:
    """For each level, `width` numbers at each anchor. All levels share the parameters."""
    all_grids, outputs = grids(model.config), []
    # Detectron's deviation is 0.01, for 256 channels. A narrower tower would hardly pass a signal.
    fill = gaussian(0.01 * math.sqrt(256 / model.config.fpn.dim))

    def shared(x: Features, layer: str, suffix: str, channels: int, bias: float) -> Features:
        name, owner = (f"retnet_{kind}_{layer}{s}" for s in (suffix, all_grids[0].suffix))
        return model.conv(x, name, channels, 3, fill, owner, bias)

    for grid in all_grids:
        x = model.pyramid[grid.level]
        for number in range(model.config.retinanet.num_convs):
            x = model.relu(shared(x, f"conv_n{number}", grid.suffix, x.channels, 0.0))
        outputs.append(shared(x, "pred", grid.suffix, len(grid.anchors) * width, bias).blob)
    return outputs
