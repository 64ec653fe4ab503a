"""Normalization by statistics of each sample alone, which is the same in training and testing."""

import math

import numpy as np

from blobgraph.autograd import Backward, via
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Floats
from blobgraph.graph.spec import Array, Result, Shape, Shaped, Spec
from blobgraph.ops.common import as_matrix, expect_shape, expect_size
from blobgraph.ops.math.sums import less_mean, moments, narrowed, row_means, wide_sum
from blobgraph.ops.nn.batch_norm import PerChannel


def _check_epsilon(epsilon: float) -> None:
    require(epsilon >= 0, f"epsilon={epsilon} must not be negative.")


class _Grouped(PerChannel):
    """It normalizes each group of channels in each sample."""

    epsilon: float = 1e-5

    def groups(self, channels: int) -> int:
        return channels

    def statistics_spec(self, x: Spec, scale: Spec, bias: Spec) -> Spec:
        self.check_channels(x, scale, bias)
        _check_epsilon(self.epsilon)
        batch, channels, _ = self.split_shape(x)
        return x.with_shape(batch, self.groups(channels))

    def group_means(self, by_channel: Array) -> Result:
        """From [batch, channels] to [batch, groups]."""
        batch, channels = by_channel.shape
        groups = self.groups(channels)
        size = channels // max(groups, 1)
        return wide_sum(by_channel.reshape(batch, groups, size), 2) / max(size, 1)

    def for_channels(self, by_group: Array, x: Array) -> Array:
        """From [batch, groups] to [batch, channels]."""
        return np.repeat(by_group, self.split_shape(x)[1] // max(by_group.shape[1], 1), axis=1)

    def statistics(self, x: Array) -> tuple[Array, Array]:
        """Each group's mean and inverse deviation, from those of its channels."""
        shape = self.split_shape(x)[:2]
        means, variances = (moment.reshape(shape) for moment in moments(x, self.image_axes(x.ndim)))
        mean = self.group_means(means)
        variance = self.group_means(variances + (means - self.for_channels(mean, x)) ** 2)
        return mean, 1 / np.sqrt(variance + self.epsilon)

    def check_gradient(self, dy: Spec, x: Spec, scale: Spec, bias: Spec, *saved: Spec) -> Specs:
        wanted = self.statistics_spec(x, scale, bias).shape
        for statistic in saved:
            expect_shape("The mean and the inverse deviation", statistic, wanted)
        expect_shape("dy", dy, x.shape)
        return x, scale, bias

    def gradients(
        self, dy: Array, x: Array, scale: Array, mean: Array | None, inverse_std: Array | None
    ) -> Arrays:
        if mean is None or inverse_std is None:
            mean, inverse_std = self.statistics(x)
        centred, factor = (
            self.centred(x, self.for_channels(mean, x)),
            self.for_channels(inverse_std, x),
        )
        dbias = wide_sum(dy, self.image_axes(x.ndim))
        dscale = wide_sum(dy * centred, self.image_axes(x.ndim)) * factor
        pixels = max(math.prod(self.split_shape(x)[2]), 1)
        slope, shift = (
            self.for_channels(self.group_means(sums * scale), x) / pixels
            for sums in (dscale, dbias)
        )
        # The factor is applied twice, since its square may underflow.
        dnormal = self.affine(dy, scale) - self.affine(centred, slope * factor, shift)
        return self.affine(dnormal, factor), dscale.sum(axis=0), dbias.sum(axis=0)


class InstanceNorm(_Grouped):
    """Each channel of each sample brought to the mean zero and the variance one, then scaled and
    shifted by its channel's pair; and those means and inverse deviations.
    """

    outputs = "y mean? inverse_std?"
    keeps_shape = True

    def infer(self, x: Spec, scale: Spec, bias: Spec) -> Specs:
        statistic = self.statistics_spec(x, scale, bias)
        return x, statistic, statistic

    def run(self, x: Floats, scale: Floats, bias: Floats) -> Arrays:
        mean, inverse_std = self.statistics(x)
        centred = self.centred(x, self.for_channels(mean, x))
        y = self.affine(centred, scale * self.for_channels(inverse_std, x), bias)
        return y, mean, inverse_std

    gradient = via("InstanceNormGradient", "x scale bias dy mean inverse_std -> dx dscale dbias")


class InstanceNormGradient(_Grouped):
    outputs = "dx dscale dbias"

    def infer(self, x: Spec, scale: Spec, bias: Spec, dy: Spec, *saved: Spec) -> Specs:
        return self.check_gradient(dy, x, scale, bias, *saved)

    def run(
        self,
        x: Floats,
        scale: Floats,
        bias: Floats,
        dy: Floats,
        mean: Floats | None = None,
        inverse_std: Floats | None = None,
    ) -> Arrays:
        return self.gradients(dy, x, scale, mean, inverse_std)


class _InGroups(_Grouped):
    group: int = 32

    def groups(self, channels: int) -> int:
        require(
            self.group > 0 and channels % self.group == 0,
            f"group={self.group} must be positive and divide the {channels} channels.",
        )
        return self.group


class GroupNorm(_InGroups, InstanceNorm):
    """InstanceNorm with statistics that the channels share within each of `group` groups."""

    gradient = via("GroupNormGradient", "dy x scale bias mean inverse_std -> dx dscale dbias")


class GroupNormGradient(_InGroups):
    outputs = "dx dscale dbias"

    def infer(self, dy: Spec, x: Spec, scale: Spec, bias: Spec, *saved: Spec) -> Specs:
        return self.check_gradient(dy, x, scale, bias, *saved)

    def run(
        self,
        dy: Floats,
        x: Floats,
        scale: Floats,
        bias: Floats,
        mean: Floats | None = None,
        inverse_std: Floats | None = None,
    ) -> Arrays:
        return self.gradients(dy, x, scale, mean, inverse_std)


class _Layered(Operator):
    axis: int = 1
    epsilon: float = 1e-5
    elementwise_affine: bool = False

    def statistics_shape(self, x: Shaped) -> Shape:
        return (*x.shape[: self.axis], 1)

    def check(self, x: Spec, parameters: tuple[Spec, ...], wanted: int) -> None:
        columns = as_matrix(x, self.axis)[1]
        _check_epsilon(self.epsilon)
        require(
            len(parameters) == wanted * self.elementwise_affine,
            "It takes a scale and a bias if, and only if, elementwise_affine=1.",
        )
        for parameter in parameters:
            expect_size("The scale and the bias each", parameter, columns)


class LayerNorm(_Layered):
    """x brought to the mean zero and the variance one over the dimensions from `axis` onwards; and
    those means and deviations. With `elementwise_affine`, a scale and a bias follow.
    """

    outputs = "y mean std"
    keeps_shape = True

    def infer(self, x: Spec, *parameters: Spec) -> Specs:
        self.check(x, parameters, wanted=2)
        statistic = x.with_shape(*self.statistics_shape(x))
        return x, statistic, statistic

    def sliced_with_result(self, axis: int, x: Spec, *parameters: Spec) -> list[int]:
        return [0] if axis < -1 and self.axis % x.ndim == x.ndim - 1 else []

    def run(self, x: Floats, scale: Floats | None = None, bias: Floats | None = None) -> Arrays:
        rows, shape = x.reshape(as_matrix(x, self.axis)), self.statistics_shape(x)
        mean, variance = moments(rows, (1,))
        deviation = np.sqrt(variance + self.epsilon)
        y = less_mean(rows, mean) * narrowed(1 / deviation, x)
        if scale is not None and bias is not None:
            y = y * scale.ravel() + bias.ravel()
        return y.reshape(x.shape), mean.reshape(shape), deviation.reshape(shape)

    def gradient(self, g: Backward) -> None:
        g.emit("LayerNormGradient", "dy y.shape mean std x scale -> dx dscale dbias")


class LayerNormGradient(_Layered):
    outputs = "dx dscale? dbias?"

    def infer(self, dy: Spec, y: Spec, mean: Spec, std: Spec, x: Spec, *scale: Spec) -> Specs:
        self.check(x, scale, wanted=1)
        require(scale or len(self.output_names) == 1, "Without a scale, its one output is dx.")
        expect_shape("dy", dy, x.shape)
        for statistic in (mean, std):
            expect_shape("The mean and the deviation", statistic, self.statistics_shape(x))
        return x, *scale, *scale

    def sliced_with_result(self, axis: int, dy: Spec, *others: Spec) -> list[int]:
        return [0, 1, 2, 3, 4] if axis < -1 and self.axis % dy.ndim == dy.ndim - 1 else []

    def run(
        self,
        dy: Floats,
        y: Floats,
        mean: Floats,
        std: Floats,
        x: Floats,
        scale: Floats | None = None,
    ) -> Arrays:
        rows, drows = (array.reshape(as_matrix(x, self.axis)) for array in (x, dy))
        factor = 1 / narrowed(std, x).reshape(-1, 1)
        normal = (rows - narrowed(mean, x).reshape(-1, 1)) * factor
        dnormal = drows if scale is None else drows * scale.ravel()
        drift = row_means(dnormal) + normal * row_means(dnormal * normal)
        dx = ((dnormal - drift) * factor).reshape(x.shape)
        if scale is None:
            return [dx]
        sums = (terms.sum(axis=0, dtype=np.float64) for terms in (drows * normal, drows))
        return dx, *(total.reshape(scale.shape) for total in sums)
