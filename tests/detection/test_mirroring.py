import pytest
from hypothesis import given
from hypothesis import strategies as st

from blobgraph.detection.data.mirroring import mirrored_order
from blobgraph.detection.data.roidb import build_roidb
from blobgraph.errors import Error
from blobgraph.experiments import read_coco
from tests.detection.support import WIDTH, tiny_config, write_dataset

PARTS = "eye", "ear", "elbow", "shoulder", "wrist", "ankle", "front_leg", "rear_leg", "toe2"
SIDES = ("left", "right"), ("l", "r"), ("L", "R"), ("Left", "Right"), ("lft", "rgt"), ("Lt", "Rt")


@given(
    st.sampled_from(["{0}_{1}", "{1}_{0}", "{0}{1}", "{1}{0}", "{0} {1}", "{1}.{0}", "a-{0}-{1}"]),
    st.sampled_from(SIDES),
    st.permutations([(side, part) for side in (0, 1) for part in PARTS] + [(None, "pelvis")]),
)
def test_the_usual_spellings_swap(pattern, sides, points):
    names = [part if side is None else pattern.format(sides[side], part) for side, part in points]
    want = [(side if side is None else 1 - side, part) for side, part in points]
    assert [points[index] for index in mirrored_order(names)] == want


@pytest.mark.parametrize(
    ("names", "order"),
    [
        ("head tail", [0, 1]),
        ("tl tr br bl", [1, 0, 3, 2]),
        ("FL FR RL RR", [1, 0, 3, 2]),
        ("left_eye_left right_eye_right left_eye_right right_eye_left", [1, 0, 3, 2]),
        ("Left_Eye right-eye spine1 spine2", [1, 0, 2, 3]),
    ],
)
def test_the_order(names, order):
    assert mirrored_order(names.split()) == order


@pytest.mark.parametrize(
    "names",
    ["nose left_eye", "left_eye r_eye", "1 2 3", "kp0 kp1", "ojo_izq ojo_der", "eye eye"],
)
def test_what_might_be_mirrored_wrongly_is_refused(names):
    with pytest.raises(Error, match=r"KEYPOINT_PAIRS.*USE_FLIPPED"):
        mirrored_order(names.split())


def mirrored_xs(folder, first, second, **changes):
    def change(content):
        names = {7: first.split(), 3: second.split()}
        content["categories"] = [{"id": key, "keypoints": names[key]} for key in names]
        for label in content["annotations"][:2]:
            label["keypoints"] = [10, 5, 2, 20, 5, 2, 30, 5, 2]

    roidb = build_roidb([read_coco(write_dataset(folder, change))], tiny_config(**changes))
    return (WIDTH - 1 - roidb[len(roidb) // 2].gt_keypoints[:2, 0]).tolist()


def test_each_category_has_its_own_pairs(tmp_path):
    assert mirrored_xs(tmp_path, "top l_a r_a", "aL aR top") == [[10, 30, 20], [20, 10, 30]]


def test_pairs_may_be_listed(tmp_path):
    def listing(pairs):
        return mirrored_xs(tmp_path, "a b c", "a b c", TRAIN__KEYPOINT_PAIRS=pairs)[0]

    assert listing([["a", "c"]]) == [30, 20, 10] and listing("[]") == [10, 20, 30]
    with pytest.raises(Error, match='"d", which no category names'):
        listing([["a", "d"]])
