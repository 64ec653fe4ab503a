"""Which settings of different sections go together."""

from typing import TYPE_CHECKING

from blobgraph.errors import require

if TYPE_CHECKING:
    from blobgraph.detection.config import Config


def check_family(config: "Config") -> None:
    model, is_retinanet = config.model, config.retinanet.retinanet_on
    require(
        (model.type == "retinanet") == is_retinanet,
        "MODEL.TYPE retinanet and RETINANET.RETINANET_ON True must be set together.",
    )

    def exclude(names: str, family: str) -> None:
        for name in names.split():
            require(not getattr(model, name), f"{model.key(name)} must be False with {family}.")

    if is_retinanet:
        exclude("mask_on keypoints_on faster_rcnn rpn_only", "RetinaNet")
    if model.rpn_only:
        exclude("mask_on keypoints_on", "MODEL.RPN_ONLY")
    for stage in config.train, config.test:
        require(
            config.takes_proposals or not stage.proposal_files,
            f"{stage.key('proposal_files')} must be (), since this model makes no use of them.",
        )


def check_testing(config: "Config") -> None:
    """Refuse what asks for other results, but would not change this model's."""
    model, test = config.model, config.test
    for part, applies, otherwise in (
        (test.soft_nms, not model.rpn_only, "with MODEL.RPN_ONLY"),
        (test.bbox_vote, not model.rpn_only, "with MODEL.RPN_ONLY"),
        (test.bbox_aug, not model.rpn_only, "with MODEL.RPN_ONLY"),
        (test.mask_aug, model.mask_on, "without MODEL.MASK_ON"),
        (test.kps_aug, model.keypoints_on, "without MODEL.KEYPOINTS_ON"),
    ):
        require(applies or not part.enabled, f"{part.key('enabled')} must be False {otherwise}.")
    require(
        not test.bbox_aug.enabled or test.bbox_aug.is_union or config.takes_proposals,
        "TEST.BBOX_AUG.SCORE_HEUR and COORD_HEUR must be UNION. Only with precomputed "
        "proposals do all views have the same boxes to average.",
    )
    require(
        not config.retinanet.retinanet_on or test.score_thresh == type(test).score_thresh,
        "TEST.SCORE_THRESH has no effect on RetinaNet. Set RETINANET.INFERENCE_TH instead.",
    )


def check_body(config: "Config") -> None:
    fpn, resnets, body = config.fpn, config.resnets, config.model.conv_body
    has_fpn = body.startswith("FPN.")
    require(fpn.fpn_on == has_fpn, f"FPN.FPN_ON must be {has_fpn} for MODEL.CONV_BODY {body}.")
    require(
        has_fpn or not config.retinanet.retinanet_on,
        "RetinaNet needs a MODEL.CONV_BODY with an FPN.",
    )
    if has_fpn and config.has_roi_heads:
        fpn.need("multilevel_rois")
    if has_fpn and not config.takes_proposals:
        fpn.need("multilevel_rpn")
    require(
        (resnets.num_groups, resnets.width_per_group) == (1, 64) or config.model.has_bottlenecks,
        "RESNETS.NUM_GROUPS and RESNETS.WIDTH_PER_GROUP need a depth of 50 or more.",
    )


def check_heads(config: "Config") -> None:
    box, mask = config.fast_rcnn, config.mrcnn
    require(
        not (config.has_roi_heads and box.is_res5 and config.fpn.fpn_on),
        f"FAST_RCNN.ROI_BOX_HEAD {box.roi_box_head} needs a C4 MODEL.CONV_BODY.",
    )
    if config.model.mask_on and mask.shares_res5:
        require(
            box.is_res5 and box.pooling == mask.pooling,
            f"MRCNN.ROI_MASK_HEAD {mask.roi_mask_head} needs ResNet.add_ResNet_roi_conv5_head "
            "as FAST_RCNN.ROI_BOX_HEAD, and the same ROI_XFORM settings as that.",
        )
