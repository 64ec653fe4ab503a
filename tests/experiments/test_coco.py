import copy
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blobgraph.errors import Error
from blobgraph.experiments.coco import read_coco

CONTENT = {
    "categories": [{"id": 9, "name": "kite"}, {"id": 2, "name": "cat", "keypoints": ["nose"]}],
    "images": [
        {"id": 5, "file_name": "b.jpg", "width": 40, "height": 30},
        {"id": 1, "file_name": "a.jpg", "width": 40.0, "height": 30},
    ],
    "annotations": [{"id": 7, "image_id": 5, "category_id": 2, "bbox": [1, 2, 30, 4]}],
}


@pytest.fixture(scope="module")
def write(tmp_path_factory):
    root = tmp_path_factory.mktemp("coco")
    for folder in ("annotations", "val"):
        (root / folder).mkdir()
    for name in ("a.jpg", "b.jpg"):
        (root / "val" / name).touch()

    def write(part="annotations", encoding="utf-8", **changes):
        content, path = copy.deepcopy(CONTENT), root / "annotations/instances_val.json"
        content[part][0] |= changes
        path.write_text(json.dumps(content), encoding)
        return path

    return write


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_boxes_alone_are_enough_and_the_images_are_found(write, encoding):
    data = read_coco(write(encoding=encoding))
    assert [category.id for category in data.categories] == [9, 2]
    assert [(i.id, i.path.parent.name) for i in data.images] == [(1, "val"), (5, "val")]
    (label,) = data.images[1].annotations
    assert (label.box, label.area, label.segmentation) == ((1, 2, 30, 4), 120, None)


def test_an_accent_is_found_in_either_form(write):
    path = write("images", file_name="cafe\u0301.jpg")
    (path.parent.parent / "val/caf\u00e9.jpg").touch()
    assert read_coco(path).images[1].path.is_file()


@given(st.integers(0, 99), st.floats(0, 1))
def test_packed_run_lengths_are_unpacked(write, seed, share):
    masks = pytest.importorskip("pycocotools.mask")
    mask = np.asfortranarray(np.random.default_rng(seed).random((30, 40)) < share**4, np.uint8)
    packed = {"size": [30, 40], "counts": masks.encode(mask)["counts"].decode()}
    runs = read_coco(write(segmentation=packed)).images[1].annotations[0].segmentation["counts"]
    assert np.array_equal(np.repeat(np.arange(len(runs)) % 2, runs), mask.ravel("F"))


@given(st.integers(0, 99), st.floats(0.01, 0.5), st.sampled_from([0, -1, None]))
def test_placeholders_give_way_to_the_mask_s_area_and_box(write, seed, share, area):
    masks, rng = pytest.importorskip("pycocotools.mask"), np.random.default_rng(seed)
    mask = rng.random((30, 40)) < share**2
    mask[rng.integers(30), rng.integers(40)] = True
    runs = masks.encode(np.asfortranarray(mask, np.uint8))
    packed = {"size": [30, 40], "counts": runs["counts"].decode()}
    (label,) = read_coco(write(segmentation=packed, area=area, bbox=[0] * 4)).images[1].annotations
    assert (label.area, label.box) == (mask.sum(), tuple(masks.toBbox(runs)))


def test_the_area_and_box_of_polygons(write):
    triangles = [[1, 2, 5, 2, 1, 8], [10, 10, 10, 14, 12, 10]]
    (label,) = read_coco(write(segmentation=triangles, area=0, bbox=[0] * 4)).images[1].annotations
    assert (label.area, label.box) == (12 + 4, (1, 2, 11, 12))


@pytest.mark.parametrize(
    ("part", "changes", "complaint"),
    [
        ("annotations", {"bbox": [1, 2, 3]}, 'annotation with the id 7, "bbox"'),
        ("annotations", {"bbox": [1, 2, float("nan"), 4]}, '"bbox"'),
        ("annotations", {"bbox": [1, 2, -3, 4]}, '"bbox"'),
        ("annotations", {"image_id": 3}, "image_id 3 is not"),
        ("annotations", {"category_id": 3}, "category_id 3 is not"),
        ("annotations", {"segmentation": [1, 2, 3, 4, 5, 6]}, "list of polygons"),
        ("annotations", {"segmentation": {"size": [30, 40], "counts": [5]}}, "add up to 1200"),
        ("annotations", {"keypoints": [1, 1, 2, 3, 3, 2]}, "2 keypoints"),
        ("images", {"file_name": "gone.jpg"}, "1 of its 2 images are missing.*gone.jpg"),
        ("images", {"id": 1}, "used twice"),
        ("images", {"width": 0}, "width and height"),
    ],
)
def test_what_is_broken_is_named(write, part, changes, complaint):
    with pytest.raises(Error, match=f"instances_val.json.*{complaint}"):
        read_coco(write(part, **changes))


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["size", "counts"]), inner),
    max_leaves=6,
)
KEYS = "id image_id category_id bbox area iscrowd segmentation keypoints file_name width name"


@given(st.sampled_from(list(CONTENT)), st.sampled_from(KEYS.split()), JSON)
def test_any_value_is_read_or_refused(write, part, key, value):
    try:
        assert len(read_coco(write(part, **{key: value})).images) == 2
    except Error as error:
        assert "instances_val.json" in str(error)
