"""Uses of the Int8 operators, whose results it prints as JSON. It runs on real Caffe2 too.

To record them: CAFFE2_PYTHON int8_program.py > int8_recorded.json
"""

import json

import numpy as np
from caffe2.python import core, workspace

NHWC = {"order": "NHWC"}
LIKE_X = {"Y_scale": 0.043, "Y_zero_point": 119}
OTHER = {"Y_scale": 0.061, "Y_zero_point": 90}
UNIT_RANGE = {"Y_scale": 1 / 256, "Y_zero_point": 0}
rng = np.random.RandomState(0)


def run(kind, inputs, outputs="y", **arguments):
    workspace.RunOperatorOnce(core.CreateOperator(kind, inputs, outputs, **arguments))


def fill(name, shape, scale, zero_point, reach=255):
    data = np.clip(zero_point + rng.randint(-reach, reach + 1, shape), 0, 255).astype(np.uint8)
    given = {"shape": shape, "values": data.tobytes()}
    run("Int8GivenTensorFill", [], name, Y_scale=scale, Y_zero_point=zero_point, **given)


def int8(kind, inputs, outputs="y", **arguments):
    run(kind, inputs, outputs, **arguments)
    data, scale, zero_point = workspace.FetchInt8Blob("y")
    return [list(data.shape), scale, zero_point, data.tobytes().hex()]


def layers():
    """Small weights give a large factor, with which the two roundings often differ from one."""
    fill("near", (1, 5, 4, 4), 0.043, 119, reach=25)
    wide = {"kernel": 3, "pad": 2}
    for name, kind, shape, channels, arguments in [
        ("dense", "Int8Conv", (5, 3, 3, 4), 5, {"kernel": 3, "pad": 1}),
        ("strided", "Int8ConvRelu", (8, 3, 3, 2), 8, {**wide, "stride": 2, "group": 2}),
        ("depthwise", "Int8Conv", (4, 3, 3, 1), 4, {**wide, "dilation": 2, "group": 4}),
        ("transposed", "Int8ConvTranspose", (4, 3, 3, 2), 2, {"kernel": 3, "stride": 2, "adj": 1}),
        ("fc", "Int8FC", (40, 80), 40, {}),
    ]:  # fmt: skip
        fill("w", shape, 0.17, 131, reach=6)
        bias = rng.randint(-200, 200, channels)
        run("Int8GivenIntTensorFill", [], "b", shape=[channels], values=bias, Y_scale=0.043 * 0.17)
        yield name, int8(kind, ["near", "w", "b"], **NHWC, **OTHER, **arguments)
        if kind != "Int8ConvTranspose":
            server = {"engine": "DNNLOWP", **NHWC, **OTHER, **arguments}
            yield f"~{name} DNNLOWP", int8(kind, ["near", "w", "b"], **server)
    yield "~FCRelu DNNLOWP", int8("Int8FCRelu", ["near", "w", "b"], **server)


def others():
    fill("x", (2, 4, 3, 4), 0.043, 119, reach=130)
    fill("x2", (2, 4, 3, 4), 0.043, 119, reach=130)
    fill("u", (2, 4, 3, 4), 0.027, 140, reach=130)
    workspace.FeedBlob("floats", np.float32(np.arange(-40, 60) * 1.5))
    workspace.FeedBlob("rois", np.float32([[0, 0, 0.5, 2, 3], [1, -3, -2, 1.5, 2]]))
    workspace.FeedBlob("sizes", np.int64([4, -1]))
    window = {"kernel": 3, "pad": 1, "stride": 2, **NHWC}
    yield "Quantize", int8("Int8Quantize", "floats", Y_scale=1.0, Y_zero_point=41)
    yield "Relu", int8("Int8Relu", "x", **LIKE_X)
    yield "Flatten", int8("Int8Flatten", "x", axis=2, **LIKE_X)
    yield "Transpose", int8("Int8Transpose", "x", axes=[0, 3, 1, 2], **LIKE_X)
    yield "Reshape", int8("Int8Reshape", "x", ["y", "old"], shape=[0, -1, 2], **LIKE_X)
    yield "Reshape by input", int8("Int8Reshape", ["x", "sizes"], ["y", "old"], **LIKE_X)
    yield "Slice", int8("Int8Slice", "x", starts=[0, 1, 0, 0], ends=[-1, 3, -1, -1], **LIKE_X)
    yield "Slice by dim", int8("Int8Slice", "x", dim=3, start_idx=1, end_idx=2, **LIKE_X)
    yield "Concat", int8("Int8Concat", ["x", "x2"], **LIKE_X)
    yield "Concat NHWC", int8("Int8Concat", ["x", "x2"], **NHWC, **LIKE_X)
    yield "ChannelShuffle", int8("Int8ChannelShuffle", "x", group=2, kernel=1, **NHWC, **LIKE_X)
    yield "ResizeNearest", int8("Int8ResizeNearest", "x", width_scale=1.5, **LIKE_X)
    yield "ResizeNearest to", int8("Int8ResizeNearest", "x", output_size=[4, 6], **LIKE_X)
    for kind in "MaxPool", "MaxPoolRelu":
        yield kind, int8(f"Int8{kind}", "x", **window, **LIKE_X)
    for kind in "AveragePool", "AveragePoolRelu":
        yield f"~{kind}", int8(f"Int8{kind}", "x", **window, **OTHER)
    yield "~global", int8("Int8AveragePool", "x", global_pooling=True, **NHWC, **OTHER)
    for kind in "Add", "AddRelu", "Sum", "SumRelu":
        yield f"~{kind}", int8(f"Int8{kind}", ["x", "u"], **OTHER)
    yield "~LeakyRelu", int8("Int8LeakyRelu", "x", alpha=0.2, **OTHER)
    yield "~Sigmoid", int8("Int8Sigmoid", "x", **UNIT_RANGE)
    yield "~Softmax", int8("Int8Softmax", "x", **UNIT_RANGE)
    yield "~RoIAlign", int8("Int8RoIAlign", ["x", "rois"], pooled_h=3, pooled_w=2, **OTHER)
    for kind in "Add", "SumRelu", "Mul", "Concat":
        yield f"~{kind} DNNLOWP", int8(f"Int8{kind}", ["x", "u"], engine="DNNLOWP", **OTHER)
    yield "Relu DNNLOWP", int8("Int8Relu", "x", engine="DNNLOWP", **OTHER)
    yield "MaxPool DNNLOWP", int8("Int8MaxPool", "x", engine="DNNLOWP", **window)


