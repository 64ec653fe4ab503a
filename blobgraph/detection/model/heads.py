"""The region proposal network and the box, mask and keypoint heads, with their losses."""

from typing import Any

import numpy as np

from blobgraph.core import BlobReference
from blobgraph.detection.architecture import RoiHead
from blobgraph.detection.data.rpn_targets import KINDS, SAMPLED_NAMES, wide_side
from blobgraph.detection.geometry import level_rule
from blobgraph.detection.model.layers import DetectionModel, Fill, gaussian
from blobgraph.models import Features


def add_rpn(model: DetectionModel) -> None:
    """One small head that scores and moves the anchors of every level."""
    fpn, fill = model.config.fpn, gaussian(0.01)
    anchors = len(fpn.rpn_aspect_ratios)

    def shared(x: Features, name: str, level: int, channels: int, kernel: int) -> Features:
        owner = f"{name}_fpn{fpn.rpn_min_level}"
        return model.conv(x, f"{name}_fpn{level}", channels, kernel, fill, owner)

    for level in fpn.rpn_levels:
        hidden = model.relu(shared(model.pyramid[level], "conv_rpn", level, fpn.dim, 3))
        logits = shared(hidden, "rpn_cls_logits", level, anchors, 1)
        deltas = shared(hidden, "rpn_bbox_pred", level, 4 * anchors, 1)
        model.net.Sigmoid(logits.blob, f"rpn_cls_probs_fpn{level}")
        if model.is_training:
            _add_rpn_losses(model, logits, deltas, level)


def _add_rpn_losses(model: DetectionModel, logits: Features, deltas: Features, level: int) -> None:
    net, train, side = model.net, model.config.train, wide_side(model.config, level)
    wide = net.ScatterToAnchors(
        SAMPLED_NAMES,
        [f"rpn_{kind}_wide_fpn{level}" for kind in KINDS],
        level=level,
        shape=[train.ims_per_batch, logits.channels, side, side],
        fills=[-1, 0, 0, 0],
    )
    labels, *regression = (
        net.SpatialNarrowAs([blob, like.blob], f"rpn_{kind}_fpn{level}")
        for blob, kind, like in zip(wide, KINDS, (logits, deltas, deltas, deltas))
    )
    scale = 1 / (train.rpn_batch_size_per_im * train.ims_per_batch)
    model.losses += [
        net.SigmoidCrossEntropyLoss(
            [logits.blob, labels], f"loss_rpn_cls_fpn{level}", normalize=0, scale=scale
        ),
        net.SmoothL1Loss([deltas.blob, *regression], f"loss_rpn_bbox_fpn{level}", beta=1 / 9),
    ]


def _pool(model: DetectionModel, rois: str, name: str, head: RoiHead) -> Features:
    """A small square of features for each RoI, taken from the level that suits its size."""
    net, fpn, side, parts = model.net, model.config.fpn, head.roi_xform_resolution, []
    bins: dict[str, Any] = {"pooled_h": side, "pooled_w": side}
    ratio = head.roi_xform_sampling_ratio
    if model.is_padded:
        inputs = [rois, *(model.pyramid[level].blob for level in fpn.roi_levels)]
        pooled = net.PyramidRoIAlign(inputs, name, sampling_ratio=ratio, **bins, **level_rule(fpn))
        return Features(pooled, fpn.dim)
    for level in fpn.roi_levels:
        inputs, output = [model.pyramid[level].blob, f"{rois}_fpn{level}"], f"{name}_fpn{level}"
        grid = bins | {"spatial_scale": 1 / 2**level}
        if head.roi_xform_method == "RoIAlign":
            parts.append(net.RoIAlign(inputs, output, sampling_ratio=ratio, **grid))
        else:
            parts.append(net.RoIPoolF(inputs, [output, f"_argmax_{output}"], **grid)[0])
    shuffled, _ = net.Concat(parts, [f"{name}_shuffled", f"_concat_{name}"], axis=0)
    pooled = net.BatchPermutation([shuffled, f"{rois}_idx_restore_int32"], name)
    return Features(pooled, fpn.dim)


def add_box_head(model: DetectionModel) -> None:
    net, config, head = model.net, model.config, model.config.fast_rcnn
    x = _pool(model, "rois", "roi_feat", head)
    x = x._replace(channels=x.channels * head.roi_xform_resolution**2)
    for name in ("fc6", "fc7"):
        x = model.relu(model.fc(x, name, head.mlp_head_dim))
    scores = model.fc(x, "cls_score", config.model.num_classes, gaussian(0.01)).blob
    deltas = model.fc(x, "bbox_pred", 4 * config.model.box_classes, gaussian(0.001)).blob
    if not model.is_training:
        net.Softmax(scores, "cls_prob")
    elif model.is_padded:
        _add_padded_box_losses(model, scores, deltas)
    else:
        _add_box_losses(model, scores, deltas)


