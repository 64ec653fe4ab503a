"""Operators through which a model's replicas meet."""

from functools import reduce

import numpy as np

from blobgraph.errors import Error, require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Numbers
from blobgraph.graph.spec import Result, Spec
from blobgraph.ops.common import expect_shape


class NCCLAllreduce(Operator):
    """The sum of the inputs, once for each of them. They all belong to this process."""

    outputs = "y more*"
    keeps_shape = True

    def infer(self, *parts: Spec) -> Specs:
        require(len(parts) == len(self.output_names), "It needs as many outputs as inputs.")
        for part in parts:
            expect_shape("Every input, like the first,", part, parts[0].shape)
        return parts

    def run(self, x: Numbers, *more: Numbers) -> Arrays:
        total = reduce(np.add, more, x)
        return [total.copy() for _ in self.output_names]


class FileStoreHandlerCreate(Operator):
    """Always refused: in Caffe2, it lets several machines find each other through a folder."""

    outputs = "store"
    is_pure = False

    def run(self) -> Result:
        raise Error(
            "Training on several machines through a store is not supported. Run one shard, "
            "and give data_parallel_model.Parallelize no rendezvous."
        )
