"""Two architectures that are built of LayerNorm, Gelu and wide dense layers."""

from blobgraph import brew
from blobgraph.model_helper import ModelHelper


def _reshape(model: ModelHelper, x, name: str, *shape: int):
    return model.net.Reshape(x, [name, f"{name}_was"], shape=shape)[0]


def _norm(model: ModelHelper, rows, name: str, width: int):
    fill = model.param_init_net.ConstantFill
    affine = fill([], f"{name}_s", shape=[width], value=1.0), fill([], f"{name}_b", shape=[width])
    outputs = name, f"{name}_mean", f"{name}_std"
    return model.net.LayerNorm([rows, *affine], outputs, axis=1, elementwise_affine=True)[0]


def _mlp(model: ModelHelper, rows, name: str, width: int):
    rows = _norm(model, rows, f"{name}/norm", width)
    hidden = model.net.Gelu(brew.fc(model, rows, f"{name}/up", width, 4 * width), f"{name}/gelu")
    return brew.fc(model, hidden, f"{name}/down", 4 * width, width)


def _attention(model: ModelHelper, rows, name: str, tokens: int, width: int, heads: int):
    net, rows = model.net, _norm(model, rows, f"{name}/norm", width)

    def by_head(part: str):
        flat = brew.fc(model, rows, f"{name}/{part}", width, width)
        split = _reshape(model, flat, f"{name}/{part}_split", tokens, heads, width // heads)
        return net.Transpose(split, f"{name}/{part}_heads", axes=[1, 0, 2])

    q, k, v = map(by_head, "qkv")
    scores = net.BatchMatMul([q, k], f"{name}/scores", trans_b=1)
    scores = net.Scale(scores, f"{name}/scaled", scale=(width // heads) ** -0.5)
    mixed = net.BatchMatMul([net.Softmax(scores, f"{name}/weights", axis=2), v], f"{name}/mixed")
    mixed = net.Transpose(mixed, f"{name}/by_token", axes=[1, 0, 2])
    joined = _reshape(model, mixed, f"{name}/joined", tokens, width)
    return brew.fc(model, joined, f"{name}/out", width, width)


def transformer(model: ModelHelper, rows, tokens: int, width: int, heads: int = 6, depth: int = 6):
    """An encoder that normalizes before each half of a block. `rows` is [tokens, width]."""
    for block in (f"block{number}" for number in range(depth)):
        change = _attention(model, rows, f"{block}/attention", tokens, width, heads)
        rows = model.net.Sum([change, rows], f"{block}/attended")
        rows = model.net.Sum([_mlp(model, rows, f"{block}/mlp", width), rows], f"{block}/out")
    return rows


def convnext(model: ModelHelper, x, side: int):
    """The blocks of ConvNeXt-T, for one image. The norms between its stages are left out."""
    net, channels = model.net, 3
    for stage, (width, depth) in enumerate([(96, 3), (192, 3), (384, 9), (768, 3)]):
        step = 2 if stage else 4
        x = brew.conv(model, x, f"down{stage}", channels, width, step, stride=step)
        channels, side = width, side // step
        for block in (f"stage{stage}/block{number}" for number in range(depth)):
            y = brew.conv(model, x, f"{block}/depthwise", width, width, 7, pad=3, group=width)
            y = net.Transpose(y, f"{block}/pixels", axes=[0, 2, 3, 1])
            y = _mlp(model, _reshape(model, y, f"{block}/rows", side * side, width), block, width)
            y = _reshape(model, y, f"{block}/image", 1, side, side, width)
            x = net.Sum([net.Transpose(y, f"{block}/planes", axes=[0, 3, 1, 2]), x], f"{block}/out")
    return x
