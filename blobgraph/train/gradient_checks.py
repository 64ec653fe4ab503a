"""Comparing generated gradients with central differences."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from blobgraph.errors import Error, require
from blobgraph.graph.net import GradientMap, Net
from blobgraph.graph.reference import (
    BlobName,
    BlobReference,
    GradientSlice,
    blob_name,
    distinct_names,
)
from blobgraph.graph.scope import EmptyDeviceScope, EmptyNameScope
from blobgraph.graph.shapes import given_specs, infer_specs
from blobgraph.graph.spec import Array
from blobgraph.proto.caffe2_pb2 import DeviceOption, NetDef, OperatorDef
from blobgraph.runtime.current import current
from blobgraph.runtime.workspace import Workspace

Feeds = Mapping[Any, Any]


def _feed(ws: Workspace, values: Feeds) -> None:
    for name, value in values.items():
        ws.FeedBlob(name, value)


def fetch_gradient(ws: Workspace, gradients: GradientMap, blob: BlobName, like: Array) -> Array:
    gradient = gradients.get(BlobReference(blob))
    if gradient is None:
        raise Error(f'"{blob_name(blob)}" has no gradient that could be checked.')
    if not isinstance(gradient, GradientSlice):
        return np.asarray(ws.FetchBlob(gradient))
    dense = np.zeros_like(like)
    np.add.at(dense, ws.FetchBlob(gradient.indices), ws.FetchBlob(gradient.values))
    return dense


def _estimate_gradient(
    ws: Workspace, net: NetDef, values: Feeds, name: str, step: float, loss: Callable[[], float]
) -> Array:
    """How `loss()`, taken after a run of the net, changes with each value of one input."""
    original, compiled = np.array(values[name]), ws.compile(net)

    def loss_at(index: int, change: float) -> float:
        moved = original.copy()
        moved.flat[index] += change
        _feed(ws, {**values, name: moved})
        compiled.run()
        return loss()

    slopes = [(loss_at(i, step) - loss_at(i, -step)) / (2 * step) for i in range(original.size)]
    ws.FeedBlob(name, original)
    return np.array(slopes, original.dtype).reshape(original.shape)


class GradientChecker:
    """Checks single operators, in a workspace of its own.

    A gradient passes if it is within `threshold` of the estimate, relative to that where it is
    above one. Blobs move to the device that reads them, so `input_device_options` are not needed.
    """

    def __init__(
        self,
        stepsize: float,
        threshold: float,
        device_option: DeviceOption | None = None,
        workspace_name: str = "gradient_check",
        input_device_options: Mapping[str, DeviceOption] | None = None,
    ) -> None:
        require(stepsize > 0, f"The stepsize must be positive, not {stepsize}.")
        self._stepsize, self._threshold, self._device_option = stepsize, threshold, device_option

    def CheckSimple(
        self,
        op: OperatorDef,
        inputs: Sequence[Any],
        input_to_check: int,
        outputs_with_grads: Iterable[int],
        grad_ops: Iterable[OperatorDef] | None = None,
        input_device_options: Mapping[str, DeviceOption] | None = None,
        ensure_outputs_are_inferred: bool = False,
    ) -> tuple[bool, Array, Array]:
        """Whether an input's gradient passes, that gradient, and the estimate.

        The loss is half the sum of the squares of the chosen outputs. `grad_ops`, if given, take
        the place of the generated ones; they read `<output>_grad` and write `<input>_grad`.
        With `ensure_outputs_are_inferred`, the gradient's shape must follow from the inputs'.
        """
        require(len(inputs) == len(op.input), f"{op.type} takes {len(op.input)} arrays here.")
        ws, values, name = Workspace(), dict(zip(op.input, inputs)), op.input[input_to_check]
        outputs = [op.output[index] for index in outputs_with_grads]
        forward = NetDef(name="gradient_check", op=[op], device_option=self._device_option)
        if self._device_option is not None:
            forward.op[0].ClearField("device_option")
        net = Net(forward)
        with EmptyNameScope(), EmptyDeviceScope():
            # Under this loss, each output is its own gradient.
            seeds = {output: net.Copy(output, f"{output}_grad") for output in outputs}
        if grad_ops is None:
            gradients = net.AddGradientOperators(dict(seeds.items()))
        else:
            net.extend_ops(grad_ops)
            gradients = {BlobReference(name): BlobReference(f"{name}_grad")}
        _feed(ws, values)
        ws.RunNetOnce(net)
        gradient = fetch_gradient(ws, gradients, name, values[name])
        if ensure_outputs_are_inferred:
            inferred = infer_specs(
                [net.Proto()], given_specs({k: np.asarray(v) for k, v in values.items()})[0]
            )
            blobs = distinct_names(gradients[BlobReference(name)])
            require(inferred.keys() >= set(blobs), f"The shapes of {blobs} cannot be inferred.")

        def loss() -> float:
            return sum(float(np.square(y, dtype=float).sum()) for y in ws.FetchBlobs(outputs)) / 2

        estimate = _estimate_gradient(ws, forward, values, name, self._stepsize, loss)
        require(
            gradient.shape == estimate.shape,
            f'"{name}" has the shape {estimate.shape}, but its gradient {gradient.shape}.',
        )
        allowed = self._threshold * np.maximum(np.abs(estimate), 1)
        return bool(np.all(np.abs(gradient - estimate) <= allowed)), gradient, estimate


def _run_with_gradients(net: Net, losses: Iterable[BlobName], values: Feeds) -> GradientMap:
    ws, copy = current(), Net(net.Proto())
    seeds: dict[BlobName, BlobName] = {loss: f"{blob_name(loss)}_ones" for loss in losses}
    gradients = copy.AddGradientOperators(seeds)
    # Generated seeds are always float32, and checks are sharpest in float64.
    _feed(ws, values)
    ws.RunNetOnce(net)
    _feed(ws, {**values, **{seed: np.ones_like(ws.FetchBlob(y)) for y, seed in seeds.items()}})
    ws.RunNetOnce(copy)
    return gradients


class NetGradientChecker:
    """Checks whole nets in the current workspace, and raises AssertionError on a mismatch.

    The loss is the sum of all values of the chosen outputs. The nets are left as they are.
    """

    @staticmethod
    def Check(
        net: Net,
        outputs_with_grad: Sequence[BlobName],
        input_values: Feeds,
        input_to_check: BlobName,
        step_size: float = 1e-4,
        threshold: float = 0.05,
        print_net: bool = True,
    ) -> tuple[float, float]:
        """The mean and the largest difference between an input's gradient and the estimate."""
        ws, name = current(), blob_name(input_to_check)
        values = {blob_name(blob): value for blob, value in input_values.items()}
        require(name in values, f'input_values has no value for "{name}", the input to check.')
        gradients = _run_with_gradients(net, outputs_with_grad, values)
        gradient = fetch_gradient(ws, gradients, name, values[name])

        def loss() -> float:
            return sum(float(y.sum(dtype=float)) for y in ws.FetchBlobs(outputs_with_grad))

        estimate = _estimate_gradient(ws, net.Proto(), values, name, step_size, loss)
        where = f'The gradient of "{name}" in net "{net}"' + f"\n{net.Proto()}" * print_net
        np.testing.assert_allclose(gradient, estimate, threshold, threshold, False, where)
        difference = np.abs(gradient - estimate)
        return float(difference.mean()), float(difference.max())

    @staticmethod
    def CompareNets(
        nets: Sequence[Net],
        outputs: Sequence[Sequence[BlobName]],
        outputs_with_grad_ids: Sequence[int],
        inputs_with_grads: Sequence[BlobName],
        input_values: Feeds | None = None,
        threshold: float = 1e-7,
        print_net_images: bool = False,
    ) -> None:
        """Check that the nets, each with its own list of outputs, agree in values and gradients."""
        require(not print_net_images, "It draws nothing; use net_drawer for pictures of the nets.")
        require(len(nets) == len(outputs), "Each net needs its own list of outputs.")
        ws, results = current(), []
        for net, names in zip(nets, outputs):
            losses = [names[index] for index in outputs_with_grad_ids]
            gradients = _run_with_gradients(net, losses, input_values or {})
            slopes = [fetch_gradient(ws, gradients, x, ws.FetchBlob(x)) for x in inputs_with_grads]
            results.append(ws.FetchBlobs(names) + slopes)
        for net, result in zip(nets[1:], results[1:]):
            for got, expected in zip(result, results[0], strict=True):
                where = f'Nets "{nets[0]}" and "{net}" differ.'
                np.testing.assert_allclose(got, expected, threshold, threshold, err_msg=where)
