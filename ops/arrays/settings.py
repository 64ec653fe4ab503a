"""What operators share whose further inputs are settings, such as axes or sizes."""

from typing import Any

from blobgraph.errors import require
from blobgraph.graph.operator import Operator
from blobgraph.graph.spec import Shape, Shaped, Spec
from blobgraph.ops.common import checked_axis, listed


class Configured(Operator, abstract=True):
    """Its shape depends on the contents of all inputs but the first. If those come from Constant
    operators and from shapes, it is compiled with its neighbours. Otherwise it runs by itself.
    """

    def shape_for(self, x: Shaped, *settings: Any, **_: Any) -> Shape:
        """Check the settings, which are tuples, and give the result's shape."""
        raise NotImplementedError

    def infer(self, x: Spec, *settings: Spec) -> Spec | None:
        if any(setting.known is None for setting in settings):
            return None
        return x.with_shape(*self.shape_for(x, *contents(*settings)))

    def checked_shape(self, x: Shaped, *settings: Shaped | None) -> Shape:
        """For `run`, which may be the first to see the settings."""
        shape = self.shape_for(x, *contents(*settings))
        Spec(shape, x.dtype).check_limits()
        return shape


def contents(*settings: Shaped | None) -> list[tuple[Any, ...]]:
    """One that is left out counts as empty."""
    return [() if setting is None else listed(setting) or () for setting in settings]


def distinct_axes(axes: Shape, rank: int) -> Shape:
    """Counted from the front."""
    counted = tuple(checked_axis(axis, rank, "axes") for axis in axes)
    require(len({*counted}) == len(counted), f"The axes {list(axes)} name an axis twice.")
    return counted
