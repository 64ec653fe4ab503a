"""Building the scan that runs back through time, and what comes before and after it."""

from collections.abc import Sequence

from blobgraph.compiler.expansion import Expansion, infer_in_turn, make
from blobgraph.graph.operator import Operator
from blobgraph.graph.spec import Spec
from blobgraph.ops.loops.hoisting import hoist, live_part, summed_over_steps
from blobgraph.ops.loops.scan import Carry, Scan, final, stacked
from blobgraph.ops.loops.step import seed_of


class BackwardScan:
    """Completes a scan that already has the forward step's values. Add the states first.

    `terms` has the values of the backward step that add up to each of its inputs' gradients.
    """

    def __init__(self, outside: Expansion, scan: Scan, terms: dict[str, list[str]]) -> None:
        self._outside, self._scan, self._terms = outside, scan, terms
        self._sums: list[Operator] = []
        self._after: dict[tuple[str, ...], Operator] = {}

    def _total(self, terms: Sequence[str], like: str, to: str) -> str:
        """Their sum within a step."""
        if len(terms) == 1:
            return terms[0]
        self._sums.append(make("Sum" if terms else "ZerosLike", terms or [like], [to]))
        return to

    def add_after(self, kind: str | type[Operator], *inputs: str, **arguments: object) -> str:
        """Add an operator that follows the loop, and return its output's name."""
        name = f"<after {len(self._after)}>"
        self._after[name,] = make(kind, inputs, [name], **arguments)
        return name

    def add_state(self, state: Carry, of_last: str, of_steps: str = "") -> str:
        """Given the gradients of its last value and of its stack, return that of its first."""
        scan = self._scan
        carried, fed = f"{state.next}@carried", f"{state.next}@fed"
        scan.specs[carried] = scan.specs[fed] = Spec.of(scan.specs[state.next])
        if of_steps:
            self._outside.add("Copy", of_steps, to=stacked(fed))
            scan.sequences.append(fed)
        scan.body.append(
            make("Sum", [carried, fed] if of_steps else [carried], [seed_of(state.next)])
        )
        handed_on = self._total(self._terms.get(state.name, []), carried, f"{state.name}@gradient")
        scan.carries.append(Carry(carried, handed_on, of_last))
        return final(carried)

    def add_step(self, ops: list[Operator]) -> None:
        self._scan.body.extend(ops)

    def add_sequence(self, name: str) -> str | None:
        """Returns the stack of its gradients, if it has any."""
        if not (terms := self._terms.get(name)):
            return None
        self._scan.results.append(total := self._total(terms, name, f"{name}@gradient"))
        return stacked(total)

    def add_invariant(self, name: str) -> list[str]:
        """Returns the terms of its gradient.

        An FC's weights and a table of rows get theirs after the loop, from all steps at once.
        Other terms are added up within it.
        """
        scan, terms, rest = self._scan, list[str](), list[str]()
        writers = {term: op for op in scan.body for term in op.output_names}
        for term in self._terms.get(name, ()):
            op = writers.get(term)
            if op and (total := summed_over_steps(op, scan.varying)):
                scan.results.extend(filter(scan.varying.__contains__, op.input_names))
                self._after[total.output_names] = total
                terms.append(total.output_names[op.output_names.index(term)])
            else:
                rest.append(term)
        if rest:
            so_far, zeros = f"{name}@total", self._outside.add("ZerosLike", name)
            scan.specs[so_far] = Spec.of(scan.specs[name])
            following = self._total([so_far, *rest], name, f"{so_far}+")
            scan.carries.append(Carry(so_far, following, zeros))
            terms.append(final(so_far))
        return terms

    def finish(self) -> None:
        """Add all to the expansion."""
        scan = self._scan
        wanted = [*scan.results, *(carry.next for carry in scan.carries)]
        scan.body[:] = live_part([*scan.body, *self._sums], wanted)
        infer_in_turn(scan.body, scan.specs)
        self._outside.extend([*hoist(scan), *self._after.values()])
