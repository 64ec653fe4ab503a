"""Normalization by statistics of each sample alone, which is the same in training and testing."""

import numpy as np

from blobgraph.autograd import Backward, via
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Floats
from blobgraph.graph.spec import Array, Result, Shape, Shaped, Spec
from blobgraph.ops.common import as_matrix, expect_shape, expect_size
from blobgraph.ops.nn.batch_norm import PerChannel


def _means(rows: Array) -> Result:
    return rows.sum(axis=1, keepdims=True, dtype=np.float64) / max(rows.shape[1], 1)


def _statistics(rows: Array, epsilon: float) -> tuple[Array, Array]:
    """Each row's mean and deviation, as columns."""
    mean = _means(rows)
    return mean, np.sqrt(_means((rows - mean) ** 2) + epsilon)


def _rows_gradient(dnormal: Array, normal: Array, deviation: Array) -> Result:
    """From the gradient of normalized rows to that of the rows themselves."""
    return (dnormal - _means(dnormal) - normal * _means(dnormal * normal)) / deviation


def _check_epsilon(epsilon: float) -> None:
    require(epsilon >= 0, f"epsilon={epsilon} must not be negative.")


class _Grouped(PerChannel):
    """It sees x as a matrix with a row for each group of channels in each sample."""

    epsilon: float = 1e-5

    def groups(self, channels: int) -> int:
        return channels

    def statistics_spec(self, x: Spec, scale: Spec, bias: Spec) -> Spec:
        self.check_channels(x, scale, bias)
        _check_epsilon(self.epsilon)
        batch, channels, _ = self.split_shape(x)
        return x.with_shape(batch, self.groups(channels))

    def rows(self, x: Array) -> Array:
        batch, channels, _ = self.split_shape(x)
        count = batch * self.groups(channels)
        return np.moveaxis(self.channels_last(x), -1, 1).reshape(count, x.size // max(count, 1))

    def from_rows(self, rows: Array, x: Array) -> Array:
        batch, channels, image = self.split_shape(x)
        return self.in_order(np.moveaxis(rows.reshape(batch, channels, *image), 1, -1))

    def check_gradient(self, dy: Spec, x: Spec, scale: Spec, bias: Spec, *saved: Spec) -> Specs:
        wanted = self.statistics_spec(x, scale, bias).shape
        for statistic in saved:
            expect_shape("The mean and the inverse deviation", statistic, wanted)
        expect_shape("dy", dy, x.shape)
        return x, scale, bias

    def gradients(
        self, dy: Array, x: Array, scale: Array, mean: Array | None, inverse_std: Array | None
    ) -> Arrays:
        rows = self.rows(x)
        if mean is None or inverse_std is None:
            mean, deviation = _statistics(rows, self.epsilon)
        else:
            mean, deviation = mean.reshape(-1, 1), 1 / inverse_std.reshape(-1, 1)
        normal = (rows - mean) / deviation
        dx = _rows_gradient(self.rows(self.affine(dy, scale, 0)), normal, deviation)
        dscale = self.channel_sums(dy * self.from_rows(normal, x))
        return self.from_rows(dx, x), dscale, self.channel_sums(dy)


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
        rows, shape = self.rows(x), (len(x), self.groups(len(scale)))
        mean, deviation = _statistics(rows, self.epsilon)
        y = self.affine(self.from_rows((rows - mean) / deviation, x), scale, bias)
        return y, mean.reshape(shape), 1 / deviation.reshape(shape)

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

    def run(self, x: Floats, scale: Floats | None = None, bias: Floats | None = None) -> Arrays:
        rows, shape = x.reshape(as_matrix(x, self.axis)), self.statistics_shape(x)
        mean, deviation = _statistics(rows, self.epsilon)
        y = (rows - mean) / deviation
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
        deviation = std.reshape(-1, 1)
        normal = (rows - mean.reshape(-1, 1)) / deviation
        dnormal = drows if scale is None else drows * scale.ravel()
        dx = _rows_gradient(dnormal, normal, deviation).reshape(x.shape)
        if scale is None:
            return [dx]
        sums = (terms.sum(axis=0, dtype=np.float64) for terms in (drows * normal, drows))
        return dx, *(total.reshape(scale.shape) for total in sums)
