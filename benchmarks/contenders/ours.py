from benchmarks.contenders.common import repeating, running_net
from blobgraph import core, workspace
from blobgraph.proto import caffe2_pb2


def load(work, variant):
    if hasattr(work, "tracker"):
        from benchmarks import siamrpn

        return siamrpn.load(work)
    if work.kind == "inference":
        predictor, inputs = workspace.Predictor(work.blobs, work.net), {"data": work.blobs["data"]}
        return repeating(lambda: predictor.run(inputs))
    for name in work.blobs:
        workspace.FeedBlob(name, work.blobs[name])
    workspace.RunOperatorsOnce(core.CreateOperator("CreateMutex", [], m) for m in work.mutexes)
    workspace.CreateNet(work.net, keep=work.outputs if getattr(work, "keep", False) else None)
    return running_net(workspace, caffe2_pb2.NetDef.FromString(work.net).name, work)
