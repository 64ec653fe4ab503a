"""A first net: a fully connected layer, a sigmoid and a softmax loss, on 16 rows of 100 values."""

import numpy as np

from blobgraph import model_helper, optimizer, workspace

rng = np.random.default_rng(0)
workspace.FeedBlob("data", rng.random((16, 100), np.float32))
workspace.FeedBlob("label", rng.integers(0, 10, 16, np.int32))

# Building only writes operators into two NetDefs. Nothing is computed yet.
model = model_helper.ModelHelper(name="my first net")
weight = model.param_init_net.XavierFill([], "fc_w", shape=[10, 100])
bias = model.param_init_net.ConstantFill([], "fc_b", shape=[10])
model.AddParameter(weight)
model.AddParameter(bias)
fc = model.net.FC(["data", weight, bias], "fc1")
pred = model.net.Sigmoid(fc, "pred")
softmax, loss = model.net.SoftmaxWithLoss([pred, "label"], ["softmax", "loss"])
print(model.net.Proto())

# The backward pass and the update are operators too.
model.AddGradientOperators([loss])
optimizer.build_sgd(model, base_learning_rate=0.5)

workspace.RunNetOnce(model.param_init_net)
workspace.CreateNet(model.net)
for steps in range(100, 501, 100):
    workspace.RunNet(model.net, 100)
    print(f"loss after {steps} steps: {workspace.FetchBlob(loss):.4f}")
