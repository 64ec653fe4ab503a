"""LeNet from a database, with bookkeeping and drawings, and then deployed."""

import json
import sys
from pathlib import Path

import caffe2.python.predictor.predictor_exporter as pe
import numpy as np
from caffe2.python import brew, core, model_helper, net_drawer, optimizer, visualize, workspace
from matplotlib import pyplot
from pictures import CLASSES, pictures, write_db

core.GlobalInit(["caffe2", "--caffe2_log_level=0"])
db_type, here = sys.argv[1], Path.cwd()
workspace.ResetWorkspace(str(here / "run"))
for name, seed in ("train", 0), ("test", 1):
    write_db(db_type, str(here / name), *pictures(64, 1, 16, seed))


def add_input(model, db):
    raw, label = model.TensorProtosDBInput(
        [], ["data_uint8", "label"], batch_size=16, db=str(here / db), db_type=db_type
    )
    data = model.Cast(raw, "data", to=core.DataType.FLOAT)
    data = model.Scale(data, data, scale=1.0 / 256)
    return model.StopGradient(data, data), label


def add_lenet(model, data):
    blob = brew.conv(model, data, "conv1", dim_in=1, dim_out=4, kernel=5)
    blob = brew.max_pool(model, blob, "pool1", kernel=2, stride=2)
    blob = brew.conv(model, blob, "conv2", dim_in=4, dim_out=8, kernel=3)
    blob = brew.max_pool(model, blob, "pool2", kernel=2, stride=2)
    blob = brew.fc(model, blob, "fc3", dim_in=8 * 2 * 2, dim_out=32)
    blob = brew.relu(model, blob, blob)
    return brew.softmax(model, brew.fc(model, blob, "pred", 32, CLASSES), "softmax")


arg_scope = {"order": "NCHW"}
train = model_helper.ModelHelper(name="train", arg_scope=arg_scope)
data, label = add_input(train, "train")
softmax = add_lenet(train, data)
loss = train.AveragedLoss(train.LabelCrossEntropy([softmax, label], "xent"), "loss")
train.AddGradientOperators([loss])
optimizer.build_sgd(train, base_learning_rate=0.1, policy="step", stepsize=1, gamma=0.999)
step = brew.iter(train, "iter")
train.Checkpoint([step, *train.params], [], db="lenet_%05d.db", db_type=db_type, every=20)
train.Print("loss", [], to_file=1)
for param in train.params:
    train.Summarize(train.param_to_grad[param], [], to_file=1)

test = model_helper.ModelHelper(name="test", arg_scope=arg_scope, init_params=False)
data, label = add_input(test, "test")
brew.accuracy(test, [add_lenet(test, data), label], "accuracy")
deploy = model_helper.ModelHelper(name="deploy", arg_scope=arg_scope, init_params=False)
add_lenet(deploy, "data")

graph = net_drawer.GetPydotGraphMinimal(train.net.Proto().op, "lenet", minimal_dependency=True)
graph.write(str(here / "train.dot"))

train.param_init_net.Proto().device_option.random_seed = 1
workspace.RunNetOnce(train.param_init_net)
workspace.CreateNet(train.net, overwrite=True)
for _ in range(100):
    workspace.RunNet(train.net)
visualize.NCHW.ShowMultiple(workspace.blobs["data"])
visualize.NCHW.ShowChannels(workspace.blobs["conv1"][0])
pyplot.savefig(here / "digits.png")

workspace.RunNetOnce(test.param_init_net)
workspace.CreateNet(test.net, overwrite=True)
accuracies = []
for _ in range(4):
    workspace.RunNet(test.net.Proto().name)
    accuracies.append(float(workspace.FetchBlob("accuracy")))

batch, labels = workspace.FetchBlobs(["data", "label"])
meta = pe.PredictorExportMeta(
    predict_net=deploy.net.Proto(),
    parameters=[str(blob) for blob in deploy.params],
    inputs=["data"],
    outputs=["softmax"],
)
pe.save_to_db("minidb", str(here / "lenet.minidb"), meta)
workspace.ResetWorkspace(str(here / "run"))
predict_net = pe.prepare_prediction_net(str(here / "lenet.minidb"), "minidb")
workspace.FeedBlob("data", batch)
workspace.RunNetOnce(predict_net)
deployed = workspace.FetchBlob("softmax").argmax(axis=1).tolist()
result = {"test_accuracy": np.mean(accuracies), "deployed": deployed, "labels": labels.tolist()}
print(json.dumps(result))
