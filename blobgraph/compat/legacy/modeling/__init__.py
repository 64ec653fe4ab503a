"""Modifiers, which add operators to a finished net. The rest is in `blobgraph.modeling`."""
