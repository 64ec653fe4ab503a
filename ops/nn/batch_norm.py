"""Scaling and shifting each channel: by given amounts, or by its statistics."""

import numpy as np

from blobgraph.autograd import Backward
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Specs
from blobgraph.graph.schema import Floats, Reals
from blobgraph.graph.spec import Array, Result, Spec
from blobgraph.ops.common import expect_shape
from blobgraph.ops.math.sums import less_mean, moments, narrowed, wide_sum
from blobgraph.ops.nn.windows import Ordered


class PerChannel(Ordered, abstract=True):
    def check_channels(self, x: Spec, *vectors: Spec) -> None:
        channels = self.split_shape(x)[1]
        for vector in vectors:
            role = f"For the {channels} channels of x in {self.order} order, each parameter"
            expect_shape(role, vector, (channels,))

    def along_channels(self, vector: Array, x: Array) -> Array:
        """A value for each channel, or for each of each sample, ready to broadcast against x."""
        _, channels, image = self.split_shape(x)
        batch = vector.shape[0] if vector.ndim > 1 else 1
        return vector.reshape(self.join_shape(batch, channels, (1,) * len(image)))

    def affine(self, x: Array, scale: Array, shift: Array | None = None) -> Result:
        scaled = x * self.along_channels(narrowed(scale, x), x)
        return scaled if shift is None else scaled + self.along_channels(narrowed(shift, x), x)

    def centred(self, x: Array, mean: Array) -> Result:
        return less_mean(x, self.along_channels(mean, x))

    def channel_sums(self, x: Array) -> Result:
        return wide_sum(x, (0, *self.image_axes(x.ndim)))

    def pixels(self, x: Array) -> int:
        return x.size // max(self.split_shape(x)[1], 1)


class AffineChannel(PerChannel):
    """x * scale + bias, with a pair for each channel. They have gradients with `is_learnable`."""

    keeps_shape = True
    is_learnable: bool = False

    def infer(self, x: Spec, scale: Spec, bias: Spec) -> Spec:
        self.check_channels(x, scale, bias)
        return x

    def run(self, x: Floats, scale: Floats, bias: Floats) -> Result:
        return self.affine(x, scale, bias)

    def gradient(self, g: Backward) -> None:
        wiring = "dy x scale -> dx dscale dbias" if self.is_learnable else "dy scale -> dx"
        g.emit("AffineChannelGradient", wiring)


class AffineChannelGradient(PerChannel):
    """It takes dy and the scale; with `is_learnable`, x stands between them."""

    outputs = "dx dscale? dbias?"

    def infer(self, dy: Spec, *rest: Spec) -> Specs:
        self.check_channels(dy, rest[-1])
        expect_shape("x", rest[0] if len(rest) == 2 else None, dy.shape)
        require(len(rest) == 2 or len(self.output_names) == 1, "The scale's gradient needs x.")
        return dy, rest[-1], rest[-1]

    def run(self, dy: Floats, second: Floats, third: Floats | None = None) -> Arrays:
        if third is None:
            return [self.affine(dy, second)]
        return self.affine(dy, third), self.channel_sums(dy * second), self.channel_sums(dy)


class BatchNormalizing(PerChannel, abstract=True):
    is_test: bool
    epsilon: float = 1e-5
    momentum: float = 0.9
    num_batches: int = 1


class SpatialBN(BatchNormalizing):
    """Batch normalization. With `is_test`, it uses the running `mean` and `variance`.

    In training it uses the batch's statistics, moves the running ones towards them by
    1 - `momentum`, and also gives the batch's mean and inverse deviation. With `num_batches`
    above one, two more inputs hold the sums and the sums of squares of that many batches.
    """

    outputs = "y new_mean? new_variance? batch_mean? batch_inverse_std?"
    keeps_shape = True

    def infer(self, x: Spec, *vectors: Spec) -> Specs:
        self.check_channels(x, *vectors)
        require(self.epsilon > 0, f"epsilon={self.epsilon} must be positive.")
        wanted = 1 if self.is_test else 5
        require(
            len(self.output_names) == wanted,
            f"With is_test={self.is_test:d} it has {wanted} outputs, not {len(self.output_names)}.",
        )
        has_sums = self.is_test or len(vectors) == (6 if self.num_batches > 1 else 4)
        require(has_sums, "It takes the two sums if, and only if, num_batches is above one.")
        return x, vectors[2], vectors[3], vectors[2], vectors[3]

    def run(
        self,
        x: Floats,
        scale: Reals,
        bias: Reals,
        mean: Reals,
        variance: Reals,
        sums: Reals | None = None,
        squares: Reals | None = None,
    ) -> Arrays:
        if self.is_test:
            factor = scale / np.sqrt(variance + self.epsilon)
            return [self.affine(x, factor, bias - mean * factor)]
        count = self.pixels(x) * self.num_batches
        if count == 0:
            return x, mean, variance, np.zeros_like(mean), np.zeros_like(mean)
        if sums is None or squares is None:
            centre, spread = (m.ravel() for m in moments(x, (0, *self.image_axes(x.ndim))))
        else:
            centre = sums / count
            spread = squares / count - centre**2
        inverse_std, rate = 1 / np.sqrt(spread + self.epsilon), 1 - self.momentum
        y = self.affine(self.centred(x, centre), scale * inverse_std, bias)
        unbiased = spread * self.bessel(count)
        running = mean + rate * (centre - mean), variance + rate * (unbiased - variance)
        return y, *running, centre, inverse_std

    def bessel(self, count: int) -> float:
        """What the batch's variance is multiplied by on its way into the running one."""
        return count / (count - 1) if count > 1 else 1.0

    def gradient(self, g: Backward) -> None:
        statistics = "mean variance" if self.is_test else "batch_mean batch_inverse_std"
        g.emit("SpatialBNGradient", f"x scale dy {statistics} -> dx dscale dbias")


class SpatialBNGradient(BatchNormalizing):
    """`spread` is the batch's inverse deviation, or with `is_test` the running variance.

    With `num_batches` above one, two more inputs hold all batches' dscale and dbias, summed.
    """

    outputs = "dx dscale dbias"
    is_test: bool = False

    def infer(self, x: Spec, scale: Spec, dy: Spec, *vectors: Spec) -> Specs:
        self.check_channels(x, scale, *vectors)
        expect_shape("dy", dy, x.shape)
        has_sums = self.is_test or len(vectors) == (4 if self.num_batches > 1 else 2)
        require(
            has_sums, "It takes the summed gradients if, and only if, num_batches is above one."
        )
        return x, scale, scale

    def run(
        self,
        x: Floats,
        scale: Reals,
        dy: Floats,
        mean: Reals,
        spread: Reals,
        all_dscale: Reals | None = None,
        all_dbias: Reals | None = None,
    ) -> Arrays:
        inverse_std = 1 / np.sqrt(spread + self.epsilon) if self.is_test else spread
        centred = self.centred(x, mean)
        if all_dscale is None or all_dbias is None:
            dscale, dbias = self.channel_sums(dy * centred) * inverse_std, self.channel_sums(dy)
        else:
            dscale, dbias = all_dscale / self.num_batches, all_dbias / self.num_batches
        if not self.is_test:  # the statistics depend on x too
            count = max(self.pixels(x), 1)
            dy = dy - self.affine(centred, dscale * inverse_std / count, dbias / count)
        return self.affine(dy, scale * inverse_std), dscale, dbias
