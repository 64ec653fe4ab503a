"""A training step of DLRM (Naumov et al., 2019): embedding bags, two MLPs and sparse Adagrad."""

from typing import Any

import numpy as np

from blobgraph import core, model_helper, optimizer, workspace

BATCH = 256
TABLES = 8
TABLE_ROWS = 100_000
WIDTH = 64
LONGEST_BAG = 20
BOTTOM_SIZES = (13, 512, 256, WIDTH)
TOP_SIZES = (WIDTH + TABLES * (TABLES + 1) // 2, 512, 256, 1)
LEARNING_RATE = 0.001
EPSILON = 1e-6


def random_bags(table: str, rng: np.random.RandomState) -> dict[str, np.ndarray]:
    lengths = rng.randint(1, LONGEST_BAG + 1, BATCH).astype(np.int32)
    indices = rng.randint(TABLE_ROWS, size=lengths.sum()).astype(np.int32)
    return {f"{table}_lengths": lengths, f"{table}_indices": indices}


def build() -> tuple[Any, str]:
    """Feed a seeded batch and initial weights, and return the training net and its loss's name.

    Repeated rows of a table's gradient are summed before the update.
    """
    rng, feed = np.random.RandomState(0), workspace.FeedBlob
    model = model_helper.ModelHelper(name="dlrm")
    net = model.net

    def parameter(name: str, values: np.ndarray) -> Any:
        feed(name, values.astype(np.float32))
        blob = core.BlobReference(name)
        model.AddParameter(blob)
        return blob

    def layers(x: Any, name: str, sizes: tuple[int, ...], last_activation: Any) -> Any:
        for number in range(1, len(sizes)):
            fan_in, fan_out = sizes[number - 1], sizes[number]
            layer, deviation = f"{name}{number}", np.sqrt(2 / (fan_in + fan_out))
            weights = parameter(f"{layer}_w", rng.normal(0, deviation, (fan_out, fan_in)))
            bias = parameter(f"{layer}_b", rng.normal(0, fan_out**-0.5, fan_out))
            activation = last_activation if number == len(sizes) - 1 else net.Relu
            x = activation(net.FC([x, weights, bias], layer), f"{layer}_out")
        return x

    def bags(name: str) -> Any:
        for blob, array in random_bags(name, rng).items():
            feed(blob, array)
        table = parameter(name, rng.uniform(-1, 1, (TABLE_ROWS, WIDTH)) * TABLE_ROWS**-0.5)
        return net.SparseLengthsSum([table, f"{name}_indices", f"{name}_lengths"], f"{name}_bags")

    feed("dense", rng.rand(BATCH, BOTTOM_SIZES[0]).astype(np.float32))
    feed("clicks", rng.randint(2, size=(BATCH, 1)).astype(np.float32))
    rows, columns = np.tril_indices(TABLES + 1, -1)
    feed("pairs", (rows * (TABLES + 1) + columns).astype(np.int32))

    bottom = layers("dense", "bottom", BOTTOM_SIZES, net.Relu)
    features = [bottom] + [bags(f"table{number}") for number in range(TABLES)]
    stacked, _ = net.Concat(features, ["stacked", "stacked_sizes"], axis=1, add_axis=1)
    dots = net.Flatten(net.BatchMatMul([stacked, stacked], "dots", trans_b=1), "flat_dots", axis=1)
    interactions = net.BatchGather([dots, "pairs"], "interactions")
    joined, _ = net.Concat([bottom, interactions], ["joined", "joined_sizes"], axis=1)
    prediction = layers(joined, "top", TOP_SIZES, net.Sigmoid)
    loss = net.AveragedLoss(net.SquaredL2Distance([prediction, "clicks"], "errors"), "loss")

    model.AddGradientOperators([loss])
    optimizer.build_adagrad(model, LEARNING_RATE, epsilon=EPSILON, sparse_dedup_aggregator="sum")
    workspace.RunNetOnce(model.param_init_net)
    return net, str(loss)
