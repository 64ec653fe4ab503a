"""PyTorch, "contiguous" or "channels-last". Inference is frozen; "onednn" optimises it more.

The variants "eager" and "compiled" are channels last, and run as they are or by `torch.compile`.
"""

import torch
from torch.nn import functional

from benchmarks.contenders.common import as_grouped_convolution, repeating, window_of

_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def _copying_zeros(shape, x):
    return [size or x.shape[axis] for axis, size in enumerate(shape)]


def operation(op):
    a = op["args"]
    kernel, stride, pad = window_of(a) if a.keys() & {"kernel", "kernels"} else ((), 1, 0)
    convolve, max_pool = (
        (torch.conv3d, functional.max_pool3d)
        if len(kernel) == 3
        else (torch.conv2d, functional.max_pool2d)
    )
    epsilon = a.get("epsilon", 1e-5)
    return {
        "Conv": lambda x, w, b=None: convolve(
            x, w, b, stride, pad, a.get("dilation", 1), a.get("group", 1)
        ),
        "ConvTranspose": lambda x, w, b: torch.conv_transpose2d(x, w, b, stride, pad),
        "XCorrDepthwise": lambda x, k: torch.conv2d(x, k, groups=int(k.shape[0])),
        "FC": lambda x, w, b: functional.linear(x.flatten(a.get("axis", 1)), w, b),
        "SpatialBN": lambda x, s, b, m, v: functional.batch_norm(x, m, v, s, b, not a["is_test"]),
        "Relu": torch.relu_,
        "Clip": lambda x: functional.hardtanh_(x, a["min"], a["max"]),
        "Sigmoid": torch.sigmoid,
        "Swish": functional.silu,
        "LeakyRelu": lambda x: functional.leaky_relu_(x, a["alpha"]),
        "Add": torch.add,
        "Mul": torch.mul,
        "Concat": lambda *parts: torch.cat(parts, a["axis"]),
        "Flatten": lambda x: x.flatten(1),
        "Sum": torch.Tensor.add_,
        "WeightedSum": lambda *terms: sum(x * w for x, w in zip(terms[::2], terms[1::2])),
        "MaxPool": lambda x: max_pool(x, kernel, stride, pad),
        "ResizeNearest": lambda x: functional.interpolate(x, scale_factor=a["height_scale"]),
        "Softmax": lambda x: x.softmax(a.get("axis", 1)),
        "LayerNorm": lambda x, s, b: functional.layer_norm(x, s.shape, s, b, epsilon),
        "GroupNorm": lambda x, s, b: functional.group_norm(x, a["group"], s, b, epsilon),
        "Gelu": functional.gelu,
        "Scale": lambda x: x * a["scale"],
        "Reshape": lambda x: x.reshape(_copying_zeros(a["shape"], x)),
        "Transpose": lambda x: x.permute(a["axes"]),
        "BatchMatMul": lambda x, y: x @ (y.mT if a.get("trans_b") else y),
        "AveragePool": lambda x: (
            functional.avg_pool2d(x, kernel, stride, pad)
            if kernel
            else x.mean(tuple(range(2, x.ndim)), keepdim=True)
        ),
        "SoftmaxWithLoss": lambda x, label: functional.cross_entropy(x.flatten(0, -2), label),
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
    layouts = {} if variant in ("contiguous", "onednn") else _CHANNELS_LAST
    read = {name for op in work.forward for name in op["inputs"]} | {"dy"}
    tensors = {}
    for name, array in as_grouped_convolution(work):
        if name in read:
            tensor = torch.from_numpy(array).to(device)
            if array.ndim in layouts:
                tensor = tensor.contiguous(memory_format=layouts[array.ndim])
            tensors[name] = tensor.long() if name == "label" else tensor
    return tensors


def load(work, variant):
    torch.set_num_threads(work.threads)
    run, outputs = repeating(STEPS[work.kind](work, tensors_of(work, variant, "cpu"), variant))
    return run, lambda: [output.detach().numpy() for output in outputs()]


def _training(work, tensors, variant):
    forward, watched = Forward(work, tensors, work.outputs[:1]), work.outputs[1:]
    forward = torch.compile(forward, fullgraph=True) if variant == "compiled" else forward
    parameters = [tensors[name].requires_grad_() for name in work.parameters]
    optimizer = torch.optim.SGD(parameters, fused=True, **work.sgd)

    def step():
        optimizer.zero_grad()
        (loss,) = forward(tensors["data"])
        loss.backward()
        optimizer.step()
        return [loss, *(tensors[name] for name in watched)]

    return step


def _inference(work, tensors, variant):
    torch.set_grad_enabled(False)
    data, module = tensors.pop("data"), Forward(work, tensors, work.outputs).eval()
    if variant == "eager":
        return lambda: module(data)
    if variant == "compiled":
        from torch._inductor import config

        # Only what the module owns is frozen: folded with BatchNorm, and packed for oneDNN.
        tensors.update({name: torch.nn.Parameter(x, False) for name, x in tensors.items()})
        module.weights = torch.nn.ParameterList(tensors.values())
        config.freezing = True  # as an option of `compile`, it comes too late
        compiled = torch.compile(module, fullgraph=True)
        return lambda: compiled(data)
    frozen = torch.jit.freeze(torch.jit.trace(module, data, check_trace=False))
    frozen = torch.jit.optimize_for_inference(frozen) if variant == "onednn" else frozen
    tensors.clear()
    return lambda: frozen(data)


def with_autocast(work, tensors, dtype):
    """A step of inference, whose weights are cast in advance, or of training with loss scaling."""
    device = tensors["data"].device.type
    # Its cache of cast weights does not go with graphs, and no weight is used twice.
    autocast = torch.autocast(device, dtype, cache_enabled=False)
    if work.kind == "inference":
        layers = (op for op in work.forward if op["type"] in ("Conv", "FC"))
        tensors |= {name: tensors[name].to(dtype) for op in layers for name in op["inputs"][1:]}
        infer = autocast(Forward(work, tensors, work.outputs).forward)
        return lambda: infer(tensors["data"])
    forward = autocast(Forward(work, tensors, work.outputs[:1]).forward)
    parameters = [tensors[name].requires_grad_() for name in work.parameters]
    optimizer = torch.optim.SGD(parameters, fused=True, **work.sgd)
    # From its usual start it would skip the first steps, which are compared with ours.
    scaler = torch.amp.GradScaler(device, init_scale=256, enabled=dtype is torch.float16)

    def step():
        optimizer.zero_grad()
        (loss,) = forward(tensors["data"])
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        return [loss, *(tensors[name] for name in work.outputs[1:])]

    return step


def _correlation(work, tensors, variant):
    forward = Forward(work, tensors, ["y"])
    leaves = [tensors[name].requires_grad_() for name in ("data", "k") if "dy" in tensors]

    def step():
        (y,) = forward(tensors["data"])
        return [y, *(torch.autograd.grad(y, leaves, tensors["dy"]) if leaves else ())]

    return step


STEPS = {"training": _training, "inference": _inference, "correlation": _correlation}
