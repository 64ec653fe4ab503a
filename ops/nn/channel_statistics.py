"""The sums that replicas exchange, so that batch normalization spans all their batches."""

import numpy as np

from blobgraph.autograd import via
from blobgraph.graph.operator import Arrays, Specs
from blobgraph.graph.schema import Floats
from blobgraph.graph.spec import Result, Spec
from blobgraph.ops.common import expect_shape
from blobgraph.ops.nn.batch_norm import PerChannel


class ChannelStats(PerChannel):
    """Each channel's sum and sum of squares, for SpatialBN with `num_batches`."""

    outputs = "sums squares"

    def infer(self, x: Spec) -> Specs:
        return [x.with_shape(self.split_shape(x)[1])] * 2

    def run(self, x: Floats) -> Arrays:
        return self.channel_sums(x), self.channel_sums(np.square(x, dtype=np.float64))


class ChannelBackpropStats(PerChannel):
    """One batch's gradients of SpatialBN's scale and bias, for its gradient with `num_batches`."""

    outputs = "dscale dbias"

    def infer(self, x: Spec, mean: Spec, inverse_std: Spec, dy: Spec) -> Specs:
        self.check_channels(x, mean, inverse_std)
        expect_shape("dy", dy, x.shape)
        return mean, mean

    def run(self, x: Floats, mean: Floats, inverse_std: Floats, dy: Floats) -> Arrays:
        centred = self.centred(x, mean)
        return self.channel_sums(dy * centred) * inverse_std, self.channel_sums(dy)


class BatchMoments(PerChannel):
    """Each channel's mean, and the mean of its squares."""

    outputs = "means squares"
    gradient = via("BatchMomentsGradient", "dmeans dsquares x -> dx")

    def infer(self, x: Spec) -> Specs:
        return [x.with_shape(self.split_shape(x)[1])] * 2

    def run(self, x: Floats) -> Arrays:
        share = 1 / max(self.pixels(x), 1)
        return [self.channel_sums(y) * share for y in (x, np.square(x, dtype=np.float64))]


class BatchMomentsGradient(PerChannel):
    def infer(self, dmeans: Spec, dsquares: Spec, x: Spec) -> Spec:
        self.check_channels(x, dmeans, dsquares)
        return x

    def run(self, dmeans: Floats, dsquares: Floats, x: Floats) -> Result:
        return self.affine(x, 2 * dsquares, dmeans) * (1 / max(self.pixels(x), 1))
