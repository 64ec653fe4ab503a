import io

import numpy as np
import pytest

from blobgraph import utils, workspace
from blobgraph.errors import Error
from blobgraph.io.databases import write_records
from blobgraph.io.images import decode
from blobgraph.proto.caffe2_pb2 import TensorProto, TensorProtos
from tests.io.support import assert_same, run
from tests.support import assert_close

Image = pytest.importorskip("PIL.Image")

BGR = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
LABEL = np.int32([7])


def png(bgr):
    file = io.BytesIO()
    Image.fromarray(bgr[..., ::-1]).save(file, "PNG")
    return file.getvalue()


def tensors(*arrays):
    listed = (np.array([a], object) if isinstance(a, bytes) else a for a in arrays)
    return TensorProtos(protos=map(utils.NumpyArrayToCaffe2Tensor, listed)).SerializeToString()


def batch(record, outputs=2, **arguments):
    write_records("minidb", "db", [(b"key", record)])
    run("CreateDB", [], "reader", db="db", db_type="minidb")
    names = [f"y{index}" for index in range(outputs)]
    defaults = {"batch_size": 1, "scale": 4, "crop": 4, "is_test": 1, "random_seed": 1}
    run("ImageInput", "reader", names, **defaults | arguments)
    return workspace.FetchBlobs(names)


