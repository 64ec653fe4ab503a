"""Operators that pass values on as they are."""

from blobgraph.autograd import Backward, no_gradient, via
from blobgraph.graph.operator import Operator
from blobgraph.graph.spec import Array, Result, Spec


class Identity(Operator, abstract=True):
    keeps_shape = is_identity = True

    def infer(self, x: Spec) -> Spec:
        return x

    def run(self, x: Array) -> Result:
        return x


class Copy(Identity):
    """A copy of x."""

    gradient = via("CopyOnDeviceLike", "dy x.shape -> dx")


class StopGradient(Identity):
    """A copy of x through which no gradient flows. In place, it costs nothing."""

    gradient = no_gradient


class Alias(Identity):
    """x under another name. It is a copy, which later writes to x leave as it is."""

    def gradient(self, g: Backward) -> None:
        g.pass_on(0, g.output_gradient())


class AliasWithName(Alias):
    """Alias, as exporters write it. `name` and `is_backward` are notes for them alone."""

    name: str = ""
    is_backward: bool = False


class NegateGradient(Identity):
    """A copy of x whose gradient has the opposite sign."""

    gradient = via("Negative", "dy -> dx")


class CopyCPUToGPU(Identity):
    """A copy of x. Blobs move to the device that reads them, so no net needs this."""

    gradient = via("CopyGPUToCPU", "dy -> dx")


class CopyGPUToCPU(Identity):
    """A copy of x. Blobs move to the device that reads them, so no net needs this."""

    gradient = via("CopyCPUToGPU", "dy -> dx")


class CopyFromCPUInput(Identity):
    """A copy of x on this operator's device."""

    gradient = via("EnsureCPUOutput", "dy -> dx")


class EnsureCPUOutput(Identity):
    """A copy of x. Blobs move to the device that reads them, so no net needs this."""

    gradient = via("CopyFromCPUInput", "dy -> dx")


class CopyOnDeviceLike(Operator):
    """A copy of x. Blobs move to the device that reads them, so `like` is not consulted."""

    def infer(self, x: Spec, like: Spec) -> Spec:
        return x

    def run(self, x: Array, like: Array) -> Result:
        return x
