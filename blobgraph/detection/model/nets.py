"""The whole model: its nets for training, or for inference."""

from blobgraph import core, scope
from blobgraph.detection.architecture import RoiHead
from blobgraph.detection.config import Config
from blobgraph.detection.data.minibatch import loader_blob_names
from blobgraph.detection.model import heads, proposals
from blobgraph.detection.model.backbone import add_pyramid, add_resnet
from blobgraph.detection.model.layers import QUEUE, SCOPE, DetectionModel
from blobgraph.detection.model.solver import add_gradients_and_update


def _roi_heads(config: Config) -> list[RoiHead]:
    has = config.model
    return [config.fast_rcnn, *[config.mrcnn] * has.mask_on, *[config.krcnn] * has.keypoints_on]


def build_model(
    config: Config, is_training: bool = False, keep_blobs: bool = True
) -> DetectionModel:
    """For training, one net from the queue to the update.

    For inference, a net from `data` and `im_info` to the boxes' scores and deltas, and in
    `head_nets` those that give the masks and keypoints of the boxes that were kept.

    Without `keep_blobs`, the results are the same, but not all the blobs are Detectron's. The box
    head's are padded, so that their shapes do not depend on the data and the host is not needed.
    """
    config.check()
    all_align = all(head.roi_xform_method == "RoIAlign" for head in _roi_heads(config))
    model = DetectionModel(config, is_training, is_padded=all_align and not keep_blobs)
    with scope.NameScope(SCOPE, reset=True):
        if is_training:
            model.net.DequeueBlobs(QUEUE, loader_blob_names(config))
        model.pyramid = add_pyramid(model, add_resnet(model))
        heads.add_rpn(model)
        proposals.add_proposals(model)
        heads.add_box_head(model)
        main_net = model.net
        for name, is_on, add_head in (
            ("mask", config.model.mask_on, heads.add_mask_head),
            ("keypoint", config.model.keypoints_on, heads.add_keypoint_head),
        ):
            if is_on:
                if not is_training:
                    model.net = model.head_nets[name] = core.Net(f"{name}_net")
                add_head(model)
        model.net = main_net
        if is_training:
            add_gradients_and_update(model)
    model.param_init_net.set_rand_seed(config.rng_seed)
    return model
