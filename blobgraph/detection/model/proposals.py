"""The operators between the region proposal network and the heads."""

from blobgraph.core import BlobReference
from blobgraph.detection import geometry
from blobgraph.detection.config import Train
from blobgraph.detection.data.mask_targets import MaskTargets
from blobgraph.detection.model.layers import DetectionModel, unscoped

_MASK_STEP = 8  # very few RoIs would get other kernels, for each size of picture again


def add_proposals(model: DetectionModel) -> None:
    net, config = model.net, model.config
    levels, limits = config.fpn.rpn_levels, config.train if model.is_training else config.test
    padded = [
        net.GeneratePaddedProposals(
            [f"rpn_cls_probs_fpn{level}", f"rpn_bbox_pred_fpn{level}", "im_info"],
            [f"rpn_rois_padded_fpn{level}", f"rpn_roi_probs_padded_fpn{level}"],
            anchors=geometry.cell_anchors(config.fpn, level).ravel().tolist(),
            stride=2.0**level,
            pre_nms_topN=limits.rpn_pre_nms_top_n,
            post_nms_topN=limits.rpn_post_nms_top_n,
            nms_thresh=limits.rpn_nms_thresh,
            min_size=limits.rpn_min_size,
            largest_growth=config.bbox_xform_clip,
        )
        for level in levels
    ]
    rois, scores = zip(*padded)
    best = net.CollectRpnProposals(
        [*rois, *scores],
        "rois" if model.is_padded and not model.is_training else "rpn_rois_padded",
        rpn_min_level=levels[0],
        rpn_max_level=levels[-1],
        rpn_post_nms_topN=limits.rpn_post_nms_top_n,
    )
    if not model.is_padded:
        for level, blobs in zip(levels, padded):
            net.UnpadRois(blobs, [f"rpn_rois_fpn{level}", f"rpn_roi_probs_fpn{level}"])
    if model.is_training:
        _add_box_targets(model, best)
        if config.model.keypoints_on:
            _add_keypoint_targets(model, best)
        if config.model.mask_on:
            _add_mask_targets(model)
    elif not model.is_padded:
        _distribute(model, net.UnpadRois(best, "rois"))


def _distribute(model: DetectionModel, rois: BlobReference) -> None:
    if not model.is_padded:
        fpn = model.config.fpn
        names = geometry.distributed_names(unscoped(rois), fpn)
        model.net.DistributeFpnProposals(rois, names, **geometry.level_rule(fpn))


def _add_box_targets(model: DetectionModel, proposals: BlobReference) -> None:
    net, config, train = model.net, model.config, model.config.train
    compact = "sampled_bbox_targets", "sampled_bbox_weights", "sampled_bbox_slots_int32"
    names = ["rois", "labels_int32", *compact, "sampled_boxes"]
    rows = net.SampleRois(
        [proposals, "im_info", "roi_lots", "gt_boxes", "gt_is_crowd", "gt_classes"],
        [*names, "roi_shares"] if model.is_padded else [f"{name}_padded" for name in names],
        rois_per_image=train.batch_size_per_im,
        fg_per_image=_most_foreground(train),
        fg_thresh=train.fg_thresh,
        bg_thresh_lo=train.bg_thresh_lo,
        bg_thresh_hi=train.bg_thresh_hi,
        bbox_thresh=train.bbox_thresh,
        box_classes=config.model.box_classes,
        weights=config.model.bbox_reg_weights,
    )
    rois, _, targets, weights, slots, *_ = rows if model.is_padded else net.UnpadRois(rows, names)
    _distribute(model, rois)
    kinds = {"targets": targets, "inside_weights": weights, "outside_weights": weights}
    for kind, own in kinds.items():
        net.ScatterToClasses([own, slots], f"bbox_{kind}", num_classes=config.model.box_classes)


def _most_foreground(train: Train) -> int:
    return round(train.fg_fraction * train.batch_size_per_im)


def _add_mask_targets(model: DetectionModel) -> None:
    net, masks = model.net, MaskTargets(model.config, _MASK_STEP if model.is_padded else 1)
    rois, _, *own = net.Python(masks)(masks.inputs, masks.outputs, name=type(masks).__name__)
    _distribute(model, rois)
    net.ScatterToClasses(own, "masks_int32", num_classes=model.config.mask_classes, fill=-1)


def _add_keypoint_targets(model: DetectionModel, proposals: BlobReference) -> None:
    """The padding is always dropped, since it is most rows, and this head is a large one."""
    net, config, train = model.net, model.config, model.config.train
    names = ["keypoint_rois", "sampled_keypoint_locations_int32", "sampled_keypoint_weights"]
    padded = net.SampleKeypointRois(
        [proposals, "im_info", "keypoint_roi_lots", "gt_boxes", "gt_is_crowd", "gt_keypoints"],
        [f"{name}_padded" for name in names],
        fg_per_image=_most_foreground(train),
        fg_thresh=train.fg_thresh,
        heatmap_size=config.krcnn.heatmap_size,
    )
    rois, locations, weights = net.UnpadRois(padded, names)
    _distribute(model, rois)
    net.Flatten(locations, "keypoint_locations_int32", axis=2)
    total = net.SumElements(
        net.Flatten(weights, "keypoint_weights", axis=2), "keypoint_weights_total"
    )
    most = train.ims_per_batch * train.batch_size_per_im * train.fg_fraction
    net.Scale(total, "keypoint_loss_normalizer", scale=1 / (most * config.krcnn.num_keypoints))
