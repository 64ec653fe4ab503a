# Generated from the operators' definitions by `make docs`.

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from blobgraph.graph.reference import BlobName

_In: TypeAlias = BlobName | Iterable[Any] | None
_Out: TypeAlias = _In | int

class Signatures:
    def APMeter(self, inputs: _In = ..., outputs: _Out = ..., *, buffer_size: int | None = ..., **kwargs: Any) -> Any:
        r"""APMeter([scores, labels], [y])

        Each class's average precision, over the last `buffer_size` examples of all runs.

        The scores are [examples, classes], and the labels are 1 where an example has a class, or 0.

        Arguments:
            buffer_size: int = 1000
        """
    def Abs(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Abs([x], [y])

        |x|.
        """
    def AccumulateHistogram(self, inputs: _In = ..., outputs: _Out = ..., *, lower_bound: float | None = ..., upper_bound: float | None = ..., num_buckets: int | None = ..., **kwargs: Any) -> Any:
        r"""AccumulateHistogram([x], [counts, totals])

        The counts of x in `num_buckets` equal buckets, and their sums over all runs so far.

        Two more counts, at the ends, are for what lies below `lower_bound` and from `upper_bound` on.

        Arguments:
            lower_bound: float = 0.0
            upper_bound: float = 1.0
            num_buckets: int = 1
        """
    def Accuracy(self, inputs: _In = ..., outputs: _Out = ..., *, top_k: int | None = ..., **kwargs: Any) -> Any:
        r"""Accuracy([scores, labels], [y])

        The share of rows whose label is among the `top_k` highest scores; NaN for no rows.

        Of equal scores the earlier ranks higher. A NaN at the label, or no such class, is a miss.

        Arguments:
            top_k: int = 1
        """
    def Acos(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Acos([x], [y])

        The inverse cosine.
        """
    def Acosh(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Acosh([x], [y])

        The inverse of the hyperbolic cosine.
        """
    def Adadelta(self, inputs: _In = ..., outputs: _Out = ..., *, epsilon: float | None = ..., decay: float | None = ..., **kwargs: Any) -> Any:
        r"""Adadelta([parameter, moment, step_moment, gradient, lr], [new_parameter, new_moment, new_step_moment])

        parameter += lr * gradient * sqrt((step_moment + epsilon) / (moment + epsilon)).

        The moments are running means, of the squared gradient and of the squared step before `lr`.

        Arguments:
            epsilon: float = 1e-05
            decay: float = 0.95
        """
    def Adagrad(self, inputs: _In = ..., outputs: _Out = ..., *, epsilon: float | None = ..., decay: float | None = ..., weight_decay: float | None = ..., **kwargs: Any) -> Any:
        r"""Adagrad([parameter, moment, gradient, lr], [new_parameter, new_moment, effective_lr?, change?])

        moment = decay * moment + g², and parameter += lr * g / (sqrt(moment) + epsilon).

        g is the gradient plus `weight_decay` times the parameter.

        Arguments:
            epsilon: float = 1e-05
            decay: float = 1.0
            weight_decay: float = 0.0
        """
    def Adam(self, inputs: _In = ..., outputs: _Out = ..., *, epsilon: float | None = ..., beta1: float | None = ..., beta2: float | None = ..., enableRAdam: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""Adam([parameter, first, second, gradient, lr, iteration], [new_parameter, new_first, new_second, step?])

        parameter += lr * first / (sqrt(second) + epsilon), corrected for the moments' start at 0.

        The moments are running means of the gradient and of its square, and this is step number
        `iteration` + 1. `enableRAdam` makes it rectified Adam.

        Arguments:
            epsilon: float = 1e-05
            beta1: float = 0.9
            beta2: float = 0.999
            enableRAdam: bool = False
        """
    def AdamW(self, inputs: _In = ..., outputs: _Out = ..., *, beta1: float | None = ..., beta2: float | None = ..., epsilon: float | None = ..., weight_decay: float | None = ..., decay_vectors: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""AdamW([parameter, first, second, gradient, lr, iteration], [new_parameter, new_first, new_second])

        parameter += lr * (first / (sqrt(second) + epsilon) + weight_decay * parameter).

        The moments are running means of the gradient and of its square, and the formula takes them
        corrected for their start at 0. `iteration` is this step's number; any below 1 counts as 1.
        Without `decay_vectors`, a parameter of fewer than two dimensions does not decay.

        Arguments:
            beta1: float = 0.9
            beta2: float = 0.999
            epsilon: float = 1e-08
            weight_decay: float = 0.01
            decay_vectors: bool = True
        """
    def Add(self, inputs: _In = ..., outputs: _Out = ..., *, broadcast: bool | int | None = ..., axis: int | None = ..., axis_str: str | None = ..., order: str | None = ..., **kwargs: Any) -> Any:
        r"""Add([a, b], [c])

        a + b, with broadcasting.

        Arguments:
            broadcast: bool = False
            axis: int = -1
            axis_str: str = ''
            order: str = 'NCHW'
        """
    def AddAxes(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""AddAxes([x, axes?], [y])

        x with axes of the size one added, so that they are the result's `axes`.
        """
    def AddPadding(self, inputs: _In = ..., outputs: _Out = ..., *, padding_width: int | None = ..., end_padding_width: int | None = ..., **kwargs: Any) -> Any:
        r"""AddPadding([data, lengths?, start?, end?], [y, new_lengths?])

        Each sequence with `padding_width` rows before it, and `end_padding_width` or as many after.

        Those rows are zeros, or `start`; and at the end `end`, if that is given too.

        Arguments:
            padding_width: int = 1
            end_padding_width: int = -1
        """
    def AffineChannel(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., is_learnable: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""AffineChannel([x, scale, bias], [y])

        x * scale + bias, with a pair for each channel. They have gradients with `is_learnable`.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            is_learnable: bool = False
        """
    def Alias(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Alias([x], [y])

        x under another name. It is a copy, which later writes to x leave as it is.
        """
    def AliasWithName(self, inputs: _In = ..., outputs: _Out = ..., *, name: str | None = ..., is_backward: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""AliasWithName([x], [y])

        Alias, as exporters write it. `name` and `is_backward` are notes for them alone.

        Arguments:
            name: str = ''
            is_backward: bool = False
        """
    def Allgather(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Allgather([x], [y])

        All ranks' inputs, joined along the first axis, in which alone they may differ.
        """
    def Allreduce(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Allreduce([x, more*], [y, more*])

        Each input's sum over all ranks; in a single process, the input itself.

        With one more input than outputs, the first is the bucket that a StartAllreduce has made of the
        others, and it only waits for their sums.
        """
    def And(self, inputs: _In = ..., outputs: _Out = ..., *, broadcast: bool | int | None = ..., axis: int | None = ..., axis_str: str | None = ..., order: str | None = ..., **kwargs: Any) -> Any:
        r"""And([a, b], [c])

        Whether a and b are both true, with broadcasting.

        Arguments:
            broadcast: bool = False
            axis: int = -1
            axis_str: str = ''
            order: str = 'NCHW'
        """
    def AppendSlice(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""AppendSlice([stack, x], [y])

        A stack with x as one more slice along its first axis. An empty one may have any shape.

        In place, it seldom has to copy the slices that are there.
        """
    def ArgMax(self, inputs: _In = ..., outputs: _Out = ..., *, axis: int | None = ..., keepdims: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""ArgMax([x], [y])

        The index of the first maximum along `axis`, which stays as a size of one with `keepdims`.

        Arguments:
            axis: int = -1
            keepdims: bool = True
        """
    def ArgMin(self, inputs: _In = ..., outputs: _Out = ..., *, axis: int | None = ..., keepdims: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""ArgMin([x], [y])

        The index of the first minimum along `axis`, which stays as a size of one with `keepdims`.

        Arguments:
            axis: int = -1
            keepdims: bool = True
        """
    def Asin(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Asin([x], [y])

        The inverse sine.
        """
    def Asinh(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Asinh([x], [y])

        The inverse of the hyperbolic sine.
        """
    def Atan(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Atan([x], [y])

        The inverse tangent.
        """
    def Atanh(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Atanh([x], [y])

        The inverse of the hyperbolic tangent.
        """
    def AtomicIter(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""AtomicIter([mutex, counter], [y])

        Iter, for a counter that the nets of several threads share.
        """
    def AveragePool(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., kernel: int | None = ..., kernel_h: int | None = ..., kernel_w: int | None = ..., kernels: Sequence[int] | None = ..., stride: int | None = ..., stride_h: int | None = ..., stride_w: int | None = ..., strides: Sequence[int] | None = ..., dilation: int | None = ..., dilation_h: int | None = ..., dilation_w: int | None = ..., dilations: Sequence[int] | None = ..., pad: int | None = ..., pad_t: int | None = ..., pad_l: int | None = ..., pad_b: int | None = ..., pad_r: int | None = ..., pads: Sequence[int] | None = ..., legacy_pad: int | None = ..., same_pad: str | None = ..., round_up: bool | int | None = ..., global_pooling: bool | int | None = ..., count_include_pad: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""AveragePool([x], [y])

        The mean of each window. Padding counts towards it only with `count_include_pad`.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            kernel: int = None
            kernel_h: int = None
            kernel_w: int = None
            kernels: list of int = ()
            stride: int = None
            stride_h: int = None
            stride_w: int = None
            strides: list of int = ()
            dilation: int = None
            dilation_h: int = None
            dilation_w: int = None
            dilations: list of int = ()
            pad: int = None
            pad_t: int = None
            pad_l: int = None
            pad_b: int = None
            pad_r: int = None
            pads: list of int = ()
            legacy_pad: int = 0
            same_pad: "NOTSET" or "SAME_UPPER" or "SAME_LOWER" = 'NOTSET'
            round_up: bool = False
            global_pooling: bool = False
            count_include_pad: bool = False
        """
    def AveragePool1D(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., kernel: int | None = ..., kernel_h: int | None = ..., kernel_w: int | None = ..., kernels: Sequence[int] | None = ..., stride: int | None = ..., stride_h: int | None = ..., stride_w: int | None = ..., strides: Sequence[int] | None = ..., dilation: int | None = ..., dilation_h: int | None = ..., dilation_w: int | None = ..., dilations: Sequence[int] | None = ..., pad: int | None = ..., pad_t: int | None = ..., pad_l: int | None = ..., pad_b: int | None = ..., pad_r: int | None = ..., pads: Sequence[int] | None = ..., legacy_pad: int | None = ..., same_pad: str | None = ..., round_up: bool | int | None = ..., global_pooling: bool | int | None = ..., count_include_pad: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""AveragePool1D([x], [y])

        AveragePool on sequences.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            kernel: int = None
            kernel_h: int = None
            kernel_w: int = None
            kernels: list of int = ()
            stride: int = None
            stride_h: int = None
            stride_w: int = None
            strides: list of int = ()
            dilation: int = None
            dilation_h: int = None
            dilation_w: int = None
            dilations: list of int = ()
            pad: int = None
            pad_t: int = None
            pad_l: int = None
            pad_b: int = None
            pad_r: int = None
            pads: list of int = ()
            legacy_pad: int = 0
            same_pad: "NOTSET" or "SAME_UPPER" or "SAME_LOWER" = 'NOTSET'
            round_up: bool = False
            global_pooling: bool = False
            count_include_pad: bool = False
        """
    def AveragePool2D(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., kernel: int | None = ..., kernel_h: int | None = ..., kernel_w: int | None = ..., kernels: Sequence[int] | None = ..., stride: int | None = ..., stride_h: int | None = ..., stride_w: int | None = ..., strides: Sequence[int] | None = ..., dilation: int | None = ..., dilation_h: int | None = ..., dilation_w: int | None = ..., dilations: Sequence[int] | None = ..., pad: int | None = ..., pad_t: int | None = ..., pad_l: int | None = ..., pad_b: int | None = ..., pad_r: int | None = ..., pads: Sequence[int] | None = ..., legacy_pad: int | None = ..., same_pad: str | None = ..., round_up: bool | int | None = ..., global_pooling: bool | int | None = ..., count_include_pad: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""AveragePool2D([x], [y])

        AveragePool on images.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            kernel: int = None
            kernel_h: int = None
            kernel_w: int = None
            kernels: list of int = ()
            stride: int = None
            stride_h: int = None
            stride_w: int = None
            strides: list of int = ()
            dilation: int = None
            dilation_h: int = None
            dilation_w: int = None
            dilations: list of int = ()
            pad: int = None
            pad_t: int = None
            pad_l: int = None
            pad_b: int = None
            pad_r: int = None
            pads: list of int = ()
            legacy_pad: int = 0
            same_pad: "NOTSET" or "SAME_UPPER" or "SAME_LOWER" = 'NOTSET'
            round_up: bool = False
            global_pooling: bool = False
            count_include_pad: bool = False
        """
    def AveragePool3D(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., kernel: int | None = ..., kernel_h: int | None = ..., kernel_w: int | None = ..., kernels: Sequence[int] | None = ..., stride: int | None = ..., stride_h: int | None = ..., stride_w: int | None = ..., strides: Sequence[int] | None = ..., dilation: int | None = ..., dilation_h: int | None = ..., dilation_w: int | None = ..., dilations: Sequence[int] | None = ..., pad: int | None = ..., pad_t: int | None = ..., pad_l: int | None = ..., pad_b: int | None = ..., pad_r: int | None = ..., pads: Sequence[int] | None = ..., legacy_pad: int | None = ..., same_pad: str | None = ..., round_up: bool | int | None = ..., global_pooling: bool | int | None = ..., count_include_pad: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""AveragePool3D([x], [y])

        AveragePool on volumes.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            kernel: int = None
            kernel_h: int = None
            kernel_w: int = None
            kernels: list of int = ()
            stride: int = None
            stride_h: int = None
            stride_w: int = None
            strides: list of int = ()
            dilation: int = None
            dilation_h: int = None
            dilation_w: int = None
            dilations: list of int = ()
            pad: int = None
            pad_t: int = None
            pad_l: int = None
            pad_b: int = None
            pad_r: int = None
            pads: list of int = ()
            legacy_pad: int = 0
            same_pad: "NOTSET" or "SAME_UPPER" or "SAME_LOWER" = 'NOTSET'
            round_up: bool = False
            global_pooling: bool = False
            count_include_pad: bool = False
        """
    def AveragedLoss(self, inputs: _In = ..., outputs: _Out = ..., *, average: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""AveragedLoss([x], [y])

        The mean of all elements.

        Arguments:
            average: bool = True
        """
    def BBoxTransform(self, inputs: _In = ..., outputs: _Out = ..., *, legacy_plus_one: bool | int | None = ..., angle_bound_on: bool | int | None = ..., angle_bound_lo: int | None = ..., angle_bound_hi: int | None = ..., clip_angle_thresh: float | None = ..., weights: Sequence[float] | None = ..., apply_scale: bool | int | None = ..., rotated: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""BBoxTransform([rois, deltas, im_info], [boxes, batch_splits?])

        Each RoI moved by each class's deltas, divided by `weights`, and cut to its image.

        A RoI is a box, after its image's number if there are several. The boxes are in the pixels of
        the scaled image with `apply_scale`, and else in those of the original. `batch_splits` counts
        each image's RoIs.

        Arguments:
            legacy_plus_one: bool = True
            angle_bound_on: bool = True
            angle_bound_lo: int = -90
            angle_bound_hi: int = 90
            clip_angle_thresh: float = 1.0
            weights: list of float = (1.0, 1.0, 1.0, 1.0)
            apply_scale: bool = True
            rotated: bool = False
        """
    def BRGNCHWCToPackedInt8BGRAStylizerDeprocess(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""BRGNCHWCToPackedInt8BGRAStylizerDeprocess([images, mean], [y])

        Floats [N, 3, H, W] plus each channel's mean, clipped to opaque bytes [N, H, W, 4].
        """
    def BatchBoxCox(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""BatchBoxCox([x, powers, shifts], [y])

        ((x + shift) ^ power - 1) / power, or log(x + shift) where the power is zero.

        Each column has its own power and shift. x + shift is at least 1e-6.
        """
    def BatchBucketOneHot(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""BatchBucketOneHot([x, lengths, boundaries], [y])

        Each column of x, as a column for each of its buckets that is 1 where it lies in that.

        Column i has the next `lengths[i]` boundaries, and one bucket more. A value that equals a
        boundary lies below it; and one that equals two, between them.
        """
    def BatchBucketize(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""BatchBucketize([x, columns, boundaries, lengths], [y])

        Bucketize for some columns of x. Column `columns[i]` has the next `lengths[i]` boundaries.
        """
    def BatchDenseToSparse(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""BatchDenseToSparse([lengths, indices, dense], [y])

        The values of each row at the indices of its sequence, end to end.
        """
    def BatchGather(self, inputs: _In = ..., outputs: _Out = ..., *, axis: int | None = ..., match_outer: bool | int | None = ..., dense_gradient: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""BatchGather([data, indices], [y])

        Gather along axis 1, so from each example of a batch. The gradient is dense.

        Arguments:
            axis: int = 1
            match_outer: bool = False
            dense_gradient: bool = False
        """
    def BatchMatMul(self, inputs: _In = ..., outputs: _Out = ..., *, trans_a: bool | int | None = ..., trans_b: bool | int | None = ..., broadcast: bool | int | None = ..., scalar_dot: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""BatchMatMul([a, b], [y])

        a · b for each matrix in the last two dimensions, transposed by `trans_a` and `trans_b`.

        Vectors, and with `broadcast` unequal batch sizes, are taken as by NumPy's matmul. But the
        product of two vectors has the shape [1], unless `scalar_dot` is set.

        Arguments:
            trans_a: bool = False
            trans_b: bool = False
            broadcast: bool = False
            scalar_dot: bool = False
        """
    def BatchMoments(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., **kwargs: Any) -> Any:
        r"""BatchMoments([x], [means, squares])

        Each channel's mean, and the mean of its squares.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
        """
    def BatchOneHot(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""BatchOneHot([x, lengths, values], [y])

        Each column of x, as a column for each of its possible values that is 1 where it has it.

        `values` lists the first column's `lengths[0]` values, then the second's, and so on.
        """
    def BatchPermutation(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""BatchPermutation([x, order], [y])

        The batch in another order: y[i] = x[order[i]].
        """
    def BatchSparseToDense(self, inputs: _In = ..., outputs: _Out = ..., *, dense_last_dim: int | None = ..., default_value: float | None = ..., **kwargs: Any) -> Any:
        r"""BatchSparseToDense([lengths, indices, values, like?], [y])

        A row of `default_value` for each sequence, with its values at its indices.

        The rows are `dense_last_dim` wide, or as wide as those of `like`. Of repeated indices, the
        last one counts.

        Arguments:
            dense_last_dim: int = -1
            default_value: float = 0.0
        """
    def BatchToSpace(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., pad: int | None = ..., pad_t: int | None = ..., pad_l: int | None = ..., pad_b: int | None = ..., pad_r: int | None = ..., pads: Sequence[int] | None = ..., block_size: int | None = ..., **kwargs: Any) -> Any:
        r"""BatchToSpace([x], [y])

        The reverse of SpaceToBatch: it puts the images together, and crops the padding.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            pad: int = 0
            pad_t: int = None
            pad_l: int = None
            pad_b: int = None
            pad_r: int = None
            pads: list of int = ()
            block_size: int = 2
        """
    def BernoulliJSD(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""BernoulliJSD([p, q], [y])

        The Jensen-Shannon divergence between coins with the chances p and q. q is a constant.
        """
    def BisectPercentile(self, inputs: _In = ..., outputs: _Out = ..., *, percentile_raw: Sequence[float] | None = ..., percentile_mapping: Sequence[float] | None = ..., percentile_lower: Sequence[float] | None = ..., percentile_upper: Sequence[float] | None = ..., lengths: Sequence[int] | None = ..., **kwargs: Any) -> Any:
        r"""BisectPercentile([x], [y])

        Percentile, with the values `percentile_raw` and their ranks `percentile_mapping`.

        Between two values, the rank goes from the first's `percentile_upper` to the second's
        `percentile_lower`.

        Arguments:
            percentile_raw: list of float
            percentile_mapping: list of float
            percentile_lower: list of float
            percentile_upper: list of float
            lengths: list of int
        """
    def BitCast(self, inputs: _In = ..., outputs: _Out = ..., *, to: int | str | None = ..., **kwargs: Any) -> Any:
        r"""BitCast([x], [y])

        The bits of x, read as the data type `to`, which has the same width.

        Arguments:
            to: int or str = 1
        """
    def BitShift(self, inputs: _In = ..., outputs: _Out = ..., *, broadcast: bool | int | None = ..., axis: int | None = ..., axis_str: str | None = ..., order: str | None = ..., direction: str | None = ..., **kwargs: Any) -> Any:
        r"""BitShift([a, b], [c])

        The bits of the integers a, moved b places in this `direction`, with broadcasting.

        Arguments:
            broadcast: bool = False
            axis: int = -1
            axis_str: str = ''
            order: str = 'NCHW'
            direction: "LEFT" or "RIGHT"
        """
    def BitwiseAnd(self, inputs: _In = ..., outputs: _Out = ..., *, broadcast: bool | int | None = ..., axis: int | None = ..., axis_str: str | None = ..., order: str | None = ..., **kwargs: Any) -> Any:
        r"""BitwiseAnd([a, b], [c])

        The bits that are set in both a and b, with broadcasting.

        Arguments:
            broadcast: bool = False
            axis: int = -1
            axis_str: str = ''
            order: str = 'NCHW'
        """
    def BitwiseOr(self, inputs: _In = ..., outputs: _Out = ..., *, broadcast: bool | int | None = ..., axis: int | None = ..., axis_str: str | None = ..., order: str | None = ..., **kwargs: Any) -> Any:
        r"""BitwiseOr([a, b], [c])

        The bits that are set in a or b, with broadcasting.

        Arguments:
            broadcast: bool = False
            axis: int = -1
            axis_str: str = ''
            order: str = 'NCHW'
        """
    def BitwiseXor(self, inputs: _In = ..., outputs: _Out = ..., *, broadcast: bool | int | None = ..., axis: int | None = ..., axis_str: str | None = ..., order: str | None = ..., **kwargs: Any) -> Any:
        r"""BitwiseXor([a, b], [c])

        The bits that are set in just one of a and b, with broadcasting.

        Arguments:
            broadcast: bool = False
            axis: int = -1
            axis_str: str = ''
            order: str = 'NCHW'
        """
    def BooleanMask(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""BooleanMask([data, mask], [y, positions?])

        The rows of `data` where `mask` is True, and their positions.
        """
    def BooleanUnmask(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""BooleanUnmask([mask, values, more*], [y])

        The reverse of several BooleanMasks. The inputs are pairs of a mask and its values.

        Each position takes the next value of the first mask that is True there.
        """
    def BoxOverlaps(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""BoxOverlaps([a, b], [y])

        The intersection over union of each box of `a`, in rows, with each box of `b`.
        """
    def BoxWithNMSLimit(self, inputs: _In = ..., outputs: _Out = ..., *, legacy_plus_one: bool | int | None = ..., score_thresh: float | None = ..., nms: float | None = ..., detections_per_im: int | None = ..., soft_nms_enabled: bool | int | None = ..., soft_nms_method: str | None = ..., soft_nms_sigma: float | None = ..., soft_nms_min_score_thres: float | None = ..., rotated: bool | int | None = ..., cls_agnostic_bbox_reg: bool | int | None = ..., input_boxes_include_bg_cls: bool | int | None = ..., output_classes_include_bg_cls: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""BoxWithNMSLimit([scores, boxes, batch_splits?], [best_scores, best_boxes, classes, best_splits?, keeps?, keeps_size?])

        Each image's best detections, by class and then by score.

        `scores` has a column for each class, background first, and `boxes` a box for each class, or
        one for all with `cls_agnostic_bbox_reg`. Without `input_boxes_include_bg_cls`, the background
        has no box, and the last column of scores. `batch_splits` counts each image's rows.

        Boxes that score over `score_thresh` are suppressed at an overlap over `nms`, or have their
        scores lowered with `soft_nms_enabled`. The `detections_per_im` best remain. `keeps` gives
        their rows within their image, and `keeps_size` their number for each image and class.

        Arguments:
            legacy_plus_one: bool = True
            score_thresh: float = 0.05
            nms: float = 0.3
            detections_per_im: int = 100
            soft_nms_enabled: bool = False
            soft_nms_method: "linear" or "gaussian" = 'linear'
            soft_nms_sigma: float = 0.5
            soft_nms_min_score_thres: float = 0.001
            rotated: bool = False
            cls_agnostic_bbox_reg: bool = False
            input_boxes_include_bg_cls: bool = True
            output_classes_include_bg_cls: bool = True
        """
    def Broadcast(self, inputs: _In = ..., outputs: _Out = ..., *, root: int | None = ..., **kwargs: Any) -> Any:
        r"""Broadcast([x, more*], [y, more*])

        The values that its inputs have on the rank `root`. Their shapes must be equal on all.

        Arguments:
            root: int = 0
        """
    def Bucketize(self, inputs: _In = ..., outputs: _Out = ..., *, boundaries: Sequence[float] | None = ..., **kwargs: Any) -> Any:
        r"""Bucketize([x], [y])

        For each element, how many of the ascending `boundaries` lie below it.

        Arguments:
            boundaries: list of float
        """
    def Cast(self, inputs: _In = ..., outputs: _Out = ..., *, to: int | str | None = ..., from_type: int | str | None = ..., **kwargs: Any) -> Any:
        r"""Cast([x], [y])

        x in the data type `to`, a `core.DataType` or its name. Floats are cut towards zero.

        Arguments:
            to: int or str = 1
            from_type: int or str = None
        """
    def CausalMask(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""CausalMask([queries, keys], [mask])

        A [queries, keys] matrix: minus infinity where the key comes after the query, and else 0.

        Only the inputs' shapes count, which end in [tokens, width]. Where there are fewer queries than
        keys, the queries are the last tokens.
        """
    def Cbrt(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Cbrt([x], [y])

        The cube root.
        """
    def Ceil(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Ceil([x], [y])

        x rounded up to a whole number.
        """
    def ChannelBackpropStats(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., **kwargs: Any) -> Any:
        r"""ChannelBackpropStats([x, mean, inverse_std, dy], [dscale, dbias])

        One batch's gradients of SpatialBN's scale and bias, for its gradient with `num_batches`.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
        """
    def ChannelShuffle(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., group: int | None = ..., **kwargs: Any) -> Any:
        r"""ChannelShuffle([x], [y])

        x with the channels of its `group` groups interleaved, as in ShuffleNet.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            group: int = 1
        """
    def ChannelStats(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., **kwargs: Any) -> Any:
        r"""ChannelStats([x], [sums, squares])

        Each channel's sum and sum of squares, for SpatialBN with `num_batches`.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
        """
    def CheckCounterDone(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""CheckCounterDone([counter], [done])

        Whether the counter is at zero or below.
        """
    def Checkpoint(self, inputs: _In = ..., outputs: _Out = ..., *, absolute_path: bool | int | None = ..., db_type: str | None = ..., db: str | None = ..., strip_prefix: str | None = ..., blob_name_overrides: Sequence[str] | None = ..., chunk_size: int | None = ..., options: bytes | None = ..., every: int | None = ..., **kwargs: Any) -> Any:
        r"""Checkpoint([iteration, blobs*], [])

        Save, whenever the iteration counter is a multiple of `every`.

        The counter, which is saved too, takes the place of a pattern such as %05d in `db`.

        Arguments:
            absolute_path: bool = False
            db_type: str = ''
            db: str = ''
            strip_prefix: str = ''
            blob_name_overrides: list of str = ()
            chunk_size: int = -1
            options: bytes = b''
            every: int = 1
        """
    def Clip(self, inputs: _In = ..., outputs: _Out = ..., *, min: float | None = ..., max: float | None = ..., **kwargs: Any) -> Any:
        r"""Clip([x], [y])

        x, limited to the range from `min` to `max`.

        Arguments:
            min: float = -3.4028234663852886e+38
            max: float = 3.4028234663852886e+38
        """
    def ClipTensorByScaling(self, inputs: _In = ..., outputs: _Out = ..., *, threshold: float | None = ..., **kwargs: Any) -> Any:
        r"""ClipTensorByScaling([x, norm, factor?], [y])

        x * limit / norm if `norm` is past the limit, and else x.

        The limit is `threshold`, times `factor` if that is given.

        Arguments:
            threshold: float
        """
    def CloseBlobsQueue(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""CloseBlobsQueue([queue], [])

        Releases all who wait on the queue. The records in it can still be dequeued.
        """
    def Col2Im(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., kernel: int | None = ..., kernel_h: int | None = ..., kernel_w: int | None = ..., kernels: Sequence[int] | None = ..., stride: int | None = ..., stride_h: int | None = ..., stride_w: int | None = ..., strides: Sequence[int] | None = ..., dilation: int | None = ..., dilation_h: int | None = ..., dilation_w: int | None = ..., dilations: Sequence[int] | None = ..., pad: int | None = ..., pad_t: int | None = ..., pad_l: int | None = ..., pad_b: int | None = ..., pad_r: int | None = ..., pads: Sequence[int] | None = ..., legacy_pad: int | None = ..., same_pad: str | None = ..., round_up: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""Col2Im([x, like], [y])

        The columns that Im2Col makes of an image shaped as `like`, added back into such an image.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            kernel: int = None
            kernel_h: int = None
            kernel_w: int = None
            kernels: list of int = ()
            stride: int = None
            stride_h: int = None
            stride_w: int = None
            strides: list of int = ()
            dilation: int = None
            dilation_h: int = None
            dilation_w: int = None
            dilations: list of int = ()
            pad: int = None
            pad_t: int = None
            pad_l: int = None
            pad_b: int = None
            pad_r: int = None
            pads: list of int = ()
            legacy_pad: int = 0
            same_pad: "NOTSET" or "SAME_UPPER" or "SAME_LOWER" = 'NOTSET'
            round_up: bool = False
        """
    def CollectAndDistributeFpnRpnProposals(self, inputs: _In = ..., outputs: _Out = ..., *, legacy_plus_one: bool | int | None = ..., roi_min_level: int | None = ..., roi_max_level: int | None = ..., roi_canonical_level: int | None = ..., roi_canonical_scale: float | None = ..., rpn_min_level: int | None = ..., rpn_max_level: int | None = ..., rpn_post_nms_topN: int | None = ..., **kwargs: Any) -> Any:
        r"""CollectAndDistributeFpnRpnProposals([rois_then_scores*], [rois, levels_then_order*])

        The output of CollectRpnProposals, followed by those of DistributeFpnProposals on it.

        Arguments:
            legacy_plus_one: bool = True
            roi_min_level: int = 2
            roi_max_level: int = 5
            roi_canonical_level: int = 4
            roi_canonical_scale: float = 224
            rpn_min_level: int = 2
            rpn_max_level: int = 6
            rpn_post_nms_topN: int = 2000
        """
    def CollectRpnProposals(self, inputs: _In = ..., outputs: _Out = ..., *, legacy_plus_one: bool | int | None = ..., rpn_min_level: int | None = ..., rpn_max_level: int | None = ..., rpn_post_nms_topN: int | None = ..., **kwargs: Any) -> Any:
        r"""CollectRpnProposals([rois_then_scores*], [rois])

        The `rpn_post_nms_topN` best RoIs of all levels and images, best first.

        The inputs are each level's RoIs, from `rpn_min_level` to `rpn_max_level`, then their scores.

        Arguments:
            legacy_plus_one: bool = True
            rpn_min_level: int = 2
            rpn_max_level: int = 6
            rpn_post_nms_topN: int = 2000
        """
    def ColwiseMax(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""ColwiseMax([x], [y])

        The maximum of each column, in a batch of matrices.
        """
    def Compress(self, inputs: _In = ..., outputs: _Out = ..., *, axis: int | None = ..., **kwargs: Any) -> Any:
        r"""Compress([x, flags], [y])

        The slices of x along `axis` whose flags are true. Missing flags count as false.

        Arguments:
            axis: int = 0
        """
    def Concat(self, inputs: _In = ..., outputs: _Out = ..., *, axis: int | None = ..., order: str | None = ..., add_axis: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""Concat([x, more*], [y, sizes])

        The inputs joined along `axis`, by default that of the channels; and their sizes along it.

        With `add_axis`, they are stacked along a new axis.

        Arguments:
            axis: int = None
            order: "NCHW" or "NHWC" = 'NCHW'
            add_axis: bool = False
        """
    def Conditional(self, inputs: _In = ..., outputs: _Out = ..., *, broadcast_on_rows: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""Conditional([condition, a, b], [y])

        Each row from a where its flag in the condition holds, else from b.

        Arguments:
            broadcast_on_rows: bool = True
        """
    def Constant(self, inputs: _In = ..., outputs: _Out = ..., *, shape: Sequence[int] | None = ..., extra_shape: Sequence[int] | None = ..., input_as_shape: bool | int | None = ..., values: Any | None = ..., dtype: int | str | None = ..., **kwargs: Any) -> Any:
        r"""Constant([like?], [y])

        GivenTensorFill for a few numbers that never change, such as axes, sizes or a factor.

        The net is compiled for these very numbers, so shapes may depend on them.

        Arguments:
            shape: list of int = ()
            extra_shape: list of int = ()
            input_as_shape: bool = False
            values: any = ()
            dtype: int or str = None
        """
    def ConstantFill(self, inputs: _In = ..., outputs: _Out = ..., *, shape: Sequence[int] | None = ..., extra_shape: Sequence[int] | None = ..., input_as_shape: bool | int | None = ..., value: Any | None = ..., dtype: int | str | None = ..., **kwargs: Any) -> Any:
        r"""ConstantFill([like?, value?], [y])

        A tensor full of `value`, or of the second input's one value.

        Without `dtype`, a float gives float32 and an int gives int64. But in a backward pass, a float
        takes the type of a first input that holds floats.

        Arguments:
            shape: list of int = ()
            extra_shape: list of int = ()
            input_as_shape: bool = False
            value: any = None
            dtype: int or str = None
        """
    def Conv(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., kernel: int | None = ..., kernel_h: int | None = ..., kernel_w: int | None = ..., kernels: Sequence[int] | None = ..., stride: int | None = ..., stride_h: int | None = ..., stride_w: int | None = ..., strides: Sequence[int] | None = ..., dilation: int | None = ..., dilation_h: int | None = ..., dilation_w: int | None = ..., dilations: Sequence[int] | None = ..., pad: int | None = ..., pad_t: int | None = ..., pad_l: int | None = ..., pad_b: int | None = ..., pad_r: int | None = ..., pads: Sequence[int] | None = ..., legacy_pad: int | None = ..., same_pad: str | None = ..., round_up: bool | int | None = ..., group: int | None = ..., no_gradient_to_input: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""Conv([x, w, b?], [y])

        Cross-correlation of x with the filters w, plus an optional bias.

        In NCHW order, w is [filters, channels / group, *kernel]; in NHWC order its channels come last.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            kernel: int = None
            kernel_h: int = None
            kernel_w: int = None
            kernels: list of int = ()
            stride: int = None
            stride_h: int = None
            stride_w: int = None
            strides: list of int = ()
            dilation: int = None
            dilation_h: int = None
            dilation_w: int = None
            dilations: list of int = ()
            pad: int = None
            pad_t: int = None
            pad_l: int = None
            pad_b: int = None
            pad_r: int = None
            pads: list of int = ()
            legacy_pad: int = 0
            same_pad: "NOTSET" or "SAME_UPPER" or "SAME_LOWER" = 'NOTSET'
            round_up: bool = False
            group: int = 1
            no_gradient_to_input: bool = False
        """
    def Conv1D(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., kernel: int | None = ..., kernel_h: int | None = ..., kernel_w: int | None = ..., kernels: Sequence[int] | None = ..., stride: int | None = ..., stride_h: int | None = ..., stride_w: int | None = ..., strides: Sequence[int] | None = ..., dilation: int | None = ..., dilation_h: int | None = ..., dilation_w: int | None = ..., dilations: Sequence[int] | None = ..., pad: int | None = ..., pad_t: int | None = ..., pad_l: int | None = ..., pad_b: int | None = ..., pad_r: int | None = ..., pads: Sequence[int] | None = ..., legacy_pad: int | None = ..., same_pad: str | None = ..., round_up: bool | int | None = ..., group: int | None = ..., no_gradient_to_input: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""Conv1D([x, w, b?], [y])

        Conv on sequences.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            kernel: int = None
            kernel_h: int = None
            kernel_w: int = None
            kernels: list of int = ()
            stride: int = None
            stride_h: int = None
            stride_w: int = None
            strides: list of int = ()
            dilation: int = None
            dilation_h: int = None
            dilation_w: int = None
            dilations: list of int = ()
            pad: int = None
            pad_t: int = None
            pad_l: int = None
            pad_b: int = None
            pad_r: int = None
            pads: list of int = ()
            legacy_pad: int = 0
            same_pad: "NOTSET" or "SAME_UPPER" or "SAME_LOWER" = 'NOTSET'
            round_up: bool = False
            group: int = 1
            no_gradient_to_input: bool = False
        """
    def Conv2D(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., kernel: int | None = ..., kernel_h: int | None = ..., kernel_w: int | None = ..., kernels: Sequence[int] | None = ..., stride: int | None = ..., stride_h: int | None = ..., stride_w: int | None = ..., strides: Sequence[int] | None = ..., dilation: int | None = ..., dilation_h: int | None = ..., dilation_w: int | None = ..., dilations: Sequence[int] | None = ..., pad: int | None = ..., pad_t: int | None = ..., pad_l: int | None = ..., pad_b: int | None = ..., pad_r: int | None = ..., pads: Sequence[int] | None = ..., legacy_pad: int | None = ..., same_pad: str | None = ..., round_up: bool | int | None = ..., group: int | None = ..., no_gradient_to_input: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""Conv2D([x, w, b?], [y])

        Conv on images.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            kernel: int = None
            kernel_h: int = None
            kernel_w: int = None
            kernels: list of int = ()
            stride: int = None
            stride_h: int = None
            stride_w: int = None
            strides: list of int = ()
            dilation: int = None
            dilation_h: int = None
            dilation_w: int = None
            dilations: list of int = ()
            pad: int = None
            pad_t: int = None
            pad_l: int = None
            pad_b: int = None
            pad_r: int = None
            pads: list of int = ()
            legacy_pad: int = 0
            same_pad: "NOTSET" or "SAME_UPPER" or "SAME_LOWER" = 'NOTSET'
            round_up: bool = False
            group: int = 1
            no_gradient_to_input: bool = False
        """
    def Conv3D(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., kernel: int | None = ..., kernel_h: int | None = ..., kernel_w: int | None = ..., kernels: Sequence[int] | None = ..., stride: int | None = ..., stride_h: int | None = ..., stride_w: int | None = ..., strides: Sequence[int] | None = ..., dilation: int | None = ..., dilation_h: int | None = ..., dilation_w: int | None = ..., dilations: Sequence[int] | None = ..., pad: int | None = ..., pad_t: int | None = ..., pad_l: int | None = ..., pad_b: int | None = ..., pad_r: int | None = ..., pads: Sequence[int] | None = ..., legacy_pad: int | None = ..., same_pad: str | None = ..., round_up: bool | int | None = ..., group: int | None = ..., no_gradient_to_input: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""Conv3D([x, w, b?], [y])

        Conv on volumes.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            kernel: int = None
            kernel_h: int = None
            kernel_w: int = None
            kernels: list of int = ()
            stride: int = None
            stride_h: int = None
            stride_w: int = None
            strides: list of int = ()
            dilation: int = None
            dilation_h: int = None
            dilation_w: int = None
            dilations: list of int = ()
            pad: int = None
            pad_t: int = None
            pad_l: int = None
            pad_b: int = None
            pad_r: int = None
            pads: list of int = ()
            legacy_pad: int = 0
            same_pad: "NOTSET" or "SAME_UPPER" or "SAME_LOWER" = 'NOTSET'
            round_up: bool = False
            group: int = 1
            no_gradient_to_input: bool = False
        """
    def ConvInteger(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., kernel: int | None = ..., kernel_h: int | None = ..., kernel_w: int | None = ..., kernels: Sequence[int] | None = ..., stride: int | None = ..., stride_h: int | None = ..., stride_w: int | None = ..., strides: Sequence[int] | None = ..., dilation: int | None = ..., dilation_h: int | None = ..., dilation_w: int | None = ..., dilations: Sequence[int] | None = ..., pad: int | None = ..., pad_t: int | None = ..., pad_l: int | None = ..., pad_b: int | None = ..., pad_r: int | None = ..., pads: Sequence[int] | None = ..., legacy_pad: int | None = ..., same_pad: str | None = ..., round_up: bool | int | None = ..., group: int | None = ..., widens: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""ConvInteger([x, w, x_zero?, w_zero?], [y])

        Conv of x - x_zero with w - w_zero, exactly, in int32. The padding counts as x_zero.

        x and w each hold uint8 or int8, and a zero point has the dtype of its tensor. w_zero holds one
        value, or one for each output channel. For sums beyond int32, see MatMulInteger.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            kernel: int = None
            kernel_h: int = None
            kernel_w: int = None
            kernels: list of int = ()
            stride: int = None
            stride_h: int = None
            stride_w: int = None
            strides: list of int = ()
            dilation: int = None
            dilation_h: int = None
            dilation_w: int = None
            dilations: list of int = ()
            pad: int = None
            pad_t: int = None
            pad_l: int = None
            pad_b: int = None
            pad_r: int = None
            pads: list of int = ()
            legacy_pad: int = 0
            same_pad: "NOTSET" or "SAME_UPPER" or "SAME_LOWER" = 'NOTSET'
            round_up: bool = False
            group: int = 1
            widens: bool = False
        """
    def ConvTranspose(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., kernel: int | None = ..., kernel_h: int | None = ..., kernel_w: int | None = ..., kernels: Sequence[int] | None = ..., stride: int | None = ..., stride_h: int | None = ..., stride_w: int | None = ..., strides: Sequence[int] | None = ..., dilation: int | None = ..., dilation_h: int | None = ..., dilation_w: int | None = ..., dilations: Sequence[int] | None = ..., pad: int | None = ..., pad_t: int | None = ..., pad_l: int | None = ..., pad_b: int | None = ..., pad_r: int | None = ..., pads: Sequence[int] | None = ..., legacy_pad: int | None = ..., same_pad: str | None = ..., round_up: bool | int | None = ..., group: int | None = ..., no_gradient_to_input: bool | int | None = ..., adj: int | None = ..., adj_h: int | None = ..., adj_w: int | None = ..., adjs: Sequence[int] | None = ..., **kwargs: Any) -> Any:
        r"""ConvTranspose([x, w, b?], [y])

        The transpose of Conv, which enlarges an image by the stride. `adj` adds to its far edges.

        In NCHW order, w is [channels, filters / group, *kernel]; in NHWC order its filters come last.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            kernel: int = None
            kernel_h: int = None
            kernel_w: int = None
            kernels: list of int = ()
            stride: int = None
            stride_h: int = None
            stride_w: int = None
            strides: list of int = ()
            dilation: int = None
            dilation_h: int = None
            dilation_w: int = None
            dilations: list of int = ()
            pad: int = None
            pad_t: int = None
            pad_l: int = None
            pad_b: int = None
            pad_r: int = None
            pads: list of int = ()
            legacy_pad: int = 0
            same_pad: "NOTSET" or "SAME_UPPER" or "SAME_LOWER" = 'NOTSET'
            round_up: bool = False
            group: int = 1
            no_gradient_to_input: bool = False
            adj: int = None
            adj_h: int = None
            adj_w: int = None
            adjs: list of int = ()
        """
    def ConvTransposeInteger(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., kernel: int | None = ..., kernel_h: int | None = ..., kernel_w: int | None = ..., kernels: Sequence[int] | None = ..., stride: int | None = ..., stride_h: int | None = ..., stride_w: int | None = ..., strides: Sequence[int] | None = ..., dilation: int | None = ..., dilation_h: int | None = ..., dilation_w: int | None = ..., dilations: Sequence[int] | None = ..., pad: int | None = ..., pad_t: int | None = ..., pad_l: int | None = ..., pad_b: int | None = ..., pad_r: int | None = ..., pads: Sequence[int] | None = ..., legacy_pad: int | None = ..., same_pad: str | None = ..., round_up: bool | int | None = ..., group: int | None = ..., widens: bool | int | None = ..., adj: int | None = ..., adj_h: int | None = ..., adj_w: int | None = ..., adjs: Sequence[int] | None = ..., **kwargs: Any) -> Any:
        r"""ConvTransposeInteger([x, w, x_zero?, w_zero?], [y])

        ConvTranspose of x - x_zero with w - w_zero, exactly, in int32. See ConvInteger.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            kernel: int = None
            kernel_h: int = None
            kernel_w: int = None
            kernels: list of int = ()
            stride: int = None
            stride_h: int = None
            stride_w: int = None
            strides: list of int = ()
            dilation: int = None
            dilation_h: int = None
            dilation_w: int = None
            dilations: list of int = ()
            pad: int = None
            pad_t: int = None
            pad_l: int = None
            pad_b: int = None
            pad_r: int = None
            pads: list of int = ()
            legacy_pad: int = 0
            same_pad: "NOTSET" or "SAME_UPPER" or "SAME_LOWER" = 'NOTSET'
            round_up: bool = False
            group: int = 1
            widens: bool = False
            adj: int = None
            adj_h: int = None
            adj_w: int = None
            adjs: list of int = ()
        """
    def Copy(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Copy([x], [y])

        A copy of x.
        """
    def CopyCPUToGPU(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""CopyCPUToGPU([x], [y])

        A copy of x. Blobs move to the device that reads them, so no net needs this.
        """
    def CopyFromCPUInput(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""CopyFromCPUInput([x], [y])

        A copy of x on this operator's device.
        """
    def CopyGPUToCPU(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""CopyGPUToCPU([x], [y])

        A copy of x. Blobs move to the device that reads them, so no net needs this.
        """
    def CopyOnDeviceLike(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""CopyOnDeviceLike([x, like], [y])

        A copy of x. Blobs move to the device that reads them, so `like` is not consulted.
        """
    def CopyRowsToTensor(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""CopyRowsToTensor([table, indices, row], [y])

        table[indices] = row, in place.
        """
    def Cos(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Cos([x], [y])

        The cosine.
        """
    def Cosh(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Cosh([x], [y])

        The hyperbolic cosine.
        """
    def CosineEmbeddingCriterion(self, inputs: _In = ..., outputs: _Out = ..., *, margin: float | None = ..., **kwargs: Any) -> Any:
        r"""CosineEmbeddingCriterion([similarity, labels], [y])

        1 - similarity where the label is 1, and elsewhere max(0, similarity - `margin`).

        Arguments:
            margin: float = 0.0
        """
    def CosineSimilarity(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""CosineSimilarity([a, b], [y])

        The cosine of the angle between each row of a and the same row of b; 0 for a zero row.
        """
    def CountDown(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""CountDown([counter], [done])

        Takes one from the counter, and tells whether it was already at zero or below.
        """
    def CountUp(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""CountUp([counter], [former])

        Adds one to the counter, and gives its former count.
        """
    def CreateBlobsQueue(self, inputs: _In = ..., outputs: _Out = ..., *, capacity: int | None = ..., num_blobs: int | None = ..., field_names: Sequence[str] | None = ..., enforce_unique_name: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""CreateBlobsQueue([], [queue])

        A queue of at most `capacity` records, each of `num_blobs` blobs.

        `field_names` may name those. It needs no `enforce_unique_name`: queues share nothing.

        Arguments:
            capacity: int = 1
            num_blobs: int = 1
            field_names: list of str = ()
            enforce_unique_name: bool = False
        """
    def CreateCounter(self, inputs: _In = ..., outputs: _Out = ..., *, init_count: int | None = ..., **kwargs: Any) -> Any:
        r"""CreateCounter([], [counter])

        A counter that starts at `init_count`.

        Arguments:
            init_count: int = 0
        """
    def CreateDB(self, inputs: _In = ..., outputs: _Out = ..., *, db: str | None = ..., db_type: str | None = ..., num_shards: int | None = ..., shard_id: int | None = ..., **kwargs: Any) -> Any:
        r"""CreateDB([], [reader])

        A reader of the database `db`, whose `db_type` is "minidb" or "lmdb".

        It reads every `num_shards`-th record from `shard_id` on, and starts again after the last. A
        relative path is looked for in the current folder, and then in the workspace's root folder.

        Arguments:
            db: str = ''
            db_type: str = ''
            num_shards: int = 1
            shard_id: int = 0
        """
    def CreateMutex(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""CreateMutex([], [mutex])

        The first input of AtomicIter.
        """
    def CreateScope(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""CreateScope([], [scope])

        A scope for Do.
        """
    def CrossEntropy(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""CrossEntropy([x, labels], [y])

        Minus the sum of labels · log(x) over each row, where both hold probabilities.
        """
    def Cube(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Cube([x], [y])

        x cubed.
        """
    def Cumulate(self, inputs: _In = ..., outputs: _Out = ..., *, function: str | None = ..., exclusive: bool | int | None = ..., reverse: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""Cumulate([x, axis], [y])

        The running sums or products of x along `axis`.

        With `exclusive`, each leaves out its own term. With `reverse`, they start at the end.

        Arguments:
            function: "sum" or "prod" = 'sum'
            exclusive: bool = False
            reverse: bool = False
        """
    def DBExists(self, inputs: _In = ..., outputs: _Out = ..., *, absolute_path: bool | int | None = ..., db_type: str | None = ..., db_name: str | None = ..., **kwargs: Any) -> Any:
        r"""DBExists([], [exists])

        Whether there is a database at `db_name`.

        Arguments:
            absolute_path: bool = False
            db_type: str = ''
            db_name: str
        """
    def DecayAdagrad(self, inputs: _In = ..., outputs: _Out = ..., *, epsilon: float | None = ..., beta1: float | None = ..., beta2: float | None = ..., weight_decay: float | None = ..., bias_correction_first: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""DecayAdagrad([parameter, first, second, gradient, lr, iteration], [new_parameter, new_first, new_second])

        Adam whose second moment is a plain sum, as in Adagrad, so that `beta2` changes nothing.

        `weight_decay` times the parameter is added to the step. The first moment is corrected for its
        start at 0, unless bias_correction_first=False.

        Arguments:
            epsilon: float = 1e-05
            beta1: float = 0.9
            beta2: float = 0.999
            weight_decay: float = 0.0
            bias_correction_first: bool = True
        """
    def DenseVectorToIdList(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""DenseVectorToIdList([x], [lengths, ids])

        For each row, how many of its values are not zero, and their columns.
        """
    def DepthConcat(self, inputs: _In = ..., outputs: _Out = ..., *, axis: int | None = ..., order: str | None = ..., add_axis: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""DepthConcat([x, more*], [y, sizes])

        Concat, as the oldest nets call it.

        Arguments:
            axis: int = None
            order: "NCHW" or "NHWC" = 'NCHW'
            add_axis: bool = False
        """
    def DepthSplit(self, inputs: _In = ..., outputs: _Out = ..., *, axis: int | None = ..., order: str | None = ..., add_axis: bool | int | None = ..., split: Sequence[int] | None = ..., **kwargs: Any) -> Any:
        r"""DepthSplit([x, sizes?], [part, more*])

        Split, as the oldest nets call it.

        Arguments:
            axis: int = None
            order: "NCHW" or "NHWC" = 'NCHW'
            add_axis: bool = False
            split: list of int = ()
        """
    def DequantizeLinear(self, inputs: _In = ..., outputs: _Out = ..., *, axis: int | None = ..., block_size: int | None = ..., **kwargs: Any) -> Any:
        r"""DequantizeLinear([x, scale, zero_point?], [y])

        (x - zero_point) * scale in float32, for integers x. It undoes QuantizeLinear.

        Arguments:
            axis: int = 1
            block_size: int = 0
        """
    def DequeueBlobs(self, inputs: _In = ..., outputs: _Out = ..., *, timeout_secs: float | None = ..., **kwargs: Any) -> Any:
        r"""DequeueBlobs([queue], [blobs*])

        Waits for the oldest record and removes it. `timeout_secs`, if positive, limits the wait.

        Arguments:
            timeout_secs: float = 0.0
        """
    def Determinant(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Determinant([x], [y])

        The determinant of each matrix in the last two axes.
        """
    def DiagonalFill(self, inputs: _In = ..., outputs: _Out = ..., *, shape: Sequence[int] | None = ..., extra_shape: Sequence[int] | None = ..., input_as_shape: bool | int | None = ..., value: Any | None = ..., dtype: int | str | None = ..., **kwargs: Any) -> Any:
        r"""DiagonalFill([like?, value?], [y])

        Zeros, with `value` wherever all of an element's indices are equal.

        Arguments:
            shape: list of int = ()
            extra_shape: list of int = ()
            input_as_shape: bool = False
            value: any = None
            dtype: int or str = None
        """
    def DistributeFpnProposals(self, inputs: _In = ..., outputs: _Out = ..., *, legacy_plus_one: bool | int | None = ..., roi_min_level: int | None = ..., roi_max_level: int | None = ..., roi_canonical_level: int | None = ..., roi_canonical_scale: float | None = ..., **kwargs: Any) -> Any:
        r"""DistributeFpnProposals([rois], [levels_then_order*])

        The RoIs of each level from `roi_min_level` to `roi_max_level`, then the way back.

        A RoI whose side is `roi_canonical_scale` goes to `roi_canonical_level`, and each doubling adds
        one. BatchPermutation by the last output puts the concatenated levels in the original order.

        Arguments:
            legacy_plus_one: bool = True
            roi_min_level: int = 2
            roi_max_level: int = 5
            roi_canonical_level: int = 4
            roi_canonical_scale: float = 224
        """
    def Div(self, inputs: _In = ..., outputs: _Out = ..., *, broadcast: bool | int | None = ..., axis: int | None = ..., axis_str: str | None = ..., order: str | None = ..., **kwargs: Any) -> Any:
        r"""Div([a, b], [c])

        a / b, with broadcasting. Quotients of integers are rounded towards zero.

        Arguments:
            broadcast: bool = False
            axis: int = -1
            axis_str: str = ''
            order: str = 'NCHW'
        """
    def Do(self, inputs: _In = ..., outputs: _Out = ..., *, recorded: bool | int | None = ..., net: Any | None = ..., inner_blobs: Sequence[str] | None = ..., outer_blobs_idx: Sequence[int] | None = ..., reuse_workspace: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""Do([inputs*], [outputs*])

        Runs `net` in a workspace of its own. Its last input and output is a scope from CreateScope.

        `inner_blobs[i]` there is the blob at `outer_blobs_idx[i]` among the other inputs and then
        outputs. With `reuse_workspace`, it also sees what the last Do on that scope left.

        Arguments:
            recorded: bool = False
            net: NetDef
            inner_blobs: list of str = ()
            outer_blobs_idx: list of int = ()
            reuse_workspace: bool = False
        """
    def DotProduct(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""DotProduct([a, b], [y])

        The dot product of each row of a with the same row of b.
        """
    def DotProductWithPadding(self, inputs: _In = ..., outputs: _Out = ..., *, pad_value: float | None = ..., replicate: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""DotProductWithPadding([a, b], [y])

        DotProduct, where the shorter rows are filled up with `pad_value`, or `replicate`d.

        Arguments:
            pad_value: float = 0.0
            replicate: bool = False
        """
    def DropAxes(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""DropAxes([x, axes?], [y])

        x without these `axes`, which have the size one; by default, without all of that size.
        """
    def Dropout(self, inputs: _In = ..., outputs: _Out = ..., *, ratio: float | None = ..., is_test: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""Dropout([x], [y, mask?])

        x with a random share `ratio` of it zeroed and the rest scaled up to make up for that; and
        the mask of what was kept. With `is_test`, x as it is.

        Arguments:
            ratio: float = 0.5
            is_test: bool
        """
    def DropoutGrad(self, inputs: _In = ..., outputs: _Out = ..., *, ratio: float | None = ..., is_test: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""DropoutGrad([dy, mask?], [y])

        The gradient of Dropout.

        Arguments:
            ratio: float = 0.5
            is_test: bool = False
        """
    def DynamicQuantizeLinear(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""DynamicQuantizeLinear([x], [y, scale, zero_point])

        x in uint8, with the scale and the zero point that just cover its values and zero.
        """
    def EQ(self, inputs: _In = ..., outputs: _Out = ..., *, broadcast: bool | int | None = ..., axis: int | None = ..., axis_str: str | None = ..., order: str | None = ..., **kwargs: Any) -> Any:
        r"""EQ([a, b], [c])

        a == b, with broadcasting.

        Arguments:
            broadcast: bool = False
            axis: int = -1
            axis_str: str = ''
            order: str = 'NCHW'
        """
    def Einsum(self, inputs: _In = ..., outputs: _Out = ..., *, equation: str | None = ..., **kwargs: Any) -> Any:
        r"""Einsum([x, more*], [y])

        The sums of products that `equation` describes, as in NumPy.

        Arguments:
            equation: str
        """
    def ElementOffsets(self, inputs: _In = ..., outputs: _Out = ..., *, axis: int | None = ..., **kwargs: Any) -> Any:
        r"""ElementOffsets([x, indices], [y])

        For each of the indices along `axis`, the place in the flattened x that it stands for.

        Along the other axes, the index's own position counts.

        Arguments:
            axis: int = 0
        """
    def ElementwiseLinear(self, inputs: _In = ..., outputs: _Out = ..., *, axis: int | None = ..., **kwargs: Any) -> Any:
        r"""ElementwiseLinear([x, w, b], [y])

        x * w + b, with a pair for each column. The dimensions of x from `axis` count as one.

        Arguments:
            axis: int = 1
        """
    def Elu(self, inputs: _In = ..., outputs: _Out = ..., *, alpha: float | None = ..., **kwargs: Any) -> Any:
        r"""Elu([x], [y])

        x, or `alpha` · (exp(x) - 1) where it is negative.

        Arguments:
            alpha: float = 1.0
        """
    def EnqueueBlobs(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""EnqueueBlobs([queue, blobs*], [blobs*])

        Waits for room, and adds copies of the blobs, which are also its outputs.
        """
    def EnsureCPUOutput(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""EnsureCPUOutput([x], [y])

        A copy of x. Blobs move to the device that reads them, so no net needs this.
        """
    def EnsureClipped(self, inputs: _In = ..., outputs: _Out = ..., *, min: float | None = ..., max: float | None = ..., **kwargs: Any) -> Any:
        r"""EnsureClipped([table, indices?, gradient?], [y])

        Limits the values to the range from `min` to `max`.

        Arguments:
            min: float = -3.4028234663852886e+38
            max: float = 3.4028234663852886e+38
        """
    def EnsureDense(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""EnsureDense([x], [y])

        A copy of x whose gradient is dense, even if it is only ever gathered from.
        """
    def Erf(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Erf([x], [y])

        The error function.
        """
    def Exp(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Exp([x], [y])

        e to the power of x.
        """
    def Expand(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Expand([x, shape], [y])

        x broadcast with the shape that the second input lists, in which -1 keeps x's size.
        """
    def ExpandDims(self, inputs: _In = ..., outputs: _Out = ..., *, dims: Sequence[int] | None = ..., **kwargs: Any) -> Any:
        r"""ExpandDims([x], [y])

        x with axes of the size one added, so that they are the result's axes `dims`.

        Arguments:
            dims: list of int
        """
    def Expm1(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Expm1([x], [y])

        exp(x) - 1, which stays precise near zero.
        """
    def FC(self, inputs: _In = ..., outputs: _Out = ..., *, axis: int | None = ..., axis_w: int | None = ..., **kwargs: Any) -> Any:
        r"""FC([x, w, b], [y])

        x · wᵀ + b. The dimensions of x from `axis`, and of w from `axis_w`, count as one.

        Arguments:
            axis: int = 1
            axis_w: int = 1
        """
    def FCTransposed(self, inputs: _In = ..., outputs: _Out = ..., *, axis: int | None = ..., axis_w: int | None = ..., **kwargs: Any) -> Any:
        r"""FCTransposed([x, w, b], [y])

        x · w + b: FC with the weights stored as [inputs, outputs].

        Arguments:
            axis: int = 1
            axis_w: int = 1
        """
    def FP16MomentumSGDUpdate(self, inputs: _In = ..., outputs: _Out = ..., *, momentum: float | None = ..., nesterov: bool | int | None = ..., weight_decay: float | None = ..., **kwargs: Any) -> Any:
        r"""FP16MomentumSGDUpdate([gradient, velocity, lr, parameter], [step, new_velocity, new_parameter])

        FP32MomentumSGDUpdate for float16 blobs. The arithmetic is in float32.

        Arguments:
            momentum: float = 0.0
            nesterov: bool = False
            weight_decay: float = 0.0
        """
    def FP32MomentumSGDUpdate(self, inputs: _In = ..., outputs: _Out = ..., *, momentum: float | None = ..., nesterov: bool | int | None = ..., weight_decay: float | None = ..., **kwargs: Any) -> Any:
        r"""FP32MomentumSGDUpdate([gradient, velocity, lr, parameter], [step, new_velocity, new_parameter])

        MomentumSGDUpdate, with `weight_decay` times the parameter added to the gradient.

        Arguments:
            momentum: float = 0.0
            nesterov: bool = False
            weight_decay: float = 0.0
        """
    def FileStoreHandlerCreate(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""FileStoreHandlerCreate([], [store])

        Always refused: in Caffe2, it lets several machines find each other through a folder.
        """
    def Find(self, inputs: _In = ..., outputs: _Out = ..., *, missing_value: int | None = ..., **kwargs: Any) -> Any:
        r"""Find([keys, queries], [y])

        For each query, the last position in `keys` that holds it, or else `missing_value`.

        Arguments:
            missing_value: int = -1
        """
    def Flatten(self, inputs: _In = ..., outputs: _Out = ..., *, axis: int | None = ..., **kwargs: Any) -> Any:
        r"""Flatten([x], [y])

        x as a matrix, whose rows are made of the dimensions from `axis` onwards.

        Arguments:
            axis: int = 1
        """
    def FlattenToVec(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""FlattenToVec([x], [y])

        x as a vector.
        """
    def FlexibleTopK(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""FlexibleTopK([x, k], [values, indices])

        The `k[i]` largest values of row i along the last axis, end to end, and their columns.
        """
    def Float16ConstantFill(self, inputs: _In = ..., outputs: _Out = ..., *, shape: Sequence[int] | None = ..., extra_shape: Sequence[int] | None = ..., input_as_shape: bool | int | None = ..., value: Any | None = ..., dtype: int | str | None = ..., **kwargs: Any) -> Any:
        r"""Float16ConstantFill([like?, value?], [y])

        ConstantFill in float16, unless `dtype` says otherwise.

        Arguments:
            shape: list of int = ()
            extra_shape: list of int = ()
            input_as_shape: bool = False
            value: any = None
            dtype: int or str = 12
        """
    def Float16SparseNormalize(self, inputs: _In = ..., outputs: _Out = ..., *, use_max_norm: bool | int | None = ..., norm: float | None = ..., **kwargs: Any) -> Any:
        r"""Float16SparseNormalize([table, indices, gradient?], [y])

        SparseNormalize, under the name that Caffe2 has for float16.

        Arguments:
            use_max_norm: bool = True
            norm: float = 1.0
        """
    def Float16UniformFill(self, inputs: _In = ..., outputs: _Out = ..., *, shape: Sequence[int] | None = ..., extra_shape: Sequence[int] | None = ..., input_as_shape: bool | int | None = ..., dtype: int | str | None = ..., min: float | None = ..., max: float | None = ..., **kwargs: Any) -> Any:
        r"""Float16UniformFill([like?, low?, high?], [y])

        UniformFill in float16.

        Arguments:
            shape: list of int = ()
            extra_shape: list of int = ()
            input_as_shape: bool = False
            dtype: int or str = 1
            min: float = 0
            max: float = 1
        """
    def FloatToFused8BitRowwiseQuantized(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""FloatToFused8BitRowwiseQuantized([x], [y])

        x as a fused table, with rows along the last axis.
        """
    def FloatToFused8BitRowwiseQuantizedHalfScaleBias(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""FloatToFused8BitRowwiseQuantizedHalfScaleBias([x], [y])

        x as a fused table whose scales and biases are float16.
        """
    def FloatToHalf(self, inputs: _In = ..., outputs: _Out = ..., *, clip: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""FloatToHalf([x], [y])

        x in float16. With `clip`, what is too large becomes the largest float16, not infinity.

        Arguments:
            clip: bool = False
        """
    def FloatToRowwiseQuantized8Bits(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""FloatToRowwiseQuantized8Bits([x], [table, scaling])

        A matrix as bytes that span each row's range, and the rows' scales and biases.
        """
    def Floor(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Floor([x], [y])

        x rounded down to a whole number.
        """
    def FourierTransform(self, inputs: _In = ..., outputs: _Out = ..., *, axis: int | None = ..., inverse: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""FourierTransform([x], [y])

        The discrete Fourier transform along `axis`, or its `inverse`, without any scaling.

        The last axis of x and of the result holds the real and the imaginary part.

        Arguments:
            axis: int = -2
            inverse: bool = False
        """
    def Free(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Free([blobs*], [freed*])

        Empties blobs in place, so that later operators can use their memory. Each gets shape [0].
        """
    def Ftrl(self, inputs: _In = ..., outputs: _Out = ..., *, alpha: float | None = ..., beta: float | None = ..., lambda1: float | None = ..., lambda2: float | None = ..., **kwargs: Any) -> Any:
        r"""Ftrl([parameter, state, gradient, alpha?], [new_parameter, new_state])

        A step for a whole parameter.

        Arguments:
            alpha: float = 0.005
            beta: float = 1.0
            lambda1: float = 0.001
            lambda2: float = 0.001
        """
    def Fused8BitRowwiseQuantizedHalfScaleBiasToFloat(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Fused8BitRowwiseQuantizedHalfScaleBiasToFloat([table], [y])

        The floats that a fused table with float16 scales and biases stands for.
        """
    def Fused8BitRowwiseQuantizedHalfScaleBiasToHalfFloat(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Fused8BitRowwiseQuantizedHalfScaleBiasToHalfFloat([table], [y])

        Fused8BitRowwiseQuantizedHalfScaleBiasToFloat. As in Caffe2, this too gives float32.
        """
    def Fused8BitRowwiseQuantizedToFloat(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Fused8BitRowwiseQuantizedToFloat([table], [y])

        The floats that a fused table stands for.
        """
    def Fused8BitRowwiseQuantizedToHalfFloat(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Fused8BitRowwiseQuantizedToHalfFloat([table], [y])

        The float16 that a fused table stands for.
        """
    def GE(self, inputs: _In = ..., outputs: _Out = ..., *, broadcast: bool | int | None = ..., axis: int | None = ..., axis_str: str | None = ..., order: str | None = ..., **kwargs: Any) -> Any:
        r"""GE([a, b], [c])

        a >= b, with broadcasting.

        Arguments:
            broadcast: bool = False
            axis: int = -1
            axis_str: str = ''
            order: str = 'NCHW'
        """
    def GFtrl(self, inputs: _In = ..., outputs: _Out = ..., *, alpha: float | None = ..., beta: float | None = ..., lambda1: float | None = ..., lambda2: float | None = ..., **kwargs: Any) -> Any:
        r"""GFtrl([parameter, state, gradient, alpha?], [new_parameter, new_state])

        Ftrl with a group lasso, which zeroes the weights of an input for all outputs together.

        Arguments:
            alpha: float = 0.005
            beta: float = 1.0
            lambda1: float = 0.001
            lambda2: float = 0.001
        """
    def GRUUnit(self, inputs: _In = ..., outputs: _Out = ..., *, drop_states: bool | int | None = ..., sequence_lengths: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""GRUUnit([old_hidden, gates, clock*], [hidden])

        The new state of a GRU, which is [1, batch, width]. The gates are those for reset and update,
        and the candidate, in which the reset must already have been applied.

        `clock` is the sequences' lengths, if `sequence_lengths`, and the timestep. A sequence that has
        ended keeps its state, or with `drop_states` gets zeros.

        Arguments:
            drop_states: bool = False
            sequence_lengths: bool = True
        """
    def GT(self, inputs: _In = ..., outputs: _Out = ..., *, broadcast: bool | int | None = ..., axis: int | None = ..., axis_str: str | None = ..., order: str | None = ..., **kwargs: Any) -> Any:
        r"""GT([a, b], [c])

        a > b, with broadcasting.

        Arguments:
            broadcast: bool = False
            axis: int = -1
            axis_str: str = ''
            order: str = 'NCHW'
        """
    def Gather(self, inputs: _In = ..., outputs: _Out = ..., *, axis: int | None = ..., match_outer: bool | int | None = ..., dense_gradient: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""Gather([data, indices], [y])

        The slices of `data` at `indices` along `axis`. Along axis 0, the gradient is sparse.

        With `match_outer`, the indices begin with the data's dimensions before the axis.
        `dense_gradient` makes the gradient dense along axis 0 too.

        Arguments:
            axis: int = 0
            match_outer: bool = False
            dense_gradient: bool = False
        """
    def GatherByKey(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""GatherByKey([keys, part, more*], [y])

        The reverse of Partition: the partitions' rows, in the order of the keys.
        """
    def GatherFused8BitRowwise(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""GatherFused8BitRowwise([table, indices], [y])

        The floats that these rows of a fused table stand for.
        """
    def GatherPadding(self, inputs: _In = ..., outputs: _Out = ..., *, padding_width: int | None = ..., end_padding_width: int | None = ..., **kwargs: Any) -> Any:
        r"""GatherPadding([data, lengths?], [start, end?])

        The sum of the rows that RemovePadding drops. With two outputs, one for each end.

        If both widths are zero, the sum is the int64 0.

        Arguments:
            padding_width: int = 1
            end_padding_width: int = -1
        """
    def GatherRanges(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""GatherRanges([data, ranges], [y, lengths])

        The values in the ranges [examples, ranges, (start, length)], and each example's count.
        """
    def GatherRangesToDense(self, inputs: _In = ..., outputs: _Out = ..., *, lengths: Sequence[int] | None = ..., min_observation: int | None = ..., max_mismatched_ratio: float | None = ..., max_empty_ratio: float | None = ..., **kwargs: Any) -> Any:
        r"""GatherRangesToDense([data, ranges, keys?], [y, more*])

        GatherRanges, with an output [examples, lengths[i]] for the i-th range of all examples.

        `keys` sort the values within each range. A range that is empty, or has another length, gives
        zeros. It is an error if these exceed `max_empty_ratio` or `max_mismatched_ratio` of the
        examples of all runs so far, which count as at least `min_observation`.

        Arguments:
            lengths: list of int
            min_observation: int = 10000
            max_mismatched_ratio: float = 0.01
            max_empty_ratio: float = 1.0
        """
    def GaussianFill(self, inputs: _In = ..., outputs: _Out = ..., *, shape: Sequence[int] | None = ..., extra_shape: Sequence[int] | None = ..., input_as_shape: bool | int | None = ..., dtype: int | str | None = ..., mean: float | None = ..., std: float | None = ..., **kwargs: Any) -> Any:
        r"""GaussianFill([like?], [y])

        Normally distributed floats.

        Arguments:
            shape: list of int = ()
            extra_shape: list of int = ()
            input_as_shape: bool = False
            dtype: int or str = 1
            mean: float = 0.0
            std: float = 1.0
        """
    def Gelu(self, inputs: _In = ..., outputs: _Out = ..., *, fast_gelu: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""Gelu([x], [y])

        x times the standard normal distribution at x, which `fast_gelu` approximates by a tanh.

        Arguments:
            fast_gelu: bool = False
        """
    def GeneratePaddedProposals(self, inputs: _In = ..., outputs: _Out = ..., *, anchors: Sequence[float] | None = ..., stride: float | None = ..., pre_nms_topN: int | None = ..., post_nms_topN: int | None = ..., nms_thresh: float | None = ..., min_size: float | None = ..., largest_growth: float | None = ..., **kwargs: Any) -> Any:
        r"""GeneratePaddedProposals([scores, deltas, im_info], [rois, roi_scores])

        Detectron's proposals, from scores [N, A, H, W] and deltas [N, 4A, H, W], with padding.

        `anchors` lists the corners of the A anchors of the top left cell, which repeat every `stride`
        pixels. Each image gets a row for each of its `pre_nms_topN` best anchors, which is moved and
        cut to the image. A box is dropped if it or its score is NaN, if it is under `min_size` original
        pixels, if it overlaps a better one by `nms_thresh` or more, or if `post_nms_topN` better ones
        remain. Its row then has the image -1 and the score -inf; see UnpadRois.

        Arguments:
            anchors: list of float
            stride: float = 16.0
            pre_nms_topN: int = 6000
            post_nms_topN: int = 300
            nms_thresh: float = 0.7
            min_size: float = 0.0
            largest_growth: float = 4.135166556742356
        """
    def GenerateProposals(self, inputs: _In = ..., outputs: _Out = ..., *, legacy_plus_one: bool | int | None = ..., angle_bound_on: bool | int | None = ..., angle_bound_lo: int | None = ..., angle_bound_hi: int | None = ..., clip_angle_thresh: float | None = ..., spatial_scale: float | None = ..., pre_nms_topN: int | None = ..., post_nms_topN: int | None = ..., nms_thresh: float | None = ..., min_size: float | None = ..., **kwargs: Any) -> Any:
        r"""GenerateProposals([scores, deltas, im_info, anchors], [rois, roi_scores])

        RoIs and their scores, from scores [N, A, H, W] and deltas [N, 4A, H, W] for A anchors.

        The anchors repeat every 1 / `spatial_scale` pixels. For each image, the `pre_nms_topN` best are
        moved and cut to it. Those under `min_size` original pixels, or that overlap a better one by
        more than `nms_thresh`, are dropped, and the `post_nms_topN` best remain. Anchors of five
        numbers give rotated boxes.

        Arguments:
            legacy_plus_one: bool = True
            angle_bound_on: bool = True
            angle_bound_lo: int = -90
            angle_bound_hi: int = 90
            clip_angle_thresh: float = 1.0
            spatial_scale: float = 0.0625
            pre_nms_topN: int = 6000
            post_nms_topN: int = 300
            nms_thresh: float = 0.7
            min_size: float = 16.0
        """
    def GivenTensorBoolFill(self, inputs: _In = ..., outputs: _Out = ..., *, shape: Sequence[int] | None = ..., extra_shape: Sequence[int] | None = ..., input_as_shape: bool | int | None = ..., values: Any | None = ..., dtype: int | str | None = ..., **kwargs: Any) -> Any:
        r"""GivenTensorBoolFill([like?], [y])

        A boolean tensor of the listed `values`.

        Arguments:
            shape: list of int = ()
            extra_shape: list of int = ()
            input_as_shape: bool = False
            values: any = ()
            dtype: int or str = None
        """
    def GivenTensorByteStringToUInt8Fill(self, inputs: _In = ..., outputs: _Out = ..., *, shape: Sequence[int] | None = ..., extra_shape: Sequence[int] | None = ..., input_as_shape: bool | int | None = ..., values: Sequence[bytes] | None = ..., **kwargs: Any) -> Any:
        r"""GivenTensorByteStringToUInt8Fill([like?], [y])

        A uint8 tensor of the bytes of `values`, which lists one string.

        Arguments:
            shape: list of int = ()
            extra_shape: list of int = ()
            input_as_shape: bool = False
            values: list of bytes
        """
    def GivenTensorDoubleFill(self, inputs: _In = ..., outputs: _Out = ..., *, shape: Sequence[int] | None = ..., extra_shape: Sequence[int] | None = ..., input_as_shape: bool | int | None = ..., values: Any | None = ..., dtype: int | str | None = ..., **kwargs: Any) -> Any:
        r"""GivenTensorDoubleFill([like?], [y])

        A float64 tensor of the listed `values`.

        Arguments:
            shape: list of int = ()
            extra_shape: list of int = ()
            input_as_shape: bool = False
            values: any = ()
            dtype: int or str = None
        """
    def GivenTensorFill(self, inputs: _In = ..., outputs: _Out = ..., *, shape: Sequence[int] | None = ..., extra_shape: Sequence[int] | None = ..., input_as_shape: bool | int | None = ..., values: Any | None = ..., dtype: int | str | None = ..., **kwargs: Any) -> Any:
        r"""GivenTensorFill([like?], [y])

        A tensor of the listed `values`, which are float32 unless `dtype` says otherwise.

        Arguments:
            shape: list of int = ()
            extra_shape: list of int = ()
            input_as_shape: bool = False
            values: any = ()
            dtype: int or str = None
        """
    def GivenTensorInt16Fill(self, inputs: _In = ..., outputs: _Out = ..., *, shape: Sequence[int] | None = ..., extra_shape: Sequence[int] | None = ..., input_as_shape: bool | int | None = ..., values: Any | None = ..., dtype: int | str | None = ..., **kwargs: Any) -> Any:
        r"""GivenTensorInt16Fill([like?], [y])

        An int16 tensor of the listed `values`.

        Arguments:
            shape: list of int = ()
            extra_shape: list of int = ()
            input_as_shape: bool = False
            values: any = ()
            dtype: int or str = None
        """
    def GivenTensorInt64Fill(self, inputs: _In = ..., outputs: _Out = ..., *, shape: Sequence[int] | None = ..., extra_shape: Sequence[int] | None = ..., input_as_shape: bool | int | None = ..., values: Any | None = ..., dtype: int | str | None = ..., **kwargs: Any) -> Any:
        r"""GivenTensorInt64Fill([like?], [y])

        An int64 tensor of the listed `values`.

        Arguments:
            shape: list of int = ()
            extra_shape: list of int = ()
            input_as_shape: bool = False
            values: any = ()
            dtype: int or str = None
        """
    def GivenTensorIntFill(self, inputs: _In = ..., outputs: _Out = ..., *, shape: Sequence[int] | None = ..., extra_shape: Sequence[int] | None = ..., input_as_shape: bool | int | None = ..., values: Any | None = ..., dtype: int | str | None = ..., **kwargs: Any) -> Any:
        r"""GivenTensorIntFill([like?], [y])

        An int32 tensor of the listed `values`.

        Arguments:
            shape: list of int = ()
            extra_shape: list of int = ()
            input_as_shape: bool = False
            values: any = ()
            dtype: int or str = None
        """
    def GivenTensorStringFill(self, inputs: _In = ..., outputs: _Out = ..., *, shape: Sequence[int] | None = ..., extra_shape: Sequence[int] | None = ..., input_as_shape: bool | int | None = ..., values: Any | None = ..., dtype: int | str | None = ..., **kwargs: Any) -> Any:
        r"""GivenTensorStringFill([like?], [y])

        A tensor of the listed strings.

        Arguments:
            shape: list of int = ()
            extra_shape: list of int = ()
            input_as_shape: bool = False
            values: any = ()
            dtype: int or str = None
        """
    def Glu(self, inputs: _In = ..., outputs: _Out = ..., *, dim: int | None = ..., **kwargs: Any) -> Any:
        r"""Glu([x], [y])

        The first half of x along the axis `dim`, times the sigmoid of the second half.

        Arguments:
            dim: int = -1
        """
    def GridSample(self, inputs: _In = ..., outputs: _Out = ..., *, mode: str | None = ..., padding_mode: str | None = ..., align_corners: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""GridSample([x, grid], [y])

        x sampled at the points of a grid [batch, ..., coordinates], as by ONNX's operator.

        The coordinates run from -1 to 1, and that of the last axis of x comes first.

        Arguments:
            mode: "nearest" or "linear" or "cubic" = 'linear'
            padding_mode: "zeros" or "border" or "reflection" = 'zeros'
            align_corners: bool = False
        """
    def GroupNorm(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., epsilon: float | None = ..., group: int | None = ..., **kwargs: Any) -> Any:
        r"""GroupNorm([x, scale, bias], [y, mean?, inverse_std?])

        InstanceNorm with statistics that the channels share within each of `group` groups.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            epsilon: float = 1e-05
            group: int = 32
        """
    def GroupSpatialSoftmax(self, inputs: _In = ..., outputs: _Out = ..., *, num_classes: int | None = ..., order: str | None = ..., **kwargs: Any) -> Any:
        r"""GroupSpatialSoftmax([x], [y])

        The softmax over each run of `num_classes` channels, at every pixel.

        Arguments:
            num_classes: int = 81
            order: "NCHW" = 'NCHW'
        """
    def HalfFloatToFused8BitRowwiseQuantized(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""HalfFloatToFused8BitRowwiseQuantized([x], [y])

        FloatToFused8BitRowwiseQuantized, under the name that Caffe2 has for float16.
        """
    def HalfFloatToFused8BitRowwiseQuantizedHalfScaleBias(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""HalfFloatToFused8BitRowwiseQuantizedHalfScaleBias([x], [y])

        FloatToFused8BitRowwiseQuantizedHalfScaleBias, under the name that Caffe2 has for float16.
        """
    def HalfToFloat(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""HalfToFloat([x], [y])

        x in float32.
        """
    def HardSigmoid(self, inputs: _In = ..., outputs: _Out = ..., *, alpha: float | None = ..., beta: float | None = ..., **kwargs: Any) -> Any:
        r"""HardSigmoid([x], [y])

        `alpha` · x + `beta`, limited to the range from 0 to 1.

        Arguments:
            alpha: float = 0.2
            beta: float = 0.5
        """
    def HasElements(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""HasElements([x, more*], [y])

        Whether any of the inputs has an element.
        """
    def HeatmapMaxKeypoint(self, inputs: _In = ..., outputs: _Out = ..., *, should_output_softmax: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""HeatmapMaxKeypoint([heatmaps, boxes], [keypoints])

        The peaks of heat maps [R, K, H, W] that cover boxes [R, 4], placed finer than a cell.

        The result is [R, 4, K]: x, y, the peak's height and, with `should_output_softmax`, the
        probability of its cell, or else zero.

        Arguments:
            should_output_softmax: bool = False
        """
    def Histogram(self, inputs: _In = ..., outputs: _Out = ..., *, bin_edges: Sequence[float] | None = ..., **kwargs: Any) -> Any:
        r"""Histogram([x, more*], [y])

        How many values of all inputs lie from each of the `bin_edges` up to the next.

        Arguments:
            bin_edges: list of float
        """
    def If(self, inputs: _In = ..., outputs: _Out = ..., *, recorded: bool | int | None = ..., then_net: Any | None = ..., else_net: Any | None = ..., **kwargs: Any) -> Any:
        r"""If([condition, inputs*], [outputs*])

        Runs `then_net` if the condition, one boolean, is true, and else `else_net`.

        Both run in the same workspace. AddGradientOperators sets `recorded`, and adds an output.

        Arguments:
            recorded: bool = False
            then_net: NetDef
            else_net: NetDef = None
        """
    def Im2Col(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., kernel: int | None = ..., kernel_h: int | None = ..., kernel_w: int | None = ..., kernels: Sequence[int] | None = ..., stride: int | None = ..., stride_h: int | None = ..., stride_w: int | None = ..., strides: Sequence[int] | None = ..., dilation: int | None = ..., dilation_h: int | None = ..., dilation_w: int | None = ..., dilations: Sequence[int] | None = ..., pad: int | None = ..., pad_t: int | None = ..., pad_l: int | None = ..., pad_b: int | None = ..., pad_r: int | None = ..., pads: Sequence[int] | None = ..., legacy_pad: int | None = ..., same_pad: str | None = ..., round_up: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""Im2Col([x], [y])

        For each position of a window as in Conv, all that it covers, as channels.

        They are ordered like a filter of Conv: [channels, *kernel], or [*kernel, channels] in NHWC.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            kernel: int = None
            kernel_h: int = None
            kernel_w: int = None
            kernels: list of int = ()
            stride: int = None
            stride_h: int = None
            stride_w: int = None
            strides: list of int = ()
            dilation: int = None
            dilation_h: int = None
            dilation_w: int = None
            dilations: list of int = ()
            pad: int = None
            pad_t: int = None
            pad_l: int = None
            pad_b: int = None
            pad_r: int = None
            pads: list of int = ()
            legacy_pad: int = 0
            same_pad: "NOTSET" or "SAME_UPPER" or "SAME_LOWER" = 'NOTSET'
            round_up: bool = False
        """
    def ImageInput(self, inputs: _In = ..., outputs: _Out = ..., *, db: str | None = ..., db_type: str | None = ..., num_shards: int | None = ..., shard_id: int | None = ..., is_test: bool | int | None = ..., color: bool | int | None = ..., crop: int | None = ..., scale: int | None = ..., minsize: int | None = ..., random_scale: Sequence[int] | None = ..., warp: bool | int | None = ..., scale_jitter_type: int | None = ..., mirror: bool | int | None = ..., color_jitter: bool | int | None = ..., img_saturation: float | None = ..., img_brightness: float | None = ..., img_contrast: float | None = ..., color_lighting: bool | int | None = ..., color_lighting_std: float | None = ..., mean: float | None = ..., std: float | None = ..., mean_per_channel: Sequence[float] | None = ..., std_per_channel: Sequence[float] | None = ..., batch_size: int | None = ..., use_caffe_datum: bool | int | None = ..., use_gpu_transform: bool | int | None = ..., output_type: int | str | None = ..., label_type: int | None = ..., num_labels: int | None = ..., output_sizes: Sequence[int] | None = ..., bounding_ymin: int | None = ..., bounding_xmin: int | None = ..., bounding_height: int | None = ..., bounding_width: int | None = ..., decode_threads: int | None = ..., **kwargs: Any) -> Any:
        r"""ImageInput([reader?], [images, labels, others*])

        `batch_size` images, in BGR and NHWC (with `use_gpu_transform`, NCHW), and their labels.

        A record is Caffe's Datum, with `use_caffe_datum`. Or it is a TensorProtos: the image (a file
        in a string, or pixels), the label, a tensor for each further output, of `output_sizes`, and
        perhaps a box (top, left, height, width) that overrides the `bounding_` arguments.

        The image is turned as its EXIF data says, and cut to the box. Its shorter side (with `warp`,
        each side) is scaled to `scale`, to a size within `random_scale`, or up to `minsize`;
        `scale_jitter_type=1` takes a part of random size instead. A square of `crop` is taken, and
        `mean` and `std` normalize it. With `is_test` the square lies in the middle, and there is no
        mirroring and no jitter.

        `label_type` is 0 or 4 for one label. The others give `num_labels` values: 1 from indices, 3
        from indices and a further tensor of weights, and 2 and 5 as they are stored.

        Arguments:
            db: str = ''
            db_type: str = ''
            num_shards: int = 1
            shard_id: int = 0
            is_test: bool = False
            color: bool = True
            crop: int
            scale: int = -1
            minsize: int = -1
            random_scale: list of int = (-1, -1)
            warp: bool = False
            scale_jitter_type: int = 0
            mirror: bool = False
            color_jitter: bool = False
            img_saturation: float = 0.4
            img_brightness: float = 0.4
            img_contrast: float = 0.4
            color_lighting: bool = False
            color_lighting_std: float = 0.1
            mean: float = 0.0
            std: float = 1.0
            mean_per_channel: list of float = ()
            std_per_channel: list of float = ()
            batch_size: int
            use_caffe_datum: bool = False
            use_gpu_transform: bool = False
            output_type: int or str = 1
            label_type: int = 0
            num_labels: int = 0
            output_sizes: list of int = ()
            bounding_ymin: int = -1
            bounding_xmin: int = -1
            bounding_height: int = -1
            bounding_width: int = -1
            decode_threads: int = 4
        """
    def IndexFreeze(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""IndexFreeze([index], [same_index])

        Makes the index take no more keys.
        """
    def IndexGet(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""IndexGet([index, keys], [numbers])

        The keys' numbers. A new key gets the next one, or 0 if the index is frozen.
        """
    def IndexHash(self, inputs: _In = ..., outputs: _Out = ..., *, seed: int | None = ..., modulo: int | None = ..., **kwargs: Any) -> Any:
        r"""IndexHash([keys], [y])

        Each integer hashed, with `seed`, to one from 0 up to `modulo`. This needs no index.

        Arguments:
            seed: int = 0
            modulo: int
        """
    def IndexLoad(self, inputs: _In = ..., outputs: _Out = ..., *, skip_first_entry: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""IndexLoad([index, keys], [same_index])

        Replaces the index's keys by these, or with `skip_first_entry` by all but the first.

        Arguments:
            skip_first_entry: bool = False
        """
    def IndexSize(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""IndexSize([index], [size])

        The number that the next key would get.
        """
    def IndexStore(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""IndexStore([index], [keys])

        The index's keys, in the order of their numbers.
        """
    def InstanceNorm(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., epsilon: float | None = ..., **kwargs: Any) -> Any:
        r"""InstanceNorm([x, scale, bias], [y, mean?, inverse_std?])

        Each channel of each sample brought to the mean zero and the variance one, then scaled and
        shifted by its channel's pair; and those means and inverse deviations.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            epsilon: float = 1e-05
        """
    def Int8Add(self, inputs: _In = ..., outputs: _Out = ..., *, broadcast: bool | int | None = ..., axis: int | None = ..., axis_str: str | None = ..., order: str | None = ..., Y_scale: float | None = ..., Y_zero_point: int | None = ..., **kwargs: Any) -> Any:
        r"""Int8Add([a, b], [y])

        Add for Int8 tensors.

        Arguments:
            broadcast: bool = False
            axis: int = -1
            axis_str: str = ''
            order: str = 'NCHW'
            Y_scale: float = None
            Y_zero_point: int = None
        """
    def Int8AddRelu(self, inputs: _In = ..., outputs: _Out = ..., *, broadcast: bool | int | None = ..., axis: int | None = ..., axis_str: str | None = ..., order: str | None = ..., Y_scale: float | None = ..., Y_zero_point: int | None = ..., **kwargs: Any) -> Any:
        r"""Int8AddRelu([a, b], [y])

        Add and then Relu, for Int8 tensors.

        Arguments:
            broadcast: bool = False
            axis: int = -1
            axis_str: str = ''
            order: str = 'NCHW'
            Y_scale: float = None
            Y_zero_point: int = None
        """
    def Int8AveragePool(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., kernel: int | None = ..., kernel_h: int | None = ..., kernel_w: int | None = ..., kernels: Sequence[int] | None = ..., stride: int | None = ..., stride_h: int | None = ..., stride_w: int | None = ..., strides: Sequence[int] | None = ..., dilation: int | None = ..., dilation_h: int | None = ..., dilation_w: int | None = ..., dilations: Sequence[int] | None = ..., pad: int | None = ..., pad_t: int | None = ..., pad_l: int | None = ..., pad_b: int | None = ..., pad_r: int | None = ..., pads: Sequence[int] | None = ..., legacy_pad: int | None = ..., same_pad: str | None = ..., round_up: bool | int | None = ..., global_pooling: bool | int | None = ..., count_include_pad: bool | int | None = ..., Y_scale: float | None = ..., Y_zero_point: int | None = ..., **kwargs: Any) -> Any:
        r"""Int8AveragePool([x], [y])

        AveragePool for an Int8 tensor. By default the padding counts, as zeros.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            kernel: int = None
            kernel_h: int = None
            kernel_w: int = None
            kernels: list of int = ()
            stride: int = None
            stride_h: int = None
            stride_w: int = None
            strides: list of int = ()
            dilation: int = None
            dilation_h: int = None
            dilation_w: int = None
            dilations: list of int = ()
            pad: int = None
            pad_t: int = None
            pad_l: int = None
            pad_b: int = None
            pad_r: int = None
            pads: list of int = ()
            legacy_pad: int = 0
            same_pad: "NOTSET" or "SAME_UPPER" or "SAME_LOWER" = 'NOTSET'
            round_up: bool = False
            global_pooling: bool = False
            count_include_pad: bool = True
            Y_scale: float = None
            Y_zero_point: int = None
        """
    def Int8AveragePoolRelu(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., kernel: int | None = ..., kernel_h: int | None = ..., kernel_w: int | None = ..., kernels: Sequence[int] | None = ..., stride: int | None = ..., stride_h: int | None = ..., stride_w: int | None = ..., strides: Sequence[int] | None = ..., dilation: int | None = ..., dilation_h: int | None = ..., dilation_w: int | None = ..., dilations: Sequence[int] | None = ..., pad: int | None = ..., pad_t: int | None = ..., pad_l: int | None = ..., pad_b: int | None = ..., pad_r: int | None = ..., pads: Sequence[int] | None = ..., legacy_pad: int | None = ..., same_pad: str | None = ..., round_up: bool | int | None = ..., global_pooling: bool | int | None = ..., count_include_pad: bool | int | None = ..., Y_scale: float | None = ..., Y_zero_point: int | None = ..., **kwargs: Any) -> Any:
        r"""Int8AveragePoolRelu([x], [y])

        AveragePool and then Relu, for an Int8 tensor.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            kernel: int = None
            kernel_h: int = None
            kernel_w: int = None
            kernels: list of int = ()
            stride: int = None
            stride_h: int = None
            stride_w: int = None
            strides: list of int = ()
            dilation: int = None
            dilation_h: int = None
            dilation_w: int = None
            dilations: list of int = ()
            pad: int = None
            pad_t: int = None
            pad_l: int = None
            pad_b: int = None
            pad_r: int = None
            pads: list of int = ()
            legacy_pad: int = 0
            same_pad: "NOTSET" or "SAME_UPPER" or "SAME_LOWER" = 'NOTSET'
            round_up: bool = False
            global_pooling: bool = False
            count_include_pad: bool = True
            Y_scale: float = None
            Y_zero_point: int = None
        """
    def Int8ChannelShuffle(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., group: int | None = ..., Y_scale: float | None = ..., Y_zero_point: int | None = ..., **kwargs: Any) -> Any:
        r"""Int8ChannelShuffle([x], [y])

        ChannelShuffle for an Int8 tensor.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            group: int = 1
            Y_scale: float = None
            Y_zero_point: int = None
        """
    def Int8Concat(self, inputs: _In = ..., outputs: _Out = ..., *, axis: int | None = ..., order: str | None = ..., add_axis: bool | int | None = ..., Y_scale: float | None = ..., Y_zero_point: int | None = ..., **kwargs: Any) -> Any:
        r"""Int8Concat([x, more*], [y, sizes?])

        Concat for Int8 tensors. Without `axis` or `order`, it joins them along the first axis.

        Arguments:
            axis: int = None
            order: "NCHW" or "NHWC" = None
            add_axis: bool = False
            Y_scale: float = None
            Y_zero_point: int = None
        """
    def Int8Conv(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., kernel: int | None = ..., kernel_h: int | None = ..., kernel_w: int | None = ..., kernels: Sequence[int] | None = ..., stride: int | None = ..., stride_h: int | None = ..., stride_w: int | None = ..., strides: Sequence[int] | None = ..., dilation: int | None = ..., dilation_h: int | None = ..., dilation_w: int | None = ..., dilations: Sequence[int] | None = ..., pad: int | None = ..., pad_t: int | None = ..., pad_l: int | None = ..., pad_b: int | None = ..., pad_r: int | None = ..., pads: Sequence[int] | None = ..., legacy_pad: int | None = ..., same_pad: str | None = ..., round_up: bool | int | None = ..., group: int | None = ..., no_gradient_to_input: bool | int | None = ..., Y_scale: float | None = ..., Y_zero_point: int | None = ..., **kwargs: Any) -> Any:
        r"""Int8Conv([x, w, b?], [y])

        Conv for Int8 tensors.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            kernel: int = None
            kernel_h: int = None
            kernel_w: int = None
            kernels: list of int = ()
            stride: int = None
            stride_h: int = None
            stride_w: int = None
            strides: list of int = ()
            dilation: int = None
            dilation_h: int = None
            dilation_w: int = None
            dilations: list of int = ()
            pad: int = None
            pad_t: int = None
            pad_l: int = None
            pad_b: int = None
            pad_r: int = None
            pads: list of int = ()
            legacy_pad: int = 0
            same_pad: "NOTSET" or "SAME_UPPER" or "SAME_LOWER" = 'NOTSET'
            round_up: bool = False
            group: int = 1
            no_gradient_to_input: bool = False
            Y_scale: float = None
            Y_zero_point: int = None
        """
    def Int8ConvRelu(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., kernel: int | None = ..., kernel_h: int | None = ..., kernel_w: int | None = ..., kernels: Sequence[int] | None = ..., stride: int | None = ..., stride_h: int | None = ..., stride_w: int | None = ..., strides: Sequence[int] | None = ..., dilation: int | None = ..., dilation_h: int | None = ..., dilation_w: int | None = ..., dilations: Sequence[int] | None = ..., pad: int | None = ..., pad_t: int | None = ..., pad_l: int | None = ..., pad_b: int | None = ..., pad_r: int | None = ..., pads: Sequence[int] | None = ..., legacy_pad: int | None = ..., same_pad: str | None = ..., round_up: bool | int | None = ..., group: int | None = ..., no_gradient_to_input: bool | int | None = ..., Y_scale: float | None = ..., Y_zero_point: int | None = ..., **kwargs: Any) -> Any:
        r"""Int8ConvRelu([x, w, b?], [y])

        Conv and then Relu, for Int8 tensors.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            kernel: int = None
            kernel_h: int = None
            kernel_w: int = None
            kernels: list of int = ()
            stride: int = None
            stride_h: int = None
            stride_w: int = None
            strides: list of int = ()
            dilation: int = None
            dilation_h: int = None
            dilation_w: int = None
            dilations: list of int = ()
            pad: int = None
            pad_t: int = None
            pad_l: int = None
            pad_b: int = None
            pad_r: int = None
            pads: list of int = ()
            legacy_pad: int = 0
            same_pad: "NOTSET" or "SAME_UPPER" or "SAME_LOWER" = 'NOTSET'
            round_up: bool = False
            group: int = 1
            no_gradient_to_input: bool = False
            Y_scale: float = None
            Y_zero_point: int = None
        """
    def Int8ConvTranspose(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., kernel: int | None = ..., kernel_h: int | None = ..., kernel_w: int | None = ..., kernels: Sequence[int] | None = ..., stride: int | None = ..., stride_h: int | None = ..., stride_w: int | None = ..., strides: Sequence[int] | None = ..., dilation: int | None = ..., dilation_h: int | None = ..., dilation_w: int | None = ..., dilations: Sequence[int] | None = ..., pad: int | None = ..., pad_t: int | None = ..., pad_l: int | None = ..., pad_b: int | None = ..., pad_r: int | None = ..., pads: Sequence[int] | None = ..., legacy_pad: int | None = ..., same_pad: str | None = ..., round_up: bool | int | None = ..., group: int | None = ..., no_gradient_to_input: bool | int | None = ..., adj: int | None = ..., adj_h: int | None = ..., adj_w: int | None = ..., adjs: Sequence[int] | None = ..., Y_scale: float | None = ..., Y_zero_point: int | None = ..., **kwargs: Any) -> Any:
        r"""Int8ConvTranspose([x, w, b?], [y])

        ConvTranspose for Int8 tensors.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            kernel: int = None
            kernel_h: int = None
            kernel_w: int = None
            kernels: list of int = ()
            stride: int = None
            stride_h: int = None
            stride_w: int = None
            strides: list of int = ()
            dilation: int = None
            dilation_h: int = None
            dilation_w: int = None
            dilations: list of int = ()
            pad: int = None
            pad_t: int = None
            pad_l: int = None
            pad_b: int = None
            pad_r: int = None
            pads: list of int = ()
            legacy_pad: int = 0
            same_pad: "NOTSET" or "SAME_UPPER" or "SAME_LOWER" = 'NOTSET'
            round_up: bool = False
            group: int = 1
            no_gradient_to_input: bool = False
            adj: int = None
            adj_h: int = None
            adj_w: int = None
            adjs: list of int = ()
            Y_scale: float = None
            Y_zero_point: int = None
        """
    def Int8Dequantize(self, inputs: _In = ..., outputs: _Out = ..., *, Y_scale: float | None = ..., Y_zero_point: int | None = ..., **kwargs: Any) -> Any:
        r"""Int8Dequantize([x], [y])

        The floats that an Int8 tensor stands for.

        Arguments:
            Y_scale: float = None
            Y_zero_point: int = None
        """
    def Int8FC(self, inputs: _In = ..., outputs: _Out = ..., *, axis: int | None = ..., axis_w: int | None = ..., Y_scale: float | None = ..., Y_zero_point: int | None = ..., **kwargs: Any) -> Any:
        r"""Int8FC([x, w, b], [y])

        FC for Int8 tensors.

        Arguments:
            axis: int = 1
            axis_w: int = 1
            Y_scale: float = None
            Y_zero_point: int = None
        """
    def Int8FCRelu(self, inputs: _In = ..., outputs: _Out = ..., *, axis: int | None = ..., axis_w: int | None = ..., Y_scale: float | None = ..., Y_zero_point: int | None = ..., **kwargs: Any) -> Any:
        r"""Int8FCRelu([x, w, b], [y])

        FC and then Relu, for Int8 tensors.

        Arguments:
            axis: int = 1
            axis_w: int = 1
            Y_scale: float = None
            Y_zero_point: int = None
        """
    def Int8Flatten(self, inputs: _In = ..., outputs: _Out = ..., *, axis: int | None = ..., Y_scale: float | None = ..., Y_zero_point: int | None = ..., **kwargs: Any) -> Any:
        r"""Int8Flatten([x], [y])

        Flatten for an Int8 tensor.

        Arguments:
            axis: int = 1
            Y_scale: float = None
            Y_zero_point: int = None
        """
    def Int8GivenIntTensorFill(self, inputs: _In = ..., outputs: _Out = ..., *, shape: Sequence[int] | None = ..., extra_shape: Sequence[int] | None = ..., input_as_shape: bool | int | None = ..., values: Any | None = ..., dtype: int | str | None = ..., Y_scale: float | None = ..., Y_zero_point: int | None = ..., **kwargs: Any) -> Any:
        r"""Int8GivenIntTensorFill([], [y])

        An Int8 tensor of the listed int32 `values`, which is what a layer takes as its bias.

        Arguments:
            shape: list of int = ()
            extra_shape: list of int = ()
            input_as_shape: bool = False
            values: any = ()
            dtype: int or str = None
            Y_scale: float = None
            Y_zero_point: int = None
        """
    def Int8GivenTensorFill(self, inputs: _In = ..., outputs: _Out = ..., *, shape: Sequence[int] | None = ..., extra_shape: Sequence[int] | None = ..., input_as_shape: bool | int | None = ..., values: Sequence[bytes] | None = ..., Y_scale: float | None = ..., Y_zero_point: int | None = ..., **kwargs: Any) -> Any:
        r"""Int8GivenTensorFill([], [y])

        An Int8 tensor of the bytes in the string `values`.

        Arguments:
            shape: list of int = ()
            extra_shape: list of int = ()
            input_as_shape: bool = False
            values: list of bytes
            Y_scale: float = None
            Y_zero_point: int = None
        """
    def Int8LeakyRelu(self, inputs: _In = ..., outputs: _Out = ..., *, alpha: float | None = ..., Y_scale: float | None = ..., Y_zero_point: int | None = ..., **kwargs: Any) -> Any:
        r"""Int8LeakyRelu([x], [y])

        LeakyRelu for an Int8 tensor.

        Arguments:
            alpha: float = 0.01
            Y_scale: float = None
            Y_zero_point: int = None
        """
    def Int8MaxPool(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., kernel: int | None = ..., kernel_h: int | None = ..., kernel_w: int | None = ..., kernels: Sequence[int] | None = ..., stride: int | None = ..., stride_h: int | None = ..., stride_w: int | None = ..., strides: Sequence[int] | None = ..., dilation: int | None = ..., dilation_h: int | None = ..., dilation_w: int | None = ..., dilations: Sequence[int] | None = ..., pad: int | None = ..., pad_t: int | None = ..., pad_l: int | None = ..., pad_b: int | None = ..., pad_r: int | None = ..., pads: Sequence[int] | None = ..., legacy_pad: int | None = ..., same_pad: str | None = ..., round_up: bool | int | None = ..., global_pooling: bool | int | None = ..., Y_scale: float | None = ..., Y_zero_point: int | None = ..., **kwargs: Any) -> Any:
        r"""Int8MaxPool([x], [y])

        MaxPool for an Int8 tensor, whose scale and zero point the result has by default.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            kernel: int = None
            kernel_h: int = None
            kernel_w: int = None
            kernels: list of int = ()
            stride: int = None
            stride_h: int = None
            stride_w: int = None
            strides: list of int = ()
            dilation: int = None
            dilation_h: int = None
            dilation_w: int = None
            dilations: list of int = ()
            pad: int = None
            pad_t: int = None
            pad_l: int = None
            pad_b: int = None
            pad_r: int = None
            pads: list of int = ()
            legacy_pad: int = 0
            same_pad: "NOTSET" or "SAME_UPPER" or "SAME_LOWER" = 'NOTSET'
            round_up: bool = False
            global_pooling: bool = False
            Y_scale: float = None
            Y_zero_point: int = None
        """
    def Int8MaxPoolRelu(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., kernel: int | None = ..., kernel_h: int | None = ..., kernel_w: int | None = ..., kernels: Sequence[int] | None = ..., stride: int | None = ..., stride_h: int | None = ..., stride_w: int | None = ..., strides: Sequence[int] | None = ..., dilation: int | None = ..., dilation_h: int | None = ..., dilation_w: int | None = ..., dilations: Sequence[int] | None = ..., pad: int | None = ..., pad_t: int | None = ..., pad_l: int | None = ..., pad_b: int | None = ..., pad_r: int | None = ..., pads: Sequence[int] | None = ..., legacy_pad: int | None = ..., same_pad: str | None = ..., round_up: bool | int | None = ..., global_pooling: bool | int | None = ..., Y_scale: float | None = ..., Y_zero_point: int | None = ..., **kwargs: Any) -> Any:
        r"""Int8MaxPoolRelu([x], [y])

        MaxPool and then Relu, for an Int8 tensor.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            kernel: int = None
            kernel_h: int = None
            kernel_w: int = None
            kernels: list of int = ()
            stride: int = None
            stride_h: int = None
            stride_w: int = None
            strides: list of int = ()
            dilation: int = None
            dilation_h: int = None
            dilation_w: int = None
            dilations: list of int = ()
            pad: int = None
            pad_t: int = None
            pad_l: int = None
            pad_b: int = None
            pad_r: int = None
            pads: list of int = ()
            legacy_pad: int = 0
            same_pad: "NOTSET" or "SAME_UPPER" or "SAME_LOWER" = 'NOTSET'
            round_up: bool = False
            global_pooling: bool = False
            Y_scale: float = None
            Y_zero_point: int = None
        """
    def Int8Mul(self, inputs: _In = ..., outputs: _Out = ..., *, broadcast: bool | int | None = ..., axis: int | None = ..., axis_str: str | None = ..., order: str | None = ..., Y_scale: float | None = ..., Y_zero_point: int | None = ..., **kwargs: Any) -> Any:
        r"""Int8Mul([a, b], [y])

        Mul for Int8 tensors.

        Arguments:
            broadcast: bool = False
            axis: int = -1
            axis_str: str = ''
            order: str = 'NCHW'
            Y_scale: float = None
            Y_zero_point: int = None
        """
    def Int8Quantize(self, inputs: _In = ..., outputs: _Out = ..., *, Y_scale: float | None = ..., Y_zero_point: int | None = ..., **kwargs: Any) -> Any:
        r"""Int8Quantize([x], [y])

        Floats as the nearest bytes of an Int8 tensor. Halves go to the even number of steps.

        Arguments:
            Y_scale: float = None
            Y_zero_point: int = None
        """
    def Int8Relu(self, inputs: _In = ..., outputs: _Out = ..., *, Y_scale: float | None = ..., Y_zero_point: int | None = ..., **kwargs: Any) -> Any:
        r"""Int8Relu([x], [y])

        Relu for an Int8 tensor, whose scale and zero point the result has by default.

        Arguments:
            Y_scale: float = None
            Y_zero_point: int = None
        """
    def Int8Reshape(self, inputs: _In = ..., outputs: _Out = ..., *, shape: Sequence[int] | None = ..., allow_zero: bool | int | None = ..., Y_scale: float | None = ..., Y_zero_point: int | None = ..., **kwargs: Any) -> Any:
        r"""Int8Reshape([x, new_shape?], [y, old_shape])

        Reshape for an Int8 tensor.

        Arguments:
            shape: list of int = None
            allow_zero: bool = None
            Y_scale: float = None
            Y_zero_point: int = None
        """
    def Int8ResizeNearest(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., height_scale: float | None = ..., width_scale: float | None = ..., Y_scale: float | None = ..., Y_zero_point: int | None = ..., output_size: Sequence[int] | None = ..., **kwargs: Any) -> Any:
        r"""Int8ResizeNearest([x], [y])

        ResizeNearest for an Int8 tensor, whose scale and zero point the result has by default.

        `output_size`, a height and a width that are multiples of x's, overrules the two factors.

        Arguments:
            order: "NCHW" or "NHWC" = 'NHWC'
            height_scale: float = 1.0
            width_scale: float = 1.0
            Y_scale: float = None
            Y_zero_point: int = None
            output_size: list of int = ()
        """
    def Int8RoIAlign(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., spatial_scale: float | None = ..., pooled_h: int | None = ..., pooled_w: int | None = ..., sampling_ratio: int | None = ..., aligned: bool | int | None = ..., Y_scale: float | None = ..., Y_zero_point: int | None = ..., **kwargs: Any) -> Any:
        r"""Int8RoIAlign([x, rois], [y])

        RoIAlign for an Int8 map. As in Caffe2, a sample outside the map counts as the byte 0.

        Arguments:
            order: "NCHW" or "NHWC" = 'NHWC'
            spatial_scale: float = 1.0
            pooled_h: int = 1
            pooled_w: int = 1
            sampling_ratio: int = -1
            aligned: bool = False
            Y_scale: float = None
            Y_zero_point: int = None
        """
    def Int8Sigmoid(self, inputs: _In = ..., outputs: _Out = ..., *, Y_scale: float | None = ..., Y_zero_point: int | None = ..., **kwargs: Any) -> Any:
        r"""Int8Sigmoid([x], [y])

        Sigmoid for an Int8 tensor. Caffe2 needs Y_scale=1/256.

        Arguments:
            Y_scale: float = None
            Y_zero_point: int = None
        """
    def Int8Slice(self, inputs: _In = ..., outputs: _Out = ..., *, starts: Sequence[int] | None = ..., ends: Sequence[int] | None = ..., Y_scale: float | None = ..., Y_zero_point: int | None = ..., dim: int | None = ..., start_idx: int | None = ..., end_idx: int | None = ..., **kwargs: Any) -> Any:
        r"""Int8Slice([x, starts?, ends?], [y])

        Slice for an Int8 tensor. It also cuts the one axis `dim` from `start_idx` to `end_idx`.

        Arguments:
            starts: list of int = ()
            ends: list of int = ()
            Y_scale: float = None
            Y_zero_point: int = None
            dim: int = None
            start_idx: int = 0
            end_idx: int = -1
        """
    def Int8Softmax(self, inputs: _In = ..., outputs: _Out = ..., *, axis: int | None = ..., Y_scale: float | None = ..., Y_zero_point: int | None = ..., **kwargs: Any) -> Any:
        r"""Int8Softmax([x], [y])

        Softmax for an Int8 tensor. Caffe2 needs Y_scale=1/256.

        Arguments:
            axis: int = 1
            Y_scale: float = None
            Y_zero_point: int = None
        """
    def Int8Sum(self, inputs: _In = ..., outputs: _Out = ..., *, Y_scale: float | None = ..., Y_zero_point: int | None = ..., **kwargs: Any) -> Any:
        r"""Int8Sum([x, more*], [y])

        Sum for Int8 tensors.

        Arguments:
            Y_scale: float = None
            Y_zero_point: int = None
        """
    def Int8SumRelu(self, inputs: _In = ..., outputs: _Out = ..., *, Y_scale: float | None = ..., Y_zero_point: int | None = ..., **kwargs: Any) -> Any:
        r"""Int8SumRelu([x, more*], [y])

        Sum and then Relu, for Int8 tensors.

        Arguments:
            Y_scale: float = None
            Y_zero_point: int = None
        """
    def Int8Transpose(self, inputs: _In = ..., outputs: _Out = ..., *, axes: Sequence[int] | None = ..., Y_scale: float | None = ..., Y_zero_point: int | None = ..., **kwargs: Any) -> Any:
        r"""Int8Transpose([x], [y])

        Transpose for an Int8 tensor.

        Arguments:
            axes: list of int = ()
            Y_scale: float = None
            Y_zero_point: int = None
        """
    def IntIndexCreate(self, inputs: _In = ..., outputs: _Out = ..., *, max_elements: int | None = ..., **kwargs: Any) -> Any:
        r"""IntIndexCreate([], [index])

        An empty index for int32 keys, with room for fewer than `max_elements` of them.

        Arguments:
            max_elements: int = 2147483647
        """
    def IntegralImage(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""IntegralImage([x], [y])

        y[n, c, i, j] is the sum of x[n, c, :i, :j], so y has one row and one column more than x.
        """
    def IsEmpty(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""IsEmpty([x], [y])

        Whether x has no element.
        """
    def IsMemberOf(self, inputs: _In = ..., outputs: _Out = ..., *, value: Any | None = ..., dtype: int | None = ..., **kwargs: Any) -> Any:
        r"""IsMemberOf([x], [y])

        Whether each element of x is in the list `value`. The list decides `dtype`.

        Arguments:
            value: any = ()
            dtype: int = None
        """
    def IsNaN(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""IsNaN([x], [y])

        1 where x is NaN and 0 elsewhere, as uint8.
        """
    def Iter(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Iter([counter], [y])

        The iteration counter plus one. It is meant to run in place.
        """
    def KeySplit(self, inputs: _In = ..., outputs: _Out = ..., *, categorical_limit: int | None = ..., **kwargs: Any) -> Any:
        r"""KeySplit([keys], [positions, more*])

        Output i lists the positions of the keys that are i. There are `categorical_limit`.

        Arguments:
            categorical_limit: int
        """
    def L1Distance(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""L1Distance([a, b], [y])

        The sum of |a - b| over each row.
        """
    def LC(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., kernel: int | None = ..., kernel_h: int | None = ..., kernel_w: int | None = ..., kernels: Sequence[int] | None = ..., stride: int | None = ..., stride_h: int | None = ..., stride_w: int | None = ..., strides: Sequence[int] | None = ..., dilation: int | None = ..., dilation_h: int | None = ..., dilation_w: int | None = ..., dilations: Sequence[int] | None = ..., pad: int | None = ..., pad_t: int | None = ..., pad_l: int | None = ..., pad_b: int | None = ..., pad_r: int | None = ..., pads: Sequence[int] | None = ..., legacy_pad: int | None = ..., same_pad: str | None = ..., round_up: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""LC([x, w, b?], [y])

        Conv, in which w is [*positions, filters, channels, *kernel] and b [*positions, filters].

        In NHWC order, the channels of w come last.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            kernel: int = None
            kernel_h: int = None
            kernel_w: int = None
            kernels: list of int = ()
            stride: int = None
            stride_h: int = None
            stride_w: int = None
            strides: list of int = ()
            dilation: int = None
            dilation_h: int = None
            dilation_w: int = None
            dilations: list of int = ()
            pad: int = None
            pad_t: int = None
            pad_l: int = None
            pad_b: int = None
            pad_r: int = None
            pads: list of int = ()
            legacy_pad: int = 0
            same_pad: "NOTSET" or "SAME_UPPER" or "SAME_LOWER" = 'NOTSET'
            round_up: bool = False
        """
    def LC1D(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., kernel: int | None = ..., kernel_h: int | None = ..., kernel_w: int | None = ..., kernels: Sequence[int] | None = ..., stride: int | None = ..., stride_h: int | None = ..., stride_w: int | None = ..., strides: Sequence[int] | None = ..., dilation: int | None = ..., dilation_h: int | None = ..., dilation_w: int | None = ..., dilations: Sequence[int] | None = ..., pad: int | None = ..., pad_t: int | None = ..., pad_l: int | None = ..., pad_b: int | None = ..., pad_r: int | None = ..., pads: Sequence[int] | None = ..., legacy_pad: int | None = ..., same_pad: str | None = ..., round_up: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""LC1D([x, w, b?], [y])

        LC on sequences.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            kernel: int = None
            kernel_h: int = None
            kernel_w: int = None
            kernels: list of int = ()
            stride: int = None
            stride_h: int = None
            stride_w: int = None
            strides: list of int = ()
            dilation: int = None
            dilation_h: int = None
            dilation_w: int = None
            dilations: list of int = ()
            pad: int = None
            pad_t: int = None
            pad_l: int = None
            pad_b: int = None
            pad_r: int = None
            pads: list of int = ()
            legacy_pad: int = 0
            same_pad: "NOTSET" or "SAME_UPPER" or "SAME_LOWER" = 'NOTSET'
            round_up: bool = False
        """
    def LC2D(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., kernel: int | None = ..., kernel_h: int | None = ..., kernel_w: int | None = ..., kernels: Sequence[int] | None = ..., stride: int | None = ..., stride_h: int | None = ..., stride_w: int | None = ..., strides: Sequence[int] | None = ..., dilation: int | None = ..., dilation_h: int | None = ..., dilation_w: int | None = ..., dilations: Sequence[int] | None = ..., pad: int | None = ..., pad_t: int | None = ..., pad_l: int | None = ..., pad_b: int | None = ..., pad_r: int | None = ..., pads: Sequence[int] | None = ..., legacy_pad: int | None = ..., same_pad: str | None = ..., round_up: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""LC2D([x, w, b?], [y])

        LC on images.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            kernel: int = None
            kernel_h: int = None
            kernel_w: int = None
            kernels: list of int = ()
            stride: int = None
            stride_h: int = None
            stride_w: int = None
            strides: list of int = ()
            dilation: int = None
            dilation_h: int = None
            dilation_w: int = None
            dilations: list of int = ()
            pad: int = None
            pad_t: int = None
            pad_l: int = None
            pad_b: int = None
            pad_r: int = None
            pads: list of int = ()
            legacy_pad: int = 0
            same_pad: "NOTSET" or "SAME_UPPER" or "SAME_LOWER" = 'NOTSET'
            round_up: bool = False
        """
    def LC3D(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., kernel: int | None = ..., kernel_h: int | None = ..., kernel_w: int | None = ..., kernels: Sequence[int] | None = ..., stride: int | None = ..., stride_h: int | None = ..., stride_w: int | None = ..., strides: Sequence[int] | None = ..., dilation: int | None = ..., dilation_h: int | None = ..., dilation_w: int | None = ..., dilations: Sequence[int] | None = ..., pad: int | None = ..., pad_t: int | None = ..., pad_l: int | None = ..., pad_b: int | None = ..., pad_r: int | None = ..., pads: Sequence[int] | None = ..., legacy_pad: int | None = ..., same_pad: str | None = ..., round_up: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""LC3D([x, w, b?], [y])

        LC on volumes.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            kernel: int = None
            kernel_h: int = None
            kernel_w: int = None
            kernels: list of int = ()
            stride: int = None
            stride_h: int = None
            stride_w: int = None
            strides: list of int = ()
            dilation: int = None
            dilation_h: int = None
            dilation_w: int = None
            dilations: list of int = ()
            pad: int = None
            pad_t: int = None
            pad_l: int = None
            pad_b: int = None
            pad_r: int = None
            pads: list of int = ()
            legacy_pad: int = 0
            same_pad: "NOTSET" or "SAME_UPPER" or "SAME_LOWER" = 'NOTSET'
            round_up: bool = False
        """
    def LE(self, inputs: _In = ..., outputs: _Out = ..., *, broadcast: bool | int | None = ..., axis: int | None = ..., axis_str: str | None = ..., order: str | None = ..., **kwargs: Any) -> Any:
        r"""LE([a, b], [c])

        a <= b, with broadcasting.

        Arguments:
            broadcast: bool = False
            axis: int = -1
            axis_str: str = ''
            order: str = 'NCHW'
        """
    def LRN(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., size: int | None = ..., alpha: float | None = ..., beta: float | None = ..., bias: float | None = ..., **kwargs: Any) -> Any:
        r"""LRN([x], [y, scale?])

        x / scale ^ `beta`, and that scale: `bias` plus `alpha` times the mean square of the `size`
        channels around each element.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            size: int
            alpha: float = 0.0
            beta: float = 0.0
            bias: float = 1.0
        """
    def LSTMUnit(self, inputs: _In = ..., outputs: _Out = ..., *, drop_states: bool | int | None = ..., sequence_lengths: bool | int | None = ..., forget_bias: float | None = ..., **kwargs: Any) -> Any:
        r"""LSTMUnit([old_hidden, old_cell, gates, clock*], [hidden, cell])

        The new states of an LSTM, which are [1, batch, width]. The gates are, in this order, those
        for input, forgetting and output, and the candidate.

        `clock` is the sequences' lengths, if `sequence_lengths`, and the timestep. A sequence that has
        ended keeps its states, or with `drop_states` gets zeros.

        Arguments:
            drop_states: bool = False
            sequence_lengths: bool = True
            forget_bias: float = 0.0
        """
    def LT(self, inputs: _In = ..., outputs: _Out = ..., *, broadcast: bool | int | None = ..., axis: int | None = ..., axis_str: str | None = ..., order: str | None = ..., **kwargs: Any) -> Any:
        r"""LT([a, b], [c])

        a < b, with broadcasting.

        Arguments:
            broadcast: bool = False
            axis: int = -1
            axis_str: str = ''
            order: str = 'NCHW'
        """
    def LabelCrossEntropy(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""LabelCrossEntropy([x, labels], [y])

        Minus the logarithm of each row's probability at its label.
        """
    def LambdaRankNdcg(self, inputs: _In = ..., outputs: _Out = ..., *, use_ndcg_as_loss: bool | int | None = ..., use_idcg_normalization: bool | int | None = ..., use_exp_gain: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""LambdaRankNdcg([scores, relevance, lengths], [loss, slopes])

        LambdaRank (Burges et al., 2006): each session's loss, and its slope for each score.

        A pair's logistic loss is weighted by how much swapping it changes the discounted gain, where
        the gain is 2 ^ relevance. `use_idcg_normalization` divides by that of the ideal order.
        With `use_ndcg_as_loss`, the loss is instead the gain that the order misses, and with
        use_exp_gain=False as well, the gain is the relevance itself. As in Caffe2, the loss counts
        each pair twice, and the slopes, which are its gradient, once.

        Arguments:
            use_ndcg_as_loss: bool = False
            use_idcg_normalization: bool = True
            use_exp_gain: bool = True
        """
    def Lars(self, inputs: _In = ..., outputs: _Out = ..., *, offset: float | None = ..., lr_min: float | None = ..., **kwargs: Any) -> Any:
        r"""Lars([parameter, gradient, weight_decay, trust, lr_max], [factor])

        A layer's own factor for the learning rate (You et al., 2017), from `lr_min` to `lr_max`.

        It is trust / (|gradient| / |parameter| + weight_decay + offset), or 1 for a parameter of zeros.

        Arguments:
            offset: float = 0.5
            lr_min: float = 0.02
        """
    def LastNWindowCollector(self, inputs: _In = ..., outputs: _Out = ..., *, num_to_collect: int | None = ..., **kwargs: Any) -> Any:
        r"""LastNWindowCollector([ring, cursor, data, mutex?, visited?], [ring, cursor, visited?])

        Adds the rows of `data` to a ring of at most `num_to_collect`, which may start as no tensor.

        `cursor` is the position for the next row, and `visited` counts all rows. Threads may share
        the ring, with or without a `mutex`.

        Arguments:
            num_to_collect: int
        """
    def LayerNorm(self, inputs: _In = ..., outputs: _Out = ..., *, axis: int | None = ..., epsilon: float | None = ..., elementwise_affine: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""LayerNorm([x, scale?, bias?], [y, mean, std])

        x brought to the mean zero and the variance one over the dimensions from `axis` onwards; and
        those means and deviations. With `elementwise_affine`, a scale and a bias follow.

        Arguments:
            axis: int = 1
            epsilon: float = 1e-05
            elementwise_affine: bool = False
        """
    def LeakyRelu(self, inputs: _In = ..., outputs: _Out = ..., *, alpha: float | None = ..., **kwargs: Any) -> Any:
        r"""LeakyRelu([x], [y])

        x, or `alpha` times x where it is negative.

        Arguments:
            alpha: float = 0.01
        """
    def LearningRate(self, inputs: _In = ..., outputs: _Out = ..., *, base_lr: float | None = ..., policy: str | None = ..., gamma: float | None = ..., stepsize: int | None = ..., power: float | None = ..., max_iter: int | None = ..., **kwargs: Any) -> Any:
        r"""LearningRate([iteration], [rate])

        `base_lr` times a factor that `policy` computes from the iteration i.

        fixed: 1. step: gamma ** (i // stepsize). exp: gamma ** i. inv: (1 + gamma * i) ** -power.
        poly: (1 - i / max_iter) ** power, and 0 from then on. warmupCosine: a straight line from
        start_multiplier to 1 at num_iter, and then half a cosine down to end_multiplier at max_iter,
        where it stays; all but max_iter are 0 by default. Caffe2's others work too, with its
        arguments: alter, hill, slope, gate, linearWarmup, constantWarmup, pieceWarmup, cyclical,
        cosine, constantThenLinearWarmup, compositeCyclical, compositeCosine and composite.

        Arguments:
            base_lr: float
            policy: str
            gamma: float = None
            stepsize: int = None
            power: float = None
            max_iter: int = None
        """
    def LearningRateAdaption(self, inputs: _In = ..., outputs: _Out = ..., *, lr_alpha: float | None = ..., normalized_lr_adaption: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""LearningRateAdaption([lr, gradient, step], [new_lr])

        A rate that has learnt from how well a step agrees with the gradient (Baydin et al., 2018).

        It is lr * (1 - lr_alpha * their cosine); or, without `normalized_lr_adaption`,
        lr - lr_alpha * their dot product.

        Arguments:
            lr_alpha: float = 0.01
            normalized_lr_adaption: bool = True
        """
    def LengthsGather(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""LengthsGather([data, lengths, indices], [y])

        The sequences at `indices`, end to end.
        """
    def LengthsMax(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""LengthsMax([data, lengths], [y])

        The maximum of the first `lengths[0]` rows, that of the next `lengths[1]`, and so on.

        Elements that tie for a maximum all get its gradient.
        """
    def LengthsMean(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""LengthsMean([data, lengths], [y])

        The mean of the first `lengths[0]` rows, that of the next `lengths[1]`, and so on.
        """
    def LengthsPad(self, inputs: _In = ..., outputs: _Out = ..., *, target_length: int | None = ..., padding_value: float | None = ..., **kwargs: Any) -> Any:
        r"""LengthsPad([data, lengths], [y])

        The sequences end to end, each filled up to `target_length` rows with `padding_value`.

        Arguments:
            target_length: int
            padding_value: float = -1.0
        """
    def LengthsPartition(self, inputs: _In = ..., outputs: _Out = ..., *, pack_first_input: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""LengthsPartition([lengths, keys, data*], [part, more*])

        Partition for sequences of keys. Each partition's outputs start with its own lengths.

        Arguments:
            pack_first_input: bool = False
        """
    def LengthsRangeFill(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""LengthsRangeFill([lengths], [y])

        0, 1, ..., length - 1 for each length, end to end: [2, 3] gives [0, 1, 0, 1, 2].
        """
    def LengthsSplit(self, inputs: _In = ..., outputs: _Out = ..., *, n_split: int | None = ..., **kwargs: Any) -> Any:
        r"""LengthsSplit([lengths, parts?], [y])

        Each length as `n_split` almost equal ones, the longer first. An input overrules that.

        Arguments:
            n_split: int = 0
        """
    def LengthsSum(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""LengthsSum([data, lengths], [y])

        The sum of the first `lengths[0]` rows, that of the next `lengths[1]`, and so on.
        """
    def LengthsTile(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""LengthsTile([data, lengths], [y])

        Each row of the data, as often as its length says.
        """
    def LengthsToOffsets(self, inputs: _In = ..., outputs: _Out = ..., *, include_last_offset: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""LengthsToOffsets([lengths], [y])

        Where each sequence starts; and with `include_last_offset`, where the last one ends.

        Arguments:
            include_last_offset: bool = False
        """
    def LengthsToRanges(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""LengthsToRanges([lengths], [y])

        A row (start, length) for each sequence.
        """
    def LengthsToSegmentIds(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""LengthsToSegmentIds([lengths], [y])

        Each sequence's number, as often as it is long: [2, 3] gives [0, 0, 1, 1, 1].
        """
    def LengthsToShape(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""LengthsToShape([lengths], [y])

        The number of the sequences and their length, which must be the same for all.
        """
    def LengthsToWeights(self, inputs: _In = ..., outputs: _Out = ..., *, power: float | None = ..., **kwargs: Any) -> Any:
        r"""LengthsToWeights([lengths], [y])

        A float for each row: the length of its sequence, to the power of minus `power`.

        Arguments:
            power: float = 0.5
        """
    def LengthsTopK(self, inputs: _In = ..., outputs: _Out = ..., *, k: int | None = ..., **kwargs: Any) -> Any:
        r"""LengthsTopK([x, lengths], [values, indices])

        The `k` largest values of each sequence, and where in it they are; then zeros, and -1.

        Arguments:
            k: int
        """
    def Load(self, inputs: _In = ..., outputs: _Out = ..., *, absolute_path: bool | int | None = ..., db_type: str | None = ..., db: str | None = ..., dbs: Sequence[str] | None = ..., load_all: bool | int | None = ..., allow_incomplete: bool | int | None = ..., add_prefix: str | None = ..., strip_prefix: str | None = ..., source_blob_names: Sequence[str] | None = ..., keep_device: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""Load([readers*], [blobs*])

        Reads its outputs, or with `load_all` every blob, from `db`, from `dbs` or from readers.

        A stored name loses all up to the end of `strip_prefix`, and gets `add_prefix`.
        `source_blob_names` are the outputs' stored names, where those differ. With `allow_incomplete`,
        outputs that are not found stay as they are. Blobs move to where they are needed, whatever
        `keep_device` says.

        Arguments:
            absolute_path: bool = False
            db_type: str = ''
            db: str = ''
            dbs: list of str = ()
            load_all: bool = False
            allow_incomplete: bool = False
            add_prefix: str = ''
            strip_prefix: str = ''
            source_blob_names: list of str = ()
            keep_device: bool = False
        """
    def Log(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Log([x], [y])

        The natural logarithm.
        """
    def Log1p(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Log1p([x], [y])

        log(1 + x), accurate also where x is tiny.
        """
    def Logit(self, inputs: _In = ..., outputs: _Out = ..., *, eps: float | None = ..., **kwargs: Any) -> Any:
        r"""Logit([x], [y])

        log(x / (1 - x)), after x is limited to the range from `eps` to 1 - `eps`.

        Arguments:
            eps: float = 1e-06
        """
    def LongIndexCreate(self, inputs: _In = ..., outputs: _Out = ..., *, max_elements: int | None = ..., **kwargs: Any) -> Any:
        r"""LongIndexCreate([], [index])

        IntIndexCreate, for int64 keys.

        Arguments:
            max_elements: int = 2147483647
        """
    def LpNorm(self, inputs: _In = ..., outputs: _Out = ..., *, average: bool | int | None = ..., p: int | None = ..., **kwargs: Any) -> Any:
        r"""LpNorm([x], [y])

        The sum of |x| ^ `p` over all elements, or with `average` the mean. No root is taken.

        Arguments:
            average: bool = False
            p: int = 2
        """
    def LpPool(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., kernel: int | None = ..., kernel_h: int | None = ..., kernel_w: int | None = ..., kernels: Sequence[int] | None = ..., stride: int | None = ..., stride_h: int | None = ..., stride_w: int | None = ..., strides: Sequence[int] | None = ..., dilation: int | None = ..., dilation_h: int | None = ..., dilation_w: int | None = ..., dilations: Sequence[int] | None = ..., pad: int | None = ..., pad_t: int | None = ..., pad_l: int | None = ..., pad_b: int | None = ..., pad_r: int | None = ..., pads: Sequence[int] | None = ..., legacy_pad: int | None = ..., same_pad: str | None = ..., round_up: bool | int | None = ..., global_pooling: bool | int | None = ..., p: float | None = ..., **kwargs: Any) -> Any:
        r"""LpPool([x], [y])

        The `p`-norm of each window.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            kernel: int = None
            kernel_h: int = None
            kernel_w: int = None
            kernels: list of int = ()
            stride: int = None
            stride_h: int = None
            stride_w: int = None
            strides: list of int = ()
            dilation: int = None
            dilation_h: int = None
            dilation_w: int = None
            dilations: list of int = ()
            pad: int = None
            pad_t: int = None
            pad_l: int = None
            pad_b: int = None
            pad_r: int = None
            pads: list of int = ()
            legacy_pad: int = 0
            same_pad: "NOTSET" or "SAME_UPPER" or "SAME_LOWER" = 'NOTSET'
            round_up: bool = False
            global_pooling: bool = False
            p: float = 2.0
        """
    def MSRAFill(self, inputs: _In = ..., outputs: _Out = ..., *, shape: Sequence[int] | None = ..., extra_shape: Sequence[int] | None = ..., input_as_shape: bool | int | None = ..., dtype: int | str | None = ..., **kwargs: Any) -> Any:
        r"""MSRAFill([like?], [y])

        Normal floats of variance 2 / fan-out, where the second dimension counts the inputs.

        Arguments:
            shape: list of int = ()
            extra_shape: list of int = ()
            input_as_shape: bool = False
            dtype: int or str = 1
        """
    def MakeTwoClass(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""MakeTwoClass([x], [y])

        Each probability x as the pair 1 - x and x, along a new last axis.
        """
    def MarginRankingCriterion(self, inputs: _In = ..., outputs: _Out = ..., *, margin: float | None = ..., **kwargs: Any) -> Any:
        r"""MarginRankingCriterion([a, b, labels], [y])

        max(0, `margin` - label * (a - b)). The label is 1 where a should be the greater, or -1.

        Arguments:
            margin: float = 1.0
        """
    def MatMul(self, inputs: _In = ..., outputs: _Out = ..., *, trans_a: bool | int | None = ..., trans_b: bool | int | None = ..., axis_a: int | None = ..., axis_b: int | None = ..., **kwargs: Any) -> Any:
        r"""MatMul([a, b, like?], [y])

        a · b, after `trans_a` and `trans_b` have transposed them.

        The dimensions of a from `axis_a`, and of b from `axis_b`, count as one. Gradients use a third
        input, whose shape the result takes.

        Arguments:
            trans_a: bool = False
            trans_b: bool = False
            axis_a: int = 1
            axis_b: int = 1
        """
    def MatMulInteger(self, inputs: _In = ..., outputs: _Out = ..., *, widens: bool | int | None = ..., trans_b: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""MatMulInteger([a, b, a_zero?, b_zero?], [y])

        (a - a_zero) · (b - b_zero), exactly, in int32, with the shapes of NumPy's matmul.

        a and b each hold uint8 or int8, and a zero point has the dtype of its tensor. `trans_b`
        transposes b's matrices. a_zero holds one value, or one for each row of the result: as a vector,
        or in the shape [..., rows, 1]. So does b_zero for the columns, as a vector or in the shape
        [..., 1, columns].

        A sum that does not fit into int32 is an error. With `widens`, the result is int64 if the sums
        have so many terms that this could happen, which takes more than 33,025.

        Arguments:
            widens: bool = False
            trans_b: bool = False
        """
    def Max(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Max([x, more*], [y])

        The maximum of tensors of one shape. Of those that tie, the first gets the gradient.
        """
    def MaxPool(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., kernel: int | None = ..., kernel_h: int | None = ..., kernel_w: int | None = ..., kernels: Sequence[int] | None = ..., stride: int | None = ..., stride_h: int | None = ..., stride_w: int | None = ..., strides: Sequence[int] | None = ..., dilation: int | None = ..., dilation_h: int | None = ..., dilation_w: int | None = ..., dilations: Sequence[int] | None = ..., pad: int | None = ..., pad_t: int | None = ..., pad_l: int | None = ..., pad_b: int | None = ..., pad_r: int | None = ..., pads: Sequence[int] | None = ..., legacy_pad: int | None = ..., same_pad: str | None = ..., round_up: bool | int | None = ..., global_pooling: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""MaxPool([x], [y])

        The maximum of each window. Where several elements tie, the first gets the gradient.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            kernel: int = None
            kernel_h: int = None
            kernel_w: int = None
            kernels: list of int = ()
            stride: int = None
            stride_h: int = None
            stride_w: int = None
            strides: list of int = ()
            dilation: int = None
            dilation_h: int = None
            dilation_w: int = None
            dilations: list of int = ()
            pad: int = None
            pad_t: int = None
            pad_l: int = None
            pad_b: int = None
            pad_r: int = None
            pads: list of int = ()
            legacy_pad: int = 0
            same_pad: "NOTSET" or "SAME_UPPER" or "SAME_LOWER" = 'NOTSET'
            round_up: bool = False
            global_pooling: bool = False
        """
    def MaxPool1D(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., kernel: int | None = ..., kernel_h: int | None = ..., kernel_w: int | None = ..., kernels: Sequence[int] | None = ..., stride: int | None = ..., stride_h: int | None = ..., stride_w: int | None = ..., strides: Sequence[int] | None = ..., dilation: int | None = ..., dilation_h: int | None = ..., dilation_w: int | None = ..., dilations: Sequence[int] | None = ..., pad: int | None = ..., pad_t: int | None = ..., pad_l: int | None = ..., pad_b: int | None = ..., pad_r: int | None = ..., pads: Sequence[int] | None = ..., legacy_pad: int | None = ..., same_pad: str | None = ..., round_up: bool | int | None = ..., global_pooling: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""MaxPool1D([x], [y])

        MaxPool on sequences.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            kernel: int = None
            kernel_h: int = None
            kernel_w: int = None
            kernels: list of int = ()
            stride: int = None
            stride_h: int = None
            stride_w: int = None
            strides: list of int = ()
            dilation: int = None
            dilation_h: int = None
            dilation_w: int = None
            dilations: list of int = ()
            pad: int = None
            pad_t: int = None
            pad_l: int = None
            pad_b: int = None
            pad_r: int = None
            pads: list of int = ()
            legacy_pad: int = 0
            same_pad: "NOTSET" or "SAME_UPPER" or "SAME_LOWER" = 'NOTSET'
            round_up: bool = False
            global_pooling: bool = False
        """
    def MaxPool2D(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., kernel: int | None = ..., kernel_h: int | None = ..., kernel_w: int | None = ..., kernels: Sequence[int] | None = ..., stride: int | None = ..., stride_h: int | None = ..., stride_w: int | None = ..., strides: Sequence[int] | None = ..., dilation: int | None = ..., dilation_h: int | None = ..., dilation_w: int | None = ..., dilations: Sequence[int] | None = ..., pad: int | None = ..., pad_t: int | None = ..., pad_l: int | None = ..., pad_b: int | None = ..., pad_r: int | None = ..., pads: Sequence[int] | None = ..., legacy_pad: int | None = ..., same_pad: str | None = ..., round_up: bool | int | None = ..., global_pooling: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""MaxPool2D([x], [y])

        MaxPool on images.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            kernel: int = None
            kernel_h: int = None
            kernel_w: int = None
            kernels: list of int = ()
            stride: int = None
            stride_h: int = None
            stride_w: int = None
            strides: list of int = ()
            dilation: int = None
            dilation_h: int = None
            dilation_w: int = None
            dilations: list of int = ()
            pad: int = None
            pad_t: int = None
            pad_l: int = None
            pad_b: int = None
            pad_r: int = None
            pads: list of int = ()
            legacy_pad: int = 0
            same_pad: "NOTSET" or "SAME_UPPER" or "SAME_LOWER" = 'NOTSET'
            round_up: bool = False
            global_pooling: bool = False
        """
    def MaxPool3D(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., kernel: int | None = ..., kernel_h: int | None = ..., kernel_w: int | None = ..., kernels: Sequence[int] | None = ..., stride: int | None = ..., stride_h: int | None = ..., stride_w: int | None = ..., strides: Sequence[int] | None = ..., dilation: int | None = ..., dilation_h: int | None = ..., dilation_w: int | None = ..., dilations: Sequence[int] | None = ..., pad: int | None = ..., pad_t: int | None = ..., pad_l: int | None = ..., pad_b: int | None = ..., pad_r: int | None = ..., pads: Sequence[int] | None = ..., legacy_pad: int | None = ..., same_pad: str | None = ..., round_up: bool | int | None = ..., global_pooling: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""MaxPool3D([x], [y])

        MaxPool on volumes.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            kernel: int = None
            kernel_h: int = None
            kernel_w: int = None
            kernels: list of int = ()
            stride: int = None
            stride_h: int = None
            stride_w: int = None
            strides: list of int = ()
            dilation: int = None
            dilation_h: int = None
            dilation_w: int = None
            dilations: list of int = ()
            pad: int = None
            pad_t: int = None
            pad_l: int = None
            pad_b: int = None
            pad_r: int = None
            pads: list of int = ()
            legacy_pad: int = 0
            same_pad: "NOTSET" or "SAME_UPPER" or "SAME_LOWER" = 'NOTSET'
            round_up: bool = False
            global_pooling: bool = False
        """
    def Maximum(self, inputs: _In = ..., outputs: _Out = ..., *, broadcast: bool | int | None = ..., axis: int | None = ..., axis_str: str | None = ..., order: str | None = ..., **kwargs: Any) -> Any:
        r"""Maximum([a, b], [c])

        The greater of a and b, with broadcasting. Where they tie, a gets the gradient.

        Arguments:
            broadcast: bool = False
            axis: int = -1
            axis_str: str = ''
            order: str = 'NCHW'
        """
    def Mean(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Mean([x, more*], [y])

        The mean of tensors of one shape.
        """
    def MergeDenseFeatureTensors(self, inputs: _In = ..., outputs: _Out = ..., *, feature_ids: Sequence[int] | None = ..., **kwargs: Any) -> Any:
        r"""MergeDenseFeatureTensors([values, presence], [lengths, keys, present])

        The present features of values[examples, features], with `feature_ids` as their keys.

        Arguments:
            feature_ids: list of int
        """
    def MergeIdLists(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""MergeIdLists([pairs*], [lengths, ids])

        For each example, the distinct ids in all pairs of (lengths, ids), in ascending order.
        """
    def MergeMultiListFeatureTensors(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""MergeMultiListFeatureTensors([inputs*], [lengths, keys, counts, values])

        Merges sources of (lengths, keys, the lists' lengths, their values).
        """
    def MergeMultiMapFeatureTensors(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""MergeMultiMapFeatureTensors([inputs*], [lengths, keys, counts, map_keys, values])

        Merges sources of (lengths, keys, the maps' sizes, their keys, their values).
        """
    def MergeMultiScalarFeatureTensors(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""MergeMultiScalarFeatureTensors([inputs*], [lengths, keys, values])

        Merges sources of (lengths, keys, values).
        """
    def MergeSingleListFeatureTensors(self, inputs: _In = ..., outputs: _Out = ..., *, feature_ids: Sequence[int] | None = ..., **kwargs: Any) -> Any:
        r"""MergeSingleListFeatureTensors([inputs*], [lengths, keys, counts, values])

        Merges sources of (the lists' lengths, their values, presence).

        Arguments:
            feature_ids: list of int
        """
    def MergeSingleMapFeatureTensors(self, inputs: _In = ..., outputs: _Out = ..., *, feature_ids: Sequence[int] | None = ..., **kwargs: Any) -> Any:
        r"""MergeSingleMapFeatureTensors([inputs*], [lengths, keys, counts, map_keys, values])

        Merges sources of (the maps' sizes, their keys, their values, presence).

        Arguments:
            feature_ids: list of int
        """
    def MergeSingleScalarFeatureTensors(self, inputs: _In = ..., outputs: _Out = ..., *, feature_ids: Sequence[int] | None = ..., **kwargs: Any) -> Any:
        r"""MergeSingleScalarFeatureTensors([inputs*], [lengths, keys, values])

        Merges sources of (values, presence).

        Arguments:
            feature_ids: list of int
        """
    def Min(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Min([x, more*], [y])

        The minimum of tensors of one shape. Of those that tie, the first gets the gradient.
        """
    def Minimum(self, inputs: _In = ..., outputs: _Out = ..., *, broadcast: bool | int | None = ..., axis: int | None = ..., axis_str: str | None = ..., order: str | None = ..., **kwargs: Any) -> Any:
        r"""Minimum([a, b], [c])

        The lesser of a and b, with broadcasting. Where they tie, a gets the gradient.

        Arguments:
            broadcast: bool = False
            axis: int = -1
            axis_str: str = ''
            order: str = 'NCHW'
        """
    def Mish(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Mish([x], [y])

        x · tanh(softplus(x)).
        """
    def Mod(self, inputs: _In = ..., outputs: _Out = ..., *, divisor: int | None = ..., sign_follow_divisor: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""Mod([x], [y])

        The remainder of integers by `divisor`, with x's sign or with `sign_follow_divisor` its.

        Arguments:
            divisor: int
            sign_follow_divisor: bool = False
        """
    def Moments(self, inputs: _In = ..., outputs: _Out = ..., *, axes: Sequence[int] | None = ..., keepdims: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""Moments([x], [mean, variance])

        The mean and the variance over `axes`, as in ReduceSum. Both divide by the count.

        Arguments:
            axes: list of int = ()
            keepdims: bool = True
        """
    def MomentumSGD(self, inputs: _In = ..., outputs: _Out = ..., *, momentum: float | None = ..., nesterov: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""MomentumSGD([gradient, velocity, lr], [step, new_velocity])

        The step and the new velocity of MomentumSGDUpdate, without changing a parameter.

        Arguments:
            momentum: float = 0.0
            nesterov: bool = False
        """
    def MomentumSGDUpdate(self, inputs: _In = ..., outputs: _Out = ..., *, momentum: float | None = ..., nesterov: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""MomentumSGDUpdate([gradient, velocity, lr, parameter], [step, new_velocity, new_parameter])

        velocity = momentum * velocity + lr * gradient, which is then subtracted from the parameter.

        With `nesterov`, the step looks one velocity ahead. The first output is the step taken.

        Arguments:
            momentum: float = 0.0
            nesterov: bool = False
        """
    def Mul(self, inputs: _In = ..., outputs: _Out = ..., *, broadcast: bool | int | None = ..., axis: int | None = ..., axis_str: str | None = ..., order: str | None = ..., **kwargs: Any) -> Any:
        r"""Mul([a, b], [c])

        a * b, with broadcasting.

        Arguments:
            broadcast: bool = False
            axis: int = -1
            axis_str: str = ''
            order: str = 'NCHW'
        """
    def MultiClassAccuracy(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""MultiClassAccuracy([scores, labels], [accuracies, amounts])

        For each class, the share of its examples that score highest there, and their number.
        """
    def NCCLAllreduce(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""NCCLAllreduce([x, more*], [y, more*])

        The sum of the inputs, once for each of them. They all belong to this process.
        """
    def NCHW2NHWC(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""NCHW2NHWC([x], [y])

        x with its channels moved from the second axis to the last.
        """
    def NE(self, inputs: _In = ..., outputs: _Out = ..., *, broadcast: bool | int | None = ..., axis: int | None = ..., axis_str: str | None = ..., order: str | None = ..., **kwargs: Any) -> Any:
        r"""NE([a, b], [c])

        a != b, with broadcasting.

        Arguments:
            broadcast: bool = False
            axis: int = -1
            axis_str: str = ''
            order: str = 'NCHW'
        """
    def NGramFromCategorical(self, inputs: _In = ..., outputs: _Out = ..., *, col_ids: Sequence[int] | None = ..., categorical_limits: Sequence[int] | None = ..., vals: Sequence[int] | None = ..., **kwargs: Any) -> Any:
        r"""NGramFromCategorical([x], [y])

        One int64 for each row of x, which stands for its categories in the columns `col_ids`.

        `vals` lists the `categorical_limits[0]` values of the first of those columns, then those of
        the second, and so on. Their positions are the digits of the result, the lowest first. A value
        that is not listed counts as the first.

        Arguments:
            col_ids: list of int
            categorical_limits: list of int
            vals: list of int
        """
    def NHWC2NCHW(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""NHWC2NCHW([x], [y])

        x with its channels moved from the last axis to the second.
        """
    def NanCheck(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""NanCheck([x, context*], [y])

        A copy of x, or an error if it holds a NaN or an infinity. Its gradient is checked too.

        The error also shows any further inputs, to help find the cause.
        """
    def Negative(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Negative([x], [y])

        -x.
        """
    def NonMaxSuppression(self, inputs: _In = ..., outputs: _Out = ..., *, center_point_box: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""NonMaxSuppression([boxes, scores, limit, most_overlap, least_score], [y])

        The image, the class and the box of each one that greedy suppression keeps.

        `boxes` is [images, boxes, 4], as two opposite corners or with `center_point_box` as a centre
        and sizes. `scores` is [images, classes, boxes]. Each class keeps at most `limit` boxes, whose
        scores exceed `least_score` and whose overlaps do not exceed `most_overlap`.

        Arguments:
            center_point_box: bool = False
        """
    def NonZero(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""NonZero([x], [y])

        The positions of the elements that are not zero, with a row for each axis of x.
        """
    def Normalize(self, inputs: _In = ..., outputs: _Out = ..., *, axis: int | None = ..., **kwargs: Any) -> Any:
        r"""Normalize([x], [y])

        x with each vector along `axis` scaled to the Euclidean length one. Zeros stay zeros.

        Arguments:
            axis: int = -1
        """
    def NormalizeL1(self, inputs: _In = ..., outputs: _Out = ..., *, axis: int | None = ..., **kwargs: Any) -> Any:
        r"""NormalizeL1([x], [y])

        x with each vector along `axis` scaled so that its magnitudes sum to one, unless all zero.

        Arguments:
            axis: int = -1
        """
    def Not(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Not([x], [y])

        Whether x is false.
        """
    def NumpyTile(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""NumpyTile([x, repeats], [y])

        x repeated along each axis as often as the second input says for it.
        """
    def OneHot(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""OneHot([indices, size], [y])

        A float row of `size` zeros for each index, with a one at that index.
        """
    def Or(self, inputs: _In = ..., outputs: _Out = ..., *, broadcast: bool | int | None = ..., axis: int | None = ..., axis_str: str | None = ..., order: str | None = ..., **kwargs: Any) -> Any:
        r"""Or([a, b], [c])

        Whether a or b is true, with broadcasting.

        Arguments:
            broadcast: bool = False
            axis: int = -1
            axis_str: str = ''
            order: str = 'NCHW'
        """
    def PRelu(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., **kwargs: Any) -> Any:
        r"""PRelu([x, slope], [y])

        x, or a learnt slope times x where it is negative: one slope, or one for each channel.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
        """
    def PSRoIPool(self, inputs: _In = ..., outputs: _Out = ..., *, spatial_scale: float | None = ..., group_size: int | None = ..., output_dim: int | None = ..., **kwargs: Any) -> Any:
        r"""PSRoIPool([x, rois], [y, channels])

        Each RoI, rounded and times `spatial_scale`, as `output_dim` grids of g by g means.

        g is `group_size`. Bin (c, i, j) reads the channel (c·g + i)·g + j, as `channels` also says.

        Arguments:
            spatial_scale: float = 1.0
            group_size: int = 1
            output_dim: int = 1
        """
    def PackRNNSequence(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""PackRNNSequence([data, lengths, like?], [y])

        Sequences side by side as [longest, sequences, ...], padded with zeros.

        With `like`, there are as many steps as that has.
        """
    def PackSegments(self, inputs: _In = ..., outputs: _Out = ..., *, max_length: int | None = ..., pad_minf: bool | int | None = ..., return_presence_mask: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""PackSegments([lengths, data], [packed, presence?])

        Sequences side by side as [sequences, longest, ...], padded with zeros.

        `max_length` fixes the second size, and cuts longer sequences. With `pad_minf`, floats are
        padded with minus infinity. `presence` is False at the padding.

        Arguments:
            max_length: int = -1
            pad_minf: bool = False
            return_presence_mask: bool = False
        """
    def PackedInt8BGRANHWCToNCHWCStylizerPreprocess(self, inputs: _In = ..., outputs: _Out = ..., *, noise_std: float | None = ..., **kwargs: Any) -> Any:
        r"""PackedInt8BGRANHWCToNCHWCStylizerPreprocess([images, mean], [y])

        Bytes [N, H, W, 4] as floats [N, 3, H, W], without alpha, less each channel's mean.

        Gaussian noise of the deviation `noise_std` is added.

        Arguments:
            noise_std: float = 10.0
        """
    def Pad(self, inputs: _In = ..., outputs: _Out = ..., *, mode: str | None = ..., **kwargs: Any) -> Any:
        r"""Pad([x, pads, axes?], [y])

        x with `pads` added: first those before each of the `axes`, by default all, then those after.

        Negative ones crop. `mode` fills with zeros, a mirror image, the edge, or the opposite side.

        Arguments:
            mode: "constant" or "reflect" or "edge" or "wrap" = 'constant'
        """
    def PadEmptySamples(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""PadEmptySamples([lengths, data*], [new_lengths, padded*])

        The lengths, and data for them, with one row of zeros in each sequence that was empty.
        """
    def PadImage(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., pad: int | None = ..., pad_t: int | None = ..., pad_l: int | None = ..., pad_b: int | None = ..., pad_r: int | None = ..., pads: Sequence[int] | None = ..., mode: str | None = ..., value: float | None = ..., **kwargs: Any) -> Any:
        r"""PadImage([x], [y])

        x padded by `pad` on all sides, by `pad_t`, `pad_l`, `pad_b` and `pad_r`, or by `pads`.

        `mode` fills the padding with `value`, a mirror image or the edge. Negative padding crops.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            pad: int = 0
            pad_t: int = None
            pad_l: int = None
            pad_b: int = None
            pad_r: int = None
            pads: list of int = ()
            mode: "constant" or "reflect" or "edge" = 'constant'
            value: float = 0.0
        """
    def PaddingMask(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""PaddingMask([present, keys], [mask])

        A [batch, 1, 1, keys] tensor: a huge negative number where `present` is 0, and else 0.

        `present` is [batch, keys]. Only the shape of `keys` counts: [batch, heads, keys, width].
        """
    def PairWiseLoss(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""PairWiseLoss([scores, labels, lengths?], [y])

        Each session's mean of log(1 + exp(b - a)), over the scores a and b where a's label is
        the greater. Without lengths, all items are one session.
        """
    def Partition(self, inputs: _In = ..., outputs: _Out = ..., *, pack_first_input: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""Partition([keys, data*], [part, more*])

        For each of n partitions, the keys whose remainder by n is its number, and their rows.

        The outputs are all of the first partition's, then the second's, and so on. With
        `pack_first_input`, the keys come out divided by n.

        Arguments:
            pack_first_input: bool = False
        """
    def Percentile(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Percentile([x, table, lengths], [y])

        Each element's rank, from 0 to 1, interpolated between rows (value, rank) of `table`.

        Column i of x has the next `lengths[i]` of those rows, whose values must ascend.
        """
    def Perplexity(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Perplexity([probabilities], [y])

        One over the geometric mean of the probabilities.
        """
    def PiecewiseLinearTransform(self, inputs: _In = ..., outputs: _Out = ..., *, bounds: Sequence[float] | None = ..., slopes: Sequence[float] | None = ..., intercepts: Sequence[float] | None = ..., binary: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""PiecewiseLinearTransform([x, bounds?, slopes?, intercepts?], [y])

        Each column of x, clipped to its `bounds`, times the slope of its piece, plus the intercept.

        A column has one bound more than pieces. The three lists, which have the first column's entries
        first, may be inputs instead. With `binary`, there is one curve for the last column, and a
        column before it is one minus that.

        Arguments:
            bounds: list of float = ()
            slopes: list of float = ()
            intercepts: list of float = ()
            binary: bool = False
        """
    def Pow(self, inputs: _In = ..., outputs: _Out = ..., *, broadcast: bool | int | None = ..., axis: int | None = ..., axis_str: str | None = ..., order: str | None = ..., exponent: float | None = ..., **kwargs: Any) -> Any:
        r"""Pow([x, power?], [y])

        x to the power of the argument `exponent`, or of a second input.

        That input has x's shape, or with `broadcast=1` lines up with x's dimensions from `axis`.

        Arguments:
            broadcast: bool = False
            axis: int = -1
            axis_str: str = ''
            order: str = 'NCHW'
            exponent: float = None
        """
    def Power(self, inputs: _In = ..., outputs: _Out = ..., *, broadcast: bool | int | None = ..., axis: int | None = ..., axis_str: str | None = ..., order: str | None = ..., **kwargs: Any) -> Any:
        r"""Power([a, b], [c])

        a to the power of b, with broadcasting. Powers of integers are rounded towards zero.

        Arguments:
            broadcast: bool = False
            axis: int = -1
            axis_str: str = ''
            order: str = 'NCHW'
        """
    def Print(self, inputs: _In = ..., outputs: _Out = ..., *, to_file: bool | int | None = ..., limit: int | None = ..., every_n: int | None = ..., **kwargs: Any) -> Any:
        r"""Print([x], [])

        Prints a tensor's first `limit` values to stderr, on the first of `every_n` runs.

        With `to_file`, they go to "<blob>.log" in the workspace's root folder.

        Arguments:
            to_file: bool = False
            limit: int = 0
            every_n: int = 1
        """
    def PyramidRoIAlign(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., spatial_scale: float | None = ..., pooled_h: int | None = ..., pooled_w: int | None = ..., sampling_ratio: int | None = ..., aligned: bool | int | None = ..., roi_min_level: int | None = ..., roi_max_level: int | None = ..., roi_canonical_level: int | None = ..., roi_canonical_scale: float | None = ..., **kwargs: Any) -> Any:
        r"""PyramidRoIAlign([rois, maps*], [y])

        RoIAlign of each RoI from the map of the level that DistributeFpnProposals would give it.

        The maps are those from `roi_min_level` to `roi_max_level`, and level L has the scale
        `spatial_scale` / 2^L. A RoI whose image is -1 is padding, and gives zeros.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            spatial_scale: float = 1.0
            pooled_h: int = 1
            pooled_w: int = 1
            sampling_ratio: int = -1
            aligned: bool = False
            roi_min_level: int = 2
            roi_max_level: int = 5
            roi_canonical_level: int = 4
            roi_canonical_scale: float = 224
        """
    def Quantile(self, inputs: _In = ..., outputs: _Out = ..., *, quantile: float | None = ..., abs: bool | int | None = ..., tol: float | None = ..., **kwargs: Any) -> Any:
        r"""Quantile([x, more*], [y])

        A value that the share `quantile` of all inputs' magnitudes does not exceed.

        It is found by halving their range, to the relative precision `tol`. With abs=False, the values
        keep their signs.

        Arguments:
            quantile: float
            abs: bool = True
            tol: float = 0.001
        """
    def QuantizeLinear(self, inputs: _In = ..., outputs: _Out = ..., *, axis: int | None = ..., block_size: int | None = ..., **kwargs: Any) -> Any:
        r"""QuantizeLinear([x, scale, zero_point?], [y])

        x / scale, rounded to the nearest or else the even integer, plus the zero point.

        The result has the zero point's type of 8 or 16 bits, which is uint8 if there is none, and stops
        at that type's ends. The scale and the zero point hold one value, or a vector along `axis`, or
        one value for each `block_size` elements along it, or else they broadcast. No gradient flows.

        Arguments:
            axis: int = 1
            block_size: int = 0
        """
    def RMSNorm(self, inputs: _In = ..., outputs: _Out = ..., *, axis: int | None = ..., eps: float | None = ..., **kwargs: Any) -> Any:
        r"""RMSNorm([x, scale, bias?], [y, inverse_root?])

        scale * x / sqrt(mean(x * x) + `eps`), plus an optional bias; and the inverse of that root.

        The mean is over the dimensions from `axis` onwards.

        Arguments:
            axis: int = 1
            eps: float = 0.0
        """
    def Range(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Range([first, stop?, step?], [y])

        Evenly spaced numbers, as from NumPy's arange: give stop; start and stop; or a step too.
        """
    def RawTensorFill(self, inputs: _In = ..., outputs: _Out = ..., *, shape: Sequence[int] | None = ..., extra_shape: Sequence[int] | None = ..., input_as_shape: bool | int | None = ..., data: bytes | None = ..., dtype: int | str | None = ..., **kwargs: Any) -> Any:
        r"""RawTensorFill([like?], [y])

        A tensor of the data type `dtype`, whose little-endian bytes are `data`.

        Arguments:
            shape: list of int = ()
            extra_shape: list of int = ()
            input_as_shape: bool = False
            data: bytes
            dtype: int or str = 1
        """
    def Reciprocal(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Reciprocal([x], [y])

        1 / x.
        """
    def RecurrentNetwork(self, inputs: _In = ..., outputs: _Out = ..., *, step_net: Any | None = ..., recurrent_states: Sequence[str] | None = ..., initial_recurrent_state_ids: Sequence[int] | None = ..., link_internal: Sequence[str] | None = ..., link_external: Sequence[str] | None = ..., link_offset: Sequence[int] | None = ..., link_window: Sequence[int] | None = ..., alias_src: Sequence[str] | None = ..., alias_dst: Sequence[str] | None = ..., alias_offset: Sequence[int] | None = ..., timestep: str | None = ..., param: Sequence[int] | None = ..., outputs_with_grads: Sequence[int] | None = ..., recompute_blobs_on_backward: Sequence[str] | None = ..., forward_inputs: Sequence[str] | None = ..., forward_outputs: Sequence[str] | None = ..., **kwargs: Any) -> Any:
        r"""RecurrentNetwork([sequence, others*], [output, more*])

        Runs `step_net` once for each step of a sequence that is [time, batch, ...].

        `recurrent.recurrent_net` works out its arguments. The outputs are states, at all steps or at
        the last. The last output holds what the backward pass needs, if there are `outputs_with_grads`.

        Arguments:
            step_net: NetDef
            recurrent_states: list of str = ()
            initial_recurrent_state_ids: list of int = ()
            link_internal: list of str = ()
            link_external: list of str = ()
            link_offset: list of int = ()
            link_window: list of int = ()
            alias_src: list of str = ()
            alias_dst: list of str = ()
            alias_offset: list of int = ()
            timestep: str = 'timestep'
            param: list of int = ()
            outputs_with_grads: list of int = ()
            recompute_blobs_on_backward: list of str = ()
            forward_inputs: list of str = ()
            forward_outputs: list of str = ()
        """
    def ReduceAxes(self, inputs: _In = ..., outputs: _Out = ..., *, function: str | None = ..., keepdims: bool | int | None = ..., noop_with_empty_axes: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""ReduceAxes([x, axes?], [y])

        A `function` of x over the `axes`, which stay as sizes of one with `keepdims`.

        No axes stand for all, unless `noop_with_empty_axes`. The maximum of no floats is -infinity.

        Arguments:
            function: "sum" or "mean" or "max" or "min" or "prod" = 'sum'
            keepdims: bool = True
            noop_with_empty_axes: bool = False
        """
    def ReduceBackMax(self, inputs: _In = ..., outputs: _Out = ..., *, num_reduce_dim: int | None = ..., **kwargs: Any) -> Any:
        r"""ReduceBackMax([x, lengths?], [y])

        The maximum over the last dimensions, as in ReduceBackSum.

        That of nothing is the least finite number. Of those that tie, the first gets the gradient.

        Arguments:
            num_reduce_dim: int = 1
        """
    def ReduceBackMean(self, inputs: _In = ..., outputs: _Out = ..., *, num_reduce_dim: int | None = ..., **kwargs: Any) -> Any:
        r"""ReduceBackMean([x, lengths?], [y])

        The mean over the last dimensions, as in ReduceBackSum. That of nothing is zero.

        Arguments:
            num_reduce_dim: int = 1
        """
    def ReduceBackSum(self, inputs: _In = ..., outputs: _Out = ..., *, num_reduce_dim: int | None = ..., **kwargs: Any) -> Any:
        r"""ReduceBackSum([x, lengths?], [y])

        The sum over the last `num_reduce_dim` dimensions.

        Optional lengths, one for each result, say how many of its elements count.

        Arguments:
            num_reduce_dim: int = 1
        """
    def ReduceFrontMax(self, inputs: _In = ..., outputs: _Out = ..., *, num_reduce_dim: int | None = ..., **kwargs: Any) -> Any:
        r"""ReduceFrontMax([x, lengths?], [y])

        ReduceBackMax over the first `num_reduce_dim` dimensions.

        Arguments:
            num_reduce_dim: int = 1
        """
    def ReduceFrontMean(self, inputs: _In = ..., outputs: _Out = ..., *, num_reduce_dim: int | None = ..., **kwargs: Any) -> Any:
        r"""ReduceFrontMean([x, lengths?], [y])

        ReduceBackMean over the first `num_reduce_dim` dimensions.

        Arguments:
            num_reduce_dim: int = 1
        """
    def ReduceFrontSum(self, inputs: _In = ..., outputs: _Out = ..., *, num_reduce_dim: int | None = ..., **kwargs: Any) -> Any:
        r"""ReduceFrontSum([x, lengths?], [y])

        ReduceBackSum over the first `num_reduce_dim` dimensions.

        Arguments:
            num_reduce_dim: int = 1
        """
    def ReduceL1(self, inputs: _In = ..., outputs: _Out = ..., *, axes: Sequence[int] | None = ..., keepdims: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""ReduceL1([x], [y])

        The sum of |x| over `axes`, as in ReduceSum.

        Arguments:
            axes: list of int = ()
            keepdims: bool = True
        """
    def ReduceL2(self, inputs: _In = ..., outputs: _Out = ..., *, axes: Sequence[int] | None = ..., keepdims: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""ReduceL2([x], [y])

        The Euclidean length over `axes`, as in ReduceSum.

        Arguments:
            axes: list of int = ()
            keepdims: bool = True
        """
    def ReduceMax(self, inputs: _In = ..., outputs: _Out = ..., *, axes: Sequence[int] | None = ..., keepdims: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""ReduceMax([x], [y])

        The maximum over `axes`, as in ReduceSum. Of those that tie, the first gets the gradient.

        Arguments:
            axes: list of int = ()
            keepdims: bool = True
        """
    def ReduceMean(self, inputs: _In = ..., outputs: _Out = ..., *, axes: Sequence[int] | None = ..., keepdims: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""ReduceMean([x], [y])

        The mean over `axes`, as in ReduceSum. That of nothing is zero.

        Arguments:
            axes: list of int = ()
            keepdims: bool = True
        """
    def ReduceMin(self, inputs: _In = ..., outputs: _Out = ..., *, axes: Sequence[int] | None = ..., keepdims: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""ReduceMin([x], [y])

        The minimum over `axes`, as in ReduceSum. Of those that tie, the first gets the gradient.

        Arguments:
            axes: list of int = ()
            keepdims: bool = True
        """
    def ReduceSum(self, inputs: _In = ..., outputs: _Out = ..., *, axes: Sequence[int] | None = ..., keepdims: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""ReduceSum([x], [y])

        The sum over `axes`, by default all. They stay as sizes of one with `keepdims`.

        Arguments:
            axes: list of int = ()
            keepdims: bool = True
        """
    def ReduceTailSum(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""ReduceTailSum([x], [y])

        The sum of each row, over all axes but the first.
        """
    def Relu(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Relu([x], [y])

        max(x, 0).
        """
    def ReluN(self, inputs: _In = ..., outputs: _Out = ..., *, n: float | None = ..., **kwargs: Any) -> Any:
        r"""ReluN([x], [y])

        x, limited to the range from 0 to `n`.

        Arguments:
            n: float = 6.0
        """
    def Remainder(self, inputs: _In = ..., outputs: _Out = ..., *, broadcast: bool | int | None = ..., axis: int | None = ..., axis_str: str | None = ..., order: str | None = ..., fmod: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""Remainder([a, b], [c])

        What is left of a after dividing by b, with broadcasting: with b's sign, or a's if `fmod`.

        Arguments:
            broadcast: bool = False
            axis: int = -1
            axis_str: str = ''
            order: str = 'NCHW'
            fmod: bool = False
        """
    def RemoveDataBlocks(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""RemoveDataBlocks([data, indices], [y])

        The data without the rows at `indices`.
        """
    def RemovePadding(self, inputs: _In = ..., outputs: _Out = ..., *, padding_width: int | None = ..., end_padding_width: int | None = ..., **kwargs: Any) -> Any:
        r"""RemovePadding([data, lengths?], [y, new_lengths?])

        The reverse of AddPadding.

        Arguments:
            padding_width: int = 1
            end_padding_width: int = -1
        """
    def ReplaceNaN(self, inputs: _In = ..., outputs: _Out = ..., *, value: float | None = ..., **kwargs: Any) -> Any:
        r"""ReplaceNaN([x], [y])

        x with `value` in place of each NaN.

        Arguments:
            value: float = 0.0
        """
    def ResetCounter(self, inputs: _In = ..., outputs: _Out = ..., *, init_count: int | None = ..., **kwargs: Any) -> Any:
        r"""ResetCounter([counter], [former?])

        Sets the counter to `init_count`, and gives its former count.

        Arguments:
            init_count: int = 0
        """
    def Reshape(self, inputs: _In = ..., outputs: _Out = ..., *, shape: Sequence[int] | None = ..., allow_zero: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""Reshape([x, new_shape?], [y, old_shape])

        x in the shape that the argument `shape`, or a second input, gives; and x's former shape.

        A size of -1 is worked out from the others, and a size of 0 is copied from x. With
        `allow_zero`, which is the default if x is empty, a size of 0 is meant as it stands.

        Arguments:
            shape: list of int = None
            allow_zero: bool = None
        """
    def Resize(self, inputs: _In = ..., outputs: _Out = ..., *, mode: str | None = ..., coordinate_transformation_mode: str | None = ..., nearest_mode: str | None = ..., keep_aspect_ratio_policy: str | None = ..., axes: Sequence[int] | None = ..., antialias: bool | int | None = ..., exclude_outside: bool | int | None = ..., cubic_coeff_a: float | None = ..., extrapolation_value: float | None = ..., **kwargs: Any) -> Any:
        r"""Resize([x, target, roi?], [y])

        x resized along `axes`, by default all, as by ONNX's operator of this name.

        `target` holds the scales if it is floats, and else the sizes. `roi` is for cropping.

        Arguments:
            mode: "nearest" or "linear" or "cubic" = 'nearest'
            coordinate_transformation_mode: "half_pixel" or "half_pixel_symmetric" or "pytorch_half_pixel" or "align_corners" or "asymmetric" or "tf_half_pixel_for_nn" or "tf_crop_and_resize" = 'half_pixel'
            nearest_mode: "round_prefer_floor" or "round_prefer_ceil" or "floor" or "ceil" or "floor_unless_shrinking" = 'round_prefer_floor'
            keep_aspect_ratio_policy: "stretch" or "not_larger" or "not_smaller" = 'stretch'
            axes: list of int = ()
            antialias: bool = False
            exclude_outside: bool = False
            cubic_coeff_a: float = -0.75
            extrapolation_value: float = 0.0
        """
    def ResizeLike(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""ResizeLike([x, like], [y])

        x in the shape of `like`.
        """
    def ResizeNearest(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., height_scale: float | None = ..., width_scale: float | None = ..., **kwargs: Any) -> Any:
        r"""ResizeNearest([x, scales?], [y])

        x resized by `height_scale` and `width_scale`, or by a second input that holds these two.

        The new sizes are rounded down. Pixel i of the result is pixel i / scale of x, rounded down.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            height_scale: float = 1.0
            width_scale: float = 1.0
        """
    def RetrieveCount(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""RetrieveCount([counter], [count])

        The counter's count.
        """
    def ReversePackedSegs(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""ReversePackedSegs([data, lengths], [y])

        data[steps, batch, ...] with the first `lengths[i]` steps of example i back to front.
        """
    def ReverseSequences(self, inputs: _In = ..., outputs: _Out = ..., *, time_axis: int | None = ..., **kwargs: Any) -> Any:
        r"""ReverseSequences([x, lengths], [y])

        x, with the first `lengths[i]` steps of sequence i reversed along `time_axis`.

        The sequences lie along the other one of the first two axes.

        Arguments:
            time_axis: int = 0
        """
    def RmsProp(self, inputs: _In = ..., outputs: _Out = ..., *, decay: float | None = ..., momentum: float | None = ..., epsilon: float | None = ..., **kwargs: Any) -> Any:
        r"""RmsProp([gradient, mean_square, velocity, lr], [step, new_mean_square, new_velocity])

        velocity = momentum * velocity + lr * gradient / sqrt(mean_square + epsilon).

        `mean_square` is first moved towards the squared gradient, by 1 - `decay`. The step, which
        equals the new velocity, is left for another operator to apply.

        Arguments:
            decay: float = 0.9
            momentum: float = 0.0
            epsilon: float = 1e-05
        """
    def RoIAlign(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., spatial_scale: float | None = ..., pooled_h: int | None = ..., pooled_w: int | None = ..., sampling_ratio: int | None = ..., aligned: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""RoIAlign([x, rois], [y])

        Each RoI, times `spatial_scale`, as `pooled_h` by `pooled_w` means of bilinear samples.

        A bin has `sampling_ratio` samples each way, or by default one for each cell that it spans.
        Samples more than a cell outside the map are zero. With `aligned`, cell centres lie at
        half-integers, and a RoI may be smaller than a cell.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            spatial_scale: float = 1.0
            pooled_h: int = 1
            pooled_w: int = 1
            sampling_ratio: int = -1
            aligned: bool = False
        """
    def RoIAlignRotated(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., spatial_scale: float | None = ..., pooled_h: int | None = ..., pooled_w: int | None = ..., sampling_ratio: int | None = ..., aligned: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""RoIAlignRotated([x, rois], [y])

        RoIAlign, where a RoI is (image, x, y, width, height, angle), or that without the image.

        x and y are its centre, and the angle is in degrees, counter-clockwise.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            spatial_scale: float = 1.0
            pooled_h: int = 1
            pooled_w: int = 1
            sampling_ratio: int = -1
            aligned: bool = False
        """
    def RoIPool(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., spatial_scale: float | None = ..., pooled_h: int | None = ..., pooled_w: int | None = ..., is_test: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""RoIPool([x, rois], [y, argmax?])

        Each RoI, times `spatial_scale` and rounded, as `pooled_h` by `pooled_w` maxima.

        `argmax`, which the gradient needs, holds row * width + column. An empty bin gives 0 and -1.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            spatial_scale: float = 1.0
            pooled_h: int = 1
            pooled_w: int = 1
            is_test: bool = False
        """
    def RoIPoolF(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., spatial_scale: float | None = ..., pooled_h: int | None = ..., pooled_w: int | None = ..., is_test: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""RoIPoolF([x, rois], [y, argmax?])

        Detectron's name for RoIPool.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            spatial_scale: float = 1.0
            pooled_h: int = 1
            pooled_w: int = 1
            is_test: bool = False
        """
    def Round(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Round([x], [y])

        x rounded to the nearest whole number, and a half to the even one. No gradient flows.
        """
    def RowMul(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""RowMul([x, factors], [y])

        x with each row multiplied by its own factor.
        """
    def RowOffsets(self, inputs: _In = ..., outputs: _Out = ..., *, batch_dims: int | None = ..., **kwargs: Any) -> Any:
        r"""RowOffsets([x, indices], [table, rows])

        x with the axes that `indices` address joined into one, and the row that each index names.

        An index lies along the last axis of `indices`. Their first `batch_dims` axes are those of x.

        Arguments:
            batch_dims: int = 0
        """
    def RowWiseCounter(self, inputs: _In = ..., outputs: _Out = ..., *, counter_halflife: int | None = ..., **kwargs: Any) -> Any:
        r"""RowWiseCounter([last_seen, counts, indices, iteration], [new_last_seen, new_counts])

        The `counts` for RowWiseSparseAdagrad: how often each row was among the indices.

        A count halves in `counter_halflife` iterations, and without that nothing is counted.
        `last_seen` has the iteration of each row's latest update.

        Arguments:
            counter_halflife: int = -1
        """
    def RowWiseSparseAdagrad(self, inputs: _In = ..., outputs: _Out = ..., *, epsilon: float | None = ..., decay: float | None = ..., weight_decay: float | None = ..., counter_halflife: int | None = ..., **kwargs: Any) -> Any:
        r"""RowWiseSparseAdagrad([table, moment, indices, gradient, lr, counts?], [new_table, new_moment])

        SparseAdagrad with one moment for each row, which sums the mean of its squared gradient.

        Where `counts` has a positive count for a row, its weight decay is multiplied by
        `counter_halflife` / count.

        Arguments:
            epsilon: float = 1e-05
            decay: float = 1.0
            weight_decay: float = 0.0
            counter_halflife: int = -1
        """
    def RowWiseSparseAdam(self, inputs: _In = ..., outputs: _Out = ..., *, epsilon: float | None = ..., beta1: float | None = ..., beta2: float | None = ..., enableRAdam: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""RowWiseSparseAdam([table, first, second, indices, gradient, lr, iteration], [new_parameter, new_first, new_second, step?])

        SparseAdam with one second moment for each row, from the mean of its squared gradient.

        Arguments:
            epsilon: float = 1e-05
            beta1: float = 0.9
            beta2: float = 0.999
            enableRAdam: bool = False
        """
    def Rowwise8BitQuantizedToFloat(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Rowwise8BitQuantizedToFloat([table, scaling], [y])

        The floats that a table stands for.
        """
    def RowwiseMax(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""RowwiseMax([x], [y])

        The maximum of each row, in a batch of matrices.
        """
    def Rsqrt(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Rsqrt([x], [y])

        1 / sqrt(x).
        """
    def SafeDequeueBlobs(self, inputs: _In = ..., outputs: _Out = ..., *, num_records: int | None = ..., **kwargs: Any) -> Any:
        r"""SafeDequeueBlobs([queue], [blobs*, closed])

        DequeueBlobs, with a last output that is true if the queue is closed and empty.

        The other outputs then stay as they are. Up to `num_records` records are joined along their
        first dimension.

        Arguments:
            num_records: int = 1
        """
    def SafeEnqueueBlobs(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""SafeEnqueueBlobs([queue, blobs*], [blobs*, closed])

        EnqueueBlobs, with a last output that is true, in place of the error for a closed queue.
        """
    def SampleAs(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""SampleAs([x, labels], [y])

        The rows of x whose label is above zero.
        """
    def SampleKeypointRois(self, inputs: _In = ..., outputs: _Out = ..., *, fg_per_image: int | None = ..., fg_thresh: float | None = ..., heatmap_size: int | None = ..., **kwargs: Any) -> Any:
        r"""SampleKeypointRois([rois, im_info, lots, gt_boxes, is_crowd, gt_keypoints], [sampled, locations, location_weights])

        `fg_per_image` rows for each image: foreground RoIs that hold a keypoint of their object.

        The first five inputs, and the padding, are those of SampleRois. `gt_keypoints` [objects, 3, K]
        has the rows x, y and visibility. Each RoI has K `locations`, which are cells of a square of
        `heatmap_size` over it, and K `location_weights`, which are 1 for a labelled keypoint inside it
        and else 0.

        Arguments:
            fg_per_image: int = 128
            fg_thresh: float = 0.5
            heatmap_size: int = 56
        """
    def SampleRois(self, inputs: _In = ..., outputs: _Out = ..., *, fg_per_image: int | None = ..., fg_thresh: float | None = ..., rois_per_image: int | None = ..., bg_thresh_lo: float | None = ..., bg_thresh_hi: float | None = ..., bbox_thresh: float | None = ..., box_classes: int | None = ..., weights: Sequence[float] | None = ..., **kwargs: Any) -> Any:
        r"""SampleRois([rois, im_info, lots, gt_boxes, is_crowd, gt_classes], [sampled, labels, targets, target_weights, slots, originals?, shares?])

        `rois_per_image` rows for each image, for a box head to learn from, foreground first.

        The candidates are the objects that are no crowds, and then the `rois`. `gt_boxes` has a row
        (image, x1, y1, x2, y2) for each object, in the pixels of the original image. The candidates
        with the lowest `lots` are drawn. Rows with the image -1 are padding, in the results too.

        Up to `fg_per_image` RoIs overlap an object by `fg_thresh` or more, and have its class as their
        label. The rest have an overlap from `bg_thresh_lo` up to `bg_thresh_hi`, and the label 0.
        Foreground that reaches `bbox_thresh` gets four `targets`, which are the deltas to the closest
        object that is no crowd times `weights`, and four `target_weights` of 1. `slots` are the labels,
        but at most `box_classes` - 1, for ScatterToClasses. `originals` are the RoIs before scaling.
        A mean over all rows, each times its number in `shares`, is the mean over those with a RoI.

        Arguments:
            fg_per_image: int = 128
            fg_thresh: float = 0.5
            rois_per_image: int = 512
            bg_thresh_lo: float = 0.0
            bg_thresh_hi: float = 0.5
            bbox_thresh: float = 0.5
            box_classes: int = 2
            weights: list of float = (1.0, 1.0, 1.0, 1.0)
        """
    def Save(self, inputs: _In = ..., outputs: _Out = ..., *, absolute_path: bool | int | None = ..., db_type: str | None = ..., db: str | None = ..., strip_prefix: str | None = ..., blob_name_overrides: Sequence[str] | None = ..., chunk_size: int | None = ..., options: bytes | None = ..., **kwargs: Any) -> Any:
        r"""Save([first, others*], [])

        Writes its inputs to the database `db`, of the `db_type` "minidb" or "lmdb".

        Unless `absolute_path` is set, `db` lies in the workspace's root folder. The stored names are
        `blob_name_overrides`, or the blobs' own without all up to the end of `strip_prefix`. Tensors
        go in pieces of `chunk_size` values, or whole if that is 0. `options` is a serialized
        SerializationOptions.

        Arguments:
            absolute_path: bool = False
            db_type: str = ''
            db: str = ''
            strip_prefix: str = ''
            blob_name_overrides: list of str = ()
            chunk_size: int = -1
            options: bytes = b''
        """
    def Scale(self, inputs: _In = ..., outputs: _Out = ..., *, scale: float | None = ..., **kwargs: Any) -> Any:
        r"""Scale([x], [y])

        x times the constant `scale`.

        Arguments:
            scale: float = 1.0
        """
    def ScaleBlobs(self, inputs: _In = ..., outputs: _Out = ..., *, scale: float | None = ..., **kwargs: Any) -> Any:
        r"""ScaleBlobs([x, more_x*], [y, more_y*])

        Each input times `scale`.

        Arguments:
            scale: float = 1.0
        """
    def ScatterAssign(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""ScatterAssign([table, indices, slices], [y])

        table[indices] = slices, in place. Of repeated indices, the last one counts.
        """
    def ScatterRows(self, inputs: _In = ..., outputs: _Out = ..., *, reduction: str | None = ..., **kwargs: Any) -> Any:
        r"""ScatterRows([table, rows, updates], [y])

        A copy of the table, with the `updates` written to its `rows`, or combined with those.

        Arguments:
            reduction: "none" or "add" or "mul" or "max" or "min" = 'none'
        """
    def ScatterToAnchors(self, inputs: _In = ..., outputs: _Out = ..., *, shape: Sequence[int] | None = ..., level: int | None = ..., fills: Sequence[int] | None = ..., **kwargs: Any) -> Any:
        r"""ScatterToAnchors([places, values*], [maps*])

        Maps [N, A·C, H, W] that hold rows of C values at some anchors, and a fill at the others.

        `shape` is [N, A, H, W]. Each of the `places` is a row (level, image, anchor, y, x), and only
        those of this `level` count. Each further input has a row for each place, and gives one map,
        which is filled with its number in `fills`. Of repeated places, the last one counts.

        Arguments:
            shape: list of int
            level: int = 0
            fills: list of int
        """
    def ScatterToClasses(self, inputs: _In = ..., outputs: _Out = ..., *, num_classes: int | None = ..., fill: int | None = ..., **kwargs: Any) -> Any:
        r"""ScatterToClasses([x, classes], [y])

        Rows with C numbers for each class: those of x [R, C] at the row's class, and else `fill`.

        Arguments:
            num_classes: int
            fill: int = 0
        """
    def ScatterWeightedSum(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""ScatterWeightedSum([table, weight, indices, terms*], [y])

        table[indices] = table[indices] * weight + x1 * w1 + ..., where repeated rows add up.
        """
    def SegmentIdsToLengths(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""SegmentIdsToLengths([ids, like?], [y])

        How often each id occurs in the ascending ids, for as many ids as `like` has rows.
        """
    def SegmentIdsToRanges(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""SegmentIdsToRanges([ids, like?], [y])

        SegmentIdsToLengths, as rows (start, length). Those past the last id are zeros.
        """
    def SegmentOneHot(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""SegmentOneHot([lengths, indices, size], [y])

        A float row of `size` zeros for each sequence of indices, with ones at those indices.
        """
    def Select(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Select([condition, a, b], [y])

        a where the condition holds, else b. All three broadcast as in NumPy.
        """
    def SelectSmoothL1Loss(self, inputs: _In = ..., outputs: _Out = ..., *, scale: float | None = ..., beta: float | None = ..., **kwargs: Any) -> Any:
        r"""SelectSmoothL1Loss([x, targets, places, count], [y])

        SmoothL1Loss at some places of a map, without weights, and divided by max(count, 1).

        Each place is a row (image, channel, y, x), and stands for that channel and the next three.
        A row whose image is -1 is padding, and does not count.

        Arguments:
            scale: float = 1.0
            beta: float = 1.0
        """
    def SelfBinningHistogram(self, inputs: _In = ..., outputs: _Out = ..., *, num_bins: int | None = ..., bin_spacing: str | None = ..., logspace_start: float | None = ..., abs: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""SelfBinningHistogram([x, more*], [edges, counts])

        The edges of `num_bins` bins that span the values of all inputs, and the count from each on.

        Logarithmic bins start no lower than `logspace_start`, and the first also counts what lies
        below. With `abs`, the values' magnitudes are counted.

        Arguments:
            num_bins: int
            bin_spacing: "linear" or "logarithmic" = 'linear'
            logspace_start: float = 1e-24
            abs: bool = False
        """
    def Selu(self, inputs: _In = ..., outputs: _Out = ..., *, alpha: float | None = ..., scale: float | None = ..., **kwargs: Any) -> Any:
        r"""Selu([x], [y])

        `scale` times Elu. The defaults make a net self-normalizing.

        Arguments:
            alpha: float = 1.6732632423543772
            scale: float = 1.0507009873554805
        """
    def SequenceMask(self, inputs: _In = ..., outputs: _Out = ..., *, mode: str | None = ..., axis: int | None = ..., radius: int | None = ..., fill_val: float | None = ..., batch: int | None = ..., repeat_from_axis: int | None = ..., grad: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""SequenceMask([x, positions?], [y])

        x with `fill_val` in part of each row. The dimensions from `axis` on make up a row.

        "sequence" fills from each row's length on, and "window" all that lies further than `radius`
        from its centre. The other modes fill a triangle. The mask repeats along the dimensions up to
        `batch`, and along those from `repeat_from_axis` on. With `grad`, it fills in zeros.

        Arguments:
            mode: "sequence" or "window" or "upper" or "lower" or "upperdiag" or "lowerdiag"
            axis: int = 1
            radius: int = 10
            fill_val: float = -inf
            batch: int = None
            repeat_from_axis: int = None
            grad: bool = False
        """
    def Shape(self, inputs: _In = ..., outputs: _Out = ..., *, axes: Sequence[int] | None = ..., **kwargs: Any) -> Any:
        r"""Shape([x], [y])

        The sizes of x along `axes`, by default all, as int64.

        Arguments:
            axes: list of int = ()
        """
    def Sigmoid(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Sigmoid([x], [y])

        1 / (1 + exp(-x)).
        """
    def SigmoidCrossEntropyLoss(self, inputs: _In = ..., outputs: _Out = ..., *, scale: float | None = ..., normalize: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""SigmoidCrossEntropyLoss([x, labels], [y])

        `scale` times the summed cross-entropy of sigmoid(x) with labels that are 0, 1 or -1.

        Those of -1 are ignored. With `normalize`, it is divided by the number of the others.

        Arguments:
            scale: float = 1.0
            normalize: bool = True
        """
    def SigmoidCrossEntropyWithLogits(self, inputs: _In = ..., outputs: _Out = ..., *, log_D_trick: bool | int | None = ..., unjoined_lr_loss: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""SigmoidCrossEntropyWithLogits([logits, targets], [y])

        The cross-entropy of p = sigmoid(logits) with targets t, averaged over the last axis.

        With `log_D_trick`, each term is (1 - 2t) · log(p), as for the generator of a GAN. With
        `unjoined_lr_loss`, it is -t · logit - (1 - t) · log(1 - p).

        Arguments:
            log_D_trick: bool = False
            unjoined_lr_loss: bool = False
        """
    def SigmoidFocalLoss(self, inputs: _In = ..., outputs: _Out = ..., *, scale: float | None = ..., num_classes: int | None = ..., order: str | None = ..., gamma: float | None = ..., alpha: float | None = ..., **kwargs: Any) -> Any:
        r"""SigmoidFocalLoss([x, labels, count], [y])

        RetinaNet's loss: `scale` times the sum of -w (1 - p)^gamma ln p, over max(count, 1).

        An anchor's channel c stands for the label c + 1. There p is sigmoid(x) and w is `alpha`; for
        other labels, both are one minus that. Anchors with the label -1 are ignored.

        Arguments:
            scale: float = 1.0
            num_classes: int = 80
            order: "NCHW" = 'NCHW'
            gamma: float = 1.0
            alpha: float = 0.25
        """
    def Sign(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Sign([x], [y])

        -1, 0 or 1, as x is negative, zero or positive.
        """
    def Sin(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Sin([x], [y])

        The sine.
        """
    def Sinh(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Sinh([x], [y])

        The hyperbolic sine.
        """
    def SinusoidPositionEncoding(self, inputs: _In = ..., outputs: _Out = ..., *, embedding_size: int | None = ..., alpha: float | None = ..., amplitude: float | None = ..., **kwargs: Any) -> Any:
        r"""SinusoidPositionEncoding([positions], [y])

        `embedding_size` floats for each position (Vaswani et al., 2017).

        The i-th is `amplitude` times the sine, or for odd i the cosine, of
        position / `alpha` ^ (i / `embedding_size`).

        Arguments:
            embedding_size: int = 100
            alpha: float = 10000.0
            amplitude: float = 1.0
        """
    def Size(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Size([x], [y])

        The number of elements of x, as int64.
        """
    def Slice(self, inputs: _In = ..., outputs: _Out = ..., *, starts: Sequence[int] | None = ..., ends: Sequence[int] | None = ..., **kwargs: Any) -> Any:
        r"""Slice([x, starts?, ends?], [y])

        x from `starts` up to `ends` along its first axes. Two more inputs may give these instead.

        A negative bound counts from one past the end, so that an end of -1 takes all that is left.

        Arguments:
            starts: list of int = ()
            ends: list of int = ()
        """
    def SmartDecaySparseAdam(self, inputs: _In = ..., outputs: _Out = ..., *, epsilon: float | None = ..., beta1: float | None = ..., beta2: float | None = ..., **kwargs: Any) -> Any:
        r"""SmartDecaySparseAdam([table, first, second, last_seen, indices, gradient, lr, iteration], [new_table, new_first, new_second, new_last_seen])

        SparseAdam that makes up for the steps in which a row had no gradient.

        `last_seen` has the number of each row's latest step. The moments are not corrected for their
        start at 0.

        Arguments:
            epsilon: float = 1e-05
            beta1: float = 0.9
            beta2: float = 0.999
        """
    def SmoothL1Loss(self, inputs: _In = ..., outputs: _Out = ..., *, scale: float | None = ..., beta: float | None = ..., **kwargs: Any) -> Any:
        r"""SmoothL1Loss([x, targets, inside, outside], [y])

        `scale` times the sum of outside · huber(inside · (x - targets)), divided by the rows of x.

        huber(d) is d² / 2β where |d| < β, and |d| - β / 2 elsewhere.

        Arguments:
            scale: float = 1.0
            beta: float = 1.0
        """
    def Snapshot(self, inputs: _In = ..., outputs: _Out = ..., *, absolute_path: bool | int | None = ..., db_type: str | None = ..., db: str | None = ..., strip_prefix: str | None = ..., blob_name_overrides: Sequence[str] | None = ..., chunk_size: int | None = ..., options: bytes | None = ..., every: int | None = ..., **kwargs: Any) -> Any:
        r"""Snapshot([iteration, blobs*], [])

        Checkpoint, as the oldest programs call it.

        Arguments:
            absolute_path: bool = False
            db_type: str = ''
            db: str = ''
            strip_prefix: str = ''
            blob_name_overrides: list of str = ()
            chunk_size: int = -1
            options: bytes = b''
            every: int = 1
        """
    def Softmax(self, inputs: _In = ..., outputs: _Out = ..., *, axis: int | None = ..., **kwargs: Any) -> Any:
        r"""Softmax([x], [y])

        exp(x), scaled to sum to one over the dimensions from `axis` onwards.

        Arguments:
            axis: int = 1
        """
    def SoftmaxFocalLoss(self, inputs: _In = ..., outputs: _Out = ..., *, scale: float | None = ..., num_classes: int | None = ..., order: str | None = ..., gamma: float | None = ..., alpha: float | None = ..., **kwargs: Any) -> Any:
        r"""SoftmaxFocalLoss([x, labels, count], [y, probabilities])

        SigmoidFocalLoss with p as GroupSpatialSoftmax gives it for the label; and all p, flattened.

        w is 1 - `alpha` for the label 0, and `alpha` for the others.

        Arguments:
            scale: float = 1.0
            num_classes: int = 81
            order: "NCHW" = 'NCHW'
            gamma: float = 1.0
            alpha: float = 0.25
        """
    def SoftmaxWithLoss(self, inputs: _In = ..., outputs: _Out = ..., *, axis: int | None = ..., scale: float | None = ..., label_prob: bool | int | None = ..., average_by_batch_size: bool | int | None = ..., spatial: bool | int | None = ..., label_smoothing: float | None = ..., ignore_index: int | None = ..., **kwargs: Any) -> Any:
        r"""SoftmaxWithLoss([x, labels, weights?], [probabilities, loss])

        The softmax of x, and `scale` times its mean cross-entropy with the labels.

        The labels are classes, or with `label_prob` distributions. Optional weights, one to a row,
        make it a weighted mean; with `average_by_batch_size` the sum is divided by the rows instead.
        Rows whose label is `ignore_index` have the weight zero, and if all do, the loss is zero.
        `label_smoothing` is the share of each label that is spread evenly over all classes.

        Arguments:
            axis: int = 1
            scale: float = 1.0
            label_prob: bool = False
            average_by_batch_size: bool = False
            spatial: bool = False
            label_smoothing: float = 0.0
            ignore_index: int = None
        """
    def Softplus(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Softplus([x], [y])

        log(1 + exp(x)).
        """
    def Softsign(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Softsign([x], [y])

        x / (1 + |x|).
        """
    def SortedPositions(self, inputs: _In = ..., outputs: _Out = ..., *, axis: int | None = ..., largest: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""SortedPositions([x, k], [y])

        The positions of the `k` greatest values along `axis`, or without `largest` of the least.

        They are in order, and of equal values the earlier comes first.

        Arguments:
            axis: int = -1
            largest: bool = True
        """
    def SortedSegmentMean(self, inputs: _In = ..., outputs: _Out = ..., *, num_segments: int | None = ..., **kwargs: Any) -> Any:
        r"""SortedSegmentMean([data, ids], [y])

        SortedSegmentSum, with means in place of sums.

        Arguments:
            num_segments: int = -1
        """
    def SortedSegmentRangeLogMeanExp(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""SortedSegmentRangeLogMeanExp([data, ids], [y])

        SortedSegmentRangeLogSumExp, with a mean in place of the sum.
        """
    def SortedSegmentRangeLogSumExp(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""SortedSegmentRangeLogSumExp([data, ids], [y])

        Row i is the logarithm of the sum of the exponentials of the rows whose id is i.
        """
    def SortedSegmentRangeMax(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""SortedSegmentRangeMax([data, ids], [y])

        Row i is the maximum of the rows whose id is i. Elements that tie all get its gradient.
        """
    def SortedSegmentRangeMean(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""SortedSegmentRangeMean([data, ids], [y])

        Row i is the mean of the rows whose id is i.
        """
    def SortedSegmentRangeSum(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""SortedSegmentRangeSum([data, ids], [y])

        Row i is the sum of the rows whose id is i.
        """
    def SortedSegmentSum(self, inputs: _In = ..., outputs: _Out = ..., *, num_segments: int | None = ..., **kwargs: Any) -> Any:
        r"""SortedSegmentSum([data, ids], [y])

        Row i is the sum of the rows whose id is i. The ids must be in ascending order.

        Arguments:
            num_segments: int = -1
        """
    def SpaceToBatch(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., pad: int | None = ..., pad_t: int | None = ..., pad_l: int | None = ..., pad_b: int | None = ..., pad_r: int | None = ..., pads: Sequence[int] | None = ..., block_size: int | None = ..., **kwargs: Any) -> Any:
        r"""SpaceToBatch([x], [y])

        x padded with zeros as by PadImage, then dealt into `block_size`² smaller images: one for
        each place within a block of pixels. In the new batch, that place counts before the sample.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            pad: int = 0
            pad_t: int = None
            pad_l: int = None
            pad_b: int = None
            pad_r: int = None
            pads: list of int = ()
            block_size: int = 2
        """
    def SparseAdadelta(self, inputs: _In = ..., outputs: _Out = ..., *, epsilon: float | None = ..., decay: float | None = ..., **kwargs: Any) -> Any:
        r"""SparseAdadelta([table, moment, step_moment, indices, gradient, lr], [new_table, new_moment, new_step_moment])

        Adadelta on the rows at `indices`.

        Arguments:
            epsilon: float = 1e-05
            decay: float = 0.95
        """
    def SparseAdagrad(self, inputs: _In = ..., outputs: _Out = ..., *, epsilon: float | None = ..., decay: float | None = ..., weight_decay: float | None = ..., **kwargs: Any) -> Any:
        r"""SparseAdagrad([table, moment, indices, gradient, lr], [new_table, new_moment])

        Adagrad on the rows at `indices`.

        Arguments:
            epsilon: float = 1e-05
            decay: float = 1.0
            weight_decay: float = 0.0
        """
    def SparseAdam(self, inputs: _In = ..., outputs: _Out = ..., *, epsilon: float | None = ..., beta1: float | None = ..., beta2: float | None = ..., enableRAdam: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""SparseAdam([table, first, second, indices, gradient, lr, iteration], [new_parameter, new_first, new_second, step?])

        Adam on the rows at `indices`.

        Arguments:
            epsilon: float = 1e-05
            beta1: float = 0.9
            beta2: float = 0.999
            enableRAdam: bool = False
        """
    def SparseFtrl(self, inputs: _In = ..., outputs: _Out = ..., *, alpha: float | None = ..., beta: float | None = ..., lambda1: float | None = ..., lambda2: float | None = ..., **kwargs: Any) -> Any:
        r"""SparseFtrl([table, state, indices, gradient, alpha?], [new_parameter, new_state])

        Ftrl on the rows at `indices`.

        Arguments:
            alpha: float = 0.005
            beta: float = 1.0
            lambda1: float = 0.001
            lambda2: float = 0.001
        """
    def SparseLengthsMean(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""SparseLengthsMean([table, indices, lengths], [y])

        The mean of each bag of `table[indices]`. An empty bag gives zeros.
        """
    def SparseLengthsMean8BitRowwiseSparse(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""SparseLengthsMean8BitRowwiseSparse([table, indices, lengths, mapping], [y])

        SparseLengthsMean on a pruned fused table, in which a missing row counts as zeros.
        """
    def SparseLengthsMean8BitsRowwise(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""SparseLengthsMean8BitsRowwise([table, indices, lengths, scaling], [y])

        SparseLengthsMean on a table of bytes.
        """
    def SparseLengthsMeanFused8BitRowwise(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""SparseLengthsMeanFused8BitRowwise([table, indices, lengths], [y])

        SparseLengthsMean on a fused table.
        """
    def SparseLengthsPositionalWeightedSum(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""SparseLengthsPositionalWeightedSum([table, weights, indices, lengths], [y])

        SparseLengthsSum, in which the i-th row of every bag is multiplied by `weights[i]`.
        """
    def SparseLengthsSum(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""SparseLengthsSum([table, indices, lengths], [y])

        The sum of each bag of `table[indices]`. An empty bag gives zeros.
        """
    def SparseLengthsSum8BitRowwiseSparse(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""SparseLengthsSum8BitRowwiseSparse([table, indices, lengths, mapping], [y])

        SparseLengthsSum on a pruned fused table. `mapping` gives each index's row, or else -1.
        """
    def SparseLengthsSum8BitsRowwise(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""SparseLengthsSum8BitsRowwise([table, indices, lengths, scaling], [y])

        SparseLengthsSum on a table of bytes.
        """
    def SparseLengthsSumFused8BitRowwise(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""SparseLengthsSumFused8BitRowwise([table, indices, lengths], [y])

        SparseLengthsSum on a fused table.
        """
    def SparseLengthsWeightedMean8BitsRowwise(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""SparseLengthsWeightedMean8BitsRowwise([table, weights, indices, lengths, scaling], [y])

        SparseLengthsWeightedSum on a table of bytes, divided by the bags' lengths.
        """
    def SparseLengthsWeightedSum(self, inputs: _In = ..., outputs: _Out = ..., *, grad_on_weights: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""SparseLengthsWeightedSum([table, weights, indices, lengths], [y])

        SparseLengthsSum, with a weight for each index.

        The weights count as constants, unless `grad_on_weights` asks for their gradient.

        Arguments:
            grad_on_weights: bool = False
        """
    def SparseLengthsWeightedSum8BitRowwiseSparse(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""SparseLengthsWeightedSum8BitRowwiseSparse([table, weights, indices, lengths, mapping], [y])

        SparseLengthsWeightedSum on a pruned fused table.
        """
    def SparseLengthsWeightedSum8BitsRowwise(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""SparseLengthsWeightedSum8BitsRowwise([table, weights, indices, lengths, scaling], [y])

        SparseLengthsWeightedSum on a table of bytes.
        """
    def SparseLengthsWeightedSumFused8BitRowwise(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""SparseLengthsWeightedSumFused8BitRowwise([table, weights, indices, lengths], [y])

        SparseLengthsWeightedSum on a fused table.
        """
    def SparseLpRegularizer(self, inputs: _In = ..., outputs: _Out = ..., *, p: float | None = ..., reg_lambda: float | None = ..., **kwargs: Any) -> Any:
        r"""SparseLpRegularizer([table, indices, gradient?], [y])

        Moves each value towards zero: by `reg_lambda` if `p` is 1, and by that share if it is 2.

        Arguments:
            p: float = 2.0
            reg_lambda: float = 1e-05
        """
    def SparseMomentumSGDUpdate(self, inputs: _In = ..., outputs: _Out = ..., *, momentum: float | None = ..., nesterov: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""SparseMomentumSGDUpdate([gradient, velocity, lr, table, indices], [step, new_velocity, new_parameter])

        MomentumSGDUpdate on the rows at `indices`. A repeated row is updated once for each time.

        Arguments:
            momentum: float = 0.0
            nesterov: bool = False
        """
    def SparseNormalize(self, inputs: _In = ..., outputs: _Out = ..., *, use_max_norm: bool | int | None = ..., norm: float | None = ..., **kwargs: Any) -> Any:
        r"""SparseNormalize([table, indices, gradient?], [y])

        Scales each row to the length `norm`; with `use_max_norm`, only the longer ones.

        Arguments:
            use_max_norm: bool = True
            norm: float = 1.0
        """
    def SparseSortedSegmentMean(self, inputs: _In = ..., outputs: _Out = ..., *, num_segments: int | None = ..., **kwargs: Any) -> Any:
        r"""SparseSortedSegmentMean([table, indices, ids], [y])

        SortedSegmentMean of `table[indices]`.

        Arguments:
            num_segments: int = -1
        """
    def SparseSortedSegmentSum(self, inputs: _In = ..., outputs: _Out = ..., *, num_segments: int | None = ..., **kwargs: Any) -> Any:
        r"""SparseSortedSegmentSum([table, indices, ids], [y])

        SortedSegmentSum of `table[indices]`.

        Arguments:
            num_segments: int = -1
        """
    def SparseStorm(self, inputs: _In = ..., outputs: _Out = ..., *, momentum: float | None = ..., beta: float | None = ..., **kwargs: Any) -> Any:
        r"""SparseStorm([table, moment, total, gradient, indices, lr], [new_parameter, new_moment, new_total])

        Storm on the rows at `indices`.

        Arguments:
            momentum: float = 10.0
            beta: float = 0.1
        """
    def SparseToDense(self, inputs: _In = ..., outputs: _Out = ..., *, output_first_dim: int | None = ..., **kwargs: Any) -> Any:
        r"""SparseToDense([indices, values, like?], [y])

        Zeros, with `values[i]` added to row `indices[i]`.

        There are as many rows as `like` has, or `output_first_dim`, or else as the indices need.

        Arguments:
            output_first_dim: int = 0
        """
    def SparseToDenseMask(self, inputs: _In = ..., outputs: _Out = ..., *, mask: Sequence[int] | None = ..., max_skipped_indices: int | None = ..., return_presence_mask: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""SparseToDenseMask([ids, values, default, lengths?], [y, presence?])

        For each id in `mask`, the value that the ids list it with, or else the default.

        With lengths, it does so for each sequence. Of repeated ids, the last one counts. `presence` is
        False at the defaults. Up to `max_skipped_indices` ids may be negative.

        Arguments:
            mask: list of int = ()
            max_skipped_indices: int = 50
            return_presence_mask: bool = False
        """
    def SparseUnsortedSegmentMean(self, inputs: _In = ..., outputs: _Out = ..., *, num_segments: int | None = ..., **kwargs: Any) -> Any:
        r"""SparseUnsortedSegmentMean([table, indices, ids], [y])

        UnsortedSegmentMean of `table[indices]`.

        Arguments:
            num_segments: int = -1
        """
    def SparseUnsortedSegmentSum(self, inputs: _In = ..., outputs: _Out = ..., *, num_segments: int | None = ..., **kwargs: Any) -> Any:
        r"""SparseUnsortedSegmentSum([table, indices, ids], [y])

        UnsortedSegmentSum of `table[indices]`.

        Arguments:
            num_segments: int = -1
        """
    def SparseUnsortedSegmentWeightedSum(self, inputs: _In = ..., outputs: _Out = ..., *, num_segments: int | None = ..., grad_on_weights: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""SparseUnsortedSegmentWeightedSum([table, weights, indices, ids], [y])

        SparseUnsortedSegmentSum, with a weight for each index.

        The weights count as constants, unless `grad_on_weights` asks for their gradient.

        Arguments:
            num_segments: int = -1
            grad_on_weights: bool = False
        """
    def SparseWngrad(self, inputs: _In = ..., outputs: _Out = ..., *, epsilon: float | None = ..., **kwargs: Any) -> Any:
        r"""SparseWngrad([table, b, indices, gradient, lr], [new_table, new_b])

        Wngrad on the rows at `indices`. b grows without `epsilon`.

        Arguments:
            epsilon: float = 1e-05
        """
    def SpatialBN(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., is_test: bool | int | None = ..., epsilon: float | None = ..., momentum: float | None = ..., num_batches: int | None = ..., **kwargs: Any) -> Any:
        r"""SpatialBN([x, scale, bias, mean, variance, sums?, squares?], [y, new_mean?, new_variance?, batch_mean?, batch_inverse_std?])

        Batch normalization. With `is_test`, it uses the running `mean` and `variance`.

        In training it uses the batch's statistics, moves the running ones towards them by
        1 - `momentum`, and also gives the batch's mean and inverse deviation. With `num_batches`
        above one, two more inputs hold the sums and the sums of squares of that many batches.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            is_test: bool
            epsilon: float = 1e-05
            momentum: float = 0.9
            num_batches: int = 1
        """
    def SpatialNarrowAs(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""SpatialNarrowAs([x, like], [y])

        The top left part of x that has the height and width of `like`, which may lack channels.
        """
    def SpatialSoftmaxWithLoss(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., scale: float | None = ..., **kwargs: Any) -> Any:
        r"""SpatialSoftmaxWithLoss([x, labels, weights?], [probabilities, loss])

        The softmax over each pixel's channels, and `scale` times its mean cross-entropy with the
        pixels' labels. The label -1 is ignored. Optional weights make it a weighted mean.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            scale: float = 1.0
        """
    def Split(self, inputs: _In = ..., outputs: _Out = ..., *, axis: int | None = ..., order: str | None = ..., add_axis: bool | int | None = ..., split: Sequence[int] | None = ..., **kwargs: Any) -> Any:
        r"""Split([x, sizes?], [part, more*])

        x cut along `axis` into the sizes that `split` or a second input gives, or else evenly.

        With `add_axis`, each part has the size one, and that axis is dropped.

        Arguments:
            axis: int = None
            order: "NCHW" or "NHWC" = 'NCHW'
            add_axis: bool = False
            split: list of int = ()
        """
    def SplitByLengths(self, inputs: _In = ..., outputs: _Out = ..., *, axis: int | None = ..., order: str | None = ..., add_axis: bool | int | None = ..., split: Sequence[int] | None = ..., use_scaling_lengths: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""SplitByLengths([x, sizes?], [part, more*])

        Split, in which the lengths are shared out evenly, and each part is as large as their sum.

        With `use_scaling_lengths`, the sums may be a fixed fraction of the parts' sizes.

        Arguments:
            axis: int = None
            order: "NCHW" or "NHWC" = 'NCHW'
            add_axis: bool = False
            split: list of int = ()
            use_scaling_lengths: bool = False
        """
    def Sqr(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Sqr([x], [y])

        x squared.
        """
    def Sqrt(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Sqrt([x], [y])

        The square root.
        """
    def SquareRootDivide(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""SquareRootDivide([x, counts], [y])

        x with each row divided by the square root of its count, unless that is zero.
        """
    def SquaredL2Distance(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""SquaredL2Distance([a, b], [y])

        Half the squared distance between each row of a and the same row of b.
        """
    def Squeeze(self, inputs: _In = ..., outputs: _Out = ..., *, dims: Sequence[int] | None = ..., **kwargs: Any) -> Any:
        r"""Squeeze([x], [y])

        x without the axes `dims`, which must have the size one.

        Arguments:
            dims: list of int
        """
    def StartAllreduce(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""StartAllreduce([x, more*], [bucket])

        Joins its inputs in a flat bucket, and starts to sum that over all ranks.

        The operators that follow run meanwhile. Only an Allreduce may read the bucket.
        """
    def StopGradient(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""StopGradient([x], [y])

        A copy of x through which no gradient flows. In place, it costs nothing.
        """
    def Storm(self, inputs: _In = ..., outputs: _Out = ..., *, momentum: float | None = ..., beta: float | None = ..., **kwargs: Any) -> Any:
        r"""Storm([parameter, moment, total, gradient, lr], [new_parameter, new_moment, new_total])

        STORM (Cutkosky and Orabona, 2019), where total += |g|² and r = lr / cbrt(`beta` + total).

        The moment moves towards g by the share `momentum` * r², and parameter += r * moment.

        Arguments:
            momentum: float = 10.0
            beta: float = 0.1
        """
    def StridedSlice(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""StridedSlice([x, starts, ends, axes?, steps?], [y])

        x[start:end:step] along each of the `axes`, by default the first ones.

        As in Python, negative bounds count from the end, and those past an end stop there.
        """
    def StringIndexCreate(self, inputs: _In = ..., outputs: _Out = ..., *, max_elements: int | None = ..., **kwargs: Any) -> Any:
        r"""StringIndexCreate([], [index])

        IntIndexCreate, for strings.

        Arguments:
            max_elements: int = 2147483647
        """
    def Sub(self, inputs: _In = ..., outputs: _Out = ..., *, broadcast: bool | int | None = ..., axis: int | None = ..., axis_str: str | None = ..., order: str | None = ..., **kwargs: Any) -> Any:
        r"""Sub([a, b], [c])

        a - b, with broadcasting.

        Arguments:
            broadcast: bool = False
            axis: int = -1
            axis_str: str = ''
            order: str = 'NCHW'
        """
    def Sum(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Sum([x, more*], [y])

        The sum of tensors of one shape.
        """
    def SumElements(self, inputs: _In = ..., outputs: _Out = ..., *, average: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""SumElements([x], [y])

        The sum of all elements, or with `average` their mean.

        Arguments:
            average: bool = False
        """
    def SumElementsInt(self, inputs: _In = ..., outputs: _Out = ..., *, average: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""SumElementsInt([x], [y])

        SumElements, under the name that Caffe2 has for integers.

        Arguments:
            average: bool = False
        """
    def SumReduceLike(self, inputs: _In = ..., outputs: _Out = ..., *, broadcast: bool | int | None = ..., axis: int | None = ..., axis_str: str | None = ..., order: str | None = ..., **kwargs: Any) -> Any:
        r"""SumReduceLike([a, b], [y])

        a, summed down to the shape of b, which lines up with it as under `broadcast=1`.

        Arguments:
            broadcast: bool = True
            axis: int = -1
            axis_str: str = ''
            order: str = 'NCHW'
        """
    def SumSqrElements(self, inputs: _In = ..., outputs: _Out = ..., *, average: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""SumSqrElements([x], [y])

        The sum of the squares of all elements, or with `average` their mean.

        Arguments:
            average: bool = False
        """
    def Summarize(self, inputs: _In = ..., outputs: _Out = ..., *, to_file: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""Summarize([x], [summary?])

        A tensor's minimum, maximum, mean and sample standard deviation; NaNs if it is empty.

        With `to_file`, they are also a line of "<blob>.summary" in the workspace's root folder.

        Arguments:
            to_file: bool = False
        """
    def SuppressBoxes(self, inputs: _In = ..., outputs: _Out = ..., *, threshold: float | None = ..., limit: int | None = ..., **kwargs: Any) -> Any:
        r"""SuppressBoxes([boxes, groups?], [is_kept])

        Greedy non-maximum suppression: which of the boxes, given from best to worst, are kept.

        A box is dropped if it overlaps a kept one of its group by `threshold` or more, or if `limit`
        is positive and that many are kept already.

        Arguments:
            threshold: float = 0.5
            limit: int = 0
        """
    def Swish(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Swish([x], [y])

        x · sigmoid(x).
        """
    def TTSparseLengthsSum(self, inputs: _In = ..., outputs: _Out = ..., *, factor_i: Sequence[int] | None = ..., factor_j: Sequence[int] | None = ..., ranks: Sequence[int] | None = ..., emb_size: int | None = ..., **kwargs: Any) -> Any:
        r"""TTSparseLengthsSum([a, b, c, indices, lengths], [y, first, second, digits])

        SparseLengthsSum of a table that is a tensor train. The other outputs serve the gradient.

        The arguments, if given, must agree with the cores' shapes.

        Arguments:
            factor_i: list of int = ()
            factor_j: list of int = ()
            ranks: list of int = ()
            emb_size: int = 0
        """
    def Tan(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Tan([x], [y])

        The tangent.
        """
    def Tanh(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Tanh([x], [y])

        The hyperbolic tangent.
        """
    def TensorProtosDBInput(self, inputs: _In = ..., outputs: _Out = ..., *, db: str | None = ..., db_type: str | None = ..., num_shards: int | None = ..., shard_id: int | None = ..., batch_size: int | None = ..., **kwargs: Any) -> Any:
        r"""TensorProtosDBInput([reader?], [first, others*])

        The next `batch_size` records, each a TensorProtos with one tensor for every output.

        Without `batch_size`, it gives one record and adds no dimension.

        Arguments:
            db: str = ''
            db_type: str = ''
            num_shards: int = 1
            shard_id: int = 0
            batch_size: int = 0
        """
    def ThresholdedRelu(self, inputs: _In = ..., outputs: _Out = ..., *, alpha: float | None = ..., **kwargs: Any) -> Any:
        r"""ThresholdedRelu([x], [y])

        x where it is greater than `alpha`, and else zero.

        Arguments:
            alpha: float = 1.0
        """
    def Tile(self, inputs: _In = ..., outputs: _Out = ..., *, tiles: int | None = ..., axis: int | None = ..., **kwargs: Any) -> Any:
        r"""Tile([x, tiles?, axis?], [y])

        `tiles` copies of x, joined along `axis`. Two more inputs may give these instead.

        Arguments:
            tiles: int = None
            axis: int = None
        """
    def TopK(self, inputs: _In = ..., outputs: _Out = ..., *, k: int | None = ..., axis: int | None = ..., **kwargs: Any) -> Any:
        r"""TopK([x, count?], [values, indices, flat_indices?])

        The `k` greatest values along `axis`, in falling order; their indices along it; and their
        indices in the flattened x. A second input may give k.

        Of equal values the earlier comes first. Past the end of a short axis come 0 and the index -1.

        Arguments:
            k: int = None
            axis: int = -1
        """
    def Transpose(self, inputs: _In = ..., outputs: _Out = ..., *, axes: Sequence[int] | None = ..., **kwargs: Any) -> Any:
        r"""Transpose([x], [y])

        x with its axes in the order `axes`, by default reversed.

        Arguments:
            axes: list of int = ()
        """
    def Triangle(self, inputs: _In = ..., outputs: _Out = ..., *, upper: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""Triangle([x, k], [y])

        The `upper` or lower triangle of each matrix, from the diagonal `k`; and zeros elsewhere.

        Arguments:
            upper: bool = True
        """
    def UniformFill(self, inputs: _In = ..., outputs: _Out = ..., *, shape: Sequence[int] | None = ..., extra_shape: Sequence[int] | None = ..., input_as_shape: bool | int | None = ..., dtype: int | str | None = ..., min: float | None = ..., max: float | None = ..., **kwargs: Any) -> Any:
        r"""UniformFill([like?, low?, high?], [y])

        Uniform floats from `min` to `max`, or between the second and third inputs.

        Arguments:
            shape: list of int = ()
            extra_shape: list of int = ()
            input_as_shape: bool = False
            dtype: int or str = 1
            min: float = 0
            max: float = 1
        """
    def UniformIntFill(self, inputs: _In = ..., outputs: _Out = ..., *, shape: Sequence[int] | None = ..., extra_shape: Sequence[int] | None = ..., input_as_shape: bool | int | None = ..., min: int | None = ..., max: int | None = ..., **kwargs: Any) -> Any:
        r"""UniformIntFill([like?, low?, high?], [y])

        Uniform int32 from `min` to `max`, or between the second and third inputs, both included.

        Arguments:
            shape: list of int = ()
            extra_shape: list of int = ()
            input_as_shape: bool = False
            min: int = 0
            max: int = 1
        """
    def Unique(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""Unique([x], [distinct, positions?])

        The distinct values in ascending order, and where among them each element of x is.
        """
    def UniqueSlices(self, inputs: _In = ..., outputs: _Out = ..., *, axis: int | None = ..., sorted: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""UniqueSlices([x], [firsts, inverse, counts])

        Where each distinct slice along `axis` first occurs; which of them each slice is; and how
        often each occurs. They are `sorted` by value, or else by their first occurrence.

        Arguments:
            axis: int = 0
            sorted: bool = True
        """
    def UnpackRNNSequence(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""UnpackRNNSequence([packed, lengths], [y])

        The reverse of PackRNNSequence: the sequences end to end, without their padding.
        """
    def UnpackSegments(self, inputs: _In = ..., outputs: _Out = ..., *, max_length: int | None = ..., **kwargs: Any) -> Any:
        r"""UnpackSegments([lengths, packed], [data])

        The reverse of PackSegments: the sequences end to end, without their padding.

        Give the `max_length` that they were packed with, if any.

        Arguments:
            max_length: int = -1
        """
    def UnpadRois(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""UnpadRois([padded, beside*], [rois, others*])

        The RoIs whose image is not -1, and the same rows of each further input.
        """
    def UnsortedSegmentMean(self, inputs: _In = ..., outputs: _Out = ..., *, num_segments: int | None = ..., **kwargs: Any) -> Any:
        r"""UnsortedSegmentMean([data, ids], [y])

        UnsortedSegmentSum, with means in place of sums.

        Arguments:
            num_segments: int = -1
        """
    def UnsortedSegmentSum(self, inputs: _In = ..., outputs: _Out = ..., *, num_segments: int | None = ..., **kwargs: Any) -> Any:
        r"""UnsortedSegmentSum([data, ids], [y])

        Row i is the sum of the rows whose id is i.

        There are `num_segments` rows, or else as many as the ids need.

        Arguments:
            num_segments: int = -1
        """
    def UpsampleBilinear(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., height_scale: float | None = ..., width_scale: float | None = ..., **kwargs: Any) -> Any:
        r"""UpsampleBilinear([x, scales?], [y])

        x resized as by ResizeNearest, but with bilinear interpolation and the corners aligned.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            height_scale: float = 1.0
            width_scale: float = 1.0
        """
    def UpsampleNearest(self, inputs: _In = ..., outputs: _Out = ..., *, scale: int | None = ..., **kwargs: Any) -> Any:
        r"""UpsampleNearest([x], [y])

        x with each pixel repeated `scale` times along both of the last two axes.

        Arguments:
            scale: int = 2
        """
    def WeightScale(self, inputs: _In = ..., outputs: _Out = ..., *, stepsize: int | None = ..., upper_bound_iter: int | None = ..., scale: float | None = ..., **kwargs: Any) -> Any:
        r"""WeightScale([weights, iteration], [y])

        The weights times `scale` in every `stepsize`-th step before step `upper_bound_iter`.

        This is step number `iteration` + 1.

        Arguments:
            stepsize: int = 9223372036854775807
            upper_bound_iter: int = 9223372036854775807
            scale: float = 1.0
        """
    def WeightedSampleDequeueBlobs(self, inputs: _In = ..., outputs: _Out = ..., *, weights: Sequence[float] | None = ..., table_idx_blob: int | None = ..., **kwargs: Any) -> Any:
        r"""WeightedSampleDequeueBlobs([queue, others*], [blobs*, closed])

        SafeDequeueBlobs from one of the queues, drawn by `weights`, which are equal by default.

        With `table_idx_blob`, the output at that position is the number of the queue instead.

        Arguments:
            weights: list of float = ()
            table_idx_blob: int = -1
        """
    def WeightedSigmoidCrossEntropyWithLogits(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""WeightedSigmoidCrossEntropyWithLogits([logits, targets, weights], [y])

        SigmoidCrossEntropyWithLogits with each term multiplied by its weight.
        """
    def WeightedSum(self, inputs: _In = ..., outputs: _Out = ..., *, grad_on_w: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""WeightedSum([x, weight, more*], [y])

        x0 * w0 + x1 * w1 + ..., where each weight is a blob of one value.

        The weights have gradients only with `grad_on_w`.

        Arguments:
            grad_on_w: bool = False
        """
    def Where(self, inputs: _In = ..., outputs: _Out = ..., *, broadcast_on_rows: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""Where([condition, a, b], [y])

        a where the condition holds, else b. With `broadcast_on_rows`, it has a flag for each row.

        Arguments:
            broadcast_on_rows: bool = False
        """
    def While(self, inputs: _In = ..., outputs: _Out = ..., *, recorded: bool | int | None = ..., loop_net: Any | None = ..., cond_net: Any | None = ..., **kwargs: Any) -> Any:
        r"""While([condition, inputs*], [outputs*])

        Runs `loop_net` for as long as the condition is true. `cond_net` runs before each check.

        Both run in the same workspace. AddGradientOperators sets `recorded`, and adds an output. If no
        shape changes between rounds, they are compiled once, and run as a native loop.

        Arguments:
            recorded: bool = False
            loop_net: NetDef
            cond_net: NetDef = None
        """
    def Windows(self, inputs: _In = ..., outputs: _Out = ..., *, order: str | None = ..., kernel: int | None = ..., kernel_h: int | None = ..., kernel_w: int | None = ..., kernels: Sequence[int] | None = ..., stride: int | None = ..., stride_h: int | None = ..., stride_w: int | None = ..., strides: Sequence[int] | None = ..., dilation: int | None = ..., dilation_h: int | None = ..., dilation_w: int | None = ..., dilations: Sequence[int] | None = ..., pad: int | None = ..., pad_t: int | None = ..., pad_l: int | None = ..., pad_b: int | None = ..., pad_r: int | None = ..., pads: Sequence[int] | None = ..., legacy_pad: int | None = ..., same_pad: str | None = ..., round_up: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""Windows([x], [y])

        What each window of x holds, along an added last axis. The padding is zero.

        Arguments:
            order: "NCHW" or "NHWC" = 'NCHW'
            kernel: int = None
            kernel_h: int = None
            kernel_w: int = None
            kernels: list of int = ()
            stride: int = None
            stride_h: int = None
            stride_w: int = None
            strides: list of int = ()
            dilation: int = None
            dilation_h: int = None
            dilation_w: int = None
            dilations: list of int = ()
            pad: int = None
            pad_t: int = None
            pad_l: int = None
            pad_b: int = None
            pad_r: int = None
            pads: list of int = ()
            legacy_pad: int = 0
            same_pad: "NOTSET" or "SAME_UPPER" or "SAME_LOWER" = 'NOTSET'
            round_up: bool = False
        """
    def Wngrad(self, inputs: _In = ..., outputs: _Out = ..., *, epsilon: float | None = ..., **kwargs: Any) -> Any:
        r"""Wngrad([parameter, b, gradient, lr], [new_parameter, new_b, effective_lr?, change?])

        WNGrad (Wu et al., 2018): parameter += lr * g / b, and then b += |g|² / b.

        `epsilon` is added to the b that divides.

        Arguments:
            epsilon: float = 1e-05
        """
    def XCorr(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""XCorr([x, k], [y])

        Each sample of x[N,C,H,W] correlated with its own M filters in k[N,M·C,h,w].

        y[n,m,i,j] is the sum over c, u and v of x[n,c,i+u,j+v] · k[n,m·C+c,u,v].
        """
    def XCorrDepthwise(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""XCorrDepthwise([x, k], [y])

        Each plane of x[N,C,H,W] correlated with its own plane of k[N,C,h,w], without padding.

        y[n,c,i,j] is the sum over u and v of x[n,c,i+u,j+v] · k[n,c,u,v].
        """
    def XavierFill(self, inputs: _In = ..., outputs: _Out = ..., *, shape: Sequence[int] | None = ..., extra_shape: Sequence[int] | None = ..., input_as_shape: bool | int | None = ..., dtype: int | str | None = ..., **kwargs: Any) -> Any:
        r"""XavierFill([like?], [y])

        Uniform floats within ±sqrt(3 / fan-in), where the first dimension counts the outputs.

        Arguments:
            shape: list of int = ()
            extra_shape: list of int = ()
            input_as_shape: bool = False
            dtype: int or str = 1
        """
    def Xor(self, inputs: _In = ..., outputs: _Out = ..., *, broadcast: bool | int | None = ..., axis: int | None = ..., axis_str: str | None = ..., order: str | None = ..., **kwargs: Any) -> Any:
        r"""Xor([a, b], [c])

        Whether just one of a and b is true, with broadcasting.

        Arguments:
            broadcast: bool = False
            axis: int = -1
            axis_str: str = ''
            order: str = 'NCHW'
        """
    def YellowFin(self, inputs: _In = ..., outputs: _Out = ..., *, beta: float | None = ..., epsilon: float | None = ..., curv_win_width: int | None = ..., zero_debias: bool | int | None = ..., **kwargs: Any) -> Any:
        r"""YellowFin([parameter, moment, lr, mu, window, mean, mean_square, averages, gradient, iteration], [new_parameter, new_moment, new_lr, new_mu, new_window, new_mean, new_mean_square, new_averages])

        moment = mu * moment + lr * gradient, and parameter -= moment. Then `lr` and `mu` are tuned.

        All averages decay by `beta`. `window` has the logarithms of the latest squared norms of the
        gradient. `averages` has those of its norm, its squared norm, the window's least and greatest
        value, and the distance to the optimum. The first step is iteration 1.

        Arguments:
            beta: float = 0.999
            epsilon: float = 1e-06
            curv_win_width: int = 20
            zero_debias: bool = True
        """
    def ZerosLike(self, inputs: _In = ..., outputs: _Out = ..., **kwargs: Any) -> Any:
        r"""ZerosLike([x], [y])

        Zeros in the shape and dtype of x.
        """
