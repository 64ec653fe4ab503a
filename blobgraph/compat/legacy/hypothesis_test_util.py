"""Testing operators on random inputs, with the package hypothesis.

A test takes `**gcs` among its strategies, and gets `gc`, one device, and `dc`, all of them.
"""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from blobgraph import core, workspace
from blobgraph.compat.legacy.device_checker import DeviceChecker, placed
from blobgraph.compat.legacy.test_util import TestCase
from blobgraph.errors import import_extra, require
from blobgraph.graph.shapes import given_specs, infer_specs
from blobgraph.graph.spec import Array
from blobgraph.proto.caffe2_pb2 import CPU, CUDA, DeviceOption, NetDef, OperatorDef
from blobgraph.train.gradient_checks import GradientChecker, fetch_gradient

_hypothesis, st, _numpy = (
    import_extra(f"hypothesis{part}", "hypothesis", "hypothesis_test_util")
    for part in ("", ".strategies", ".extra.numpy")
)

Strategy = Any
Devices = Mapping[str, DeviceOption] | None

settings, floats = _hypothesis.settings, st.floats

# Compiling a kernel takes longer than hypothesis allows one example by default.
settings.register_profile("blobgraph", settings.default, deadline=None)
settings.load_profile("blobgraph")

# ---- Devices ----

cpu_do = DeviceOption(device_type=CPU)
cuda_do = gpu_do = DeviceOption(device_type=CUDA)
_gpus = [gpu_do] * (workspace.NumCudaDevices() > 0)
device_options = [cpu_do, *_gpus]


def _choosing(options: list[DeviceOption]) -> dict[str, Strategy]:
    return {"gc": st.sampled_from(options), "dc": st.just(options)}


gcs = gcs_no_hip = _choosing(device_options)
gcs_cpu_only = _choosing([cpu_do])
gcs_cuda_only = gcs_gpu_only = _choosing([gpu_do])

# ---- Strategies ----


def dims(min_value: int = 1, max_value: int = 5) -> Strategy:
    return st.integers(min_value, max_value)


def elements_of_type(
    dtype: Any = np.float32, filter_: Callable[[Any], bool] | None = None
) -> Strategy:
    """Floats from -1 to 1, integers from 0, or booleans."""
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        elements = st.floats(-1, 1, width=8 * dtype.itemsize)
    else:
        elements = st.booleans() if dtype.kind == "b" else st.integers(0, np.iinfo(dtype).max)
    return elements.filter(filter_) if filter_ else elements


def arrays(
    dims: Sequence[int], dtype: Any = np.float32, elements: Strategy = None, unique: bool = False
) -> Strategy:
    """Arrays of this shape."""
    # Programs draw doubles for arrays of floats, which hypothesis refuses to round.
    chosen = elements_of_type(dtype) if elements is None else elements.map(np.dtype(dtype).type)
    return _numpy.arrays(dtype, dims, elements=chosen, unique=unique)


def tensors(
    n: int,
    min_dim: int = 1,
    max_dim: int = 4,
    dtype: Any = np.float32,
    elements: Strategy = None,
    unique: bool = False,
    **kwargs: int,
) -> Strategy:
    """Lists of `n` arrays of one shape. Further keywords go to `dims`."""
    shapes = st.lists(dims(**kwargs), min_size=min_dim, max_size=max_dim)
    return shapes.flatmap(
        lambda shape: st.tuples(*[arrays(shape, dtype, elements, unique)] * n).map(list)
    )


def tensor(
    min_dim: int = 1,
    max_dim: int = 4,
    dtype: Any = np.float32,
    elements: Strategy = None,
    unique: bool = False,
    **kwargs: int,
) -> Strategy:
    return tensors(1, min_dim, max_dim, dtype, elements, unique, **kwargs).map(list.pop)


def tensors1d(
    n: int, min_len: int = 1, max_len: int = 64, dtype: Any = np.float32, elements: Strategy = None
) -> Strategy:
    return tensors(n, 1, 1, dtype, elements, min_value=min_len, max_value=max_len)


def tensor1d(
    min_len: int = 1, max_len: int = 64, dtype: Any = np.float32, elements: Strategy = None
) -> Strategy:
    return tensors1d(1, min_len, max_len, dtype, elements).map(list.pop)


def lengths(
    size: int, min_segments: int | None = None, max_segments: int | None = None, **_: Any
) -> Strategy:
    """The lengths of segments that have `size` rows together."""
    fewest = max(min_segments or 0, size > 0)
    most = max(size, fewest) if max_segments is None else max_segments

    def split(count: int) -> Strategy:
        owners = st.lists(st.integers(0, max(count - 1, 0)), min_size=size, max_size=size)
        return owners.map(lambda ids: np.array([*map(ids.count, range(count))], np.int32))

    return st.integers(fewest, most).flatmap(split)


