"""Valid uses of every operator: guessed from its definition, or else written out here."""

import itertools
from dataclasses import replace
from functools import cache

import numpy as np

from blobgraph import core, recurrent
from blobgraph.errors import Error
from blobgraph.graph.operator import OPERATORS
from blobgraph.graph.schema import REQUIRED
from blobgraph.io.blobs import to_records
from blobgraph.io.databases import write_records
from blobgraph.proto.arguments import argument_value
from blobgraph.proto.caffe2_pb2 import TensorProtos
from blobgraph.proto.tensors import NumpyArrayToCaffe2Tensor
from tests.robustness.uses import Use, floats, ints, made_by, use

BUILT_IN = sorted(n for n, op in OPERATORS.items() if op.__module__.startswith("blobgraph.ops."))

N = 4
SHAPES = [(N, N, N, N), (N, N), (N,), (1,), (N, N, N), (N,) * 5, (N, 1, N, N), (N, 2), ()]


def closed_queue(ws, name):
    """It holds one record, and nobody waits at it."""
    net = core.Net("queue")
    net.CreateBlobsQueue([], name, capacity=2, num_blobs=1)
    net.EnqueueBlobs([name, net.ConstantFill([], "record", shape=[2])], "record")
    net.CloseBlobsQueue(name, 0)
    ws.RunNetOnce(net)


def doubling_once():
    net = core.Net("body")
    net.Scale("x1", "x1", scale=2.0)
    net.ConstantFill([], "x0", shape=[1], value=False, dtype=core.DataType.BOOL)
    return net.Proto()


def running_product():
    """The arguments of a RecurrentNetwork from the sequence x0, the state x1 and the factor x2."""
    net, step = core.Net("outer"), core.Net("step")
    step.Mul([step.Add(["input", "old"]), "x2"], "new")
    recurrent.recurrent_net(net, step, [("input", "x0")], [("old", "x1")], {"old": "new"})
    arguments = {arg.name: argument_value(arg) for arg in net.Proto().op[0].arg}
    return arguments | {"alias_dst": ["y0", "y1"]}


def copying_token():
    def copy(inputs, outputs):
        for source, target in zip(inputs, outputs):
            target.feed(source.data)

    net = core.Net("python")
    net.Python(copy, copy)(["x"], ["y"])
    return next(arg.s for arg in net.Proto().op[0].arg if arg.name == "token")


def write_databases():
    """Those that the examples read, in the current folder."""
    write_records("minidb", "blobs", to_records("y0", MATRIX))
    tensors = map(NumpyArrayToCaffe2Tensor, [np.ones((N, N, 3), np.uint8), ints(1)])
    write_records("minidb", "samples", [(b"a", TensorProtos(protos=tensors).SerializeToString())])


IMAGE, MATRIX, VECTOR, ONE = floats(N, N, N, N), floats(N, N), floats(N), floats(1)
PICKS, LENGTHS, STEP, YES = ints(0, 1, 3, 2), ints(1, 0, 2, 1), np.int64([3]), np.array([True])
ROIS = np.float32([[0, 0, 0, 2, 3], [1, 1, 0, 3, 3], [2, 0.5, 1, 2, 2.5], [3, 1, 1, 3, 2]])
STATE = floats(1, N, N)
IMAGE_INFO = np.float32([[16, 16, 1]] * N)
LABELS = np.resize(ints(0, 1, 2, -1, 1), (N, 2, N, N))
PYRAMID = (ROIS, ROIS * np.float32([1, 90, 90, 90, 90]), VECTOR, VECTOR / 2)
PROPOSING = (IMAGE, floats(N, 4 * N, N, N), IMAGE_INFO, ROIS[:, 1:])
SCENE = (ROIS, IMAGE_INFO, np.tile(PICKS, 2), ROIS, PICKS == 3)
PLACES = np.int32([[0, 1, 2, 3, 0], [0, 0, 1, 0, 2]])
DB = {"db": "blobs", "db_type": "minidb"}
SAMPLES = {"db": "samples", "db_type": "minidb", "batch_size": 2}
BYTES, FUSED = np.uint8(MATRIX * 255), np.uint8(np.pad(MATRIX * 255, [(0, 0), (0, 8)]))
IDS, SIGNS, RANGES = ints(0, 0, 1, 2), ints(1, -1, -1, 1), np.int32([[[0, 2]], [[1, 2]]])
SCALING, PRESENT, ASCENDING = floats(N, 2), LENGTHS > 0, np.sort(VECTOR)
CORES = floats(2, 1, 2, 3), floats(3, 3, 1, 2), floats(2, 2, 2, 1)
MERGED_SOURCES = {
    "SingleScalar": (VECTOR, PRESENT),
    "SingleList": (LENGTHS, VECTOR, PRESENT),
    "SingleMap": (LENGTHS, PICKS, VECTOR, PRESENT),
    "MultiScalar": (LENGTHS, PICKS, VECTOR),
    "MultiList": (LENGTHS, PICKS, LENGTHS, VECTOR),
    "MultiMap": (LENGTHS, PICKS, LENGTHS, PICKS, VECTOR),
}


