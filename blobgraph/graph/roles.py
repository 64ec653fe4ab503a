"""What a net's operators use each of its inputs for."""

import enum

from blobgraph.proto.caffe2_pb2 import NetDef, OperatorDef


class Role(enum.Enum):
    """A place among an operator's inputs. A user may feed data into any of them."""

    DATA = enum.auto()
    LABEL = enum.auto()
    """Or anything else that describes the samples, such as their sizes."""
    WEIGHT = enum.auto()
    BIAS = enum.auto()
    STATISTIC = enum.auto()
    TABLE = enum.auto()
    """What rows are looked up in."""
    UNKNOWN = enum.auto()


_LAYER = (Role.DATA, Role.WEIGHT, Role.BIAS)
_LAYERS = (
    "AffineChannel Conv Conv1D Conv2D Conv3D ConvTranspose ElementwiseLinear FC FCTransposed "
    "GroupNorm InstanceNorm LayerNorm PRelu RMSNorm Int8Conv Int8ConvRelu Int8ConvTranspose "
    "Int8FC Int8FCRelu"
)
_LOSSES = (
    "Accuracy CrossEntropy LabelCrossEntropy SigmoidCrossEntropyWithLogits SoftmaxWithLoss "
    "SpatialSoftmaxWithLoss"
)
_ROLES: dict[str, tuple[Role, ...]] = {
    **dict.fromkeys(_LAYERS.split(), _LAYER),
    **dict.fromkeys(_LOSSES.split(), (Role.UNKNOWN, Role.LABEL)),
    **dict.fromkeys(["BBoxTransform", "GenerateProposals"], (*[Role.UNKNOWN] * 2, Role.LABEL)),
    "PaddingMask": (Role.LABEL,),
    "SpatialBN": (*_LAYER, Role.STATISTIC, Role.STATISTIC),
    "Gather": (Role.TABLE, Role.DATA),
    "SparseLengthsSum": (Role.TABLE, Role.DATA, Role.DATA),
    "SparseLengthsMean": (Role.TABLE, Role.DATA, Role.DATA),
    "SparseLengthsWeightedSum": (Role.TABLE, Role.UNKNOWN, Role.DATA, Role.DATA),
}


def _role_at(op: OperatorDef, index: int) -> Role:
    roles = _ROLES.get(op.type, ())
    return roles[index] if index < len(roles) else Role.UNKNOWN


def input_roles(net: NetDef) -> dict[str, Role]:
    """The role of each of the net's inputs, in order, from the first use that reveals one."""
    roles: dict[str, Role] = {}
    _follow(net, set(), roles)
    return roles


def _follow(net: NetDef, written: set[str], roles: dict[str, Role]) -> set[str]:
    for op in net.op:
        for index, name in enumerate(op.input):
            if name not in written and roles.get(name, Role.UNKNOWN) is Role.UNKNOWN:
                roles[name] = _role_at(op, index)
        if op.type in ("If", "While"):  # their nets may read blobs that they do not list
            nets = {argument.name: argument.n for argument in op.arg if argument.HasField("n")}
            _follow(nets.pop("cond_net", NetDef()), written, roles)
            written.update(*[_follow(inner, set(written), roles) for inner in nets.values()])
        written.update(op.output)
    return written
