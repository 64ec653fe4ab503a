"""PyTorch, "contiguous" or "channels-last". Inference is frozen; "onednn" optimises it more."""

import torch
from torch.nn import functional

from benchmarks.contenders.common import as_grouped_convolution, repeating


def operation(op):
    a = op["args"]
    window = a.get("stride", 1), a.get("pad", 0)
    return {
        "Conv": lambda x, w, b=None: torch.conv2d(
            x, w, b, *window, a.get("dilation", 1), a.get("group", 1)
        ),
        "XCorrDepthwise": lambda x, k: torch.conv2d(x, k, groups=int(k.shape[0])),
        "FC": lambda x, w, b: functional.linear(x.flatten(1), w, b),
        "SpatialBN": lambda x, s, b, m, v: functional.batch_norm(x, m, v, s, b, not a["is_test"]),
        "Relu": torch.relu_,
        "Clip": lambda x: functional.hardtanh_(x, a["min"], a["max"]),
        "Sigmoid": torch.sigmoid,
        "Sum": torch.Tensor.add_,
        "WeightedSum": lambda *terms: sum(x * w for x, w in zip(terms[::2], terms[1::2])),
        "MaxPool": lambda x: functional.max_pool2d(x, a["kernel"], *window),
        "ResizeNearest": lambda x: functional.interpolate(x, scale_factor=a["height_scale"]),
        "Softmax": lambda x: x.softmax(a.get("axis", 1)),
        "LayerNorm": lambda x, s, b: functional.layer_norm(x, s.shape, s, b),
        "Gelu": functional.gelu,
        "Scale": lambda x: x * a["scale"],
        "Reshape": lambda x: x.reshape(a["shape"]),
        "Transpose": lambda x: x.permute(a["axes"]),
        "BatchMatMul": lambda x, y: x @ (y.mT if a.get("trans_b") else y),
        "AveragePool": lambda x: functional.adaptive_avg_pool2d(x, 1),
        "SoftmaxWithLoss": functional.cross_entropy,
    }[op["type"]]


class Forward(torch.nn.Module):
    def __init__(self, work, tensors, outputs):
        super().__init__()
        self.tensors, self.outputs = tensors, outputs
        self.steps = [
            (operation(op), op["inputs"], op["outputs"][op["type"] == "SoftmaxWithLoss"])
            for op in work.forward
        ]
        last_reader = {name: at for at, step in enumerate(self.steps) for name in step[1]}
        self.finished = [  # as a hand-written module's local variables would go
            {name for name in inputs if last_reader[name] == at}
            for at, (_, inputs, _) in enumerate(self.steps)
        ]

    def forward(self, data):
        values = {**self.tensors, "data": data}
        for (function, inputs, output), finished in zip(self.steps, self.finished):
            result = function(*[values[name] for name in inputs])
            for name in finished:
                del values[name]
            values[output] = result
        return tuple(values[name] for name in self.outputs)


def tensors_of(work, variant, device):
    layout = torch.channels_last if variant == "channels-last" else torch.contiguous_format
    read = {name for op in work.forward for name in op["inputs"]} | {"dy"}
    tensors = {}
    for name, array in as_grouped_convolution(work):
        if name in read:
            tensor = torch.from_numpy(array).to(device)
            tensor = tensor.contiguous(memory_format=layout) if array.ndim == 4 else tensor
            tensors[name] = tensor.long() if name == "label" else tensor
    return tensors


def load(work, variant):
    torch.set_num_threads(work.threads)
    run, outputs = repeating(STEPS[work.kind](work, tensors_of(work, variant, "cpu"), variant))
    return run, lambda: [output.detach().numpy() for output in outputs()]


def _training(work, tensors, variant):
    forward = Forward(work, tensors, work.outputs)
    parameters = [tensors[name].requires_grad_() for name in work.parameters]
    optimizer = torch.optim.SGD(parameters, fused=True, **work.sgd)

    def step():
        optimizer.zero_grad()
        (loss,) = forward(tensors["data"])
        loss.backward()
        optimizer.step()
        return [loss]

    return step


def _inference(work, tensors, variant):
    torch.set_grad_enabled(False)
    data, module = tensors.pop("data"), Forward(work, tensors, work.outputs).eval()
    frozen = torch.jit.freeze(torch.jit.trace(module, data, check_trace=False))
    frozen = torch.jit.optimize_for_inference(frozen) if variant == "onednn" else frozen
    tensors.clear()
    return lambda: frozen(data)


def _correlation(work, tensors, variant):
    forward = Forward(work, tensors, ["y"])
    leaves = [tensors[name].requires_grad_() for name in ("data", "k") if "dy" in tensors]

    def step():
        (y,) = forward(tensors["data"])
        return [y, *(torch.autograd.grad(y, leaves, tensors["dy"]) if leaves else ())]

    return step


STEPS = {"training": _training, "inference": _inference, "correlation": _correlation}
