"""Real Caffe2's LSTM. It builds the net itself, since it needs a backward step net of its own."""

from caffe2.python import brew, model_helper, optimizer, rnn_cell, workspace

from benchmarks import lstm
from benchmarks.contenders.common import running_net


def load(work, variant):
    workspace.GlobalInit(["caffe2", f"--caffe2_omp_num_threads={work.threads}"])
    model = model_helper.ModelHelper("lstm")
    lstm.add_training(model, brew, rnn_cell, optimizer)
    workspace.RunNetOnce(model.param_init_net)
    for name in [*map(str, model.params), "zeros", "data", "label"]:
        workspace.FeedBlob(name, work.blobs[name])
    workspace.CreateNet(model.net)
    return running_net(workspace, model.net.Name(), work)
