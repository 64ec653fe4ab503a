"""A model's nets for inference, in a workspace, run on the views of one picture at a time."""

from collections.abc import Sequence

import numpy as np

from blobgraph import core
from blobgraph.detection.data.minibatch import as_batch, prepare
from blobgraph.detection.geometry import as_rois
from blobgraph.detection.model.layers import DetectionModel, scoped
from blobgraph.detection.views import View
from blobgraph.ops import Array
from blobgraph.workspace import Workspace

_HEAD_OUTPUTS = {"mask": "mask_fcn_probs", "keypoint": "kps_score"}


class Nets:
    """The heads use the features that the latest run of the body left in the workspace."""

    def __init__(self, model: DetectionModel, workspace: Workspace, keep_blobs: bool) -> None:
        self._model, self._workspace = model, workspace
        self.config = config = model.config
        self._view: View | None = None
        self._scale = 1.0
        features = [model.pyramid[level].blob for level in config.roi_levels if model.head_nets]

        def create(net: core.Net, inputs: Sequence[object], outputs: Sequence[object]) -> None:
            keep = None if keep_blobs else list(map(str, outputs))
            workspace.CreateNet(net, input_blobs=list(map(str, inputs)), keep=keep)

        create(model.net, model.inputs, [*model.outputs, *features])
        self._body = core.Net("conv_body_net")
        if model.head_nets and (config.test.mask_aug.enabled or config.test.kps_aug.enabled):
            self._body.Proto().op.extend(model.net.Proto().op[: model.body_size])
            create(self._body, [scoped("data")], features)
        for head, net in model.head_nets.items():
            create(net, [scoped(f"{head}_rois")], [scoped(_HEAD_OUTPUTS[head])])

    def run(self, picture: Array, view: View, rois: Array | None) -> tuple[list[Array], float]:
        """The model's outputs; and the factor by which the view is scaled for the net."""
        self._show(picture, view)
        if rois is not None:
            self._feed("rois", as_rois(rois * self._scale))
        self._workspace.RunNet(self._model.net)
        return [self._workspace.FetchBlob(blob) for blob in self._model.outputs], self._scale

    def run_head(self, head: str, picture: Array, view: View, boxes: Array) -> Array:
        """The masks or heatmaps of these boxes, in the picture that `run` was last given."""
        if view != self._view:
            self._show(picture, view)
            self._workspace.RunNet(self._body)
        self._feed(f"{head}_rois", as_rois(view.show(boxes, picture) * self._scale))
        self._workspace.RunNet(self._model.head_nets[head])
        squares: Array = self._workspace.FetchBlob(scoped(_HEAD_OUTPUTS[head]))
        return squares[..., ::-1] if view.is_flipped else squares

    def _show(self, picture: Array, view: View) -> None:
        scaled, self._scale = prepare(view.of(picture), view.side, view.max_size, self.config)
        data, self._view = as_batch([scaled], self.config), view
        self._feed("data", data)
        self._feed("im_info", np.array([[*data.shape[2:], self._scale]], np.float32))

    def _feed(self, name: str, array: Array) -> None:
        self._workspace.FeedBlob(scoped(name), array)
