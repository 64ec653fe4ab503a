"""Branches and loops as `with` blocks: `with NetBuilder():`, and within it `with ops.IfNet(x):`."""

from blobgraph.compat.net_builder import NetBuilder
from blobgraph.compat.net_builder_blocks import ops
from blobgraph.train.control import add_if_op, add_while_op

__all__ = ["NetBuilder", "add_if_op", "add_while_op", "ops"]
