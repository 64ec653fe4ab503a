"""The operators between the region proposal network and the heads."""

from blobgraph.core import BlobReference
from blobgraph.detection import geometry
from blobgraph.detection.data.mask_targets import MaskTargets
from blobgraph.detection.model.layers import DetectionModel


def add_proposals(model: DetectionModel) -> None:
    """Those whose shapes depend on the data come together, so that they end only one segment."""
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
        "rpn_rois_padded",
        rpn_min_level=levels[0],
        rpn_max_level=levels[-1],
        rpn_post_nms_topN=limits.rpn_post_nms_top_n,
    )
    for level, blobs in zip(levels, padded):  # only for those who keep them
        net.UnpadProposals(blobs, [f"rpn_rois_fpn{level}", f"rpn_roi_probs_fpn{level}"])
    if model.is_training:
        add_sampling(model, best)
    else:
        net.UnpadProposals(best, "rois")
        _distribute(model, "rois")


def _distribute(model: DetectionModel, rois: str) -> None:
    fpn = model.config.fpn
    model.net.DistributeFpnProposals(
        rois,
        geometry.distributed_names(rois, fpn),
        roi_min_level=fpn.roi_min_level,
        roi_max_level=fpn.roi_max_level,
        roi_canonical_level=fpn.roi_canonical_level,
        roi_canonical_scale=fpn.roi_canonical_scale,
    )


def add_sampling(model: DetectionModel, proposals: BlobReference) -> None:
    """The RoIs that each head learns from, and their targets."""
    net, config, train = model.net, model.config, model.config.train
    foreground = round(train.fg_fraction * train.batch_size_per_im)
    compact = ["sampled_bbox_targets", "sampled_bbox_weights", "sampled_bbox_slots_int32"]
    net.SampleRois(
        [proposals, "im_info", "roi_seeds", "gt_boxes", "gt_is_crowd", "gt_classes"],
        ["rois", "labels_int32", *compact, "sampled_boxes"],
        rois_per_image=train.batch_size_per_im,
        fg_per_image=foreground,
        fg_thresh=train.fg_thresh,
        bg_thresh_lo=train.bg_thresh_lo,
        bg_thresh_hi=train.bg_thresh_hi,
        bbox_thresh=train.bbox_thresh,
        box_classes=config.model.box_classes,
        weights=config.model.bbox_reg_weights,
    )
    _distribute(model, "rois")
    if config.model.mask_on:
        masks = MaskTargets(config)
        net.Python(masks)(masks.inputs, masks.outputs, name=type(masks).__name__)
        _distribute(model, "mask_rois")
    if config.model.keypoints_on:
        net.SampleKeypointRois(
            [proposals, "im_info", "keypoint_roi_seeds", "gt_boxes", "gt_is_crowd", "gt_keypoints"],
            ["keypoint_rois", "keypoint_locations_int32", "keypoint_weights"],
            fg_per_image=foreground,
            fg_thresh=train.fg_thresh,
            heatmap_size=config.krcnn.heatmap_size,
        )
        _distribute(model, "keypoint_rois")
    _add_detectrons_targets(model, *compact)


def _add_detectrons_targets(model: DetectionModel, targets: str, weights: str, slots: str) -> None:
    """The large blobs, with room for every class. They are made on the device that reads them."""
    net, config, train = model.net, model.config, model.config.train
    for rows, kind in (
        (targets, "targets"),
        (weights, "inside_weights"),
        (weights, "outside_weights"),
    ):
        net.ScatterToClasses([rows, slots], f"bbox_{kind}", num_classes=config.model.box_classes)
    if config.model.mask_on:
        masks = MaskTargets.outputs[2:]
        net.ScatterToClasses(masks, "masks_int32", num_classes=config.mask_classes, fill=-1)
    if config.model.keypoints_on:
        most = train.ims_per_batch * train.batch_size_per_im * train.fg_fraction
        total = net.SumElements("keypoint_weights", "keypoint_weights_total")
        net.Scale(total, "keypoint_loss_normalizer", scale=1 / (most * config.krcnn.num_keypoints))
