"""The counter of iterations, which all optimizers of a model share."""

from blobgraph.graph.net import Net
from blobgraph.graph.reference import BlobName, BlobReference, ScopedBlobReference
from blobgraph.graph.scope import DeviceOption, DeviceScope
from blobgraph.proto.caffe2_pb2 import CPU
from blobgraph.proto.dtypes import DataType

OPTIMIZER_ITERATION_NAME = "optimizer_iteration"


ITERATION_MUTEX_NAME = "iteration_mutex"


def BuildUniqueMutexIter(
    init_net: Net,
    net: Net,
    iter: BlobName | None = None,
    iter_mutex: BlobName | None = None,
    iter_val: int = 0,
) -> BlobReference:
    """The counter of a net's runs, which is added unless the init net already has it."""
    counter = ScopedBlobReference(iter or OPTIMIZER_ITERATION_NAME, net)
    if not init_net.BlobIsDefined(counter):
        count_runs(net, init_net, counter, iter_val, iter_mutex or ITERATION_MUTEX_NAME)
    return counter


def count_runs(
    net: Net, init_net: Net, counter: BlobReference, start: int, mutex: BlobName
) -> None:
    """Make the counter on the host, and let each run of the net add one."""
    # The note keeps tools that move whole nets to a GPU away from the counter.
    with DeviceScope(DeviceOption(CPU, extra_info=["device_type_override:cpu"])):
        init_net.ConstantFill([], counter, shape=[1], value=start, dtype=DataType.INT64)
        net.AtomicIter([init_net.CreateMutex([], mutex), counter], counter)
