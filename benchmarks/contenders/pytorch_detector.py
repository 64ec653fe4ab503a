"""A detector's dense layers in PyTorch, which has no NMS or RoIAlign without torchvision.

It is handed the pooled features, so its time is less than any whole detector's would be.
"""

from types import SimpleNamespace

import torch

from benchmarks.contenders.common import repeating
from benchmarks.contenders.pytorch import Forward, tensors_of


def _frozen(operators, tensors, source, outputs, variant):
    renamed = [
        op | {"inputs": ["data" if name == source else name for name in op["inputs"]]}
        for op in operators
    ]
    data = tensors.pop(source)
    module = Forward(SimpleNamespace(forward=renamed), tensors, outputs).eval()
    frozen = torch.jit.freeze(torch.jit.trace(module, data, check_trace=False))
    frozen = torch.jit.optimize_for_inference(frozen) if variant == "onednn" else frozen
    return lambda: frozen(data)


def load(work, variant):
    torch.set_num_threads(work.threads)
    torch.set_grad_enabled(False)
    tensors = tensors_of(work, variant, "cpu")
    tensors["gpu_0/roi_feat"] = tensors["gpu_0/roi_feat"].contiguous()
    body_outputs = [name for op in work.forward for name in op["outputs"] if "/rpn_" in name]
    split = next(at for at, op in enumerate(work.forward) if op["type"] == "FC")
    body_outputs = [name for name in body_outputs if "logits" not in name]
    body = _frozen(work.forward[:split], tensors, "gpu_0/data", body_outputs, variant)
    head = _frozen(work.forward[split:], tensors, "gpu_0/roi_feat", work.outputs, variant)
    run, outputs = repeating(lambda: (body(), head())[1])
    return run, lambda: [output.numpy() for output in outputs()]