def _add_box_losses(model: DetectionModel, scores: BlobReference, deltas: BlobReference) -> None:
    net = model.net
    probabilities, loss = net.SoftmaxWithLoss([scores, "labels_int32"], ["cls_prob", "loss_cls"])
    regression = [deltas, "bbox_targets", "bbox_inside_weights", "bbox_outside_weights"]
    model.losses += [loss, net.SmoothL1Loss(regression, "loss_bbox")]
    model.metrics += [net.Accuracy([probabilities, "labels_int32"], "accuracy_cls")]


def _add_padded_box_losses(
    model: DetectionModel, scores: BlobReference, deltas: BlobReference
) -> None:
    """The same, with each row weighted by its share, so that the padding does not count."""
    net, labels, shares = model.net, "labels_int32", "roi_shares"
    probabilities, loss = net.SoftmaxWithLoss([scores, labels, shares], ["cls_prob", "loss_cls"])
    outside = net.Mul(["bbox_outside_weights", shares], "bbox_shares", broadcast=1, axis=0)
    regression = [deltas, "bbox_targets", "bbox_inside_weights", outside]
    model.losses += [loss, net.SmoothL1Loss(regression, "loss_bbox")]
    best = net.Cast(net.ArgMax(probabilities, "cls_best", keepdims=0), "cls_int32", to="int32")
    hits = net.Cast(net.EQ([best, labels], "cls_is_right"), "cls_hits", to="float")
    weighted = net.Mul([hits, shares], "cls_hit_shares")
    model.metrics += [net.SumElements(weighted, "accuracy_cls", average=1)]


def _fill(kind: str, deviation: float) -> Fill:
    return gaussian(deviation) if kind == "GaussianFill" else (kind, {})


def add_mask_head(model: DetectionModel) -> None:
    head = model.config.mrcnn
    x, fill = _pool(model, "mask_rois", "_[mask]_roi_feat", head), _fill(head.conv_init, 0.001)
    for number in range(1, head.convolutions + 1):
        name = f"_[mask]_fcn{number}"
        x = model.relu(model.conv(x, name, head.dim_reduced, 3, fill, dilation=head.dilation))
    x = model.relu(model.enlarge(x, "conv5_mask", head.dim_reduced, 2, fill))
    # MSRAFill scales by the number of outputs, and so would blow up a single one.
    fill = fill if head.cls_specific_mask else gaussian(0.001)
    logits = model.conv(x, "mask_fcn_logits", model.config.mask_classes, 1, fill).blob
    if model.is_training:
        inputs, scale = [logits, "masks_int32"], head.weight_loss_mask
        model.losses += [model.net.SigmoidCrossEntropyLoss(inputs, "loss_mask", scale=scale)]
    else:
        model.net.Sigmoid(logits, "mask_fcn_probs")


def add_keypoint_head(model: DetectionModel) -> None:
    head = model.config.krcnn
    x = _pool(model, "keypoint_rois", "_[pose]_roi_feat", head)
    for number in range(1, head.num_stacked_convs + 1):
        layer = f"conv_fcn{number}", head.conv_head_dim, head.conv_head_kernel
        x = model.relu(model.conv(x, *layer, _fill(head.conv_init, 0.01)))
    name = "kps_score_lowres" if head.up_scale > 1 else "kps_score"
    fill = _fill(head.conv_init, 0.001)
    if head.use_deconv_output:
        x = model.enlarge(x, name, head.num_keypoints, head.deconv_kernel, fill)
    else:
        x = model.conv(x, name, head.num_keypoints, 1, fill)
    if head.up_scale > 1:
        _interpolate(model, x, "kps_score", head.up_scale)
    if model.is_training:
        _add_keypoint_loss(model)


def _interpolate(model: DetectionModel, x: Features, name: str, factor: int) -> None:
    """Bilinear enlargement, as a transposed convolution with fixed weights."""
    kernel = 2 * factor
    ramp = 1 - np.abs(np.arange(kernel) - (kernel - 1) / 2) / factor
    values = np.einsum("io,h,w->iohw", np.eye(x.channels), ramp, ramp).astype(np.float32)
    weights = model.constant(f"{name}_w", values.shape, "GivenTensorFill", values=values)
    bias = model.constant(f"{name}_b", [x.channels], "ConstantFill")
    model.net.ConvTranspose(
        [x.blob, weights, bias], name, kernel=kernel, stride=factor, pad=factor // 2
    )


def _add_keypoint_loss(model: DetectionModel) -> None:
    net, head = model.net, model.config.krcnn
    rows, _ = net.Reshape(
        "kps_score",
        ["kps_score_reshaped", "_kps_score_old_shape"],
        shape=(-1, head.heatmap_size**2),
    )
    _, loss = net.SoftmaxWithLoss(
        [rows, "keypoint_locations_int32", "keypoint_weights"],
        ["kps_prob", "loss_kps"],
        scale=head.loss_weight,
    )
    if not head.normalize_by_visible_keypoints:
        factor = net.StopGradient("keypoint_loss_normalizer", "keypoint_loss_normalizer")
        loss = net.Mul([loss, factor], "loss_kps_normalized")
    model.losses.append(loss)
