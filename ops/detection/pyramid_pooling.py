"""RoIAlign from a whole feature pyramid, so that the RoIs need not be sorted into its levels."""

import numpy as np

from blobgraph.autograd import Backward
from blobgraph.errors import require
from blobgraph.graph.schema import Floats
from blobgraph.graph.spec import Array, Result, Spec
from blobgraph.ops.common import expect_shape
from blobgraph.ops.detection.boxes import NO_IMAGE, expect_rois
from blobgraph.ops.detection.geometry import LEVEL_SLACK
from blobgraph.ops.detection.roi_pooling import Aligning

_HIGHEST_LEVEL = 30


class _FromPyramid(Aligning):
    roi_min_level: int = 2
    roi_max_level: int = 5
    roi_canonical_level: int = 4
    roi_canonical_scale: float = 224

    @property
    def levels(self) -> range:
        return range(self.roi_min_level, self.roi_max_level + 1)

    def check(self, rois: Spec) -> None:
        expect_rois(rois)
        require(self.roi_canonical_scale > 0, "roi_canonical_scale must be positive.")
        require(
            0 <= self.roi_min_level <= self.roi_max_level <= _HIGHEST_LEVEL
            and 0 <= self.roi_canonical_level <= _HIGHEST_LEVEL,
            f"The levels must be from 0 to {_HIGHEST_LEVEL}, and roi_min_level the lowest.",
        )

    def belongs_to(self, level: int, *columns: Array) -> Result:
        """Which RoIs this level pools. The lowest gets those that are NaN, and refuses them."""
        image, x1, y1, x2, y2 = columns
        side = np.sqrt(np.maximum((x2 - x1 + 1) * (y2 - y1 + 1), 0))
        size = side / self.roi_canonical_scale + LEVEL_SLACK
        least, belongs = 2.0 ** (level - self.roi_canonical_level), image != NO_IMAGE
        if level > self.roi_min_level:
            belongs = belongs & (size >= least)
        return belongs & ~(size >= 2 * least) if level < self.roi_max_level else belongs

    def on_level(self, level: int, rois: Array) -> tuple[Array, Array]:
        """Which RoIs it pools, and the RoIs in its cells, with zeros for the others."""
        belongs = self.belongs_to(level, *rois.T)
        steps = np.array([1, *[2**level] * 4], rois.dtype)
        return belongs, np.where(belongs[:, None], rois / steps, 0)


class PyramidRoIAlign(_FromPyramid):
    """RoIAlign of each RoI from the map of the level that DistributeFpnProposals would give it.

    The maps are those from `roi_min_level` to `roi_max_level`, and level L has the scale
    `spatial_scale` / 2^L. A RoI whose image is -1 is padding, and gives zeros.
    """

    def infer(self, rois: Spec, *maps: Spec) -> Spec:
        self.check(rois)
        require(
            len(maps) == len(self.levels),
            f"It takes the RoIs, and then a map for each level from {self.roi_min_level} to "
            f"{self.roi_max_level}, but was given {len(maps)} maps.",
        )
        first, *others = (self.pooled_spec(x, rois) for x in maps)
        require(all(spec == first for spec in others), "The maps differ in their channels.")
        return first

    def run(self, rois: Floats, *maps: Floats) -> Result:
        pooled: Result = 0
        for level, x in zip(self.levels, maps):
            belongs, own = self.on_level(level, rois)
            pooled = np.where(belongs[:, None, None, None], self.pool(x, own), pooled)
        return pooled

    def gradient(self, g: Backward) -> None:
        for at in range(1, len(self.input_names)):
            inputs = [g.input(at, shape_only=True), g.input(0), g.output_gradient()]
            level = self.roi_min_level + at - 1
            g.add("PyramidRoIAlignGradient", inputs, [g.input_gradient(at)], level=level)


class PyramidRoIAlignGradient(_FromPyramid):
    """The gradient of one level's map."""

    level: int

    def infer(self, x: Spec, rois: Spec, dy: Spec) -> Spec:
        self.check(rois)
        require(self.level in self.levels, f"The pyramid has no level {self.level}.")
        expect_shape("dy", dy, self.pooled_spec(x, rois).shape)
        return x

    def run(self, x: Floats, rois: Floats, dy: Floats) -> Result:
        belongs, own = self.on_level(self.level, rois)
        return self.spread(x, own, np.where(belongs[:, None, None, None], dy, 0))
