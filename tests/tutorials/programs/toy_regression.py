"""A line through noisy points, with nets and an update that are written by hand."""

import json

from caffe2.python import core, workspace

init = core.Net("init")
true_w = init.GivenTensorFill([], "true_w", shape=[1, 2], values=[2.0, 1.5])
true_b = init.GivenTensorFill([], "true_b", shape=[1], values=[0.5])
one = init.ConstantFill([], "ONE", shape=[1], value=1.0)
step = init.ConstantFill([], "ITER", shape=[1], value=0, dtype=core.DataType.INT64)
w = init.UniformFill([], "W", shape=[1, 2], min=-1.0, max=1.0)
b = init.ConstantFill([], "B", shape=[1], value=0.0)

train = core.Net("train")
x = train.GaussianFill([], "X", shape=[64, 2], mean=0.0, std=1.0, run_once=0)
noise = train.GaussianFill([], "noise", shape=[64, 1], mean=0.0, std=0.1, run_once=0)
target = x.FC([true_w, true_b], "Y_true").Add(noise, "Y_noise")
target = target.StopGradient([], "Y_noise")
loss = train.SquaredL2Distance([target, x.FC([w, b], "Y")], "dist").AveragedLoss([], ["loss"])
gradients = train.AddGradientOperators([loss])
train.Iter(step, step)
rate = train.LearningRate(step, "LR", base_lr=-0.1, policy="step", stepsize=20, gamma=0.9)
for param in w, b:
    train.WeightedSum([param, one, gradients[param], rate], param)

init.Proto().device_option.random_seed = train.Proto().device_option.random_seed = 1
workspace.RunNetOnce(init)
workspace.CreateNet(train)
for _ in range(150):
    workspace.RunNet(train.Proto().name)
weights, bias = workspace.FetchBlob("W")[0].tolist(), workspace.FetchBlob("B").item()
print(json.dumps({"weights": weights, "bias": bias}))
