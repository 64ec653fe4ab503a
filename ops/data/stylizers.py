"""The first and the last operator of the style transfer nets that were published for phones."""

import numpy as np

from blobgraph.autograd import no_gradient
from blobgraph.errors import require
from blobgraph.graph.operator import Operator
from blobgraph.graph.schema import Floats, Reals
from blobgraph.graph.spec import UINT8, Result, Spec
from blobgraph.ops.common import expect_rank, expect_size
from blobgraph.ops.sparse.quantized import Bytes

OPAQUE_ALPHA = 255


class PackedInt8BGRANHWCToNCHWCStylizerPreprocess(Operator):
    """Bytes [N, H, W, 4] as floats [N, 3, H, W], without alpha, less each channel's mean.

    Gaussian noise of the deviation `noise_std` is added.
    """

    is_pure = False
    noise_std: float = 10.0
    gradient = no_gradient

    def infer(self, images: Spec, mean: Spec) -> Spec:
        expect_rank("The images", images, 4, 4)
        require(images.shape[3] == 4, f"The images must have four channels last, but are {images}.")
        expect_size("The mean", mean, 3)
        require(self.noise_std >= 0, f"noise_std={self.noise_std} must not be negative.")
        return Spec((images.shape[0], 3, *images.shape[1:3]))

    def run(self, images: Bytes, mean: Reals) -> Result:
        centred = np.moveaxis(images[..., :3].astype(np.float32) - mean.ravel(), 3, 1)
        if not self.noise_std:
            return centred
        return centred + self.noise_std * self.rng.standard_normal(centred.shape, np.float32)


class BRGNCHWCToPackedInt8BGRAStylizerDeprocess(Operator):
    """Floats [N, 3, H, W] plus each channel's mean, clipped to opaque bytes [N, H, W, 4]."""

    gradient = no_gradient

    def infer(self, images: Spec, mean: Spec) -> Spec:
        expect_rank("The images", images, 4, 4)
        require(images.shape[1] == 3, f"The images must have three channels, but are {images}.")
        expect_size("The mean", mean, 3)
        return Spec((images.shape[0], *images.shape[2:], 4), UINT8)

    def run(self, images: Floats, mean: Floats) -> Result:
        colours = np.moveaxis(images, 1, 3) + mean.ravel()
        clipped = np.where(colours > 0, np.minimum(colours, 255), 0)
        return np.pad(clipped, [(0, 0)] * 3 + [(0, 1)], constant_values=OPAQUE_ALPHA).astype(UINT8)