def delimited(tag, data):
    return bytes([tag, len(data) % 128 + 128, len(data) // 128]) + data


@pytest.mark.parametrize(
    ("record", "is_datum"),
    [
        (tensors(png(BGR), LABEL), 0),
        (tensors(BGR, LABEL), 0),
        (b"\x08\3\x10\4\x18\6\x28\7" + delimited(0x22, BGR.transpose(2, 0, 1).tobytes()), 1),
        (b"\x28\7\x38\1" + delimited(0x22, png(BGR)), 1),
    ],
    ids=["encoded", "raw", "raw datum", "encoded datum"],
)
def test_every_kind_of_record_gives_the_normalized_middle(record, is_datum):
    mean, std = [1.0, 2.0, 3.0], [2.0, 4.0, 8.0]
    images, labels = batch(
        record, use_caffe_datum=is_datum, mean_per_channel=mean, std_per_channel=std, mirror=1
    )
    assert_same(images, ((BGR[None, :, 1:5] - mean) / std).astype("f4"))
    assert_same(labels, LABEL)


def encoded(kind, pixels, **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind, **options)
    return file.getvalue()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_orientation_is_obeyed_as_by_opencv(kind):
    cv2 = pytest.importorskip("cv2")
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        data = encoded(kind, BGR, exif=exif)
        want = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
        middle = want[:, 1:5] if orientation < 5 else want[1:5]
        assert np.abs(batch(tensors(data, LABEL))[0][0] - middle).max() <= 2


@pytest.mark.parametrize(
    "metadata", [{"xmp": b'<rdf:Description tiff:Orientation="6"/>'}, {"exif": b"Exif\0\0junk"}]
)
def test_other_metadata_turns_nothing(metadata):
    assert_same(decode(encoded("JPEG", BGR, **metadata)), decode(encoded("JPEG", BGR)))


def test_a_jpeg_may_lack_its_end_marker_but_no_pixel():
    data = encoded("JPEG", np.random.default_rng(1).integers(0, 256, (32, 48, 3), np.uint8))
    assert_same(decode(data[:-2]), decode(data))
    for lost in (4, 10, 18, 200):
        with pytest.raises(Error, match="cut short"):
            decode(data[:-lost])


def test_layout_and_type():
    options = {"use_gpu_transform": 1, "output_type": "float16", "mean": 128.0, "std": 2.0}
    want = (BGR[None, :, 1:5].transpose(0, 3, 1, 2) - 128.0) / 2
    assert_same(batch(tensors(BGR, LABEL), **options)[0], want.astype("f2"))


def test_scaling():
    record = tensors(BGR.repeat(2, 0).repeat(2, 1), LABEL)
    assert_same(batch(record)[0][0], BGR[:, 1:5].astype("f4"))
    assert_same(batch(record, scale=None, random_scale=[4, 4])[0][0], BGR[:, 1:5].astype("f4"))
    unscaled = BGR[1:3, 2:4].repeat(2, 0).repeat(2, 1)
    assert_same(batch(record, scale=None, minsize=4)[0][0], unscaled.astype("f4"))
    means = BGR.reshape(2, 2, 2, 3, 3).mean((1, 3))
    np.testing.assert_allclose(batch(record, scale=2, crop=2, warp=1)[0][0], means, atol=1)
    assert batch(record, scale=None, minsize=20, crop=20)[0].shape == (1, 20, 20, 3)


def test_grey():
    grey = np.asarray(Image.fromarray(BGR[..., ::-1]).convert("L"))
    np.testing.assert_allclose(
        batch(tensors(BGR, LABEL), color=0)[0][0, ..., 0], grey[:, 1:5], atol=1
    )
    assert_same(batch(tensors(grey, LABEL))[0][0], np.dstack([grey[:, 1:5]] * 3).astype("f4"))


def test_training_takes_every_crop_and_mirror_and_repeats_with_its_seed():
    first, second = (
        batch(tensors(BGR, LABEL), is_test=0, mirror=1, batch_size=60)[0] for _ in "ab"
    )
    crops = [BGR[:, left : left + 4][:, ::way] for left in range(3) for way in (1, -1)]
    assert {x.astype("u1").tobytes() for x in first} == {crop.tobytes() for crop in crops}
    assert_same(first, second)


def test_jitter():
    record, training = (
        tensors(np.full((9, 9, 3), 100, "u1"), LABEL),
        {"is_test": 0, "batch_size": 99},
    )
    bright = batch(record, color_jitter=1, scale_jitter_type=1, **training)[0].reshape(99, -1)
    assert_close(bright.min(1), bright.max(1))  # grey has no saturation, and flat no contrast
    assert 60 <= bright.min() < 70 < 130 < bright.max() <= 140
    lit = batch(record, color_lighting=1, **training)[0]
    assert lit[:, 0, 0].std(0) == pytest.approx([3.2] * 3, rel=0.25)


def test_boxes():
    want, options = BGR[None, 1:3, 4:6].astype("f4"), {"scale": 2, "crop": 2}
    box = {"bounding_ymin": 1, "bounding_xmin": 4, "bounding_height": 2, "bounding_width": 2}
    assert_same(batch(tensors(BGR, LABEL), **options, **box)[0], want)
    assert_same(batch(tensors(BGR, LABEL, np.int32([1, 4, 2, 2])), **options)[0], want)


def test_labels_and_further_outputs():
    indices, weights = np.int32([2, 0]), np.float32([0.5, 3])
    for label_type, stored, want in [
        (1, [indices], np.int32([[1, 0, 1]])),
        (2, [np.float32([1, 2, 3])], np.float32([[1, 2, 3]])),
        (3, [indices, weights], np.float32([[3, 0, 0.5]])),
    ]:
        record = tensors(BGR, *stored, np.int64([8, 9]))
        _, labels, extra = batch(record, 3, label_type=label_type, num_labels=3, output_sizes=[2])
        assert_same(labels, want)
        assert_same(extra, np.int64([[8, 9]]))


@pytest.mark.parametrize(
    ("record", "arguments", "complaint"),
    [
        (tensors(png(BGR)[:60], LABEL), {}, '"key".*cut short'),
        (tensors(b"%!PS-Adobe", LABEL), {}, "none of the formats"),
        (tensors(BGR), {}, "2 are needed"),
        (tensors(BGR.T, LABEL), {}, "1 or 3 channels"),
        (tensors(BGR, LABEL), {"label_type": 1, "num_labels": 7}, "out of range"),
        (tensors(BGR, LABEL), {"crop": 5}, "crop=5"),
        (tensors(BGR, LABEL), {"minsize": 4}, "one of scale and minsize"),
        (tensors(BGR, LABEL), {"std": 0}, "std"),
        (tensors(BGR, LABEL), {"mean": 1.0, "mean_per_channel": [1.0] * 3}, "not both"),
        (tensors(BGR, LABEL), {"std": 2.0, "std_per_channel": [1.0] * 3}, "not both"),
        (tensors(BGR, LABEL), {"color": 0, "is_test": 0, "color_jitter": 1}, "color=1"),
        (tensors(BGR, LABEL), {"num_shards": 2}, "to the CreateDB"),
        (tensors(BGR, LABEL), {"db": "another"}, "to the CreateDB"),
        (tensors(BGR, LABEL), {"output_type": TensorProto.INT32}, "output_type"),
        (tensors(BGR, LABEL), {"use_caffe_datum": 1}, "no Datum"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(record, arguments, complaint):
    with pytest.raises(Error, match=complaint):
        batch(record, **arguments)
