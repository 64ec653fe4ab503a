"""A ResNeXt on two replicas, with a log, a watchdog, and a checkpoint after each epoch."""

import argparse
import json

import caffe2.python.predictor.predictor_exporter as pred_exp
import caffe2.python.predictor.predictor_py_utils as pred_utils
import numpy as np
from caffe2.python import (
    brew,
    core,
    data_parallel_model,
    dyndep,
    experiment_util,
    model_helper,
    optimizer,
    timeout_guard,
    workspace,
)
from caffe2.python.modeling.initializers import Initializer
from caffe2.python.models import resnet
from caffe2.python.predictor_constants import predictor_constants
from pictures import CLASSES, pictures

dyndep.InitOpsLibrary("@/caffe2/caffe2/distributed:file_store_handler_ops")
workspace.GlobalInit(["caffe2", "--caffe2_log_level=2"])
parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int)
parser.add_argument("--load")
args = parser.parse_args()
STEPS, BATCH = 2, 4
images, labels = pictures(BATCH, 3, 32, seed=0)


def add_fixed_input(model):
    data = images.astype(np.float32) / 255
    model.param_init_net.GivenTensorFill([], ["data"], shape=data.shape, values=data.ravel())
    model.param_init_net.GivenTensorIntFill([], ["label"], shape=[BATCH], values=labels)


def add_resnext(model, loss_scale):
    kinds = {"WeightInitializer": Initializer, "BiasInitializer": Initializer}
    with brew.arg_scope([brew.conv, brew.fc], enable_tensor_core=False, **kinds):
        scores = resnet.create_resnext(model, "data", 3, CLASSES, 18, 2, 4, no_loss=True)
    softmax, loss = model.SoftmaxWithLoss([scores, "label"], ["softmax", "loss"])
    brew.accuracy(model, [softmax, "label"], "accuracy", top_k=1)
    return [model.Scale(loss, scale=loss_scale)]


def add_optimizer(model):
    optimizer.add_weight_decay(model, 1e-4)
    schedule = {"policy": "step", "stepsize": 3, "gamma": 0.1}
    return optimizer.build_multi_precision_sgd(model, 0.01, momentum=0.9, nesterov=1, **schedule)


def refresh_precise_copies(model):
    for info in model.GetOptimizationParamInfo(model.GetParams()):
        if info.blob_copy is not None:
            model.param_init_net.HalfToFloat(info.blob, info.blob_copy[core.DataType.FLOAT])


def save(model, epoch):
    prefix = f"{model._device_prefix}_{model._devices[0]}"
    meta = pred_exp.PredictorExportMeta(
        predict_net=model.net.Proto(),
        parameters=data_parallel_model.GetCheckpointParams(model) - {prefix + "/data"},
        inputs=[prefix + "/data"],
        outputs=[prefix + "/softmax"],
        shapes={prefix + "/softmax": (1, CLASSES), prefix + "/data": images.shape},
    )
    pred_exp.save_to_db("minidb", db_destination=f"resnext_{epoch}.mdl", predictor_export_meta=meta)


def load(model, path):
    meta = pred_exp.load_from_db(path, "minidb")
    workspace.RunNetOnce(
        core.Net(pred_utils.GetNet(meta, predictor_constants.GLOBAL_INIT_NET_TYPE))
    )
    data_parallel_model.FinalizeAfterCheckpoint(model)
    return int(path.split("_")[-1][: -len(".mdl")])


arg_scope = {"use_cudnn": True, "cudnn_exhaustive_search": True, "ws_nbytes_limit": 64 << 20}
model = model_helper.ModelHelper(name="resnext", arg_scope=arg_scope)
data_parallel_model.Parallelize(
    model,
    input_builder_fun=add_fixed_input,
    forward_pass_builder_fun=add_resnext,
    optimizer_builder_fun=add_optimizer,
    post_sync_builder_fun=refresh_precise_copies,
    devices=[0, 1],
    rendezvous=None,
    optimize_gradient_memory=False,
    cpu_device=True,
    shared_model=False,
    combine_spatial_bn=True,
)
data_parallel_model.OptimizeGradientMemory(model, {}, set(), False)
workspace.RunNetOnce(model.param_init_net)
workspace.CreateNet(model.net)

epochs = list(range((load(model, args.load) if args.load else 0) + 1, args.epochs + 1))
log = experiment_util.ModelTrainerLog("resnext", args)
for epoch in epochs:
    for _ in range(STEPS):
        with timeout_guard.CompleteInTimeOrDie(600):
            workspace.RunNet(model.net.Proto().name)
    rate = workspace.FetchBlob(data_parallel_model.GetLearningRateBlobNames(model)[0]).item()
    result = {"loss": workspace.FetchBlob("cpu_1/loss").item(), "rate": rate}
    log.log(epoch * STEPS * BATCH, epoch * STEPS, result)
    save(model, epoch)
print(json.dumps({"epochs": epochs, **result}))
