"""Prints, as JSON, what a few small programs compute. It runs on real Caffe2 and on blobgraph.

`python programs.py > recorded.json` with real Caffe2 renews the results that the tests expect.
"""

import json
import zlib
from types import SimpleNamespace

import numpy as np
from caffe2.python import (
    brew,
    control,
    core,
    model_helper,
    net_printer,
    optimizer,
    schema,
    workspace,
)
from caffe2.python.helpers.fc import fc
from caffe2.python.modeling.compute_histogram_for_blobs import ComputeHistogramForBlobs
from caffe2.python.modeling.compute_norm_for_blobs import ComputeNormForBlobs
from caffe2.python.modeling.compute_statistics_for_blobs import ComputeStatisticsForBlobs
from caffe2.python.modeling.get_entry_from_blobs import GetEntryFromBlobs
from caffe2.python.modeling.gradient_clipping import GradientClipping
from caffe2.python.models import shufflenet

START = np.sin(np.arange(1, 7, dtype=np.float32)).reshape(3, 2)
SCALING = SimpleNamespace(stepsize=2, upper_bound_iter=5, scale=0.5, to_aux=True)
RATE = {"base_learning_rate": 0.3}
DENSE, SPARSE, BOTH = [False], [True], [False, True]
OPTIMIZERS = [
    ("ftrl", BOTH, {"engine": "", "alpha": 0.5, "lambda1": 0.1, "lambda2": 0.2}),
    ("gftrl", DENSE, {"alpha": 0.5, "lambda1": 0.1, "lambda2": 0.0}),
    ("wngrad", BOTH, {**RATE, "moment_init": 2.0, "lars": 0.5}),
    ("storm", BOTH, RATE),
    ("decay_adagrad", BOTH, {**RATE, "beta1": 0.5, "weight_decay": 0.1}),
    ("yellowfin", DENSE, {"beta": 0.8, "curv_win_width": 3, "mu": 0.3}),
    ("yellowfin", DENSE, {"beta": 0.8, "zero_debias": False}),
    ("adam", SPARSE, {**RATE, "use_smart_decay": True}),
    ("adagrad", SPARSE, {**RATE, "rowWise": True, "counter_halflife": 2, "weight_decay": 0.1}),
    ("adagrad", BOTH, {**RATE, "weight_scale": SCALING}),
]


def fetched(names):
    return {str(name): workspace.FetchBlob(name).tolist() for name in names}


def quadratic(is_sparse=False):
    workspace.ResetWorkspace()
    model = model_helper.ModelHelper("quadratic")
    x = w = model.param_init_net.Const(START, "w")
    model.AddParameter(w)
    if is_sparse:
        x = model.net.Gather([w, "ids"], "rows")
    model.AddGradientOperators([model.net.SumElements(model.net.Sqr(x, "squares"), "loss")])
    return model


def train(model, steps):
    workspace.RunNetOnce(model.param_init_net)
    workspace.CreateNet(model.net, input_blobs=["ids"])
    for step in range(steps):
        workspace.FeedBlob("ids", np.int32([2, step % 3 // 2]))
        workspace.RunNet(model.net)


def optimizers():
    for name, kinds, options in OPTIMIZERS:
        for is_sparse in kinds:
            model = quadratic(is_sparse)
            state = getattr(optimizer, f"build_{name}")(model, **options).get_auxiliary_parameters()
            train(model, 6)
            yield fetched(["w", *state.local, *state.shared])


def modifiers():
    for clipping in [
        GradientClipping("by_value", clip_max=0.5),
        GradientClipping("by_norm", "l1_norm"),
        GradientClipping("by_norm", use_parameter_norm=True),
    ]:
        model = quadratic()
        clipping(model.net, grad_map={"w": model.param_to_grad["w"]})
        train(model, 1)
        yield fetched(["w_grad"])
    model = quadratic()
    for reporter in [
        ComputeNormForBlobs(["w"], 9, p=1, compute_averaged_norm=True, row_index=1),
        ComputeStatisticsForBlobs(["w"], 9),
        ComputeHistogramForBlobs(["w"], 9, num_buckets=3, lower_bound=-0.8, accumulate=True),
        GetEntryFromBlobs(["w"], 9, 1, 1),
        GetEntryFromBlobs(["w"], 9, 2, -1),
    ]:
        reporter(model.net, modify_output_record=True)
    train(model, 2)
    yield fetched(model.net.output_record().field_blobs())


def records():
    layout = schema.Struct(("a", np.int32), ("b:c", schema.Map(np.int64, np.float32)))
    net = core.Net("records")
    record = net.set_input_record(layout)
    schema.FeedRecord(record, [np.int32([1]), np.int32([2]), np.int64([3, 4]), START[0]])
    net.set_output_record(schema.Struct(("twice", net.Scale(record.b.c.values(), "y", scale=2.0))))
    empty = schema.InitEmptyRecord(net, layout["b"])
    workspace.RunNetOnce(net)
    yield record.field_names(), fetched(net.external_inputs), fetched(empty.field_blobs())
    yield schema.FetchRecord(net.output_record()).twice().tolist()
    yield str(net.Clone("copy", {"y": "z"}).output_record().twice())
    yield schema.from_column_list(layout.field_names(), layout.field_types()) == layout
    yield (layout + schema.Struct(("b:d", bool)) - layout["a",]).field_names()


def loops():
    for loop in (
        control.While,
        control.Until,
        control.DoWhile,
        control.DoUntil,
        control.If,
        control.IfNot,
    ):
        for start in 0, 5:
            workspace.ResetWorkspace()
            workspace.FeedBlob("n", np.array(start, np.int32))
            test, body = core.Net("test"), core.Net("body")
            compare = test.GE if "Until" in loop.__name__ else test.LT
            test.AddExternalOutput(compare(["n", test.Const(3, dtype=np.int32)]))
            body.Add(["n", body.Const(1, dtype=np.int32)], "n")
            workspace.RunPlan(control.For("twice", loop("loop", test, body), 2))
            yield fetched(["n"])


def models():
    model = model_helper.ModelHelper("shown")
    fc(model, brew.group_conv_deprecated(model, "x", "y", 4, 6, 3, group=2), "z", 6, 2)
    brew.moments_with_running_stats(model, "y", "m", 6)
    yield sorted(map(str, model.GetAllParams()))
    net = core.Net("printed")
    net.Split(
        net.Relu("x", "y", device_option=core.DeviceOption(1, 1)), ["s/p", "s/q"], split=[1, 2]
    )
    yield net_printer.to_string(core.execution_step("step", net, num_iter=3))
    yield net_printer.to_string(net, c2_syntax=False, factor_prefixes=True)
    model = model_helper.ModelHelper("shufflenet")
    shufflenet.create_shufflenet(model, "data", 3, 10, label="label")
    shapes, _ = workspace.InferShapesAndTypes([model.param_init_net], {})
    wiring = [(op.type, list(op.input), list(op.output)) for op in model.net.Proto().op]
    yield zlib.crc32(json.dumps([wiring, sorted(shapes.items())]).encode())


if __name__ == "__main__":
    parts = optimizers, modifiers, records, loops, models
    print("{" + ",\n".join(f'"{f.__name__}": {json.dumps(list(f()))}' for f in parts) + "}")
