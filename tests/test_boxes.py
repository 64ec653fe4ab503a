import numpy as np
import pytest

from blobgraph import boxes
from blobgraph.errors import Error


@pytest.mark.parametrize("inclusive", [True, False])
def test_the_iou_matches_a_count_of_pixels(inclusive):
    corners = np.sort(np.random.default_rng(0).integers(0, 8, (20, 2, 2)), axis=1).reshape(-1, 4)
    masks = np.zeros((20, 8, 8), bool)
    for mask, (x1, y1, x2, y2) in zip(masks, corners):
        mask[y1 : y2 + inclusive, x1 : x2 + inclusive] = True
    shared, union = ((join(masks[:, None], masks)).sum((2, 3)) for join in (np.minimum, np.maximum))
    found = boxes.intersection_over_union(corners[:, None], corners, inclusive)
    np.testing.assert_allclose(found, shared / np.maximum(union, 1))


@pytest.mark.parametrize(("count", "want"), [(0, [2, 0, 3]), (2, [2, 0]), (4, [2, 0, 3])])
def test_the_best_scores_keep_ties_in_order_and_leave_out_nan(count, want):
    assert boxes.best_first(np.array([1, np.nan, 2, 1, np.nan]), count).tolist() == want


@pytest.mark.parametrize(
    ("scores", "options", "complaint"),
    [
        ([1], {}, "differ in number"),
        ([1, np.nan], {}, "is NaN"),
        ([1, 1], {"method": "cubic"}, "not 'cubic'"),
        ([1, 1], {"sigma": 0}, "sigma must be positive"),
    ],
)
def test_soft_nms_names_what_is_wrong(scores, options, complaint):
    with pytest.raises(Error, match=complaint):
        boxes.soft_nms([(0, 0, 9, 9), (0, 0, 9, 4)], scores, 0.3, **options)
