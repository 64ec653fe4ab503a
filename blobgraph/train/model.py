"""ModelHelper: a net, the net that initializes its parameters, and the list of those."""

import os
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from blobgraph.errors import Error, require
from blobgraph.graph.displays import Drawable
from blobgraph.graph.methods import OperatorMethods
from blobgraph.graph.net import GradientMap, Net
from blobgraph.graph.reference import BlobName, BlobNames, BlobReference
from blobgraph.graph.scope import CurrentNameScope, as_prefix
from blobgraph.proto.caffe2_pb2 import CPU, NetDef
from blobgraph.train.parameters import Initializer, ParameterInfo, ParameterTags
from blobgraph.train.sharing import parameter_name

_INIT_MARK = "/param_init_net"


class ModelHelper(OperatorMethods, Drawable):
    """Run `param_init_net` once, and then `net` for every step. Operators are methods here too.

    With `init_params=False`, layers leave their parameters to another model, as a test net does.
    `arg_scope` holds arguments for every layer, and `param_model` is a model whose parameters
    this one shares.
    """

    def __init__(
        self,
        name: str | None = None,
        init_params: bool = True,
        allow_not_known_ops: bool = True,
        skip_sparse_optim: bool = False,
        param_model: "ModelHelper | None" = None,
        arg_scope: Mapping[str, Any] | None = None,
    ) -> None:
        self.name = name or "model"
        self.init_params, self.skip_sparse_optim = init_params, skip_sparse_optim
        self.allow_not_known_ops = allow_not_known_ops
        self.net = Net(self.name)
        self.weights: list[BlobReference] = []
        self.biases: list[BlobReference] = []
        self.gradient_ops_added = False
        self.grad_map: GradientMap = {}
        shared = param_model
        self.param_init_net: Net = shared.param_init_net if shared else Net(f"{self.name}_init")
        self.params: list[BlobReference] = shared.params if shared else []
        self.param_to_grad: GradientMap = shared.param_to_grad if shared else {}
        self._computed_params: list[BlobReference] = shared._computed_params if shared else []
        self._infos: dict[str, ParameterInfo] = shared._infos if shared else {}
        defaults = {"order": "NCHW", "use_cudnn": True, "cudnn_exhaustive_search": False}
        self._arg_scope = defaults | dict(arg_scope or {})
        self._optimized: Container[BlobReference] | None = None
        # Parallelize sets these, and programs read them by Caffe2's names.
        self._devices: list[int] = []
        self._device_prefix, self._device_type = "cpu", int(CPU)
        self._losses_by_gpu: dict[int, list[BlobReference]] = {}
        self._optimizer: Any = None

    @property
    def arg_scope(self) -> dict[str, Any]:
        return self._arg_scope

    def get_name(self) -> str:
        return self.name

    def Proto(self) -> NetDef:
        return self.net.Proto()

    def InitProto(self) -> NetDef:
        return self.param_init_net.Proto()

    def RunAllOnGPU(self, gpu_id: int = 0, use_cudnn: bool = False) -> None:
        self.param_init_net.RunAllOnGPU(gpu_id, use_cudnn)
        self.net.RunAllOnGPU(gpu_id, use_cudnn)

    def _add_operator(self, op_type: str, inputs: Any, outputs: Any, /, **kwargs: Any) -> Any:
        return self.net._add_operator(op_type, inputs, outputs, **kwargs)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} with {len(self.params)} parameters and {self.net!r}>"

    def GetDevices(self) -> list[int]:
        """The devices among which data_parallel_model has spread this model."""
        require(self._devices, f'Model "{self.name}" has not been through Parallelize.')
        return self._devices

    def GetCompleteNet(self) -> Net:
        """One net with the operators of both. `ConstructInitTrainNetfromNet` splits it again."""
        complete = self.param_init_net.Clone(f"{self.name}_complete_net")
        for op in complete.Proto().op:
            op.debug_info += _INIT_MARK
        if kind := self.net.Proto().type:
            complete.Proto().type = kind
        return complete.AppendNet(self.net)

    def ConstructInitTrainNetfromNet(self, net: Net) -> None:
        """Replace both nets with the two parts of what `GetCompleteNet` made."""
        marks = [op.debug_info.endswith(_INIT_MARK) for op in net.Proto().op]

        def part(name: str, marked: bool) -> Net:
            mask = [index for index, mark in enumerate(marks) if mark == marked]
            return net.Clone(f"{net}/generated_{name}", op_id_mask=mask, update_external_list=True)

        self.param_init_net, self.net = part("param_init_net", True), part("net", False)

    # ---- Databases ----

    def CreateDB(self, blob_out: BlobName, db: str, db_type: str, **kwargs: Any) -> BlobReference:
        """A reader of the database, which `param_init_net` opens."""
        reader: BlobReference = self.param_init_net.CreateDB(
            [], blob_out, db=os.fspath(db), db_type=db_type, **kwargs
        )
        return reader

    def TensorProtosDBInput(
        self,
        unused_blob_in: BlobNames | None,
        blob_out: BlobNames,
        batch_size: int,
        db: str,
        db_type: str,
        **kwargs: Any,
    ) -> Any:
        """Batches from a database of TensorProtos, through a reader of their own."""
        shard = {name: kwargs.pop(name, None) for name in ("num_shards", "shard_id")}
        reader = self.CreateDB(f"dbreader_{db}", db, db_type, **shard)
        return self.net.TensorProtosDBInput(reader, blob_out, batch_size=batch_size, **kwargs)

    # ---- Parameters ----

    def create_param(
        self,
        param_name: BlobName,
        shape: Iterable[int] | None,
        initializer: Initializer,
        tags: str | Iterable[str] | None = None,
    ) -> BlobReference:
        """A new parameter; or, if the name is already in use, that one, which is then shared."""
        name, sizes = parameter_name(param_name), None if shape is None else tuple(shape)
        if (known := self._infos.get(name)) and known.blob in self.params + self._computed_params:
            if None not in (known.shape, sizes) and known.shape != sizes:
                raise Error(
                    f'Parameter "{name}" already exists with the shape {known.shape}, so it '
                    f"cannot be shared as {sizes}. Give this layer a name of its own."
                )
            return known.blob
        info = initializer.create_param(BlobReference(name), self.param_init_net, sizes)
        info.shape, self._infos[name] = sizes, info
        for members in self._lists_for(info, tags):
            members.append(info.blob)
        return info.blob

    def AddParameter(self, param: BlobName, tags: str | Iterable[str] | None = None) -> None:
        """Make an existing blob a parameter, so that optimizers update it."""
        blob = param if isinstance(param, BlobReference) else BlobReference(param, self.net)
        is_new = str(blob) not in self._infos
        info = self._infos.setdefault(str(blob), ParameterInfo(blob))
        for members in self._lists_for(info, tags):
            if is_new or blob not in members:
                members.append(blob)
        if blob in self.grad_map and ParameterTags.COMPUTED_PARAM not in info.tags:
            self.param_to_grad.setdefault(blob, self.grad_map[blob])

    def _lists_for(
        self, info: ParameterInfo, tags: str | Iterable[str] | None
    ) -> list[list[BlobReference]]:
        """Tag the parameter, and return the lists in which it then belongs."""
        info.tags.update([tags] if isinstance(tags, str) else tags or ())
        is_computed = ParameterTags.COMPUTED_PARAM in info.tags
        lists = [self._computed_params if is_computed else self.params]
        lists += [self.weights] * (ParameterTags.WEIGHT in info.tags)
        lists += [self.biases] * (ParameterTags.BIAS in info.tags)
        return lists

    def get_param_info(self, param: BlobName) -> ParameterInfo | None:
        return self._infos.get(str(param))

    def GetParams(
        self, namescope: str | None = None, top_scope: bool = False
    ) -> list[BlobReference]:
        """The trained parameters within a name scope, by default the current one.

        `top_scope` makes no difference, as in Caffe2.
        """
        return _within(self.params, namescope)

    def GetComputedParams(self, namescope: str | None = None) -> list[BlobReference]:
        """The parameters that are not trained, such as running statistics."""
        return _within(self._computed_params, namescope)

    def GetAllParams(self, namescope: str | None = None) -> list[BlobReference]:
        return self.GetParams(namescope) + self.GetComputedParams(namescope)

    def Validate(self) -> None:
        """Refuse a parameter that is listed twice: a loop over `params` would update it twice."""
        repeated = [name for name, count in Counter(map(str, self.params)).items() if count > 1]
        require(not repeated, f'Model "{self.name}" has {repeated} more than once in its params.')

    # ---- Gradients ----

    def AddGradientOperators(self, *args: Any, **kwargs: Any) -> GradientMap:
        """`Net.AddGradientOperators`, which also fills `param_to_grad`."""
        require(
            not self.gradient_ops_added,
            f'The gradient operators were already added to model "{self.name}". Pass all its '
            "losses in one call, or build the model anew.",
        )
        self.Validate()
        self.grad_map = self.net.AddGradientOperators(*args, **kwargs)
        self.gradient_ops_added = True
        self.param_to_grad = self.get_param_to_grad(self.params)
        return self.grad_map

    def get_param_to_grad(self, params: Iterable[BlobName]) -> GradientMap:
        require_gradients(self)
        blobs = [BlobReference(param, self.net) for param in params]
        return {blob: self.grad_map[blob] for blob in blobs if blob in self.grad_map}

    def GetOptimizationParamInfo(
        self, params: Iterable[BlobName] | None = None
    ) -> list[ParameterInfo]:
        """The parameters that have a gradient, each with that gradient."""
        require_gradients(self)
        gradients = self.param_to_grad if params is None else self.get_param_to_grad(params)
        infos = []
        for blob, gradient in gradients.items():
            if params is None and self._optimized is not None and blob not in self._optimized:
                continue
            info = self._infos.setdefault(str(blob), ParameterInfo(BlobReference(blob, self.net)))
            info.grad = gradient
            if not (self.skip_sparse_optim and isinstance(gradient, tuple)):
                infos.append(info)
        return infos

    @contextmanager
    def optimizing_only(self, params: Iterable[BlobReference]) -> Iterator[None]:
        """Let the optimizers and the weight decay that are added meanwhile see only these."""
        outer = self._optimized
        self._optimized = {param for param in params if outer is None or param in outer}
        try:
            yield
        finally:
            self._optimized = outer


def require_gradients(model: ModelHelper) -> None:
    require(
        model.gradient_ops_added,
        f'Model "{model.name}" has no gradients yet. Call model.AddGradientOperators([loss]).',
    )


def _within(blobs: list[BlobReference], namescope: str | None) -> list[BlobReference]:
    prefix = CurrentNameScope() if namescope is None else as_prefix(namescope)
    return [blob for blob in blobs if str(blob).startswith(prefix)]
