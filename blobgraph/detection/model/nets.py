"""The whole model: its nets for training, or for inference."""

from blobgraph import core, scope
from blobgraph.core import ScopedBlobReference
from blobgraph.detection.config import Config
from blobgraph.detection.data.minibatch import PROPOSALS, loader_blob_names
from blobgraph.detection.model import heads, rpn
from blobgraph.detection.model.backbone import add_body
from blobgraph.detection.model.layers import QUEUE, SCOPE, DetectionModel
from blobgraph.detection.model.pooling import distribute
from blobgraph.detection.model.retinanet import add_retinanet
from blobgraph.detection.model.roi_targets import add_roi_targets
from blobgraph.detection.model.solver import add_gradients_and_update


def build_model(
    config: Config, is_training: bool = False, keep_blobs: bool = True
) -> DetectionModel:
    """For training, one net from the queue to the update.

    For inference, a net from the model's `inputs` to its `outputs`, and in `head_nets` those that
    give the masks and keypoints of the boxes that were kept.

    Without `keep_blobs`, the results are the same, but not all the blobs are Detectron's. The box
    head's are padded, so that their shapes do not depend on the data and the host is not needed.
    """
    config.check()
    all_align = all(head.roi_xform_method == "RoIAlign" for head in config.roi_heads)
    model = DetectionModel(config, is_training, is_padded=all_align and not keep_blobs)
    with scope.NameScope(SCOPE, reset=True):
        if is_training:
            model.net.DequeueBlobs(QUEUE, loader_blob_names(config))
        model.pyramid = add_body(model)
        model.body_size = len(model.net.Proto().op)
        if config.retinanet.retinanet_on:
            model.outputs = add_retinanet(model)
        if config.has_rpn:
            rpn.add_rpn(model)
        if config.has_roi_heads:
            _add_rois(model)
            model.outputs = _add_roi_heads(model)
        elif config.has_rpn and not is_training:
            model.outputs = rpn.add_proposals(model)
        if is_training:
            add_gradients_and_update(model)
        else:
            inputs = ["data", *["im_info"] * config.has_rpn, *["rois"] * config.takes_proposals]
            model.inputs = [ScopedBlobReference(name) for name in inputs]
    model.param_init_net.set_rand_seed(config.rng_seed)
    return model


def _add_rois(model: DetectionModel) -> None:
    """Precomputed proposals come from the loader in training, and are fed as `rois` otherwise."""
    config = model.config
    if model.is_training:
        if config.has_rpn:
            rpn.collect(model, PROPOSALS)
        add_roi_targets(model, PROPOSALS)
        return
    if config.has_rpn and model.is_padded:
        rpn.collect(model, "rois")
    elif config.has_rpn and config.fpn.fpn_on:
        rpn.collect(model, PROPOSALS)
        model.net.UnpadRois(PROPOSALS, "rois")
    elif config.has_rpn:
        rpn.add_proposals(model)
        model.net.Alias("rpn_rois", "rois")
    distribute(model, "rois")


def _add_roi_heads(model: DetectionModel) -> list[core.BlobReference]:
    heads.add_box_head(model)
    main_net, has = model.net, model.config.model
    for name, is_on, add_head in (
        ("mask", has.mask_on, heads.add_mask_head),
        ("keypoint", has.keypoints_on, heads.add_keypoint_head),
    ):
        if is_on:
            if not model.is_training:
                model.net = model.head_nets[name] = core.Net(f"{name}_net")
                distribute(model, f"{name}_rois")
            add_head(model)
    model.net = main_net
    return [ScopedBlobReference(name) for name in ("rois", "cls_prob", "bbox_pred")]
