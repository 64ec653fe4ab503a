"""Workspace: named blobs, and the nets that run on them."""

import copy
import os
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

from google.protobuf.message import Message

from blobgraph.compiler.rounding import Precision
from blobgraph.errors import Error, did_you_mean, require, warn
from blobgraph.graph.displays import Display, views
from blobgraph.graph.execution import ExecutionStep, Plan
from blobgraph.graph.names import NET_NAMES
from blobgraph.graph.net import Net, free_unused_functions
from blobgraph.graph.reference import BlobName, BlobNames, as_list, blob_name
from blobgraph.graph.shapes import infer_specs
from blobgraph.graph.spec import Spec
from blobgraph.proto.caffe2_pb2 import NetDef, OperatorDef, PlanDef
from blobgraph.proto.dtypes import DATA_TYPES, DataType, to_dtype
from blobgraph.proto.reading import as_message
from blobgraph.runtime.blobs import BlobStore
from blobgraph.runtime.executor import CompiledNet
from blobgraph.runtime.explaining import explain
from blobgraph.runtime.handles import BlobHandle, BlobHandles, NetHandle
from blobgraph.runtime.missing import missing_blobs_error
from blobgraph.runtime.profile import benchmark, profile_net
from blobgraph.runtime.schedule import run_plan
from blobgraph.runtime.staleness import CreatedNet

NetLike = Net | NetDef | bytes


