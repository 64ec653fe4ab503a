"""A small system for the tests of the loop. As a program, it trains with the options in argv[1]."""

import json
import os
import sys

import numpy as np

from blobgraph import brew, model_helper, optimizer, workspace
from blobgraph.experiments import (
    Prefetcher,
    Shuffled,
    System,
    TrainingOptions,
    generator,
    train,
    world,
)

SEED = 5


class Toy(System):
    def __init__(self, steps=12, batch_size=8, bad_samples=(), dropout=False):
        self.steps, self.batch_size, self.bad_samples = steps, batch_size, set(bad_samples)
        self.dropout = dropout
        self.table = generator(SEED, "table").standard_normal((40, 6), np.float32)
        self.order = Shuffled(len(self.table), SEED)
        self.loader = None

    def batch(self, samples):
        noise = [
            generator(SEED, "noise", index).standard_normal(6, np.float32) for index in samples
        ]
        x = self.table[[self.order[index] for index in samples]] + np.stack(noise) / 10
        labels = x[:, :3].argmax(1).astype(np.int32)
        x[[index in self.bad_samples for index in samples]] = np.nan
        return x, labels

    def begin(self, position, saved):
        ranks, model = world(), model_helper.ModelHelper("toy")
        model.InitProto().device_option.random_seed = SEED + ranks.rank
        hidden = model.Tanh(brew.fc(model, "x", "hidden", 6, 16), "activated")
        if self.dropout:
            hidden = brew.dropout(model, hidden, "thinned", ratio=0.3, is_test=False)
        scores = brew.fc(model, hidden, "scores", 16, 3)
        model.SoftmaxWithLoss([scores, "labels"], ["chances", "loss"])
        model.AddGradientOperators([model.Scale("loss", "share", scale=1 / ranks.size)])
        ranks.allreduce_gradients(model)
        self.passes, model.net = model.net, type(model.net)("toy_update")
        optimizer.build_sgd(model, 0.2, momentum=0.9, max_gradient_norm=0.5)
        self.updates = model.net
        workspace.RunNetOnce(model.param_init_net)
        ranks.broadcast(model.params)
        made = [op.output[0] for op in model.InitProto().op if not op.type.startswith("Create")]
        self.names = made
        for name, array in (saved or {}).items():
            workspace.FeedBlob(name, array)
        workspace.CreateNet(self.passes, input_blobs=["x", "labels"])
        workspace.CreateNet(self.updates)
        self.loader = Prefetcher(self.batch, position.batches(self.batch_size))

    def compute(self, position):
        for name, array in zip(["x", "labels"], next(self.loader)):
            workspace.FeedBlob(name, array)
        workspace.RunNet(self.passes)
        return {"loss": workspace.FetchBlob("loss")}

    def update(self, position):
        workspace.RunNet(self.updates)
        return {"lr": 0.2, "grad/all": 1.0}

    def state(self):
        return {name: workspace.FetchBlob(name) for name in self.names}

    def steps_left(self, position):
        return self.steps - position.step

    def snapshot_name(self, position):
        return f"step{position.step}" if position.step % 5 == 0 else None

    def close(self):
        if self.loader:
            self.loader.close()


def train_toy(folder, toy=None, **options):
    workspace.ResetWorkspace()
    toy = toy or Toy()
    options = {"seed": SEED, "log_every": 4, "settings": "RATE: 0.2\n"} | options
    return train(toy, TrainingOptions(folder, toy.batch_size, **options))


if __name__ == "__main__":
    arguments = json.loads(sys.argv[1])
    print(f"rank {world().rank} is process {os.getpid()}", flush=True)
    train_toy(toy=Toy(**arguments.pop("toy")), **arguments)
