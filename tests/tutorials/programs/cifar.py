"""A net that is trained, saved as a pair of NetDefs, loaded, and trained further."""

import json
import sys
from pathlib import Path

import numpy as np
from caffe2.proto import caffe2_pb2
from caffe2.python import brew, core, model_helper, optimizer, workspace
from caffe2.python.modeling.parameter_info import ParameterTags
from caffe2.python.predictor import mobile_exporter
from pictures import CLASSES, pictures, write_db

db_type = sys.argv[1]
images, labels = pictures(64, 3, 16, seed=0)
images = images.astype(np.float32) / 128 - 1
write_db(db_type, "train", images, labels)


def add_input(model):
    data, _ = brew.db_input(model, ["data", "label"], batch_size=16, db="train", db_type=db_type)
    return model.StopGradient(data, data)


def add_model(model, data, is_test):
    blob = brew.conv(model, data, "conv1", 3, 8, kernel=5, stride=1, pad=2)
    blob = brew.relu(model, brew.max_pool(model, blob, "pool1", kernel=3, stride=2), "relu1")
    blob = brew.lrn(model, blob, "norm1", size=3, alpha=5e-5, beta=0.75)
    blob = brew.relu(model, brew.conv(model, blob, "conv2", 8, 8, kernel=3, pad=1), "relu2")
    blob = brew.average_pool(model, blob, "pool2", kernel=3, stride=2)
    blob = brew.fc(model, blob, "fc1", dim_in=8 * 3 * 3, dim_out=32)
    blob = brew.dropout(model, blob, "dropout1", ratio=0.1, is_test=is_test)
    return brew.softmax(model, brew.fc(model, blob, "fc2", 32, CLASSES), "softmax")


def train(model, steps):
    loss = model.AveragedLoss(model.LabelCrossEntropy(["softmax", "label"], "xent"), "loss")
    model.AddGradientOperators([loss])
    optimizer.build_sgd(model, 0.02, policy="fixed", momentum=0.9, weight_decay=0.004)
    model.InitProto().device_option.random_seed = model.Proto().device_option.random_seed = 1
    workspace.RunNetOnce(model.param_init_net)
    workspace.CreateNet(model.net, overwrite=True)
    losses = []
    for _ in range(steps):
        workspace.RunNet(model.net)
        losses.append(float(workspace.FetchBlob("loss")))
    return losses


def load(path):
    net = caffe2_pb2.NetDef()
    net.ParseFromString(Path(path).read_bytes())
    return net


first = model_helper.ModelHelper(name="first")
add_model(first, add_input(first), is_test=False)
first_loss = train(first, 30)[0]

deploy = model_helper.ModelHelper(name="deploy", init_params=False)
add_model(deploy, "data", is_test=True)
pair = mobile_exporter.Export(workspace, deploy.net, deploy.params)
for path, net in zip(["init_net.pb", "predict_net.pb"], pair):
    Path(path).write_bytes(net.SerializeToString())

workspace.ResetWorkspace()
second = model_helper.ModelHelper(name="second", init_params=False)
add_input(second)
second.param_init_net = second.param_init_net.AppendNet(core.Net(load("init_net.pb")))
second.net = second.net.AppendNet(core.Net(load("predict_net.pb")))
for op in load("init_net.pb").op:
    if op.output[0].endswith(("_w", "_b")):
        tag = ParameterTags.WEIGHT if op.output[0].endswith("_w") else ParameterTags.BIAS
        second.AddParameter(core.BlobReference(op.output[0]), tag)
for op in second.Proto().op:
    if op.type == "Dropout":
        next(arg for arg in op.arg if arg.name == "is_test").i = 0
resumed_loss = train(second, 5)[0]

predictor = workspace.Predictor(*(Path(p).read_bytes() for p in ["init_net.pb", "predict_net.pb"]))
position = list(load("predict_net.pb").external_output).index("softmax")
predicted = predictor.run({"data": images[:8]})[position].argmax(axis=1).tolist()
losses = {"first_loss": first_loss, "resumed_loss": resumed_loss}
print(json.dumps({**losses, "predicted": predicted, "labels": labels[:8].tolist()}))
