"""The region proposal network: its layers, its losses, and the proposals that it makes."""

from typing import Any

from blobgraph.core import BlobReference
from blobgraph.detection.data.minibatch import proposals_per_batch
from blobgraph.detection.data.rpn_targets import KINDS, SAMPLED_NAMES, wide_side
from blobgraph.detection.geometry import Grid, grids
from blobgraph.detection.model.layers import DetectionModel, gaussian
from blobgraph.models import Features


def add_rpn(model: DetectionModel) -> None:
    """One small head that scores and moves the anchors of every level."""
    all_grids = grids(model.config)

    def shared(x: Features, name: str, grid: Grid, channels: int, kernel: int) -> Features:
        owner = name + all_grids[0].suffix
        return model.conv(x, name + grid.suffix, channels, kernel, gaussian(0.01), owner)

    for grid in all_grids:
        x, anchors = model.pyramid[grid.level], len(grid.anchors)
        hidden = model.relu(shared(x, "conv_rpn", grid, x.channels, 3))
        logits = shared(hidden, "rpn_cls_logits", grid, anchors, 1)
        deltas = shared(hidden, "rpn_bbox_pred", grid, 4 * anchors, 1)
        if model.config.has_roi_heads or not model.is_training:
            model.net.Sigmoid(logits.blob, f"rpn_cls_probs{grid.suffix}")
        if model.is_training:
            _add_losses(model, logits, deltas, grid)


def _add_losses(model: DetectionModel, logits: Features, deltas: Features, grid: Grid) -> None:
    net, train, side = model.net, model.config.train, wide_side(model.config, grid)
    wide = net.ScatterToAnchors(
        SAMPLED_NAMES,
        [f"rpn_{kind}_wide{grid.suffix}" for kind in KINDS],
        level=grid.level,
        shape=[train.ims_per_batch, logits.channels, side, side],
        fills=[-1, 0, 0, 0],
    )
    labels, *regression = (
        net.SpatialNarrowAs([blob, like.blob], f"rpn_{kind}{grid.suffix}")
        for blob, kind, like in zip(wide, KINDS, (logits, deltas, deltas, deltas))
    )
    # The sampled anchors lie on all levels, so a single level must not average over its own.
    share = 1 / (train.rpn_batch_size_per_im * train.ims_per_batch)
    mean: dict[str, Any] = {"normalize": 0, "scale": share} if model.config.fpn.fpn_on else {}
    model.losses += [
        net.SigmoidCrossEntropyLoss([logits.blob, labels], f"loss_rpn_cls{grid.suffix}", **mean),
        net.SmoothL1Loss([deltas.blob, *regression], f"loss_rpn_bbox{grid.suffix}", beta=1 / 9),
    ]


def add_proposals(model: DetectionModel) -> list[BlobReference]:
    """Each level's RoIs, and then each level's scores. They are padded."""
    by_level = [_propose(model, grid) for grid in grids(model.config)]
    return [blob for blobs in zip(*by_level) for blob in blobs]


def _propose(model: DetectionModel, grid: Grid) -> list[BlobReference]:
    net, limits, kinds = model.net, model.stage, ("rpn_rois", "rpn_roi_probs")
    padded = net.GeneratePaddedProposals(
        [f"rpn_cls_probs{grid.suffix}", f"rpn_bbox_pred{grid.suffix}", "im_info"],
        [f"{kind}_padded_fpn{grid.level}" for kind in kinds],
        anchors=grid.anchors.ravel().tolist(),
        stride=float(grid.stride),
        pre_nms_topN=limits.rpn_pre_nms_top_n,
        post_nms_topN=limits.rpn_post_nms_top_n,
        nms_thresh=limits.rpn_nms_thresh,
        min_size=limits.rpn_min_size,
        largest_growth=model.config.bbox_xform_clip,
    )
    if not model.is_padded:
        net.UnpadRois(padded, [kind + grid.suffix for kind in kinds])
    return [*padded]


def collect(model: DetectionModel, name: str) -> None:
    """Make the proposals, and put the best of all levels into a padded blob."""
    config, levels = model.config, model.config.anchor_levels
    most = proposals_per_batch(config) if model.is_training else config.test.rpn_post_nms_top_n
    model.net.CollectRpnProposals(
        add_proposals(model),
        name,
        rpn_min_level=levels[0],
        rpn_max_level=levels[-1],
        rpn_post_nms_topN=most,
    )
