"""Two GPUs that share a reader of images, with an update that is written by hand."""

import json

import numpy as np
from caffe2.python import brew, model_helper, workspace
from caffe2.python import data_parallel_model as dpm
from caffe2.python.models import resnet
from pictures import CLASSES, pictures, write_db

GPUS = [0, 1]
images, labels = pictures(64, 3, 16, seed=0)
write_db("minidb", "images", images.transpose(0, 2, 3, 1), labels)


def build(name, is_test, add_update):
    model = model_helper.ModelHelper(name=name, init_params=not is_test)
    reader = model.CreateDB(name + "_reader", db="images", db_type="minidb")

    def add_images(model):
        sizes = {"batch_size": 8, "scale": 16, "crop": 16}
        data, _ = brew.image_input(
            model, reader, ["data", "label"], mean=128.0, std=128.0, is_test=is_test, **sizes
        )
        model.StopGradient(data, data)

    def add_resnet(model, loss_scale):
        builder = resnet.ResNetBuilder(model, "data", no_bias=True, is_test=is_test)
        builder.add_simple_block(3, 8, down_sampling=True)
        scores = brew.fc(model, builder.prev_blob, "scores", 8 * 8 * 8, CLASSES)
        softmax, loss = model.SoftmaxWithLoss([scores, "label"], ["softmax", "loss"])
        prefix = model.net.Proto().name
        brew.accuracy(model, [softmax, "label"], prefix + "_accuracy")
        return [model.net.Scale(loss, prefix + "_loss", scale=loss_scale)]

    dpm.Parallelize_GPU(
        model,
        devices=GPUS,
        input_builder_fun=add_images,
        forward_pass_builder_fun=add_resnet,
        param_update_builder_fun=add_update,
        optimize_gradient_memory=True,
    )
    model.InitProto().device_option.random_seed = 1
    workspace.RunNetOnce(model.param_init_net)
    workspace.CreateNet(model.net, overwrite=True)
    return model


def add_momentum_sgd(model):
    brew.add_weight_decay(model, 1e-4)
    step = brew.iter(model, "iter")
    rate = model.net.LearningRate([step], "LR", base_lr=0.01, policy="step", stepsize=20, gamma=0.1)
    for param in model.GetParams():
        grad = model.param_to_grad[param]
        momentum = model.param_init_net.ConstantFill([param], param + "_momentum", value=0.0)
        model.net.MomentumSGDUpdate(
            [grad, momentum, rate, param], [grad, momentum, param], momentum=0.9, nesterov=1
        )


def on_each_gpu(name):
    return [workspace.FetchBlob(f"gpu_{gpu}/{name}") for gpu in GPUS]


train, test = build("train", False, add_momentum_sgd), build("test", True, None)
losses = []
for _ in range(30):
    workspace.RunNet(train.net.Proto().name)
    losses.append(float(sum(on_each_gpu("train_loss"))))
workspace.RunNet(test.net.Proto().name)
result = {
    "first_loss": losses[0],
    "last_loss": losses[-1],
    "replicas_equal": np.array_equal(*on_each_gpu("scores_w")),
    "test_accuracy": float(np.mean(on_each_gpu("test_accuracy"))),
}
print(json.dumps(result))