def ties():
    """Scores with few different values. Boxes far apart show the whole order."""
    for count, best in (15, 0), (90, 0), (90, 40), (90, 89):
        workspace.FeedBlob("scores", np.float32(rng.randint(1, 7, (1, 3, count // 15, 5)) / 8))
        workspace.FeedBlob("deltas", np.zeros((1, 12, count // 15, 5), np.float32))
        workspace.FeedBlob("info", np.float32([[999, 999, 1]]))
        workspace.FeedBlob("anchors", np.float32([[4 * n, 0, 4 * n + 2, 2] for n in range(3)]))
        inputs = ["scores", "deltas", "info", "anchors"]
        run("GenerateProposals", inputs, ["y", "p"], pre_nms_topN=best, min_size=0.0)
        yield f"{best} of {count} proposals", (workspace.FetchBlob("y") @ [0, 1, 5, 0, 0]).tolist()
    for count, most in (12, 100), (60, 200), (60, 25):
        workspace.FeedBlob("scores", np.float32(rng.randint(0, 7, (count, 3)) / 8))
        corners = 9 * np.arange(count)[:, None] + [0, 0, 5, 5]
        workspace.FeedBlob("boxes", np.float32(np.tile(corners, 3)))
        outputs = ["p", "y", "classes", "splits", "keeps", "sizes"]
        run("BoxWithNMSLimit", ["scores", "boxes"], outputs, detections_per_im=most)
        yield f"{most} of {count} detections", workspace.FetchBlob("keeps").tolist()


def tables():
    workspace.FeedBlob("table", np.float32(rng.randn(4, 3)))
    workspace.FeedBlob("weights", np.float32([1, 2, -1, 0.5]))
    for name, values in ("picks", [3, 0, 1, 3]), ("lengths", [3, 0, 1]), ("map", [2, -1, 0, 1]):
        workspace.FeedBlob(name, np.int32(values))
    run("FloatToHalf", "table", "halves")
    run("FloatToFused8BitRowwiseQuantized", "table", "fused")
    bags = ["picks", "lengths", "map"]
    for kind, inputs, output in [
        ("FloatToFused8BitRowwiseQuantizedHalfScaleBias", "table", "short"),
        ("HalfFloatToFused8BitRowwiseQuantizedHalfScaleBias", "halves", "y"),
        ("Fused8BitRowwiseQuantizedHalfScaleBiasToFloat", "short", "y"),
        ("Fused8BitRowwiseQuantizedHalfScaleBiasToHalfFloat", "short", "y"),
        ("GatherFused8BitRowwise", ["fused", "picks"], "y"),
        ("SparseLengthsSum8BitRowwiseSparse", ["fused", *bags], "y"),
        ("SparseLengthsMean8BitRowwiseSparse", ["fused", *bags], "y"),
        ("SparseLengthsWeightedSum8BitRowwiseSparse", ["fused", "weights", *bags], "y"),
    ]:
        run(kind, inputs, output)
        y = workspace.FetchBlob(output)
        yield kind, [y.dtype.name, y.tolist()]
    run("Float16ConstantFill", [], shape=[2], value=0.1)
    y = workspace.FetchBlob("y")
    yield "Float16ConstantFill", [y.dtype.name, y.tolist()]


def files():
    fill("x", (2, 3), 0.1, 7)
    run("Int8GivenIntTensorFill", [], "b", shape=[2], values=[-(2**31), 5], Y_scale=0.3)
    for name in "xb":
        yield name, workspace.SerializeBlob(name).hex()


def as_text(part):
    lines = (f"  {json.dumps(name)}: {json.dumps(result)}" for name, result in part())
    return f'"{part.__name__}": {{\n' + ",\n".join(lines) + "\n}"


print("{" + ",\n".join(map(as_text, [layers, others, ties, tables, files])) + "}")
