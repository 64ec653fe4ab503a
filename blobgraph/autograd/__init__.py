"""Generating a net's backward pass.

`reverse` walks the operators backwards and knows none of them; each one's rule talks to a
`rule.Backward`. Both write symbols to a `tape`. `versions` saves the forward values that in-place
operators overwrite, `accumulate` adds up the gradients of a blob that is used twice, and `naming`
turns the symbols into Caffe2's blob names.
"""

from blobgraph.autograd.reverse import SEED_SUFFIX, differentiate
from blobgraph.autograd.rule import Backward, no_gradient, via

__all__ = ["SEED_SUFFIX", "Backward", "differentiate", "no_gradient", "via"]