def segment_ids(size: int, is_sorted: bool) -> Strategy:
    """A segment for each of `size` rows. Sorted ones count up from 0 without a gap."""
    ids = arrays([size], np.int32, st.integers(0, 2 * size))
    if not is_sorted:
        return ids
    return ids.map(lambda drawn: np.unique(np.sort(drawn), return_inverse=True)[1].astype(np.int32))


def segmented_tensor(
    min_dim: int = 1,
    max_dim: int = 4,
    dtype: Any = np.float32,
    is_sorted: bool = True,
    elements: Strategy = None,
    segment_generator: Callable[..., Strategy] = segment_ids,
    allow_empty: bool = False,
    **kwargs: int,
) -> Strategy:
    """Pairs of an array and the segments of its rows."""
    data = tensor(min_dim, max_dim, dtype, elements, False, **kwargs)
    data = data | data.map(lambda x: x[:0]) if allow_empty else data
    return data.flatmap(
        lambda x: st.tuples(st.just(x), segment_generator(len(x), is_sorted=is_sorted))
    )


def lengths_tensor(
    min_segments: int | None = None, max_segments: int | None = None, *args: Any, **kwargs: Any
) -> Strategy:
    """Pairs of an array and the lengths of its segments."""
    kwargs["segment_generator"] = lambda size, **_: lengths(size, min_segments, max_segments)
    return segmented_tensor(*args, **kwargs)


def sparse_segmented_tensor(
    min_dim: int = 1,
    max_dim: int = 4,
    dtype: Any = np.float32,
    is_sorted: bool = True,
    elements: Strategy = None,
    allow_empty: bool = False,
    segment_generator: Callable[..., Strategy] = segment_ids,
    itype: Any = np.int64,
    **kwargs: int,
) -> Strategy:
    """Triples of a table, indices into it, and their segments."""

    def draw_triple(draw: Callable[[Strategy], Any]) -> tuple[Array, Array, Array]:
        table = draw(tensor(min_dim, max_dim, dtype, elements, False, **kwargs))
        count = draw(dims(0 if allow_empty else 1, len(table)))
        indices = draw(arrays([count], itype, dims(0, len(table) - 1)))
        return table, indices, draw(segment_generator(count, is_sorted=is_sorted))

    return st.composite(draw_triple)()


def sparse_lengths_tensor(**kwargs: Any) -> Strategy:
    """Triples of a table, indices into it, and the lengths of their segments."""
    return sparse_segmented_tensor(segment_generator=lengths, **kwargs)


# ---- Running and checking ----


def temp_workspace(name: str = "temp_ws") -> AbstractContextManager[None]:
    """Switch to an empty workspace, and back afterwards."""
    with workspace.WorkspaceGuard(name):
        workspace.ResetWorkspace()
    return workspace.WorkspaceGuard(name)


def _feed(op: OperatorDef, inputs: Sequence[Any]) -> None:
    require(len(inputs) >= len(op.input), f"{op.type} has {len(op.input)} inputs here.")
    for name, value in zip(op.input, inputs):
        workspace.FeedBlob(name, value)


def runOpOnInput(
    device_option: DeviceOption,
    op: OperatorDef,
    inputs: Sequence[Any],
    input_device_options: Devices = None,
) -> list[Any]:
    """The operator's outputs for these inputs."""
    with temp_workspace():
        _feed(op, inputs)
        workspace.RunNetOnce(placed(NetDef(op=[op]), device_option))
        return workspace.FetchBlobs(op.output)


def _assert_close(got: Any, wanted: Any, rtol: float, atol: float, what: str) -> None:
    if np.asarray(got).dtype.kind in "OSU":
        np.testing.assert_array_equal(got, wanted, what)
    else:
        np.testing.assert_allclose(got, wanted, rtol, atol, err_msg=what)