def merging(kind, source):
    ids = {"feature_ids": [7, 8]} if "Single" in kind else {}
    op_type = f"Merge{kind}FeatureTensors"
    return use(op_type, *source * 2, outputs=len(OPERATORS[op_type].schema().outputs), **ids)


INPUTS_BY_NAME = {
    "index": made_by("IntIndexCreate"),
    "lr": ONE,
    "iteration": STEP,
    "lengths": LENGTHS,
    "rois": ROIS,
    "im_info": IMAGE_INFO,
    "counter": made_by("CreateCounter"),
    "queue": closed_queue,
}
ARGUMENTS_BY_NAME = {
    "kernel": 2,
    "pooled_h": 2,
    "pooled_w": 2,
    "is_test": 0,
    "size": 3,
    "num_classes": 2,
    "divisor": 3,
    "group": 2,
}

# The first is always refused. The others take what only a forward run leaves; see test_control.py.
LACKING = {"FileStoreHandlerCreate", "IfGradient", "WhileGradient", "DoGradient"}

WRITTEN_OUT = [
    use("Cumulate", MATRIX, ints(1), function="prod", exclusive=1),
    use("Acosh", MATRIX + 1),
    use("AddAxes", MATRIX, ints(0, -1)),
    use("AppendSlice", floats(2, N), VECTOR),
    use("AppendSliceGradient", floats(3, N), floats(2, N), outputs=2),
    use("BitShift", PICKS, LENGTHS, direction="LEFT"),
    use("Compress", MATRIX, VECTOR > 0.5),
    use("Constant", values=[1, 2], shape=[2], dtype=core.DataType.INT64),
    use("DropAxes", floats(N, 1, N), ints(-2)),
    use("DropAxes", floats(N, 1, N)),
    use("Einsum", MATRIX, VECTOR, equation="ij,j"),
    use("ElementOffsets", MATRIX, PICKS[None]),
    use("FourierTransform", floats(N, 2)),
    use("GridSample", IMAGE, floats(N, 2, 3, 2)),
    use("NonMaxSuppression", ROIS[None, :, 1:], floats(1, 2, N), STEP, ONE, ONE / 2),
    use("Pad", MATRIX, ints(1, -1, 0, 2)),
    use("RawTensorFill", data=VECTOR.tobytes(), shape=[N]),
    use("RearrangementGradient", floats(N, N + 1), MATRIX, ints(0, 1, 0, 0), of="Pad"),
    use("ReduceAxes", MATRIX, function="max"),
    use("ReduceAxes", IMAGE, ints(1, -1), function="mean"),
    use("Resize", MATRIX, ints(3, 7), mode="linear"),
    use("ReverseSequences", MATRIX, LENGTHS),
    use("RowOffsets", IMAGE, PICKS.reshape(2, 2), outputs=2),
    use("ScatterRows", MATRIX, PICKS, MATRIX, reduction="add"),
    use("SortedPositions", MATRIX, ints(2)),
    use("StridedSlice", MATRIX, ints(-1), ints(0), ints(1), ints(-2)),
    use("Triangle", MATRIX, ints(1)),
    use("ScatterWeightedSum", MATRIX, ONE, PICKS, MATRIX, ONE),
    use("WeightedSum", MATRIX, ONE, MATRIX, ONE, grad_on_w=1),
    use("SelectSmoothL1Loss", IMAGE, MATRIX[:2], np.float32([[0, 0, 1, 2], [3, 0, 3, 3]]), ONE),
    use("SigmoidFocalLoss", IMAGE, LABELS, ONE, num_classes=2),
    use("SoftmaxFocalLoss", IMAGE, LABELS.clip(-1, 1), ONE, outputs=2, num_classes=2),
    use("SoftmaxWithLoss", MATRIX, PICKS, VECTOR, outputs=2),
    use("SoftmaxWithLoss", MATRIX, np.eye(N, dtype=np.float32), outputs=2, label_prob=1),
    use("SoftmaxWithLoss", MATRIX, PICKS, outputs=2, ignore_index=1, label_smoothing=0.1),
    use("PaddingMask", np.tri(N, dtype=np.int32), IMAGE),
    use("SparseLengthsWeightedSum", MATRIX, VECTOR, PICKS, LENGTHS),
    use("SparseLengthsWeightedSum", MATRIX, VECTOR, PICKS, LENGTHS, grad_on_weights=1),
    use("OneHot", PICKS, np.array(N)),
    use("SpatialBN", IMAGE, *[VECTOR] * 4, is_test=1),
    use("SpatialBN", IMAGE, *[VECTOR] * 4, outputs=5, is_test=0),
    use("LayerNorm", MATRIX, VECTOR, VECTOR, outputs=3, elementwise_affine=1),
    use("Conv", IMAGE, floats(N, N, 3, 3), VECTOR, kernel=3, pad=1),
    use("Conv", IMAGE, floats(N, 1, 3, 3), VECTOR, group=N, stride=2, pad=1),
    use("Conv", floats(2, 32, 9, 9), floats(32, 32, 3, 3), pad=1),
    use("Conv", IMAGE, floats(N, 1, 1, 2), order="NHWC", group=2),
    use("Conv1D", floats(N, N, N), floats(N, N, 2), VECTOR),
    use("Conv2D", IMAGE, floats(N, N, 2, 2), VECTOR),
    use("Conv3D", floats(*[N] * 5), floats(N, N, 2, 2, 2), VECTOR),
    use("ConvTranspose", IMAGE, floats(N, N, 2, 2), VECTOR, stride=2),
    use("XCorr", IMAGE, floats(N, 2 * N, 2, 2)),
    use("XCorrDepthwise", IMAGE, floats(N, N, 2, 2)),
    use("Col2Im", floats(N, 4 * N, 3, 3), IMAGE, kernel=2),
    use("FC", MATRIX, MATRIX, VECTOR),
    use("Split", MATRIX, ints(1, 3), outputs=2),
    use("Split", IMAGE, outputs=2),
    use("Slice", MATRIX, ints(1, 0), ints(3, -1)),
    use("Slice", MATRIX, starts=[1, 0], ends=[3, -1]),
    use("Reshape", MATRIX, ints(2, -1), outputs=2),
    use("Reshape", MATRIX, outputs=2, shape=[2, -1]),
    use("Squeeze", floats(N, 1, N), dims=[1]),
    use("Tile", MATRIX, ints(2), ints(1)),
    use("Tile", MATRIX, tiles=2, axis=1),
    use("HalfToFloat", MATRIX.astype(np.float16)),
    use("Expand", VECTOR, ints(2, N)),
    use("TopK", MATRIX, outputs=3, k=2),
    use("TopK", MATRIX, np.int64([2]), outputs=2),
    use("Range", ints(1), ints(9), ints(2)),
    use("Div", PICKS, PICKS + 1),
    use("Div", MATRIX, VECTOR),
    use("ResizeNearest", IMAGE, np.float32([2, 2])),
    use("ResizeNearest", IMAGE, height_scale=2.0, width_scale=2.0),
    use("UpsampleBilinear", IMAGE, np.float32([2, 2])),
    use("PadImage", IMAGE, pad=1, mode="reflect"),
    use("Conditional", VECTOR > 0.5, MATRIX, MATRIX),
    use("ConstantFill", ints(2, 3), input_as_shape=1),
    use("ConstantFill", shape=[2, 3]),
    *(
        use(f"GivenTensor{kind}Fill", shape=[2], values=[1, 0])
        for kind in ("", "Int", "Int16", "Int64", "Double", "Bool")
    ),
    use("GivenTensorStringFill", shape=[1], values=["a"]),
    use("GivenTensorByteStringToUInt8Fill", shape=[2], values=["ab"]),
    use("BoxWithNMSLimit", floats(N, 2), np.tile(ROIS[:, 1:], 2), np.float32([1, 3]), outputs=6),
    use("GenerateProposals", *PROPOSING, outputs=2, min_size=0),
    use("GeneratePaddedProposals", *PROPOSING[:3], outputs=2, anchors=ROIS[:, 1:].ravel().tolist()),
    use("UnpadRois", ROIS - np.float32([1, 0, 0, 0, 0]), VECTOR, outputs=2),
    use("SampleRois", *SCENE, PICKS + 1, outputs=7, rois_per_image=3, fg_per_image=2),
    use("SampleKeypointRois", *SCENE, floats(N, 3, 2) + 1, outputs=3, fg_per_image=2),
    use("PyramidRoIAlign", ROIS, IMAGE, IMAGE, roi_max_level=3, roi_canonical_scale=6),
    use("ScatterToAnchors", PLACES, MATRIX[:2], shape=[2, 3, N, N], fills=[-1]),
    use("ScatterToClasses", MATRIX, PICKS, num_classes=N),
    use("CollectRpnProposals", *PYRAMID, rpn_max_level=3),
    use("DistributeFpnProposals", PYRAMID[1], outputs=5),
    use("CollectAndDistributeFpnRpnProposals", *PYRAMID, outputs=6, rpn_max_level=3),
    use("Iter", STEP),
    use("AtomicIter", made_by("CreateMutex"), STEP),
    use("LearningRate", STEP, base_lr=0.1, policy="step", gamma=0.5, stepsize=2),
    use("LearningRate", STEP, base_lr=0.1, policy="poly", power=0.5, max_iter=9),
    use("LearningRate", STEP, base_lr=0.1, policy="cyclical", max_lr=2.0, stepsize=2, decay=0.5),
    use("LearningRate", STEP, base_lr=0.1, policy="warmupCosine", num_iter=2, max_iter=9),
    use("CreateDB", **DB),
    use("DBExists", db_name="blobs"),
    use("Load", **DB),
    use("Save", MATRIX, outputs=0, db="saved", db_type="minidb"),
    use("Checkpoint", STEP, MATRIX, outputs=0, db="at%d", db_type="minidb"),
    use("Snapshot", STEP, MATRIX, outputs=0, db="at%d", db_type="minidb"),
    use("TensorProtosDBInput", outputs=2, **SAMPLES),
    use("ImageInput", outputs=2, scale=N, crop=N, **SAMPLES),
    use("LSTMUnit", STATE, STATE, floats(1, N, 4 * N), LENGTHS, ints(1), outputs=2),
    use("GRUUnit", STATE, floats(1, N, 3 * N), LENGTHS, ints(1)),
    use("SequenceMask", MATRIX, LENGTHS, mode="sequence", fill_val=0.5),
    use("RecurrentNetwork", floats(3, N, N), MATRIX, VECTOR, outputs=3, **running_product()),
    use("If", YES, MATRIX, outputs=0, then_net=doubling_once()),
    use("While", YES, MATRIX, outputs=0, loop_net=doubling_once()),
    Use("Do", (made_by("CreateScope"),), {"net": core.Net("idle").Proto()}, ("x0",)),
    use("AddPadding", MATRIX, LENGTHS, VECTOR, VECTOR, outputs=2),
    use("RemovePadding", MATRIX, ints(2, 2), outputs=2, end_padding_width=0),
    use("GatherPadding", MATRIX, ints(2, 2), outputs=2),
    use("LengthsPad", MATRIX, LENGTHS, target_length=3),
    use("PadEmptySamples", LENGTHS, MATRIX, outputs=2),
    use("LengthsSplit", LENGTHS, n_split=2),
    use("LengthsToShape", ints(2, 2, 2, 2)),
    use("LengthsTopK", VECTOR, LENGTHS, outputs=2, k=2),
    use("FlexibleTopK", MATRIX, LENGTHS, outputs=2),
    use("SplitByLengths", MATRIX, LENGTHS, outputs=2),
    use("GatherRanges", VECTOR, RANGES, outputs=2),
    use("GatherRangesToDense", VECTOR, RANGES, PICKS, lengths=[2]),
    use("Partition", PICKS, MATRIX, outputs=4),
    use("LengthsPartition", LENGTHS, PICKS, MATRIX, outputs=6),
    use("GatherByKey", PICKS, MATRIX[:2], MATRIX[2:]),
    use("KeySplit", PICKS, outputs=N, categorical_limit=N),
    use("BooleanUnmask", PRESENT, VECTOR[:3], ~PRESENT, ONE),
    use("SegmentOneHot", LENGTHS, PICKS, np.array(N)),
    use("BatchSparseToDense", LENGTHS, PICKS, VECTOR, dense_last_dim=N),
    use("SparseToDenseMask", PICKS, MATRIX, VECTOR, LENGTHS, outputs=2, mask=[3, 1]),
    use("MergeIdLists", LENGTHS, PICKS, LENGTHS, IDS, outputs=2),
    use("MergeDenseFeatureTensors", SCALING, SCALING > 0.5, outputs=3, feature_ids=[7, 8]),
    *itertools.starmap(merging, MERGED_SOURCES.items()),
    use("NGramFromCategorical", MATRIX * 0, col_ids=[1], categorical_limits=[2], vals=[3, 0]),
    use("IsMemberOf", PICKS, value=[1, 2]),
    use("IndexHash", PICKS, modulo=3),
    use("IndexGet", made_by("IntIndexCreate"), PICKS),
    use("IndexLoad", made_by("IntIndexCreate"), PICKS),
    *(use(f"SegmentIdsTo{form}", IDS, MATRIX) for form in ("Lengths", "Ranges")),
    *(
        use(f"SortedSegmentRange{kind}", MATRIX, IDS)
        for kind in ("Sum", "Mean", "Max", "LogSumExp", "LogMeanExp")
    ),
    *(
        use(f"Sparse{order}Segment{kind}", MATRIX, PICKS, IDS, num_segments=N)
        for order, kind in itertools.product(("Sorted", "Unsorted"), ("Sum", "Mean"))
    ),
    use("SparseUnsortedSegmentWeightedSum", MATRIX, VECTOR, PICKS, IDS, num_segments=N),
    use("SparseLengthsPositionalWeightedSum", MATRIX, VECTOR, PICKS, LENGTHS),
    use("Rowwise8BitQuantizedToFloat", BYTES, SCALING),
    *(use(f"Fused8BitRowwiseQuantizedTo{kind}", FUSED) for kind in ("Float", "HalfFloat")),
    *(
        example
        for kind in ("Sum", "Mean")
        for example in (
            use(f"SparseLengths{kind}8BitsRowwise", BYTES, PICKS, LENGTHS, SCALING),
            use(f"SparseLengthsWeighted{kind}8BitsRowwise", BYTES, VECTOR, PICKS, LENGTHS, SCALING),
            use(f"SparseLengths{kind}Fused8BitRowwise", FUSED, PICKS, LENGTHS),
        )
    ),
    use("SparseLengthsWeightedSumFused8BitRowwise", FUSED, VECTOR, PICKS, LENGTHS),
    use("GatherFused8BitRowwise", FUSED, PICKS),
    use("SparseLengthsSum8BitRowwiseSparse", FUSED, PICKS, LENGTHS, ints(1, -1, 3, 0)),
    use("SparseLengthsMean8BitRowwiseSparse", FUSED, PICKS, LENGTHS, ints(1, -1, 3, 0)),
    use("SparseLengthsWeightedSum8BitRowwiseSparse", FUSED, VECTOR, PICKS, LENGTHS, PICKS),
    use("Int8GivenTensorFill", shape=[2], values="ab", Y_scale=0.5),
    use("Int8GivenIntTensorFill", shape=[2], values=[1, -1]),
    use("Int8Reshape", BYTES, outputs=2, shape=[-1]),
    use("Int8Slice", BYTES, dim=1, start_idx=1),
    use("Int8RoIAlign", np.uint8(IMAGE * 255), ROIS, pooled_h=2, Y_scale=0.05),
    *(
        use(f"Int8{kind}", np.uint8(IMAGE * 255), np.uint8(floats(N, N, 2, 2) * 255), PICKS)
        for kind in ("Conv", "ConvRelu", "ConvTranspose")
    ),
    use("TTSparseLengthsSum", *CORES, PICKS, LENGTHS, outputs=4),
    use("WeightedSampleDequeueBlobs", closed_queue, closed_queue, outputs=2),
    replace(
        use("LastNWindowCollector", MATRIX, ints(1), MATRIX, num_to_collect=N),
        outputs=("x0", "x1"),
    ),
    use("Bucketize", MATRIX, boundaries=[0.3, 0.6]),
    use("BatchBucketize", MATRIX, PICKS, ASCENDING, LENGTHS),
    use("BatchBucketOneHot", MATRIX, LENGTHS, ASCENDING),
    use("Percentile", SCALING, np.sort(SCALING, axis=0), ints(1, 3)),
    use(
        "BisectPercentile",
        SCALING,
        lengths=[1, 2],
        **{f"percentile_{n}": [0.5, 0.2, 0.7] for n in ("raw", "mapping", "lower", "upper")},
    ),
    use("PiecewiseLinearTransform", SCALING, ASCENDING, VECTOR[:2], VECTOR[2:]),
    use("PiecewiseLinearTransform", SCALING, bounds=[0, 1], slopes=[2], intercepts=[1], binary=1),
    use("Histogram", MATRIX, VECTOR, bin_edges=[0.2, 0.5, 0.8]),
    use("APMeter", MATRIX, np.eye(N, dtype=np.int32)),
    use("CosineEmbeddingCriterion", VECTOR, SIGNS),
    use("MarginRankingCriterion", VECTOR, ASCENDING, SIGNS),
    use("DiagonalFill", shape=[2, 3], value=2.0),
    use("NumpyTile", MATRIX, ints(2, 1)),
    use("SequenceMask", IMAGE, mode="upper", batch=0, axis=2, fill_val=2.0),
    use("LC", IMAGE, floats(2, 2, 3, N, 2, 2), floats(2, 2, 3), stride=2),
    use("LC1D", floats(N, N, N), floats(3, 2, 2, N), order="NHWC"),
    use("LC2D", IMAGE, floats(N, N, 2, N, 1, 1)),
    use("LC3D", floats(N, 1, 2, 2, 2), floats(2, 2, 1, 2, 1, 1, 1, 2)),
    use("RoIAlignRotated", IMAGE, np.pad(ROIS, [(0, 0), (0, 1)], constant_values=30), pooled_h=2),
    use("QuantizeLinear", MATRIX, MATRIX[:, :2] + 1, BYTES[:, :2], block_size=(N + 1) // 2),
    use("DequantizeLinear", BYTES, VECTOR, BYTES[0], axis=0),
    use("MatMulInteger", BYTES, BYTES, BYTES[0], BYTES[1]),
    *(
        use(op_type, *[np.uint8(IMAGE * 255)] * 2, BYTES[0, :1], BYTES[1], pad=1)
        for op_type in ("ConvInteger", "ConvTransposeInteger")
    ),
    use("PackedInt8BGRANHWCToNCHWCStylizerPreprocess", np.uint8(IMAGE * 255), floats(3)),
    use("BRGNCHWCToPackedInt8BGRAStylizerDeprocess", floats(N, 3, N, N) * 300, floats(3)),
    *(use(name, MATRIX, floats(N, N, 2), MATRIX, outputs=2) for name in ("Ftrl", "GFtrl")),
    use("SparseFtrl", MATRIX, floats(N, N, 2), PICKS, MATRIX, ONE, outputs=2),
    use(
        "YellowFin",
        MATRIX,
        MATRIX,
        ONE,
        ONE,
        floats(20),
        MATRIX,
        MATRIX,
        floats(5),
        MATRIX,
        STEP,
        outputs=8,
    ),
    use("Storm", MATRIX, MATRIX, ONE, MATRIX, ONE, outputs=3),
    use("SparseStorm", MATRIX, MATRIX, ONE, MATRIX, PICKS, ONE, outputs=3),
    use("SparseWngrad", MATRIX, ONE, PICKS, MATRIX, ONE, outputs=2),
    use("SmartDecaySparseAdam", *[MATRIX] * 3, IDS, PICKS, MATRIX, ONE, STEP, outputs=4),
    use("RowWiseCounter", IDS, VECTOR, PICKS, STEP, outputs=2, counter_halflife=2),
    use("WeightScale", MATRIX, STEP, stepsize=2, scale=0.5),
    use("Python", MATRIX, token=copying_token()),
    use("PythonGradient", MATRIX, token=copying_token()),
]


def _candidates(port):
    if port.name in INPUTS_BY_NAME:
        return [INPUTS_BY_NAME[port.name]]
    kinds = port.elements.kinds if port.elements else "f"
    arrays = [floats(*shape) for shape in SHAPES]
    numbers = [np.resize(PICKS, shape) for shape in sorted(SHAPES, key=lambda s: s != (N,))]
    if kinds == "u":
        return [np.uint8(x * 255) for x in arrays]
    if kinds == "b":
        return [np.asarray(x > 0.5) for x in arrays]
    return arrays * ("f" in kinds) + numbers * ("i" in kinds)


def _guesses(op_type):
    """Uses with every optional input and output, and then with fewer."""
    schema = OPERATORS[op_type].schema()
    arguments = {
        name: ARGUMENTS_BY_NAME.get(name, 1)
        for name, parameter in schema.parameters.items()
        if name in ARGUMENTS_BY_NAME or parameter.default is REQUIRED
    }
    inputs, outputs = (
        range(len(ports), sum(not p.optional and not p.variadic for p in ports) - 1, -1)
        for ports in (schema.inputs, schema.outputs)
    )
    for input_count, output_count in itertools.product(inputs, outputs):
        options = [_candidates(port) for port in schema.inputs[:input_count]]
        for chosen in itertools.islice(itertools.product(*options), 1000):
            yield use(op_type, *chosen, outputs=output_count, **arguments)


def _works(guess):
    try:
        if guess.needs_workspace:
            guess.workspace().RunOperatorOnce(guess.definition())
        else:
            guess.run_plain()
    except Error:
        return False
    return True


def _gradient_uses(forward):
    """The operators that its gradient rule emits, with the inputs that they then get."""
    blobs = {f"x{index}": x for index, x in enumerate(forward.inputs)}
    blobs.update(zip(forward.outputs, forward.run_plain()))
    for name in [n for n in forward.outputs if getattr(blobs[n], "dtype", None) == np.float32]:
        net = core.Net(forward.net())
        try:
            net.AddGradientOperators({name: "dy"})
        except Error:  # it has no gradient, or none for this output
            continue
        blobs["dy"] = floats(*blobs[name].shape) ** 2
        for op in net.Proto().op[1:]:
            arguments = {arg.name: argument_value(arg) for arg in reversed(op.arg)}
            inputs = [np.asarray(blobs[read]) for read in op.input]
            backward = use(op.type, *inputs, outputs=len(op.output), **arguments)
            blobs.update(zip(op.output, backward.run_plain()))
            yield backward


@cache
def examples():
    """Valid uses by operator. Call `write_databases` first."""
    found = {}
    for written in WRITTEN_OUT:
        found.setdefault(written.op_type, []).append(written)
    for op_type in sorted(BUILT_IN, key=lambda name: "Gradient" in name):
        if op_type not in found:
            found[op_type] = list(itertools.islice(filter(_works, _guesses(op_type)), 1))
        for forward in found[op_type] if "Gradient" not in op_type else ():
            for backward in [] if forward.needs_workspace else _gradient_uses(forward):
                if "Gradient" in backward.op_type:
                    found.setdefault(backward.op_type, []).append(backward)
    return found
