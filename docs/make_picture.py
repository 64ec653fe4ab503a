"""Draw net.svg, the picture in the README and the manual: `make docs`."""

from pathlib import Path

from blobgraph import brew, model_helper, optimizer

PICTURE = Path(__file__).with_name("net.svg")


def drawing():
    model = model_helper.ModelHelper("convnet")
    x = brew.conv(model, "data", "conv", dim_in=1, dim_out=20, kernel=5)
    x = brew.max_pool(model, x, "pool", kernel=2, stride=2)
    scores = brew.fc(model, x, "scores", dim_in=20 * 12 * 12, dim_out=10)
    _, loss = model.SoftmaxWithLoss([scores, "label"], ["softmax", "loss"])
    model.AddGradientOperators([loss])
    optimizer.build_sgd(model, 0.1, momentum=0.9)
    return model.draw({"data": (64, 1, 28, 28), "label": (64,)})


if __name__ == "__main__":
    drawing().save(PICTURE)
