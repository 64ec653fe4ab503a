"""Real Caffe2, on its default CPU operators or on oneDNN's ("ideep")."""

from caffe2.proto import caffe2_pb2
from caffe2.python import core, utils, workspace

from benchmarks.contenders.common import as_grouped_convolution, running_net


def load(work, variant):
    workspace.GlobalInit(["caffe2", f"--caffe2_omp_num_threads={work.threads}"])
    net, blobs = caffe2_pb2.NetDef.FromString(work.net), dict(as_grouped_convolution(work))
    device = core.DeviceOption(caffe2_pb2.IDEEP if variant == "ideep" else caffe2_pb2.CPU)
    for op in net.op:
        if op.type.startswith("XCorrDepthwise"):
            group, _, kernel, _ = blobs[op.input[1]].shape
            op.type, op.output[:] = op.type.replace("XCorrDepthwise", "Conv"), list(op.output)[::-1]
            arguments = {"kernel": kernel, "group": group, "no_bias": 1}
            op.arg.extend(utils.MakeArgument(*argument) for argument in arguments.items())
        if work.kind != "inference" and op.type.startswith(
            ("Conv", "MaxPool", "AveragePool", "FC")
        ):
            op.arg.extend([utils.MakeArgument("training_mode", 1)])
        op.engine = ""
        if not op.HasField("device_option"):
            op.device_option.CopyFrom(device)
    for name, array in blobs.items():
        workspace.FeedBlob(name, array, device if array.dtype == "float32" else None)
    for mutex in work.mutexes:
        workspace.RunOperatorOnce(core.CreateOperator("CreateMutex", [], mutex))
    del net.external_input[:]  # it would have to list every one
    workspace.CreateNet(net)
    return running_net(workspace, net.name, work)
