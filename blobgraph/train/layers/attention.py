"""Multi-head attention (Vaswani et al., 2017)."""

from typing import Any

from blobgraph.errors import require
from blobgraph.graph.reference import BlobName, BlobReference
from blobgraph.train.arg_scopes import layer
from blobgraph.train.layers.common import Name, add_operator
from blobgraph.train.layers.dense import fc
from blobgraph.train.model import ModelHelper
from blobgraph.train.parameters import FillSpec

_TOKENS_AND_HEADS_SWAPPED = 0, 2, 1, 3


@layer
def attention(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: Name,
    dim_in: int,
    heads: int,
    causal: bool = False,
    mask: BlobName | None = None,
    score_bias: BlobName | None = None,
    context: BlobName | None = None,
    weight_init: FillSpec = None,
    bias_init: FillSpec = None,
) -> BlobReference:
    """Multi-head attention on [batch, tokens, dim_in], for any batch size and length.

    The tokens attend to each other, or to those of `context`, which is as wide. With `causal`,
    none sees a later one. `mask` is [batch, keys], of booleans or integers, and 0 hides a key.
    `score_bias` is added to the scores, [batch, heads, queries, keys], with broadcasting.

    Its parameters are those of four `fc` layers: `<blob_out>_q`, `_k` and `_v`, and `<blob_out>`.
    """
    require(
        heads > 0 and dim_in % heads == 0,
        f'Attention layer "{blob_out}": heads={heads} must be positive and divide dim_in={dim_in}.',
    )
    width, given = dim_in // heads, {"weight_init": weight_init, "bias_init": bias_init}
    # A fill that is left out must not overrule that of an arg_scope for `fc`.
    fills: dict[str, Any] = {name: fill for name, fill in given.items() if fill}

    def add(op_type: str, inputs: object, part: str, **arguments: object) -> BlobReference:
        return add_operator(model, op_type, inputs, blob_out + part, **arguments)

    def reshaped(x: BlobName, part: str, *widths: int) -> BlobReference:
        outputs = [blob_out + part, blob_out + f"{part}_old_shape"]
        return add_operator(model, "Reshape", x, outputs, shape=[0, 0, *widths])

    def projected(x: BlobName, out: Name) -> BlobReference:
        return fc(model, x, out, dim_in, dim_in, axis=2, **fills)

    def by_head(x: BlobName, part: str) -> BlobReference:
        split = reshaped(projected(x, blob_out + part), f"{part}_split", heads, width)
        return add("Transpose", split, f"{part}_heads", axes=_TOKENS_AND_HEADS_SWAPPED)

    source = blob_in if context is None else context
    q, k, v = by_head(blob_in, "_q"), by_head(source, "_k"), by_head(source, "_v")
    offsets = [] if score_bias is None else [score_bias]
    if mask is not None:
        offsets.append(add("PaddingMask", [mask, k], "_padding"))
    if causal:
        offsets.append(add("CausalMask", [q, k], "_causal"))
    for number in range(len(offsets) - 1):  # they are smaller than the scores, so they meet first
        offsets[:2] = [add("Add", offsets[:2], f"_offsets{number}")]
    products = add("BatchMatMul", [q, k], "_products", trans_b=1)
    scores = add("Scale", products, "_scores", scale=width**-0.5)
    if offsets:
        scores = add("Add", [scores, *offsets], "_masked")
    mixed = add("BatchMatMul", [add("Softmax", scores, "_probabilities", axis=3), v], "_mixed")
    by_token = add("Transpose", mixed, "_by_token", axes=_TOKENS_AND_HEADS_SWAPPED)
    return projected(reshaped(by_token, "_joined", dim_in), blob_out)
