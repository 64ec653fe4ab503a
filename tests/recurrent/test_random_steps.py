"""Random step nets against the same program as a loop in float64 NumPy, and finite differences."""

import numpy as np
import pytest

from blobgraph import core, recurrent
from blobgraph.workspace import Workspace
from tests.support import assert_close

WIDTH = 3


def _reshaped(net, a, b, y):
    flat, shape = net.Reshape(a, 2, shape=[-1])
    net.Reshape([net.FC([net.Reshape([flat, shape], 2)[0], "w", "b"], axis=2), shape], [y, "_"])


def _joined(net, a, b, y):
    net.Sub(net.Split(net.Concat([a, b], 2, axis=2)[0], 2, axis=2), y)


# How each adds y from a and b to a net, and what it computes from those and the other blobs.
KINDS = [
    (lambda n, a, b, y: n.FC([a, "w", "b"], y, axis=2), lambda a, b, v: a @ v["w"].T + v["b"]),
    (lambda n, a, b, y: n.FC([a, "u", "b"], y, axis=-1), lambda a, b, v: a @ v["u"].T + v["b"]),
    (
        lambda n, a, b, y: n.FCTransposed([a, "u", "b"], y, axis=2),
        lambda a, b, v: a @ v["u"] + v["b"],
    ),
    (
        lambda n, a, b, y: n.FC(
            [a, n.Transpose("w"), n.ReduceFrontSum(b, num_reduce_dim=2)], y, axis=2
        ),
        lambda a, b, v: a @ v["w"] + b.sum((0, 1)),
    ),
    (
        lambda n, a, b, y: n.FC([a, "w", n.ReduceFrontSum(b, num_reduce_dim=2)], y, axis=2),
        lambda a, b, v: a @ v["w"].T + b.sum((0, 1)),
    ),
    (lambda n, a, b, y: n.Tanh(a, y), lambda a, b, v: np.tanh(a)),
    (lambda n, a, b, y: n.Sum([a, b], y), lambda a, b, v: a + b),
    (lambda n, a, b, y: n.Mul([a, n.Sin(b)], y), lambda a, b, v: a * np.sin(b)),
    (lambda n, a, b, y: n.Mul([a, "b"], y), lambda a, b, v: a * v["b"]),
    (
        lambda n, a, b, y: n.Add([a, n.Gather(["u", n.Mod("timestep", divisor=WIDTH)])], y),
        lambda a, b, v: a + v["u"][v["timestep"] % WIDTH],
    ),
    (_reshaped, lambda a, b, v: a @ v["w"].T + v["b"]),
    (_joined, lambda a, b, v: a - b),
]


def random_program(rng):
    """Lines of a kind, two operands and a result, which may overwrite a blob; and the links."""
    olds = [f"old{number}" for number in range(rng.integers(1, 4))]
    names, lines = ["x_t", "z_t", *olds], []
    for number in range(rng.integers(1, 8)):
        a, b = map(str, rng.choice(names, 2))
        y = str(rng.choice(names)) if rng.random() < 0.2 else f"value{number}"
        lines.append((KINDS[rng.integers(len(KINDS))], a, b, y))
        names += [y] * (y not in names)
    likely = np.arange(1, len(names) + 1) ** 2
    news = rng.choice(names, len(olds), replace=False, p=likely / likely.sum())
    return lines, dict(zip(olds, map(str, news)))


def in_numpy(lines, links, blobs):
    history = {old: [blobs[f"{old}_first"] + np.zeros((1, *blobs["x"].shape[1:]))] for old in links}
    for t in range(len(blobs["x"])):
        values = {"x_t": blobs["x"][t : t + 1], "z_t": blobs["z"][t : t + 1], "timestep": t}
        values |= blobs | {old: states[-1] for old, states in history.items()}
        for (_, compute), a, b, y in lines:
            values[y] = compute(values[a], values[b], values)
        for old, new in links.items():
            history[old].append(values[new])
    return [x for states in history.values() for x in (np.concatenate(states)[1:], states[-1])]


@pytest.mark.parametrize("seed", range(60))
def test_outputs_and_gradients(seed):
    rng = np.random.default_rng(seed)
    lines, links = random_program(rng)
    step, net, ws = core.Net("step"), core.Net("net"), Workspace()
    for (add, _), a, b, y in lines:
        add(step, a, b, y)
    outputs = recurrent.recurrent_net(
        net,
        step,
        [("x_t", "x"), ("z_t", "z")],
        [(old, f"{old}_first") for old in links],
        links,
        recompute_blobs_on_backward=[y for *_, y in lines if rng.random() < 0.3],
    )
    used = [at for at in range(len(outputs)) if rng.random() < 0.5] or [0]
    if seed % 2:  # the gradient is then in another segment, and unpacks what was saved
        net.Unique(net.Const([0]))
    gradients = net.AddGradientOperators({outputs[at]: f"dy{at}" for at in used})
    leaves = "x", "z", "w", "u", "b", *(f"{old}_first" for old in links)
    kept = [gradients[name] for name in leaves if name in gradients]

    # In float32 the loops are native, and in float64 their products run in NumPy.
    native = Workspace()
    native.CreateNet(
        net, input_blobs=[*leaves, *(f"dy{at}" for at in used)], keep=[*outputs, *kept]
    )
    for steps, batch in (4, 2), (int(rng.integers(2)), 1), (3, 5):
        shapes = dict.fromkeys("xz", (steps, batch, WIDTH)) | dict.fromkeys("wu", (WIDTH, WIDTH))
        shapes |= {f"{old}_first": (1, batch, WIDTH)[rng.integers(3) :] for old in links}
        blobs = {name: rng.uniform(-1, 1, shape) for name, shape in (shapes | {"b": WIDTH}).items()}
        expected = in_numpy(lines, links, blobs)
        seeds = {f"dy{at}": rng.uniform(-1, 1, expected[at].shape) for at in used}
        for name, array in (blobs | seeds).items():
            ws.FeedBlob(name, array)
            native.FeedBlob(name, np.float32(array))
        ws.RunNetOnce(net)
        native.RunNet(net)
        for name in [*outputs, *kept]:
            assert_close(native.FetchBlob(name), np.float32(ws.FetchBlob(name)), 1e-4)
        for output, want in zip(outputs, expected, strict=True):
            assert_close(ws.FetchBlob(output), want, 1e-12)
        for name, array in blobs.items():
            nudge = 1e-6 * rng.standard_normal(array.shape)
            above, below = (
                in_numpy(lines, links, blobs | {name: array + s * nudge}) for s in (1, -1)
            )
            measured = sum(np.sum((above[at] - below[at]) * seeds[f"dy{at}"]) for at in used) / 2
            gradient = ws.FetchBlob(gradients[name]) if name in gradients else 0 * array
            assert gradient.shape == array.shape
            assert np.sum(gradient * nudge) == pytest.approx(measured, rel=1e-5, abs=1e-11), name
