"""Which operators lack a kernel. These lists may shrink, and should not grow."""

import numpy as np
import pytest

from blobgraph.backends.loops import PRIMITIVES
from blobgraph.compiler.expressions.expression import reachable
from docs.make_operators import kernels
from tests.compiler.traced_examples import formulas
from tests.robustness.examples import BUILT_IN

BELONG_ON_THE_HOST = """
    GivenTensorStringFill
    Allgather FileStoreHandlerCreate
    CheckCounterDone CountDown CountUp CreateCounter CreateMutex ResetCounter RetrieveCount
    CreateScope Do DoGradient If IfGradient While WhileGradient Python PythonGradient AppendSlice
    CloseBlobsQueue CreateBlobsQueue DequeueBlobs EnqueueBlobs SafeDequeueBlobs SafeEnqueueBlobs
    LastNWindowCollector WeightedSampleDequeueBlobs
    Checkpoint CreateDB DBExists ImageInput Load Save Snapshot TensorProtosDBInput
    Free NanCheck Print Summarize
    IndexFreeze IndexGet IndexLoad IndexSize IndexStore
    IntIndexCreate LongIndexCreate StringIndexCreate
    APMeter AccumulateHistogram GatherRangesToDense YellowFin
"""
SHAPE_DEPENDS_ON_DATA = """
    BooleanMask LengthsRangeFill LengthsToSegmentIds SampleAs UnpackSegments
    BoxWithNMSLimit CollectAndDistributeFpnRpnProposals DistributeFpnProposals GenerateProposals
    UnpadRois Compress NonMaxSuppression NonZero UniqueSlices
    DenseVectorToIdList FlexibleTopK GatherRanges KeySplit LengthsGather LengthsPartition
    LengthsTile LengthsToWeights LengthsTopKGradient PadEmptySamples Partition RemoveDataBlocks
    SplitByLengths PackRNNSequence UnpackRNNSequence
    MergeDenseFeatureTensors MergeIdLists SegmentIdsToLengths SegmentIdsToRanges
    MergeMultiListFeatureTensors MergeMultiMapFeatureTensors MergeMultiScalarFeatureTensors
    MergeSingleListFeatureTensors MergeSingleMapFeatureTensors MergeSingleScalarFeatureTensors
    SortedSegmentRangeLogMeanExp SortedSegmentRangeLogSumExp SortedSegmentRangeMax
    SortedSegmentRangeMean SortedSegmentRangeSum
"""
RARELY_USED = """
    BatchBucketOneHot BatchBucketize BisectPercentile BooleanUnmask Find
    FloatToFused8BitRowwiseQuantized GatherByKey GatherPadding HalfFloatToFused8BitRowwiseQuantized
    FloatToFused8BitRowwiseQuantizedHalfScaleBias HalfFloatToFused8BitRowwiseQuantizedHalfScaleBias
    Histogram IndexHash IntegralImage IntegralImageGradient LambdaRankNdcg LengthsToOffsets
    LengthsToRanges LengthsTopK MergeFeatureTensorsGradient
    PackedInt8BGRANHWCToNCHWCStylizerPreprocess PairWiseLoss PairWiseLossGradient Percentile
    Quantile RoIAlignRotated RoIAlignRotatedGradient RowWiseCounter SelfBinningHistogram
    SmartDecaySparseAdam SparseFtrl SparseLpRegularizer SparseStorm SparseToDenseMask
    SparseToDenseMaskGradient SparseWngrad TTSparseLengthsSum TTSparseLengthsSumGradient
    Cumulate CumulateGradient Acosh Asinh BitCast BitShift Determinant DeterminantGradient
    Einsum EinsumGradient FourierTransform GridSample GridSampleGradient RearrangementGradient
    Resize ResizeGradient ReverseSequences ScatterRows ScatterRowsGradient SortedPositions
"""
ALSO_LACKING = {
    "cpu": "Float16UniformFill GaussianFill MSRAFill UniformFill UniformIntFill XavierFill",
    "cuda": "Unique",
}


@pytest.mark.parametrize("device", ALSO_LACKING)
def test_only_the_listed_operators_lack_a_kernel(device):
    listed = BELONG_ON_THE_HOST, SHAPE_DEPENDS_ON_DATA, RARELY_USED, ALSO_LACKING[device]
    lacking = {name for name in BUILT_IN if kernels(name)[device] == "none"}
    assert lacking == set(" ".join(listed).split())


def works_in_float64(formula):
    """Whether it does so for each element of a result, and not only on the way into a sum."""
    results = [result for result in formula.results.values() if result.size > 1]
    largest = max((e.size for e in reachable(results)), default=0)
    before_sums = set(results)
    for expression in reversed(formula.expressions):
        if expression in before_sums and expression.kind != "sum":
            before_sums.update(expression.operands)
    return any(
        e.dtype == np.float64 and e.size == largest and e.kind in PRIMITIVES - {"cast"}
        for e in before_sums
    )


def test_work_on_each_element_stays_in_float32():
    generated = (name for name in BUILT_IN if "generated" in kernels(name).values())
    wide = {name for name in generated if any(map(works_in_float64, formulas()[name]))}
    assert wide == {"LengthsSplit", "Mod"}  # they divide integers