class HypothesisTestCase(TestCase):
    """Assertions about an operator. Blobs move by themselves, so `input_device_options` idle."""

    def assertDeviceChecks(
        self,
        device_options: Sequence[DeviceOption],
        op: OperatorDef,
        inputs: Sequence[Any],
        outputs_to_check: Iterable[int],
        input_device_options: Devices = None,
        threshold: float = 0.01,
    ) -> None:
        """These outputs are the same on all the devices."""
        agree = DeviceChecker(threshold, device_options).CheckSimple(op, inputs, outputs_to_check)
        self.assertTrue(agree, f"{op.type} depends on the device.")

    def assertGradientChecks(
        self,
        device_option: DeviceOption,
        op: OperatorDef,
        inputs: Sequence[Any],
        outputs_to_check: int,
        outputs_with_grads: Iterable[int],
        grad_ops: Iterable[OperatorDef] | None = None,
        threshold: float = 0.005,
        stepsize: float = 0.05,
        input_device_options: Devices = None,
        ensure_outputs_are_inferred: bool = False,
    ) -> None:
        """The gradient of input number `outputs_to_check` agrees with finite differences."""
        passes, gradient, estimate = GradientChecker(
            stepsize, threshold, device_option
        ).CheckSimple(
            op,
            inputs,
            outputs_to_check,
            outputs_with_grads,
            grad_ops,
            None,
            ensure_outputs_are_inferred,
        )
        self.assertTrue(passes, f"The gradient is\n{gradient}\nbut the estimate is\n{estimate}")

    def assertReferenceChecks(
        self,
        device_option: DeviceOption,
        op: OperatorDef,
        inputs: Sequence[Any],
        reference: Callable[..., Sequence[Any]],
        input_device_options: Devices = None,
        threshold: float = 1e-4,
        output_to_grad: str | None = None,
        grad_reference: Callable[..., Sequence[Any]] | None = None,
        atol: float | None = None,
        outputs_to_check: Sequence[int] | None = None,
        ensure_outputs_are_inferred: bool = False,
    ) -> list[Any]:
        """The outputs are those of `reference(*inputs)`, and the shape rule agrees. Returns them.

        `grad_reference(gradient, outputs, inputs)` gives the inputs' gradients, where that of the
        blob `output_to_grad` is the blob itself.
        """
        forward = placed(NetDef(name="reference_check", op=[op]), device_option)
        outputs, expected = runOpOnInput(device_option, op, inputs), reference(*inputs)
        self.assertIsInstance(expected, tuple | list, "The reference must return a tuple or list.")
        chosen = outputs_to_check or range(len(op.output))
        self.assertEqual(len(expected), len(chosen), "The reference has another number of outputs.")
        given, _ = given_specs({name: np.asarray(x) for name, x in zip(op.input, inputs)})
        specs = infer_specs([forward], given)
        for index, wanted in zip(chosen, expected):
            name, got = op.output[index], outputs[index]
            _assert_close(got, wanted, threshold, threshold if atol is None else atol, name)
            if name in specs:
                self.assertEqual((specs[name].shape, specs[name].dtype), (got.shape, got.dtype))
            else:
                self.assertFalse(ensure_outputs_are_inferred, f'"{name}" has no shape rule.')
        if grad_reference is not None:
            name = output_to_grad or op.output[0]
            seed = outputs[list(op.output).index(name)]
            _check_gradients(
                forward, inputs, name, grad_reference(seed, expected, inputs), threshold
            )
        return [outputs[index] for index in chosen]

    def assertValidationChecks(
        self,
        device_option: DeviceOption,
        op: OperatorDef,
        inputs: Sequence[Any],
        validator: Callable[..., object],
        input_device_options: Devices = None,
        as_kwargs: bool = True,
        init_net: core.Net | None = None,
    ) -> None:
        """`validator` accepts the inputs and outputs: by their names, or as two lists."""
        with temp_workspace():
            _feed(op, inputs)
            if init_net is not None:
                workspace.RunNetOnce(init_net)
            workspace.RunNetOnce(placed(NetDef(op=[op]), device_option))
            outputs = workspace.FetchBlobs(op.output)
            if as_kwargs:
                validator(**dict(zip(op.input, inputs)), **dict(zip(op.output, outputs)))
            else:
                validator(inputs=inputs, outputs=outputs)

    def assertRunOpRaises(
        self,
        device_option: DeviceOption,
        op: OperatorDef,
        inputs: Sequence[Any],
        input_device_options: Devices = None,
        exception: type[Exception] | tuple[type[Exception], ...] = Exception,
        regexp: str | None = None,
    ) -> None:
        """The operator refuses these inputs."""
        with self.assertRaisesRegex(exception, regexp or ".*"):
            runOpOnInput(device_option, op, inputs)


def _check_gradients(
    forward: NetDef, inputs: Sequence[Any], output: str, expected: Sequence[Any], threshold: float
) -> None:
    net, ws, names = core.Net(forward), workspace.Workspace(), forward.op[0].input
    seed = net.Copy(core.BlobReference(output), core.BlobReference(f"{output}_grad"))
    gradients = net.AddGradientOperators({output: seed})
    for name, value in zip(names, inputs):
        ws.FeedBlob(name, value)
    ws.RunNetOnce(net)
    for name, value, wanted in itertools.zip_longest(names, inputs[: len(names)], expected):
        if wanted is None:
            continue
        if isinstance(wanted, tuple):  # the values and the indices of a sparse gradient
            (rows, indices), wanted = wanted, np.zeros_like(value)
            np.add.at(wanted, indices, rows)
        got = fetch_gradient(ws, gradients, name, value)
        _assert_close(got, wanted, threshold, threshold, f"the gradient of {name}")
