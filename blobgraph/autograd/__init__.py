"""Generating a net's backward pass.

`reverse` walks the operators backwards and knows none of them; each one's rule talks to a
`rule.Backward`. Both work on the symbols of a `tape`, and three separate concerns make that safe:
`versions` finds the forward values that in-place operators destroy, `accumulate` adds up the
gradients of a blob that is used twice, and `naming` turns symbols into Caffe2's blob names.
"""

from blobgraph.autograd.reverse import differentiate
from blobgraph.autograd.rule import Backward, no_gradient, via

__all__ = ["Backward", "differentiate", "no_gradient", "via"]
