"""The compiled versions of one segment, and which of them serves the present inputs."""

import contextlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from blobgraph.backends.interface import Form
from blobgraph.compiler.segment import CompiledSegment
from blobgraph.graph.spec import Shape, Spec
from blobgraph.sizes import FIXED, Program, Recording, Size, Sizes

FormOf: TypeAlias = Callable[[str], Form | None]
"""It gives None for a blob that holds nothing."""
Compile: TypeAlias = Callable[[FormOf], CompiledSegment | None]

_PATIENCE = 16  # recordings that may serve no other size, before plain compiling is used instead


class _Dimension(NamedTuple):
    """What has been seen of one of an input's dimensions."""

    latest: int
    history: int = 0
    """A hash of its values. Those that have always been equal share a variable."""
    varies: bool = False

    def then(self, value: int) -> "_Dimension":
        return _Dimension(value, hash((self.history, value)), self.varies or value != self.latest)


def _dimensions(spec: Spec) -> Shape:
    """The shape, and the contents if they are known, as they are for a blob that holds a shape."""
    return spec.shape + (spec.known or ())


def _outline(form: Form) -> tuple[object, ...]:
    (shape, dtype, known, quantization), device, layout = form
    return len(shape), known and len(known), dtype, quantization, device, layout


_Pattern: TypeAlias = tuple[int | None, ...]
"""For each of an input's dimensions, the number of its variable if it has one."""


class _Signature(NamedTuple):
    """What inputs must be like, in all but certain dimensions."""

    fixed: list[str]
    fixed_forms: list[Form]
    varying: dict[str, tuple[tuple[object, ...], list[tuple[int | None, int]]]]
    """For each such input, its outline, and each dimension's variable or else value."""
    variables: int

    @classmethod
    def of(cls, forms: Mapping[str, Form], patterns: Mapping[str, _Pattern]) -> "_Signature":
        fixed, varying = [name for name in forms if name not in patterns], {}
        for name in (name for name in forms if name in patterns):
            pairs = zip(patterns[name], _dimensions(forms[name].spec))
            dimensions = [(number, value if number is None else 0) for number, value in pairs]
            varying[name] = _outline(forms[name]), dimensions
        variables = {number for pattern in patterns.values() for number in pattern} - {None}
        return cls(fixed, [forms[name] for name in fixed], varying, len(variables))

    def fits_fixed(self, form_of: FormOf) -> bool:
        return list(map(form_of, self.fixed)) == self.fixed_forms

    def variables_for(self, form_of: FormOf) -> list[int] | None:
        """The values of its variables, if the varying inputs fit."""
        values: dict[int, int] = {}
        for name, (outline, dimensions) in self.varying.items():
            form = form_of(name)
            if form is None or _outline(form) != outline:
                return None
            for (number, fixed), given in zip(dimensions, _dimensions(form.spec)):
                if given != (fixed if number is None else values.setdefault(number, given)):
                    return None
        return [values.get(number, 0) for number in range(self.variables)]


@dataclass(eq=False)
class _Family:
    """The versions that have one signature."""

    signature: _Signature
    program: Program[CompiledSegment]
    count: int = 1


class Versions:
    """The first is compiled for its inputs' very shapes. In later ones, what changed is variable.

    It keeps at most `limit` of them, and forgets the least recently used family.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._families: list[_Family] = []
        self._seen: dict[str, list[_Dimension]] = {}
        self._credit = _PATIENCE

    def find(self, form_of: FormOf) -> tuple[CompiledSegment, Sizes] | None:
        for at, family in enumerate(self._families):
            variables = family.signature.variables_for(form_of)
            if variables is None or not family.signature.fits_fixed(form_of):
                continue
            if found := family.program.find(variables):
                self._families.insert(0, self._families.pop(at))
                self._credit = min(self._credit + bool(variables), _PATIENCE)
                return found
        return None

    def sizes_in_latest(
        self, compiled: CompiledSegment, changed: Collection[str], form_of: FormOf
    ) -> Sizes | None:
        """A short cut for `find`, if this version served last and only these blobs have changed."""
        family = self._families[0]
        if all(map(family.signature.varying.__contains__, changed)):
            variables = family.signature.variables_for(form_of)
            if variables is not None and (found := family.program.find(variables)):
                self._credit = min(self._credit + 1, _PATIENCE)
                return found[1] if found[0] is compiled else None
        return None

    def add(self, compile: Compile, form_of: FormOf) -> tuple[CompiledSegment, Sizes] | None:
        """Compile for the present inputs. None if the operator has to run eagerly."""
        present = {name: form for name in self._seen if (form := form_of(name))}
        patterns, variables = self._note(present)
        self._credit -= bool(variables)
        if variables and self._credit >= 0:
            # A real error is met again below, and is then told with plain numbers.
            with contextlib.suppress(Exception):
                return self._record(compile, form_of, patterns, variables)
        if self._credit < -_PATIENCE:  # try again now and then, as the sizes may have settled
            self._credit = 1
        return self._record(compile, form_of, {}, [])

    def _note(self, forms: Mapping[str, Form]) -> tuple[dict[str, _Pattern], list[int]]:
        """The patterns of the inputs that have changed their shapes, and the variables' values."""
        numbers: dict[_Dimension, int] = {}
        patterns = {}
        for name, form in forms.items():
            now, earlier = _dimensions(form.spec), self._seen.get(name, [])
            if len(earlier) != len(now):
                earlier = list(map(_Dimension, now))
            self._seen[name] = seen = list(map(_Dimension.then, earlier, now))
            if any(each.varies for each in seen):
                patterns[name] = tuple(
                    numbers.setdefault(each, len(numbers)) if each.varies else None for each in seen
                )
        return patterns, [dimension.latest for dimension in numbers]

    def _record(
        self, compile: Compile, form_of: FormOf, patterns: dict[str, _Pattern], variables: list[int]
    ) -> tuple[CompiledSegment, Sizes] | None:
        recording = Recording()
        sizes = [Size(recording, recording.variable(value)) for value in variables]
        forms: dict[str, Form] = {}

        def variable_form(name: str) -> Form | None:
            if (form := form_of(name)) is None:
                return None
            forms[name] = form
            return _with_sizes(form, patterns[name], sizes) if name in patterns else form

        with recording if sizes else contextlib.nullcontext():
            compiled = compile(variable_form)
        self._note({name: form for name, form in forms.items() if name not in self._seen})
        if compiled is None:
            return None
        self._keep(_Family(_Signature.of(forms, patterns), Program(recording, compiled)), variables)
        return compiled, Sizes(recording.values) if sizes else FIXED

    def _keep(self, new: _Family, variables: list[int]) -> None:
        others = [each for each in self._families if each.signature != new.signature]
        family = next((each for each in self._families if each not in others), new)
        if family is not new and family.count < self._limit:
            family.program.add(new.program, variables)
            family.count += 1
        else:
            family = new
        while family.count + sum(each.count for each in others) > self._limit:
            others.pop()
        self._families = [family, *others]


def _with_sizes(form: Form, pattern: _Pattern, sizes: list[Size]) -> Form:
    spec = form.spec
    pairs = zip(pattern, _dimensions(spec))
    numbers: Shape = tuple(fixed if n is None else sizes[n] for n, fixed in pairs)  # type: ignore[misc]
    known = None if spec.known is None else numbers[spec.ndim :]
    return form._replace(spec=spec._replace(shape=numbers[: spec.ndim], known=known))
