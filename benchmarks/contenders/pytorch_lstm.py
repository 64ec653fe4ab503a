"""PyTorch's nn.LSTM."""

import torch
from torch.nn import functional

from benchmarks import lstm
from benchmarks.contenders.common import repeating

_NAMES = {
    "weight_ih_l0": "i2h_w",
    "bias_ih_l0": "i2h_b",
    "weight_hh_l0": "layer_0/gates_t_w",
    "bias_hh_l0": "layer_0/gates_t_b",
    "weight_ih_l1": "layer_1/i2h_w",
    "bias_ih_l1": "layer_1/i2h_b",
    "weight_hh_l1": "layer_1/gates_t_w",
    "bias_hh_l1": "layer_1/gates_t_b",
}


def _swap_last_gates(tensor):
    """Caffe2 has the output gate before the candidate, and PyTorch after it."""
    i, f, third, fourth = tensor.chunk(4)
    return torch.cat([i, f, fourth, third])


def load(work, variant):
    torch.set_num_threads(work.threads)
    blobs = {name: torch.from_numpy(work.blobs[name]) for name in work.blobs}
    layers = torch.nn.LSTM(lstm.WIDTH, lstm.WIDTH, num_layers=2)
    layers.load_state_dict({k: _swap_last_gates(blobs[f"lstm/{v}"]) for k, v in _NAMES.items()})
    head = [blobs[name].requires_grad_() for name in ("scores_w", "scores_b")]
    optimizer = torch.optim.SGD([*layers.parameters(), *head], lstm.RATE, fused=True)
    batches = [(blobs[feed["data"]], blobs[feed["label"]].long()) for feed in work.feeds]

    def steps():
        for data, label in batches:
            optimizer.zero_grad()
            scores = functional.linear(layers(data)[0], *head)
            loss = functional.cross_entropy(scores.flatten(0, 1), label)
            loss.backward()
            optimizer.step()
        return loss, _swap_last_gates(layers.bias_ih_l0)

    run, outputs = repeating(steps)
    return run, lambda: [output.detach().numpy() for output in outputs()]
