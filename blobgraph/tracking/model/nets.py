"""Putting backbone, neck and heads together: three nets that track, and one that learns."""

import math
from collections.abc import Callable

from blobgraph import core
from blobgraph.errors import require
from blobgraph.model_helper import ModelHelper
from blobgraph.models import Features
from blobgraph.proto import caffe2_pb2
from blobgraph.tracking.model.heads import Kernels
from blobgraph.tracking.model.layers import SiameseLayers
from blobgraph.tracking.model.losses import cls_loss, iou_loss, l1_loss
from blobgraph.tracking.model.mask_heads import REFINE_WINDOWS, refine
from blobgraph.tracking.model.necks import CROPPED_BELOW, check_channels
from blobgraph.tracking.settings import Settings

LOSSES = "cls_loss", "loc_loss", "total_loss"


def new_model(name: str, settings: Settings, shared: ModelHelper | None = None) -> ModelHelper:
    """A model for the default device, or with CUDA false for the CPU."""
    model = ModelHelper(name, param_model=shared)
    if not settings.cuda:
        for net in (model.net, model.param_init_net):
            net.Proto().device_option.CopyFrom(core.DeviceOption(caffe2_pb2.CPU))
    return model


def parameter_shapes(model: ModelHelper) -> dict[str, tuple[int, ...]]:
    infos = map(model.get_param_info, model.GetAllParams(""))
    return {info.name: info.shape for info in infos if info and info.shape}


class _Branch:
    """The backbone and neck on one of the two pictures, whose blob is "template" or "search"."""

    def __init__(
        self,
        model: ModelHelper,
        settings: Settings,
        picture: str,
        side: int,
        learns: Callable[[str], bool] = lambda name: False,
    ) -> None:
        self.head, self.side = settings.head(), side
        self.layers = SiameseLayers(model, f"@{picture}", learns, settings.train.freeze_bn)
        images = self.layers.images(picture, side=side)
        self.stages = settings.backbone.build().add(self.layers.within("backbone"), images)
        self.levels = self.stages[-1:] if settings.mask.mask else self.stages
        require(
            self.levels[-1].side, f"A {picture} of {side} pixels is too small for the backbone."
        )
        if neck := settings.neck():
            self.levels = neck.add(self.layers.within("neck"), self.levels)

    def kernels(self) -> Kernels:
        return self.head.kernels(self.layers.within(self.head.scope), self.levels)

    def predict(self, kernels: Kernels) -> tuple[Features, Features]:
        layers = self.layers.within(self.head.scope)
        cls, loc = (self.head.predict(layers, kernels, self.levels, n) for n in ("cls", "loc"))
        return cls, loc


def _check_side(scores: Features, z: _Branch, x: _Branch, settings: Settings, group: str) -> int:
    """The side of the score map, which must be the one for which anchors or points are laid out."""
    sizes, side = getattr(settings, group.lower()), max(scores.side or 0, 0)
    found = f"For a search of {x.side} pixels the model gives a score map of side {side}"
    if settings.ban.ban:
        stride, moves = settings.point.stride, (x.levels[0].side or 0) - (z.levels[0].side or 0)
        require(
            moves * stride == x.side - z.side and side % 2,
            f"{found}. That must be odd, so that a point lies in the middle, and the search must "
            f"exceed {group}.EXEMPLAR_SIZE by {moves} times POINT.STRIDE, which is {stride}.",
        )
    else:
        laid_out = (x.side - z.side) // settings.anchor.stride + 1 + sizes.base_size
        require(
            side == laid_out and side > 0,
            f"{found}, but {group}.EXEMPLAR_SIZE, {group}.BASE_SIZE and ANCHOR.STRIDE make it "
            f"{laid_out}. A neck also takes any map narrower than {CROPPED_BELOW} for a "
            "template's.",
        )
    require(
        sizes.output_size in (None, side),
        f"{group}.OUTPUT_SIZE is {sizes.output_size}, but the score map has the side {side}.",
    )
    return side


