"""Branches and loops as `with` blocks: `with NetBuilder():`, and within it `with ops.IfNet(x):`."""

from blobgraph.train.blocks import ops
from blobgraph.train.builders import NetBuilder
from blobgraph.train.control import add_if_op, add_while_op

__all__ = ["NetBuilder", "add_if_op", "add_while_op", "ops"]
