"""Batches of images and their labels from a database."""

import enum

import numpy as np

from blobgraph import settings
from blobgraph.errors import require
from blobgraph.graph.spec import Array, DType, Result, Spec
from blobgraph.io import images
from blobgraph.locks import cached_property
from blobgraph.ops.common import check_indices, expect_size
from blobgraph.ops.data.samples import SampleInput, check_batch_size
from blobgraph.proto.caffe2_pb2 import TensorProto, TensorProtos
from blobgraph.proto.datum_pb2 import Datum
from blobgraph.proto.dtypes import is_float, kind_of, to_dtype
from blobgraph.proto.tensors import flat_values


class _Label(enum.IntEnum):
    SINGLE = 0
    SPARSE = 1
    DENSE = 2
    WEIGHTED_SPARSE = 3
    WEIGHTED_SINGLE = 4
    EMBEDDING = 5


class _Transforming(SampleInput):
    """The way from a decoded image to a normalized square."""

    is_test: bool = False
    color: bool = True
    crop: int
    scale: int = -1
    minsize: int = -1
    random_scale: tuple[int, ...] = (-1, -1)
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
    mean_per_channel: tuple[float, ...] = ()
    std_per_channel: tuple[float, ...] = ()

    @property
    def channels(self) -> int:
        return 3 if self.color else 1

    @cached_property
    def shorter_sides(self) -> tuple[int, int]:
        """The least and the most that an image's shorter side is scaled to."""
        require(len(self.random_scale) == 2, "random_scale must be [least, most].")
        least, most = self.random_scale
        if min(least, most) < 0:
            require((self.scale > 0) != (self.minsize > 0), "Give one of scale and minsize.")
            least = most = max(self.scale, self.minsize)
        require(least <= most, "random_scale must be [least, most].")
        require(0 < self.crop <= least, f"crop={self.crop} must lie from 1 to the scale, {least}.")
        return least, most

    @cached_property
    def normalization(self) -> tuple[Array, Array]:
        mean = np.array(self.mean_per_channel or [self.mean], np.float32)
        std = np.array(self.std_per_channel or [self.std], np.float32)
        require(
            {mean.size, std.size} <= {1, self.channels},
            f"mean_per_channel and std_per_channel must hold {self.channels} values each.",
        )
        require(
            not (self.mean and self.mean_per_channel), "Give mean or mean_per_channel, not both."
        )
        require(self.std == 1 or not self.std_per_channel, "Give std or std_per_channel, not both.")
        require(std.all(), "std must not be zero.")
        return mean, std

    def _scaled(self, image: Array, rng: np.random.Generator) -> Array:
        jitters = self.scale_jitter_type and not self.is_test
        if jitters and (part := images.random_part(image, rng)) is not None:
            return images.resize(part, self.crop, self.crop)
        side = int(rng.integers(*self.shorter_sides, endpoint=True))
        height, width, _ = image.shape
        shorter = min(height, width)
        if self.minsize > 0 and shorter >= side and min(self.random_scale) < 0:
            return image
        if self.warp:
            return images.resize(image, side, side)
        return images.resize(image, height * side // shorter, width * side // shorter)

    def transformed(self, image: Array, rng: np.random.Generator) -> Result:
        image = self._scaled(images.with_channels(image, self.channels), rng)
        image = images.window(image, self.crop, self.crop, None if self.is_test else rng)
        if not self.is_test:
            if self.mirror and rng.random() < 0.5:
                image = image[:, ::-1]
            if self.color_jitter:
                shares = self.img_saturation, self.img_brightness, self.img_contrast
                image = images.jitter_colours(image, *shares, rng)
            if self.color_lighting:
                image = images.jitter_lighting(image, self.color_lighting_std, rng)
        mean, std = self.normalization
        return (image.astype(np.float32) - mean) / std


class ImageInput(_Transforming):
    """`batch_size` images, in BGR and NHWC (with `use_gpu_transform`, NCHW), and their labels.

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
    """

    outputs = "images labels others*"
    batch_size: int
    use_caffe_datum: bool = False
    use_gpu_transform: bool = False
    output_type: int | str = TensorProto.FLOAT
    label_type: int = 0
    num_labels: int = 0
    output_sizes: tuple[int, ...] = ()
    bounding_ymin: int = -1
    bounding_xmin: int = -1
    bounding_height: int = -1
    bounding_width: int = -1
    decode_threads: int = 4

    def run(self, reader: object = None) -> list[Array]:
        dtype = self._check()
        # A stream for each sample, so that the threads' order makes no difference.
        streams = self.rng.spawn(self.batch_size)
        samples = self.samples(
            reader,
            self.batch_size,
            lambda index, record: self._decode(record, streams[index]),
            min(self.decode_threads, settings.thread_count()),
        )
        batch, *others = self.stacked(samples)
        laid_out = batch.transpose(0, 3, 1, 2) if self.use_gpu_transform else batch
        return [laid_out.astype(dtype, copy=False), *others]

    def _check(self) -> DType:
        """Refuse bad arguments before any record is read. Gives the images' dtype."""
        dtype, extras = to_dtype(self.output_type), len(self.output_names) - 2
        require(is_float(dtype), f"output_type must be a kind of float, not {dtype}.")
        check_batch_size(self.batch_size, least=1)
        require(self.label_type in list(_Label), f"label_type={self.label_type} must be 0 to 5.")
        require(self.scale_jitter_type in (0, 1), "scale_jitter_type must be 0 or 1.")
        require(
            self.color or self.is_test or not (self.color_jitter or self.color_lighting),
            "color_jitter and color_lighting need color=1.",
        )
        require(self._is_single or self.num_labels > 0, "This label_type needs num_labels.")
        require(len(self.output_sizes) in (0, extras), f"output_sizes must list {extras} sizes.")
        require(
            not self.use_caffe_datum or (self._is_single and not extras),
            "A Datum holds only an image and one label.",
        )
        require(max(self._box) < 0 or min(self._box) >= 0, "Give all four bounding_ arguments.")
        Spec((self.batch_size, self.crop, self.crop, self.channels)).check_limits()
        _ = self.shorter_sides, self.normalization
        return dtype

    @property
    def _is_single(self) -> bool:
        return self.label_type in (_Label.SINGLE, _Label.WEIGHTED_SINGLE)

    @property
    def _box(self) -> list[int]:
        return [self.bounding_ymin, self.bounding_xmin, self.bounding_height, self.bounding_width]

    def _decode(self, record: bytes, rng: np.random.Generator) -> list[Array]:
        if self.use_caffe_datum:
            datum = Datum.FromString(record)
            require(datum.data or datum.float_data, "It is no Datum. Leave out use_caffe_datum.")
            image, box, others = images.from_datum(datum), self._box, [np.array(datum.label, "i4")]
        else:
            image, box, others = self._from_tensors(TensorProtos.FromString(record))
        top, left, height, width = box
        # As in Caffe2, a box that does not lie within the image stands for all of it.
        if min(box) >= 0 and top + height <= image.shape[0] and left + width <= image.shape[1]:
            image = image[top : top + height, left : left + width]
        return [self.transformed(image, rng), *others]

    def _from_tensors(self, record: TensorProtos) -> tuple[Array, list[int], list[Array]]:
        start = 3 if self.label_type == _Label.WEIGHTED_SPARSE else 2
        sizes = self.output_sizes or (1,) * (len(self.output_names) - 2)
        count, end = len(record.protos), start + len(sizes)
        hint = " For Caffe's databases, set use_caffe_datum=1." * (count == 0)
        require(count >= end, f"It holds {count} tensors, but {end} are needed.{hint}")
        values = [flat_values(tensor) for tensor in record.protos[1:]]
        extras = values[start - 1 : end - 1]
        for name, extra, size in zip(self.output_names[2:], extras, sizes):
            expect_size(f'The tensor for "{name}"', extra, size)
        box = self._box
        if count == end + 1:
            require(values[-1].dtype.kind == "i", "Its last tensor, a box, must hold integers.")
            expect_size("Its last tensor, a box,", values[-1], 4)
            box = values[-1].tolist()
        label = self._label(*values[: start - 1])
        return images.from_tensor(record.protos[0]), box, [label, *extras]

    def _label(self, stored: Array, weights: Array | None = None) -> Array:
        require(kind_of(stored.dtype) in "fiu", "Its label must hold numbers.")
        if self._is_single:
            expect_size("Its label", stored, 1)
            return stored.reshape(())
        if self.label_type in (_Label.DENSE, _Label.EMBEDDING):
            expect_size("Its label", stored, self.num_labels)
            return stored
        require(np.isfinite(stored).all(), "Its label must hold indices.")
        check_indices("The label", stored, self.num_labels)
        expect_size("Its weights", weights, stored.size)
        label = np.zeros(self.num_labels, stored.dtype if weights is None else weights.dtype)
        label[stored.astype(np.intp)] = 1 if weights is None else weights
        return label