class TrackingNets:
    """Three models that share their parameters.

    `template` turns the blob "template" into `kernels`, and `search` turns those and "search" into
    `outputs`. With a mask head, `mask` turns `mask_inputs` into `mask_output`.
    """

    def __init__(self, settings: Settings) -> None:
        self.template = new_model("template", settings)
        self.search = new_model("search", settings, self.template)
        self.mask = new_model("mask", settings, self.template)
        z = _Branch(self.template, settings, "template", settings.track.exemplar_size)
        x = _Branch(self.search, settings, "search", settings.track.instance_size)
        kernels = z.kernels()
        outputs = list(x.predict(kernels))
        _check_side(outputs[0], z, x, settings, "TRACK")
        self.mask_inputs: list[str] = []
        self.mask_output, self.mask_side = "", 0
        if head := settings.mask.build():
            check_channels("MASK.KWARGS.in_channels", head.in_channels, z.levels)
            kernels |= head.branch(z.layers).kernels(z.levels[0])
            outputs.append(head.branch(x.layers).correlation(kernels, x.levels[0]))
            layers = SiameseLayers(self.mask, "", x.layers.learns)
            inputs = [layers.images("cell", head.hidden, 1)]
            mask = head.branch(layers).head(inputs[0], head.out_channels)
            if settings.refine.refine:
                outputs += _refined_stages(x.stages)
                inputs += [
                    layers.images(f"window{level}", stage.channels, window.side)
                    for level, (stage, window) in enumerate(zip(x.stages, REFINE_WINDOWS))
                ]
                mask = refine(layers.within("refine_head"), inputs[0], inputs[1:])
            self.mask_inputs, self.mask_output = _names(inputs), str(mask.blob)
            self.mask_side = (mask.side or 0) * math.isqrt(mask.channels)
        self.kernels, self.outputs = _names(list(kernels.values())), _names(outputs)
        self.shapes = parameter_shapes(self.template)


def _names(features: list[Features]) -> list[str]:
    return [str(x.blob) for x in features]


def _refined_stages(stages: list[Features]) -> list[Features]:
    sides = [stage.side or 0 for stage in stages]
    strides = [round(sides[index] / sides[-1]) for index in range(min(3, len(stages)))]
    require(
        strides == [window.stride for window in REFINE_WINDOWS],
        "REFINE needs three levels of the strides 2, 4 and 8: for a ResNet, let "
        "BACKBONE.KWARGS.used_layers start with 0, 1, 2.",
    )
    return stages[:3]


def training_model(settings: Settings, backbone_layers: tuple[str, ...]) -> ModelHelper:
    """A model that computes `LOSSES` from a batch; see `samples.as_blobs`.

    Of the backbone, only these layers learn. The others' parameters count as computed ones.
    """
    require(not settings.mask.mask, "There is no mask loss, so training needs MASK.MASK false.")
    model, sizes = new_model("train", settings), settings.train

    def learns(name: str) -> bool:
        part, layer, *_ = name.split(".")
        return part != "backbone" or layer in backbone_layers

    z = _Branch(model, settings, "template", sizes.exemplar_size, learns)
    kernels = z.kernels()
    x = _Branch(model, settings, "search", sizes.search_size, learns)
    cls, loc = x.predict(kernels)
    net, side = model.net, _check_side(cls, z, x, settings, "TRAIN")
    losses = (
        cls_loss(net, cls.blob, cls.channels // 2 * side**2),
        iou_loss(net, loc.blob) if settings.ban.ban else l1_loss(net, loc.blob, sizes.batch_size),
    )
    weighted = [
        net.Scale(loss, f"weighted_{loss}", scale=weight)
        for loss, weight in zip(losses, (sizes.cls_weight, sizes.loc_weight))
    ]
    net.Sum(weighted, "total_loss")
    _end_backward_pass_at_frozen_layers(model)
    return model


def _end_backward_pass_at_frozen_layers(model: ModelHelper) -> None:
    learned = set(map(str, model.params))
    for op in model.net.Proto().op:
        if op.type == "Conv" and op.input[0] not in learned and op.input[1] in learned:
            op.arg.add(name="no_gradient_to_input", i=1)
        if learned.intersection(op.input):
            learned.update(op.output)
