"""Telling a net's parameters from its data, by how its operators use them."""

import enum

from blobgraph.proto.caffe2_pb2 import NetDef, OperatorDef


class Role(enum.Enum):
    DATA = enum.auto()
    WEIGHT = enum.auto()
    BIAS = enum.auto()
    STATISTIC = enum.auto()
    UNKNOWN = enum.auto()


_LAYER = (Role.DATA, Role.WEIGHT, Role.BIAS)
_LAYERS = (
    "AffineChannel Conv Conv1D Conv2D Conv3D ConvTranspose ElementwiseLinear FC FCTransposed "
    "GroupNorm InstanceNorm LayerNorm PRelu"
)
_ROLES: dict[str, tuple[Role, ...]] = {
    **dict.fromkeys(_LAYERS.split(), _LAYER),
    "SpatialBN": (*_LAYER, Role.STATISTIC, Role.STATISTIC),
    "Gather": (Role.WEIGHT, Role.DATA),
    "SparseLengthsSum": (Role.WEIGHT, Role.DATA, Role.DATA),
    "SparseLengthsMean": (Role.WEIGHT, Role.DATA, Role.DATA),
    "SparseLengthsWeightedSum": (Role.WEIGHT, Role.UNKNOWN, Role.DATA, Role.DATA),
}


def _role_at(op: OperatorDef, index: int) -> Role:
    roles = _ROLES.get(op.type, ())
    return roles[index] if index < len(roles) else Role.UNKNOWN


def input_roles(net: NetDef) -> dict[str, Role]:
    """The blobs that the net reads before it writes them, in order, by their first telling use."""
    roles: dict[str, Role] = {}
    written: set[str] = set()
    for op in net.op:
        for index, name in enumerate(op.input):
            if name not in written and roles.get(name, Role.UNKNOWN) is Role.UNKNOWN:
                roles[name] = _role_at(op, index)
        written.update(op.output)
    return roles
