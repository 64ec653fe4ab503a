"""One net that takes a frame and gives a box: it crops, runs the model, and chooses.

All that it remembers lies in one vector, which the caller passes from each run to the next.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from blobgraph import core, workspace
from blobgraph.model_helper import ModelHelper
from blobgraph.ops import Array
from blobgraph.tracking.data.crops import first_pixel, nearest_within
from blobgraph.tracking.exporting.recording import Blob, Recorder, Shape
from blobgraph.tracking.model.nets import TrackingNets
from blobgraph.tracking.model.trained import Prediction
from blobgraph.tracking.motion import Place, Search, sigmoid, template_side
from blobgraph.tracking.settings import Settings

FRAME_SHAPE = 480, 640, 3
"""An example, since height and width are free."""

_STARTED, _LOST = 1, 2  # the phases after 0, which is that of an empty memory
_ROUNDING = 1e-3  # a whole mean must not come out just below itself

Results = dict[str, Any]


class _Memory(NamedTuple):
    phase: Any
    place: Place
    outside: Array
    template: Sequence[Array]

    def packed(self) -> Array:
        kernels = [kernel.reshape(-1) for kernel in self.template]
        return np.concatenate([self.phase + np.zeros(1), *self.place, self.outside, *kernels])

    @classmethod
    def unpacked(cls, memory: Any, kernel_shapes: Sequence[Shape]) -> "_Memory":
        end, parts = 0, []
        for shape in (), (2,), (2,), (3,), *kernel_shapes:
            start, end = end, end + math.prod(shape)
            parts.append(memory[start:end].reshape(*shape))
        phase, center, size, outside, *template = parts
        return cls(phase, Place(center, size), outside, template)


class WholeTracker:
    """`net` reads "frame", "first_box" and "memory", the model's parameters and `constants`."""

    def __init__(self, settings: Settings) -> None:
        self.net, self._settings, self._nets = core.Net("tracker"), settings, TrackingNets(settings)
        self._recorder = recorder = Recorder(self.net)
        self._shapes = dict[str, Shape](self._nets.shapes)
        self.constants = recorder.constants
        self._frame = Blob(recorder, "frame", FRAME_SHAPE)
        self._height, self._width, _ = recorder.op("Shape", [self._frame], (3,)).cast()

        start, results = self._branch("start", self._start)
        self.outputs, self.memory_shape = list(results), results["next_memory"].shape
        self._memory = Blob(recorder, "memory", self.memory_shape)
        follow, _ = self._branch("follow", partial(self._follow, is_lost=False))
        if settings.track.type == "SiamRPNLTTracker":
            near, (far, _) = follow, self._branch("recover", partial(self._follow, is_lost=True))
            with recorder.branch("follow_or_recover") as follow:
                self._if_before(_LOST, near, far)
        self._if_before(_STARTED, start, follow)
        self.net.Proto().external_output.extend(self.outputs)

    def _branch(self, name: str, record: Callable[[], Results]) -> tuple[core.Net, Results]:
        with self._recorder.branch(name) as net:
            results = record()
            for output, value in results.items():
                net.Copy(self._recorder.blob(value).name, output)
        return net, results

    def _if_before(self, phase: int, then: core.Net, otherwise: core.Net) -> None:
        condition = self._recorder.op("LT", [self._memory[0], phase], ())
        self._recorder.net.If(
            condition.name, self.outputs, then_net=then.Proto(), else_net=otherwise.Proto()
        )

    def _start(self) -> Results:
        box: Any = Blob(self._recorder, "first_box", (4,))
        place, settings, nets = Place.of(box), self._settings, self._nets
        rows = self._recorder.op(
            "ReduceMean", [self._frame.cast()], FRAME_SHAPE[1:], axes=[0], keepdims=False
        )
        mean = self._recorder.op("ReduceMean", [rows], (3,), axes=[0], keepdims=False)
        outside = np.floor(mean + _ROUNDING)
        side, size = template_side(settings, place), settings.track.exemplar_size
        crop = self._crop(place.center, side, size, outside)
        template = self._run(nets.template, {"template": crop}, nets.kernels)
        memory = _Memory(_STARTED, place, outside, template)
        results = {"box": box, "score": 1, "next_memory": memory.packed()}
        if settings.track.type == "SiamMaskTracker":
            results |= {"mask": np.zeros((nets.mask_side, nets.mask_side)), "mask_box": box}
        return results

    def _follow(self, is_lost: bool) -> Results:
        nets = self._nets
        old = _Memory.unpacked(self._memory, [self._shapes[name] for name in nets.kernels])
        search = Search(self._settings, old.place, is_lost)
        crop = self._crop(search.center, search.side, search.crop_size, old.outside)
        inputs = dict(zip(nets.kernels, old.template), search=crop)
        prediction = Prediction.of(self._run(nets.search, inputs, nets.outputs))
        bounds = np.concatenate([self._width.reshape(1), self._height.reshape(1)])
        move = search.move(prediction.cls, prediction.loc, bounds)
        memory = old._replace(phase=_STARTED + move.is_lost, place=move.place)
        results = {"box": move.box, "score": move.score, "next_memory": memory.packed()}
        if self._settings.track.type == "SiamMaskTracker":
            column, row = move.cell
            inputs = dict(zip(nets.mask_inputs, prediction.seen_by(row, column)))
            (logits,) = self._run(nets.mask, inputs, [nets.mask_output])
            mask = sigmoid(logits.reshape(nets.mask_side, -1))
            results |= {"mask": mask, "mask_box": search.mask_square(move.cell)}
        return results

    def _crop(self, center: Array, side: Any, size: int, outside: Array) -> Any:
        """What `cut_square` gives, as the nets take it."""
        left, top = first_pixel(center, side)
        color, total = outside.reshape(3, 1, 1), 0
        columns = _taps(left, side, size, self._width)
        for rows, row_weights in _taps(top, side, size, self._height):
            strip = np.take(self._frame, rows, 0)  # type: ignore[call-overload]
            for indices, weights in columns:
                pixels = np.take(strip, indices, 1).cast().transpose(2, 0, 1)
                total = total + (pixels - color) * (row_weights.reshape(-1, 1) * weights)
        return np.rint(total + color).reshape(1, 3, size, size)

    def _run(self, model: ModelHelper, inputs: Mapping[str, Any], outputs: list[str]) -> list[Any]:
        """Add a copy of the model's operators, with blobs of its own."""
        net, given = self._recorder.net, {name: x.shape for name, x in inputs.items()}
        shapes, _ = workspace.InferShapesAndTypes([model.net], self._nets.shapes | given)
        self._shapes |= {name: tuple(shape) for name, shape in shapes.items()}
        names = {name: x.name for name, x in inputs.items()}
        for op in model.net.Proto().op:
            names |= {
                name: self._recorder.new_name(name) for name in op.output if name not in names
            }
            copy = net.Proto().op.add()
            copy.CopyFrom(op)
            copy.input[:], copy.output[:] = (
                [names.get(name, name) for name in blobs] for blobs in (op.input, op.output)
            )
            if op.type.startswith("XCorr"):
                _as_convolution(net, *(self._shapes[name] for name in op.input))
        return [Blob(self._recorder, names[name], self._shapes[name]) for name in outputs]


def _taps(first: Any, side: Any, size: int, limit: Any) -> list[tuple[Any, Any]]:
    """For bilinear resizing along one axis: the pixels before and after, each with its weight.

    Those outside the frame have no weight.
    """
    places = np.clip((np.arange(size) + 0.5) * (side / size) - 0.5, 0, side - 1)
    before = np.floor(places)
    taps = []
    for pixels, weights in (before, 1 - (places - before)), (before + 1, places - before):
        indices, is_inside = nearest_within(first + pixels, limit)
        taps.append((indices, weights * is_inside))
    return taps


def _as_convolution(net: core.Net, image: Shape, kernel: Shape) -> None:
    """Replace the net's last operator, a correlation of one sample, which Caffe2 lacks."""
    op = net.Proto().op.pop()
    (x, k), (y,), groups = op.input, op.output, image[1] if op.type == "XCorrDepthwise" else 1
    shape = [-1, image[1] // groups, *kernel[2:]]
    filters, _ = net.Reshape(k, [f"{y}_filters", f"{y}_old_shape"], shape=shape)
    net.Conv([x, filters], y, kernel=kernel[2], group=groups)
