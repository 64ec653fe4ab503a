import numpy as np
import pytest
from matplotlib.figure import Figure

from blobgraph import visualize, workspace
from blobgraph.errors import Error


def plotted(show, *args, **kwargs):
    ax = Figure().subplots()
    show(*args, ax=ax, **kwargs)
    return ax.get_title(), np.asarray(ax.images[0].get_array())


@pytest.mark.parametrize("order", ["NCHW", "NHWC"])
def test_filters_of_three_channels_show_in_colour(order):
    filters = np.zeros((2, 3, 2, 2), np.float32)
    filters[1, :, 0, 1] = [4, -4, 2]
    workspace.blobs["w"] = filters if order == "NCHW" else np.moveaxis(filters, 1, -1)
    title, image = plotted(visualize.show_filters, "w", order=order)
    assert (title, image.shape) == ("w: 2 of 2 filters", (2, 5, 4))
    assert image[0, [0, 4]].tolist() == [[0.5, 0.5, 0.5, 1], [1, 0, 0.75, 1]]


def test_deep_filters_get_a_row_each():
    title, image = plotted(visualize.show_filters, np.ones((50, 20, 3, 3)))
    assert (title, image.shape) == ("4 of 50 filters", (4 * 4 - 1, 16 * 4 - 1, 4))


def test_feature_maps_of_one_sample():
    maps = np.arange(16.0).reshape(2, 2, 2, 2)
    maps[1, 0, 0, 1] = np.nan
    title, image = plotted(visualize.show_feature_maps, maps, 1)
    assert title == "2 of 2 maps, from 8 to 15"
    assert image[0, :, 3].tolist() == [1, 0, 0, 1, 1]
    with pytest.raises(Error, match="no sample 2"):
        visualize.show_feature_maps(maps, 2)
    with pytest.raises(Error, match="four dimensions"):
        visualize.show_filters(np.ones((3, 3)))
