"""A convolution of channels-last volumes as one of images, so that every route can compute it.

Each slice of the result is an image, whose input has the channels of all slices in its window.
"""

import math
from typing import Any

from blobgraph.backends.cuda.source import Grid, Source, divisor
from blobgraph.backends.interface import Buffer
from blobgraph.compiler.builder import Builder
from blobgraph.ops.cuda.math.contraction import NO_EPILOGUE, Epilogue
from blobgraph.ops.nn.convolution import Convolution
from blobgraph.ops.nn.windows import Window

_SOURCE = Source(__file__, "divisor.cuh", "epilogue.cuh", "volumes.cu")


def of_images(conv: Convolution) -> Convolution:
    """The convolution of the unfolded volumes with the unfolded filters."""
    window = conv.window
    return conv._replace(
        batch=conv.batch * window.positions[0],
        inputs=conv.inputs * window.kernel[0],
        window=Window(*(field[1:] for field in window)),
    )


class Unfolding:
    """Puts the slices that each window meets side by side, as channels within each group."""

    def __init__(self, batch: int, groups: int, inputs: int, window: Window) -> None:
        slices, taps, stride, dilation, pad, positions = (field[0] for field in window)
        runs = math.prod(window.image[1:]) * groups
        divisors = map(divisor, (slices, taps, stride, positions, runs, inputs))
        self._struct: tuple[Any, ...] = *divisors, dilation, pad
        self._channels, self._folded_size = groups * inputs, batch * slices * runs * inputs
        self.size = batch * positions * runs * taps * inputs

    @classmethod
    def of_volumes(cls, conv: Convolution) -> "Unfolding":
        return cls(conv.batch, conv.groups, conv.inputs, conv.window)

    @classmethod
    def of_filters(cls, conv: Convolution) -> "Unfolding":
        """A filter is a volume that one window covers."""
        kernel, ones = conv.window.kernel, (1, 1, 1)
        whole = Window(kernel, kernel, ones, ones, (0, 0, 0), ones)
        return cls(conv.groups * conv.outputs, 1, conv.inputs, whole)

    def unfold(self, b: Builder, volume: Buffer) -> Buffer:
        unfolded, kernel = b.scratch(self.size), _SOURCE["unfold_slices"]
        b.launch(kernel, Grid.over(self.size), self._struct, volume, unfolded, self.size)
        return unfolded

    def fold(
        self, b: Builder, unfolded: Buffer, volume: Buffer, epilogue: Epilogue = NO_EPILOGUE
    ) -> None:
        """The transpose of `unfold`."""
        count, tensors = self._folded_size, (unfolded, volume)
        arguments = self._struct, tensors, epilogue, divisor(self._channels), count
        b.launch(_SOURCE["fold_slices"], Grid.over(count), arguments)
