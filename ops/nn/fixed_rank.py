"""Caffe2's names for convolution and pooling in a stated number of dimensions.

As there, the input alone decides that number.
"""

from blobgraph.ops.nn.convolution import Conv, ConvGradient
from blobgraph.ops.nn.locally_connected import LC, LCGradient
from blobgraph.ops.nn.pooling import AveragePool, AveragePoolGradient, MaxPool, MaxPoolGradient


class Conv1D(Conv):
    """Conv on sequences."""


class Conv1DGradient(ConvGradient):
    pass


class Conv2D(Conv):
    """Conv on images."""


class Conv2DGradient(ConvGradient):
    pass


class Conv3D(Conv):
    """Conv on volumes."""


class Conv3DGradient(ConvGradient):
    pass


class MaxPool1D(MaxPool):
    """MaxPool on sequences."""


class MaxPool1DGradient(MaxPoolGradient):
    pass


class MaxPool2D(MaxPool):
    """MaxPool on images."""


class MaxPool2DGradient(MaxPoolGradient):
    pass


class MaxPool3D(MaxPool):
    """MaxPool on volumes."""


class MaxPool3DGradient(MaxPoolGradient):
    pass


class AveragePool1D(AveragePool):
    """AveragePool on sequences."""


class AveragePool1DGradient(AveragePoolGradient):
    pass


class AveragePool2D(AveragePool):
    """AveragePool on images."""


class AveragePool2DGradient(AveragePoolGradient):
    pass


class AveragePool3D(AveragePool):
    """AveragePool on volumes."""


class AveragePool3DGradient(AveragePoolGradient):
    pass


class LC1D(LC):
    """LC on sequences."""


class LC1DGradient(LCGradient):
    pass


class LC2D(LC):
    """LC on images."""


class LC2DGradient(LCGradient):
    pass


class LC3D(LC):
    """LC on volumes."""


class LC3DGradient(LCGradient):
    pass
