"""Train LeNet on handwritten digits: MNIST, or without --data those that come with scikit-learn.

Under mpiexec, the processes share each batch among them.
"""

import argparse
import gzip
import math
import struct
import sys
import zlib
from pathlib import Path

import numpy as np

from blobgraph import brew, core, model_helper, optimizer, workspace
from blobgraph.data_parallel_model import world
from blobgraph.errors import Error, import_extra, require

BATCH, SIDE, SHIFT = 64, 28, 2


def read_idx(folder: Path, stem: str, item_shape: tuple[int, ...]) -> np.ndarray:
    """One of MNIST's four files, zipped or not, with a dash or a dot before `idx`."""
    name = f"{stem}-idx{len(item_shape) + 1}-ubyte"
    files = {
        p.name.lower().removesuffix(".gz").replace(".", "-"): p
        for p in folder.iterdir()
        if p.is_file()
    }
    require(name in files, f"{folder} holds neither {name} nor {name}.gz.")
    path, header = files[name], struct.Struct(f">{len(item_shape) + 2}I")
    try:
        with path.open("rb") as raw:
            file = gzip.open(raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw  # noqa: SIM115
            magic, count, *shape = header.unpack(file.read(header.size))
            is_mnist = magic == 0x801 + len(shape) and tuple(shape) == item_shape
            require(is_mnist and 0 < count <= 1_000_000, f"{path} is not MNIST's {name}.")
            data = file.read(count * math.prod(shape) + 1)
            return np.frombuffer(data, np.uint8).reshape(count, *shape)
    except (OSError, EOFError, ValueError, struct.error, zlib.error) as error:
        raise Error(f"{path} is damaged or cut short ({error}). Fetch it again.") from None


def load_mnist(folder: Path) -> list[tuple[np.ndarray, np.ndarray]]:
    require(folder.is_dir(), f"--data {folder} must be the folder with MNIST's four files.")
    parts = []
    for part in ("train", "t10k"):
        images = read_idx(folder, f"{part}-images", (SIDE, SIDE))
        labels = read_idx(folder, f"{part}-labels", ())
        require(
            len(images) == len(labels),
            f"The {part} images and labels in {folder} differ in number.",
        )
        parts.append((images / np.float32(255), labels.astype(np.int32)))
    return parts


def load_small_digits() -> list[tuple[np.ndarray, np.ndarray]]:
    """1,797 digits of 8x8 pixels (Alpaydin and Kaynak, UCI), enlarged. Every fifth is held out."""
    digits = import_extra("sklearn.datasets", "examples", "Training without --data").load_digits()
    images = np.pad(np.kron(digits.images / 16, np.ones((3, 3))), [(0, 0), (2, 2), (2, 2)])
    images, labels = images.astype(np.float32), digits.target.astype(np.int32)
    is_test = np.arange(len(labels)) % 5 == 0
    return [(images[part], labels[part]) for part in (~is_test, is_test)]


def add_lenet(model: model_helper.ModelHelper) -> core.BlobReference:
    x = brew.conv(model, "data", "conv1", dim_in=1, dim_out=20, kernel=5)
    x = brew.max_pool(model, x, "pool1", kernel=2, stride=2)
    x = brew.conv(model, x, "conv2", dim_in=20, dim_out=50, kernel=5)
    x = brew.max_pool(model, x, "pool2", kernel=2, stride=2)
    x = brew.fc(model, x, "fc3", dim_in=50 * 4 * 4, dim_out=500)
    return brew.fc(model, brew.relu(model, x, x), "scores", dim_in=500, dim_out=10)


def shifted_batches(images: np.ndarray, labels: np.ndarray, rng: np.random.Generator):
    """Endless shuffled batches, each digit moved by up to two pixels each way."""
    padded = np.pad(images, [(0, 0), (SHIFT, SHIFT), (SHIFT, SHIFT)])
    crops = np.lib.stride_tricks.sliding_window_view(padded, (SIDE, SIDE), axis=(1, 2))
    while True:
        order = rng.permutation(len(images))
        for start in range(0, max(len(order) - BATCH, 0) + 1, BATCH):
            picks = order[start : start + BATCH]
            top, left = rng.integers(0, 2 * SHIFT + 1, (2, len(picks)))
            yield crops[picks, top, left][:, None], labels[picks]


def show_progress(step: int, steps: int, loss: float) -> None:
    bar, end = "#" * (30 * step // steps), "\n" if step == steps else ""
    print(
        f"\r[{bar:30}] step {step}/{steps}, loss {loss:.3f}", end=end, file=sys.stderr, flush=True
    )


def train(images: np.ndarray, labels: np.ndarray, steps: int, seed: int, precision: str) -> None:
    ranks, batch = world(), min(BATCH, len(labels))
    require(ranks.size <= batch, f"{ranks.size} processes cannot share batches of {batch}.")
    own = np.arange(ranks.rank, batch, ranks.size)
    model = model_helper.ModelHelper(name="train")
    inputs = [add_lenet(model), "label"]
    _, loss = model.SoftmaxWithLoss(inputs, ["softmax", "loss"], scale=len(own) / batch)
    model.AddGradientOperators([loss])
    ranks.allreduce_gradients(model)
    schedule = {"policy": "poly", "max_iter": steps, "power": 1.0}
    optimizer.build_sgd(model, 0.03, momentum=0.9, weight_decay=2e-4, **schedule)
    model.param_init_net.set_rand_seed(seed)
    workspace.RunNetOnce(model.param_init_net)
    ranks.broadcast(model.params)
    workspace.CreateNet(model.net, input_blobs=["data", "label"], keep=[loss], precision=precision)

    batches = shifted_batches(images, labels, np.random.default_rng(seed))
    losses = []
    for step, (data, label) in zip(range(1, steps + 1), batches):
        workspace.FeedBlob("data", data[own])
        workspace.FeedBlob("label", label[own])
        workspace.RunNet(model.net)
        losses.append(workspace.FetchBlob(loss))
        if step % 50 == 0 or step == steps:
            (mean,) = ranks.mean([np.mean(losses[-50:]) * ranks.size])
            if ranks.is_first:
                show_progress(step, steps, mean)


def accuracy(images: np.ndarray, labels: np.ndarray, precision: str) -> float:
    model = model_helper.ModelHelper(name="test", init_params=False)
    scores = add_lenet(model)
    workspace.CreateNet(model.net, keep=[scores], precision=precision)
    hits = 0
    for start in range(0, len(images), 500):
        workspace.FeedBlob("data", images[start : start + 500, None])
        workspace.RunNet(model.net)
        hits += np.sum(workspace.FetchBlob(scores).argmax(axis=1) == labels[start : start + 500])
    return hits / len(images)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder with MNIST's four files")
    parser.add_argument("--steps", type=int, help="default: 4000 on MNIST, else 1000")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--precision", default="float32", help="or tf32, bfloat16 or float16")
    options, ranks = parser.parse_args(), world()
    steps = (4000 if options.data else 1000) if options.steps is None else options.steps
    require(
        steps > 0 and 0 <= options.seed < 2**31,
        "--steps must be positive, and --seed from 0 to 2**31.",
    )
    training, test = load_mnist(options.data) if options.data else load_small_digits()
    if ranks.is_first:
        print(f"{len(training[1])} digits to train on, {len(test[1])} to test on")
    train(*training, steps, options.seed, options.precision)
    if ranks.is_first:
        print(f"test accuracy: {accuracy(*test, options.precision):.2%}")


if __name__ == "__main__":
    try:
        main()
    except Error as error:
        sys.exit(str(error))
