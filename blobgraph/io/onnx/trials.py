"""Freeing the inputs' sizes, by choosing the trials that the converter follows a net in.

A size within the net counts as fixed if it is the same in all trials. Sizes grow with those of the
inputs, so a free one is tried at about the least and the most that the net takes.
"""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from numbers import Integral
from typing import Any, Protocol, TypeAlias

from blobgraph.errors import Error, did_you_mean, require, warn
from blobgraph.graph.origins import OperatorError
from blobgraph.graph.reference import blob_name
from blobgraph.graph.spec import Spec
from blobgraph.io.onnx.converter import SCALES
from blobgraph.io.onnx.terms import Operand

Trial: TypeAlias = Mapping[str, Spec]
"""A spec for each input."""
Places: TypeAlias = Sequence[tuple[str, int]]
"""Inputs, each with one of its axes."""
Converted: TypeAlias = tuple[dict[str, Operand], dict[str, Operand]]
"""A model's inputs and outputs."""

_FAR = 4096  # a large size is at least this


class Convert(Protocol):
    def __call__(
        self, trials: Sequence[Trial], at_given_batch: Sequence[int] = ()
    ) -> Converted: ...


def named_axes(free_axes: Mapping[Any, Any], given: Trial, used: Trial) -> dict[str, Places]:
    """The places of each name, among the inputs that the model uses."""
    form = 'free_axes must be like {"data": {2: "height", 3: "width"}}.'
    require(isinstance(free_axes, Mapping), form)
    names: dict[tuple[str, int], str] = {}
    for key, axes in free_axes.items():
        if (blob := blob_name(key)) not in given:
            hint = did_you_mean(blob, given) or " Give its shape."
            raise Error(f'"{blob}" is to have a free axis, but is no input.{hint}')
        require(isinstance(axes, Mapping), form)
        rank = given[blob].ndim
        for axis, name in axes.items():
            require(isinstance(axis, Integral) and isinstance(name, str) and name, form)
            require(-rank <= axis < rank, f'"{blob}" has {rank} axes, and so no axis {axis}.')
            is_sole = names.setdefault((blob, int(axis) % rank), name) == name
            require(is_sole, f'Axis {axis} of "{blob}" has two names. Keep one.')
    places: dict[str, Places] = {}
    for (blob, axis), name in names.items():
        if blob in used:
            places[name] = [*places.get(name, ()), (blob, axis)]
    for name, own in places.items():
        sizes = sorted({given[blob].shape[axis] for blob, axis in own})
        require(len(sizes) == 1, f'The axes named "{name}" must be equally long, not {sizes}.')
    return places


def with_free_sizes(
    convert: Convert, net_name: str, inputs: Trial, axes: Mapping[str, Places], free_batch: bool
) -> Converted:
    """The named axes are free, or an error says why not. The batch is free if it can be."""
    converted = convert(_batches(inputs, ()))
    others = [trial for name in axes for trial in _trials_for(convert, inputs, name, axes[name])]
    if others:
        try:
            converted = convert([*_batches(inputs, ()), *others])
        except Error as error:
            raise Error(f"The axes {list(axes)} cannot all be free. {error}") from None
    named = {place for places in axes.values() for place in places}
    rows = {n: spec.shape[0] for n, spec in inputs.items() if spec.shape and (n, 0) not in named}
    if not (free_batch and rows):
        return converted
    # Free as many inputs as the net allows: all, those as long as the first, or the first.
    first = next(iter(rows))
    choices = tuple(rows), tuple(name for name in rows if rows[name] == rows[first]), (first,)
    problem: Error | None = None
    for frees_reshapes, free in itertools.product((False, True), dict.fromkeys(choices)):
        try:
            return _with_free_batch(convert, inputs, free, others, frees_reshapes)
        except Error as error:
            problem = problem or error
    how = "runs only" if isinstance(problem, OperatorError) else "can be exported only"
    warn(f'Net "{net_name}" {how} at the given batch size, so that is fixed. At others: {problem}')
    return converted


def _with_free_batch(
    convert: Convert,
    inputs: Trial,
    free: Collection[str],
    others: list[Trial],
    frees_reshapes: bool,
) -> Converted:
    trials = [*_batches(inputs, free), *others]
    at_given_batch = [0, *range(len(SCALES), len(trials))] if frees_reshapes else []
    converted = convert(trials, at_given_batch)
    rows = _rows(inputs, free)
    common = math.gcd(*rows.values())
    for count in sorted({1, max(_FAR, 8 * common)} - {common}):
        extreme = _resized(inputs, {place: size // common * count for place, size in rows.items()})
        with suppress(OperatorError):
            converted = convert([*trials, extreme], at_given_batch)
            trials.append(extreme)
    return converted


def _rows(inputs: Trial, free: Collection[str]) -> dict[tuple[str, int], int]:
    return {(name, 0): max(inputs[name].shape[0], 1) for name in free}


def _resized(inputs: Trial, sizes: Mapping[tuple[str, int], int]) -> Trial:
    def resized(name: str, spec: Spec) -> Spec:
        shape = tuple(sizes.get((name, axis), size) for axis, size in enumerate(spec.shape))
        return spec if shape == spec.shape else spec.with_shape(*shape)

    return {name: resized(name, spec) for name, spec in inputs.items()}


def _batches(inputs: Trial, free: Collection[str]) -> list[Trial]:
    rows = _rows(inputs, free)
    scaled = ({place: size * scale for place, size in rows.items()} for scale in SCALES[1:])
    return [inputs, *(_resized(inputs, sizes) for sizes in scaled)]


def _sizes_to_try(given: int) -> Iterator[list[int]]:
    """Of each list, the first that the net takes. Many nets want multiples of a power of two."""
    size = max(given, 1)
    step = size & -size
    smaller = {3, size // 2, size - step, size - 1, *(1 << n for n in range(size.bit_length()))}
    yield [size + 1]
    yield [size * max(-(-_FAR // size), 8), size * 7, size * 2, size + step]
    yield sorted(each for each in smaller if 1 < each < size)
    yield [1]


def _trials_for(convert: Convert, inputs: Trial, name: str, places: Places) -> list[Trial]:
    """Trials in which only this axis has another size."""
    blob, axis = places[0]
    given, refusal = inputs[blob].shape[axis], f'Axis {axis} of "{blob}" ("{name}") cannot be free.'
    taken: dict[int, Trial] = {}
    failures = []
    for sizes in _sizes_to_try(given):
        for size in (size for size in sizes if size != given):
            trial = _resized(inputs, dict.fromkeys(places, size))
            try:
                convert([*_batches(inputs, ()), trial])
            except OperatorError as error:
                failures.append(f"At the size {size}, {error}")
            except Error as error:
                raise Error(f"{refusal} {error}") from None
            else:
                taken[size] = trial
                break
    if taken.keys() <= {1}:  # a size of one may merely be broadcast
        hint = "Axes that must be equally long need the same name."
        raise Error(f"{refusal} The net runs only at the size {given}. {failures[0]}\n{hint}")
    return list(taken.values())
