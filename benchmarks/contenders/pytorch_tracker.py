"""SiamRPN++'s training step in PyTorch, "contiguous" or "channels-last"."""

import torch
from torch.nn import functional

from benchmarks.contenders.common import repeating
from benchmarks.contenders.pytorch import operation as layer_operation

_LAYER_TYPES = "Conv", "SpatialBN", "Relu", "Sum", "MaxPool", "WeightedSum"
_OUTPUTS = "rpn_head.cls@search", "rpn_head.loc@search"


def _correlate(x, k):
    """The batch is folded into the channels, as trackers do it."""
    planes, filters = x.reshape(1, -1, *x.shape[2:]), k.reshape(-1, 1, *k.shape[2:])
    y = torch.conv2d(planes, filters, groups=len(filters))
    return y.reshape(*x.shape[:2], *y.shape[2:])


def _operation(op):
    """A function from the inputs to a sequence of outputs."""
    if op["type"] in _LAYER_TYPES:
        layer = layer_operation(op)
        return lambda *inputs: [layer(*inputs)]
    spans = [slice(*span) for span in zip(op["args"].get("starts", ()), op["args"].get("ends", ()))]
    return {
        "XCorrDepthwise": lambda x, k: [_correlate(x, k)],
        "Slice": lambda x: [x[:, :, spans[2], spans[3]]],
        "Softmax": lambda x: [x.softmax(0)],
        "Split": torch.unbind,
    }[op["type"]]


def _loss(cls, loc, batch):
    pairs = cls.reshape(len(cls), 2, -1).transpose(1, 2).reshape(-1, 2)
    halves = [
        functional.cross_entropy(pairs[chosen], batch["labels"][chosen].long()) / 2
        for chosen in (batch["is_positive"] > 0, batch["is_negative"] > 0)
    ]
    distance = ((loc - batch["deltas"]).abs() * batch["delta_weights"]).sum() / len(loc)
    return sum(halves) + 1.2 * distance


def load(work, variant):
    torch.set_num_threads(work.threads)
    layout = torch.channels_last if variant == "channels-last" else torch.contiguous_format
    tensors = {name: torch.from_numpy(work.blobs[name]) for name in work.blobs}
    tensors |= {n: x.contiguous(memory_format=layout) for n, x in tensors.items() if x.ndim == 4}
    parameters = {name: tensors[name].requires_grad_() for name in work.parameters}
    backbone = [x for name, x in parameters.items() if name.startswith("backbone.")]
    others = [x for name, x in parameters.items() if not name.startswith("backbone.")]
    groups = [{"params": backbone, "lr": work.rate / 10}] * bool(backbone) + [{"params": others}]
    optimizer = torch.optim.SGD(groups, work.rate, momentum=0.9, weight_decay=1e-4, fused=True)
    steps = [(_operation(op), op["inputs"], op["outputs"]) for op in work.forward]
    last_reader = {name: at for at, (_, inputs, _) in enumerate(steps) for name in inputs}

    def step():
        values = dict(tensors)
        for at, (function, inputs, outputs) in enumerate(steps):
            results = function(*[values[name] for name in inputs])
            for name in {name for name in inputs if last_reader[name] == at}:
                del values[name]
            values.update(zip(outputs, results))
        loss = _loss(*(values[name] for name in _OUTPUTS), tensors)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(parameters.values(), 10, foreach=True)
        optimizer.step()
        return [loss.detach().numpy()]

    return repeating(step)