class Workspace(BlobStore):
    """Blobs and created nets. None of its methods adds a scope.

    Workspaces share nothing, except that one with a `parent` also sees the parent's blobs.
    """

    def __init__(
        self, root_folder: str | os.PathLike[str] = ".", parent: "Workspace | None" = None
    ) -> None:
        super().__init__(parent)
        self.root_folder = os.fspath(root_folder)
        """Where operators look for the files that they are given by a relative path."""
        self._nets: dict[str, CreatedNet] = {}

    def child(self) -> "Workspace":
        """A workspace that reads and writes this one's blobs, but keeps new ones to itself."""
        return Workspace(self.root_folder, self)

    def _repr_html_(self) -> str:
        return self.summary().render("html")

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self.summary()))

    def __repr__(self) -> str:
        return f"<Workspace of {len(self.Blobs())} blobs and {len(self._nets)} nets>"

    def RootFolder(self) -> str:
        """Where operators look for files that they are given by a relative path."""
        return self.root_folder

    def ResetWorkspace(self, root_folder: str | os.PathLike[str] | None = None) -> bool:
        """Forget all blobs and nets."""
        self._blobs, self._nets = {}, {}
        free_unused_functions()
        if root_folder is not None:
            os.makedirs(root_folder, exist_ok=True)  # noqa: PTH103
            self.root_folder = os.fspath(root_folder)
        return True

    def InferShapesAndTypes(
        self,
        nets: Iterable[NetLike],
        blob_dimensions: Mapping[Any, Iterable[int]] | None = None,
        nets_proto: bool = False,
        blob_types: Mapping[Any, int] | None = None,
    ) -> tuple[dict[str, list[int]], dict[str, int]]:
        """The shape and `core.DataType` that each blob would have after these nets had run.

        It starts from `blob_dimensions`, or else from the blobs that are here. Blobs whose shapes
        do not follow are left out, and an operator whose inputs do not fit gives a warning.
        """
        types = {blob_name(name): kind for name, kind in (blob_types or {}).items()}
        given = {
            name: Spec(tuple(map(int, shape)), to_dtype(types.get(name, DataType.FLOAT)))
            for name, shape in ((blob_name(b), s) for b, s in (blob_dimensions or {}).items())
        }
        untyped = given.keys() - types.keys()
        if blob_dimensions is None:
            tensors = {name: self.blob(name).tensor for name in self.Blobs()}
            given = {name: tensor.form.spec for name, tensor in tensors.items() if tensor}
        listed = [nets] if isinstance(nets, NetLike) else nets
        specs = infer_specs([as_message(NetDef, net) for net in listed], given, untyped)
        return (
            {name: list(spec.shape) for name, spec in specs.items()},
            {name: DATA_TYPES[spec.dtype] for name, spec in specs.items()},
        )

    # ---- Nets ----

    def Nets(self) -> list[str]:
        """The names of the created nets, sorted."""
        return sorted(map(NET_NAMES.own_copy, self._nets))

    def CreateNet(
        self,
        net: NetLike,
        overwrite: bool = False,
        input_blobs: BlobNames | None = None,
        keep: BlobNames | None = None,
        precision: Precision = "float32",
    ) -> bool:
        """Check a net as it is now, and keep it for `RunNet`.

        Its inputs must exist, or be named in `input_blobs`. With `keep`, a run leaves only those
        blobs and the net's own inputs, and is free to skip, fuse and overwrite the rest. A
        `precision` of "tf32", "bfloat16" or "float16" rounds the factors of products and
        convolutions, for a GPU's tensor cores. Blobs stay float32.
        """
        proto = as_message(NetDef, net)
        require(proto.name, "The net has no name, which RunNet needs. Set net.name first.")
        require(
            overwrite or proto.name not in self._nets,
            f'Net "{proto.name}" was already created. Pass overwrite=True to replace it.',
        )
        for name in as_list(input_blobs):
            self.CreateBlob(name)
        compiled = self.compile(copy.deepcopy(proto), _names(keep), precision)
        for created in list(self._nets.values()):
            created.release_if_abandoned()
        if proto.name not in self._nets:
            self._supersede_namesakes(proto.name)
        self._nets[proto.name] = CreatedNet(compiled, net)
        for name in compiled.written:
            self.CreateBlob(name)
        return True

    def _supersede_namesakes(self, name: str) -> None:
        """Rerunning a notebook cell makes "train_1" after "train". Free the older one's memory."""
        wanted = NET_NAMES.wanted_for(name)
        for older_name, older in list(self._nets.items()):
            if NET_NAMES.wanted_for(older_name) == wanted:
                older.compiled.release()
        if wanted and wanted in self._nets:
            self._nets[wanted].successor = name
            NET_NAMES.contest(wanted)

    def compile(
        self, net: NetDef, keep: list[str] | None = None, precision: Precision | None = None
    ) -> CompiledNet:
        """Check that the net's inputs exist, and prepare it to run without registering its name."""
        compiled = CompiledNet(net, self, keep, precision)
        if missing := [name for name in compiled.required_blobs() if not self.HasBlob(name)]:
            raise missing_blobs_error(compiled, missing, self.Blobs())
        return compiled

    def RunNet(self, name: str | Net | NetDef, num_iter: int = 1, allow_fail: bool = False) -> bool:
        """Run a created net `num_iter` times. With `allow_fail`, an error is only a warning."""
        try:
            if not (type(num_iter) is int or isinstance(num_iter, Integral)) or num_iter < 0:
                raise Error(f"num_iter must be a whole number, zero or more, not {num_iter!r}.")
            key = name if isinstance(name, str) else net_name(name)
            created = self._nets.get(key) or self._created(key)
            if created.successor and key is name:
                created.check_name(key)
            created.check_unchanged(name)
            created.compiled.run(int(num_iter))
        except Error as error:
            if not allow_fail:
                raise
            warn(str(error))
            return False
        return True

    def BenchmarkNet(
        self,
        name: str | Net | NetDef,
        warmup_runs: int = 1,
        main_runs: int = 10,
        run_individual: bool = False,
    ) -> list[float]:
        """Print and return a created net's milliseconds a run, and if asked each operator's."""
        return benchmark(self.created_net(name), warmup_runs, main_runs, run_individual)

    def ProfileNet(self, name: str | Net | NetDef, runs: int = 10) -> Display:
        """Run a created net that often, after one more run to warm up, and time each operator.

        The result shows as a table, and `save("trace.json")` writes it as a Chrome trace.
        """
        return profile_net(self.created_net(name), runs)

    def ExplainNet(
        self, net: str | NetLike, keep: BlobNames | None = None, precision: Precision | None = None
    ) -> Display:
        """What the compiler makes of a net for the blobs that are here. Nothing is run.

        It shows the segments and why each ends, what is fused, the layouts, the kernels, what runs
        in NumPy or crosses devices, and the memory plan. A created net is shown as it was created;
        any other, or one that is given a `keep` or a `precision`, as `CreateNet` would make it.
        """
        proto = self.created_net(net).proto if isinstance(net, str) else as_message(NetDef, net)
        created = self._nets.get(proto.name)
        if keep is None and precision is None and created and created.runs_the_same_as(proto):
            compiled = created.compiled
        else:
            compiled = CompiledNet(proto, self, _names(keep), precision)
        return views().explanation(compiled.name, list(explain(compiled)))

    def created_net(self, net: str | NetLike) -> CompiledNet:
        created = self._created(net_name(net))
        if isinstance(net, str):
            created.check_name(net)
        created.check_unchanged(net)
        return created.compiled

    def _created(self, name: str) -> CreatedNet:
        if name not in self._nets:
            hint = did_you_mean(name, self._nets)
            raise Error(f'Net "{name}" was not created; call CreateNet on it first.{hint}')
        return self._nets[name]

    def RunNetOnce(self, net: NetLike, precision: Precision = "float32") -> bool:
        """Run a net without keeping it."""
        self.compile(as_message(NetDef, net), precision=precision).run()
        return True

    def RunOperatorOnce(self, operator: OperatorDef | bytes) -> bool:
        """Run one operator without keeping it."""
        return self.RunNetOnce(NetDef(op=[as_message(OperatorDef, operator)]))

    def RunOperatorsOnce(self, operators: Iterable[OperatorDef | bytes]) -> bool:
        """Run operators in order, without keeping them."""
        return self.RunNetOnce(NetDef(op=[as_message(OperatorDef, op) for op in operators]))

    def RunPlan(self, plan_or_step: Plan | ExecutionStep | PlanDef | bytes) -> bool:
        """Run a plan. An error in any of its threads ends it, and is raised here.

        It creates its nets anew, each with the `precision` that it may have been created with.
        """
        plan = Plan(plan_or_step) if isinstance(plan_or_step, ExecutionStep) else plan_or_step
        precisions = {name: net.compiled.precision for name, net in list(self._nets.items())}
        run_plan(as_message(PlanDef, plan), self, precisions)
        return True

    # ---- The same, as Caffe2's own Workspace objects spell it ----

    feed_blob, fetch_blob, has_blob = BlobStore.FeedBlob, BlobStore.FetchBlob, BlobStore.HasBlob

    @property
    def blobs(self) -> BlobHandles:
        return BlobHandles(self)

    @property
    def nets(self) -> dict[str, NetHandle]:
        return {name: NetHandle(self, created) for name, created in self._nets.items()}

    def create_blob(self, name: BlobName) -> BlobHandle:
        self.CreateBlob(name)
        return self.blobs[name]

    def create_net(
        self, net: NetLike, overwrite: bool = False, precision: Precision = "float32"
    ) -> NetHandle:
        proto = as_message(NetDef, net)
        self.CreateNet(net, overwrite, precision=precision)
        return NetHandle(self, self._nets[proto.name])

    def run(self, obj: Any) -> None:
        """Run an operator, a net or a plan once."""
        if isinstance(obj, OperatorDef):
            self.RunOperatorOnce(obj)
        elif isinstance(obj, Plan | ExecutionStep | PlanDef):
            self.RunPlan(obj)
        else:
            self.RunNetOnce(obj)


def _names(blobs: BlobNames | None) -> list[str] | None:
    return None if blobs is None else [blob_name(name) for name in as_list(blobs)]


def net_name(net: str | NetLike) -> str:
    """The name of a Net or NetDef. A string is taken to be the name."""
    if isinstance(net, Net):
        return net.Name()
    return net if isinstance(net, str) else as_message(NetDef, net).name


def StringifyProto(obj: Any) -> bytes | str:
    """A message, or the one behind a Net or Plan, in binary form. Strings pass as they are."""
    if isinstance(obj, bytes | str):
        return obj
    message = obj.Proto() if hasattr(obj, "Proto") else obj
    require(isinstance(message, Message), f"Expected a message, Net or Plan, not {obj!r:.80}.")
    return bytes(message.SerializeToString())
