"""Which blobs an export stores. It never stores one that may be the user's data."""

from collections.abc import Collection
from typing import Any, Protocol

from blobgraph.errors import Error
from blobgraph.graph.reference import BlobName
from blobgraph.graph.roles import Role, input_roles
from blobgraph.proto.caffe2_pb2 import NetDef
from blobgraph.runtime.feeding import ObjectDescription


class Blobs(Protocol):
    """A `Workspace`, or the module `workspace`."""

    def HasBlob(self, name: BlobName) -> bool: ...

    def FetchBlob(self, name: BlobName) -> Any: ...


def value_of(workspace: Blobs, name: str) -> Any:
    """A blob's array or string; None if it has neither."""
    try:
        value = workspace.FetchBlob(name)
    except Error:  # it does not exist, or holds nothing
        return None
    return None if isinstance(value, ObjectDescription) else value


def ask_about(net: NetDef, names: Collection[str], how_to_answer: str) -> None:
    """Refuse an export while these blobs may be parameters or data."""
    if names:
        listed = ", ".join(f'"{name}"' for name in list(names)[:12])
        more = f" and {len(names) - 12} more" * (len(names) > 12)
        raise Error(
            f'Net "{net.name}" reads {listed}{more}, which may be part of the model or data that '
            f"was fed. {how_to_answer}"
        )


def blobs_to_store(
    workspace: Blobs,
    net: NetDef,
    parameters: list[str],
    inputs: Collection[str] | None,
) -> list[str]:
    """The parameters and the running statistics. Without `inputs`, the evident ones are taken."""
    for both in set(parameters).intersection(inputs or ()):
        raise Error(f'"{both}" is listed as a parameter and as an input. Keep it in one list.')
    listed = {*parameters, *(inputs or ())}
    others = {name: role for name, role in input_roles(net).items() if name not in listed}
    statistics = [name for name, role in others.items() if role is Role.STATISTIC]
    for name, role in others.items():
        if role in (Role.STATISTIC, Role.BIAS) and value_of(workspace, name) is None:
            raise Error(
                f'The net reads the parameter "{name}", which is not in the workspace. Run the '
                "init net, or load the parameters, before the export."
            )
    unclear = [name for name, role in others.items() if role not in (Role.STATISTIC, Role.LABEL)]
    if inputs is None:
        is_only_input = len(unclear) == 1 and others[unclear[0]] in (Role.UNKNOWN, Role.TABLE)
        unclear = [] if is_only_input else [n for n in unclear if others[n] is not Role.DATA]
    # A training net is exported as a checkpoint, and the program that resumes makes the rest.
    if not any(op.is_gradient_op for op in net.op):
        ask_about(
            net,
            [name for name in unclear if value_of(workspace, name) is not None],
            "Add those that the file should hold to the parameters, as model.GetAllParams() does "
            "for frozen ones, and list the data in `inputs`.",
        )
    return parameters + statistics
