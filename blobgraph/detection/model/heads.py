"""The box, mask and keypoint heads, with their losses."""

import numpy as np

from blobgraph.core import BlobReference
from blobgraph.detection.architecture import RES5_SIDE
from blobgraph.detection.model.backbone import add_res5
from blobgraph.detection.model.layers import MSRA, DetectionModel, Fill, gaussian, unscoped
from blobgraph.detection.model.pooling import pool
from blobgraph.models import Features


def _res5(model: DetectionModel, rois: str, tag: str = "") -> Features:
    head = model.config.fast_rcnn
    x = pool(model, rois, f"{tag}pool5", head)
    return add_res5(model, x, head.roi_xform_resolution // RES5_SIDE, tag)


def _box_features(model: DetectionModel) -> Features:
    """A vector for each RoI."""
    head = model.config.fast_rcnn
    if head.is_res5:
        x = model.res5 = _res5(model, "rois")
        return x._replace(blob=model.net.AveragePool(x.blob, "res5_pool", kernel=RES5_SIDE))
    x = pool(model, "rois", "roi_feat", head)
    for number in range(1, head.num_stacked_convs + 1) if head.is_convolutional else ():
        layer = f"head_conv{number}", head.conv_head_dim, 3, MSRA
        x = model.relu(model.conv_unit(x, *layer, head.uses_gn))
    x = x._replace(channels=x.channels * head.roi_xform_resolution**2)
    for name in ["fc6"] if head.is_convolutional else ["fc6", "fc7"]:
        x = model.relu(model.fc(x, name, head.mlp_head_dim))
    return x


def add_box_head(model: DetectionModel) -> None:
    net, config, x = model.net, model.config, _box_features(model)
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


def _mask_features(model: DetectionModel, fill: Fill) -> Features:
    head = model.config.mrcnn
    if head.shares_res5 and model.res5 and model.is_training:  # the box head has computed them
        x = model.res5
        name = f"_[mask]_{unscoped(x.blob)}_sliced"
        return x._replace(blob=model.net.SampleAs([x.blob, "roi_has_mask_int32"], name))
    if head.shares_res5:
        return _res5(model, "mask_rois", "_[mask]_")
    tag = "_mask_" if head.uses_gn else "_[mask]_"
    x = pool(model, "mask_rois", f"{tag}roi_feat", head)
    for number in range(1, head.convolutions + 1):
        layer = f"{tag}fcn{number}", head.dim_reduced, 3, fill, head.uses_gn
        x = model.relu(model.conv_unit(x, *layer, dilation=head.dilation))
    return x


def add_mask_head(model: DetectionModel) -> None:
    head = model.config.mrcnn
    fill = _fill(head.conv_init, 0.001)
    x = _mask_features(model, fill)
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
    x = pool(model, "keypoint_rois", "_[pose]_roi_feat", head)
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
