"""CNNModelHelper: the older style, in which layers are methods of the model."""

from typing import Any

from blobgraph.errors import require
from blobgraph.proto import caffe2_pb2
from blobgraph.train.layers import convolution, dense, inputs, normalization, stateless, training
from blobgraph.train.model import ModelHelper
from blobgraph.train.parameters import FillSpec


class CNNModelHelper(ModelHelper):
    """A model on which `model.Conv(...)` is `brew.conv(model, ...)`, and so on for each layer."""

    def __init__(
        self,
        order: str = "NCHW",
        name: str | None = None,
        use_cudnn: bool = True,
        cudnn_exhaustive_search: bool = False,
        ws_nbytes_limit: int | None = None,
        init_params: bool = True,
        skip_sparse_optim: bool = False,
        param_model: ModelHelper | None = None,
    ) -> None:
        require(order in ("NCHW", "NHWC"), f'The order is "NCHW" or "NHWC", not {order!r}.')
        super().__init__(
            name or "CNN", init_params, skip_sparse_optim=skip_sparse_optim, param_model=param_model
        )
        self.order, self.use_cudnn = order, use_cudnn
        self.cudnn_exhaustive_search = cudnn_exhaustive_search
        self.ws_nbytes_limit = ws_nbytes_limit

    @property
    def arg_scope(self) -> dict[str, Any]:
        """The default arguments of layers, from the present `order`, `use_cudnn` and the like."""
        for name in "order", "use_cudnn", "cudnn_exhaustive_search", "ws_nbytes_limit":
            if (value := getattr(self, name)) is not None:
                self._arg_scope[name] = value
        return self._arg_scope

    Conv = convolution.conv
    ConvNd = convolution.conv_nd
    ConvTranspose = convolution.conv_transpose
    GroupConv = convolution.group_conv
    FC = dense.fc
    PackedFC = dense.packed_fc
    PRelu = dense.prelu
    ImageInput = inputs.image_input
    InstanceNorm = normalization.instance_norm
    LRN = normalization.lrn
    SpatialBN = normalization.spatial_bn
    SpatialGN = normalization.spatial_gn
    AveragePool = stateless.average_pool
    Concat = stateless.concat
    DepthConcat = stateless.depth_concat
    Dropout = stateless.dropout
    MaxPool = stateless.max_pool
    Relu = stateless.relu
    Softmax = stateless.softmax
    Sum = stateless.sum
    Transpose = stateless.transpose
    Accuracy = training.accuracy
    AddWeightDecay = training.add_weight_decay
    Iter = training.iter

    @property
    def XavierInit(self) -> FillSpec:
        return "XavierFill", {}

    @property
    def MSRAInit(self) -> FillSpec:
        return "MSRAFill", {}

    @property
    def ZeroInit(self) -> FillSpec:
        return "ConstantFill", {}

    def ConstantInit(self, value: float) -> FillSpec:
        return "ConstantFill", {"value": float(value)}

    @property
    def CPU(self) -> caffe2_pb2.DeviceOption:
        return caffe2_pb2.DeviceOption(device_type=caffe2_pb2.CPU)

    @property
    def GPU(self) -> caffe2_pb2.DeviceOption:
        return caffe2_pb2.DeviceOption(device_type=caffe2_pb2.CUDA, device_id=0)
