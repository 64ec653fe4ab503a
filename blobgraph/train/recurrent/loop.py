"""Adding a RecurrentNetwork operator for a step net."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from blobgraph.autograd import differentiate
from blobgraph.errors import require
from blobgraph.graph.dataflow import read_before_written
from blobgraph.graph.net import Net
from blobgraph.graph.reference import BlobName, BlobReference, blob_name, resolve
from blobgraph.proto.caffe2_pb2 import NetDef


def recurrent_net(
    net: Net,
    cell_net: Net,
    inputs: Sequence[tuple[BlobName, BlobName]],
    initial_cell_inputs: Sequence[tuple[BlobName, BlobName]],
    links: Mapping[BlobName, BlobName],
    timestep: BlobName | None = None,
    scope: str | None = None,
    outputs_with_grads: Iterable[int] = (0,),
    recompute_blobs_on_backward: Iterable[BlobName] | None = None,
    forward_only: bool = False,
) -> tuple[BlobReference, ...]:
    """Make `net` run `cell_net` for each step. Returns each state at all steps, and at the last.

    `inputs` pairs blobs of the cell with the sequences of which they are slices, and
    `initial_cell_inputs` pairs its states with their first values. `links` maps each state to the
    blob that holds its new value. The cell takes all other blobs that it reads from `net`.

    Gradients flow back from every output, whichever `outputs_with_grads` lists. The blobs in
    `recompute_blobs_on_backward` are computed again for that, and not kept.
    """
    require(inputs, "recurrent_net needs an input sequence, which gives the number of steps.")
    step, scope = cell_net.Proto(), scope or net.NextName("recurrent")
    counter = "timestep" if timestep is None else blob_name(timestep)
    slices = {blob_name(inner): resolve(outer) for inner, outer in inputs}
    olds = [blob_name(inner) for inner, _ in initial_cell_inputs]
    following = {blob_name(old): blob_name(new) for old, new in links.items()}
    require(
        olds and following.keys() == {*olds},
        f"links must map each of the states {olds} to its new value, but has {[*following]}.",
    )
    news, states = [following[old] for old in olds], [f"{scope}/{old}_states" for old in olds]
    require(len({*news}) == len(news), "Each state needs a blob of its own for its new value.")
    own = {counter, *slices, *olds}
    invariants = [name for name in read_before_written(step.op) if name not in own]
    initial = [resolve(outer) for _, outer in initial_cell_inputs]
    blobs = [*slices.values(), *initial, *invariants]
    outputs = [f"{new}_{span}" for new in news for span in ("all", "last")]

    backward: dict[str, Any] = {}
    if not forward_only:
        reached = _reached_by_gradients(step, news)
        others = [*enumerate(slices), *enumerate(invariants, len(slices) + len(olds))][1:]
        backward = {
            "param": [at for at, name in others if name in reached],
            "outputs_with_grads": [*outputs_with_grads],
            "recompute_blobs_on_backward": [*map(blob_name, recompute_blobs_on_backward or ())],
        }
    *results, _ = net.RecurrentNetwork(
        [*map(BlobReference, blobs)],
        [*map(BlobReference, outputs), f"{scope}/step_workspaces"],
        alias_src=[state for state in states for _ in range(2)],
        alias_dst=outputs,
        alias_offset=[1, -1] * len(states),
        recurrent_states=states,
        initial_recurrent_state_ids=range(len(slices), len(slices) + len(states)),
        link_internal=[*(name for pair in zip(olds, news) for name in pair), *slices],
        link_external=[*(state for state in states for _ in range(2)), *slices.values()],
        link_offset=[0, 1] * len(states) + [0] * len(slices),
        step_net=step,
        timestep=counter,
        enable_rnn_executor=1,  # Caffe2 writes it, and programs look for it to turn it off
        **backward,
    )
    return tuple(results)


def _reached_by_gradients(step: NetDef, outputs: list[str]) -> set[str]:
    trial = NetDef(name=step.name, op=step.op, external_input=outputs)
    return {*differentiate(trial, {name: f"{name}@seed" for name in outputs})}
