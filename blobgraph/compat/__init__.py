"""Making `import caffe2...` give blobgraph's modules."""

from blobgraph.compat.aliases import install

__all__ = ["install"]
