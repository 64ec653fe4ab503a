"""The operators that draw the RoIs which the heads learn from, and make their targets."""

from blobgraph.detection.config import Train
from blobgraph.detection.data.mask_targets import MaskTargets
from blobgraph.detection.model.layers import DetectionModel
from blobgraph.detection.model.pooling import distribute

_MASK_STEP = 8  # very few RoIs would get other kernels, for each size of picture again


def add_roi_targets(model: DetectionModel, proposals: str) -> None:
    _add_box_targets(model, proposals)
    if model.config.model.keypoints_on:
        _add_keypoint_targets(model, proposals)
    if model.config.model.mask_on:
        _add_mask_targets(model)


def _add_box_targets(model: DetectionModel, proposals: str) -> None:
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
    _, _, targets, weights, slots, *_ = rows if model.is_padded else net.UnpadRois(rows, names)
    distribute(model, "rois")
    kinds = {"targets": targets, "inside_weights": weights, "outside_weights": weights}
    for kind, own in kinds.items():
        net.ScatterToClasses([own, slots], f"bbox_{kind}", num_classes=config.model.box_classes)


def _most_foreground(train: Train) -> int:
    return round(train.fg_fraction * train.batch_size_per_im)


def _add_mask_targets(model: DetectionModel) -> None:
    pads = model.is_padded and not model.config.mrcnn.shares_res5
    net, masks = model.net, MaskTargets(model.config, _MASK_STEP if pads else 1)
    _, _, *own = net.Python(masks)(masks.inputs, masks.outputs, name=type(masks).__name__)
    distribute(model, "mask_rois")
    net.ScatterToClasses(own, "masks_int32", num_classes=model.config.mask_classes, fill=-1)


def _add_keypoint_targets(model: DetectionModel, proposals: str) -> None:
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
    _, locations, weights = net.UnpadRois(padded, names)
    distribute(model, "keypoint_rois")
    net.Flatten(locations, "keypoint_locations_int32", axis=2)
    total = net.SumElements(
        net.Flatten(weights, "keypoint_weights", axis=2), "keypoint_weights_total"
    )
    most = train.ims_per_batch * train.batch_size_per_im * train.fg_fraction
    net.Scale(total, "keypoint_loss_normalizer", scale=1 / (most * config.krcnn.num_keypoints))
