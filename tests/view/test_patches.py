import numpy as np
import pytest

from blobgraph import visualize
from blobgraph.errors import Error


@pytest.fixture
def shown():
    """What the current figure shows."""
    pytest.importorskip("matplotlib").use("agg")
    from matplotlib import pyplot

    yield lambda: pyplot.gci().get_array().tolist()
    pyplot.close("all")


def test_patches_are_tiled_as_in_caffe2(shown):
    patches = np.arange(12.0).reshape(3, 1, 2, 2)
    expected = [
        [0, 1, 5.5, 4, 5],
        [2, 3, 5.5, 6, 7],
        [5.5] * 5,
        [8, 9, 5.5, 5.5, 5.5],
        [10, 11, 5.5, 5.5, 5.5],
    ]
    visualize.NCHW.ShowMultiple(patches)
    assert shown() == expected
    visualize.NHWC.ShowChannels(patches[:, 0].transpose(1, 2, 0))
    assert shown() == expected


def test_gap_columns_and_ground(shown):
    flat = np.arange(8.0).reshape(2, 4)
    visualize.PatchVisualizer(gap=2).ShowMultiple(flat, ncols=1, bg_func=np.max)
    assert shown() == [[0, 1], [2, 3], [7, 7], [7, 7], [4, 5], [6, 7]]


def test_colour_images_are_stretched(shown):
    visualize.NCHW.ShowImages(np.array([-2, 0, 2]).reshape(1, 3, 1, 1))
    assert shown() == [[[0, 0.5, 1]]]


def test_a_single_patch(shown):
    visualize.NCHW.ShowSingle(np.array([[[1, 2]]]))
    assert shown() == [[1, 2]]
    assert visualize.PatchVisualizer().ShowSingle(np.zeros(12)).shape == (2, 2, 3)


@pytest.mark.parametrize(
    ("shape", "complaint"),
    [((2, 5), "no square"), ((2, 3, 3, 5), "ShowChannels"), ((0, 4), "no patches")],
)
def test_what_is_no_image_is_refused(shape, complaint):
    with pytest.raises(Error, match=complaint):
        visualize.NHWC.ShowMultiple(np.zeros(shape))
