"""Giving each symbol its preferred blob name, unless that would overwrite a needed value."""

import itertools
from collections.abc import Iterable, Sequence

from blobgraph.autograd.tape import Symbol, TapeEntry


def assign_names(
    entries: Sequence[TapeEntry],
    taken: set[str],
    results: Iterable[Symbol],
    seeds: Iterable[Symbol],
) -> set[Symbol]:
    """Fill in the entries' inputs and outputs, and return the symbols that get overwritten.

    Names in `taken` belong to the net and are never written. `results` must last to the end.
    `seeds` are gradients that the caller supplied, whose blobs may be reused once they are read.
    """
    last_read = {
        symbol: at
        for at, entry in enumerate(entries)
        for symbol in (*entry.inputs, *entry.controls)
    }
    last_read.update(dict.fromkeys(results, len(entries)))
    holders = {symbol.name: symbol for symbol in seeds if symbol.name not in taken}
    overwritten = set()
    suffixes = itertools.count()

    def is_free(name: str, at: int, entry: TapeEntry) -> bool:
        holder = holders.get(name)
        if holder is None:
            return name not in taken
        return last_read.get(holder, -1) <= at and holder not in entry.outputs

    for at, entry in enumerate(entries):
        for symbol in entry.outputs:
            wish = symbol.name
            while not is_free(symbol.name, at, entry):
                symbol.name = f"{wish}_auto_{next(suffixes)}"
            if symbol.name in holders:
                overwritten.add(holders[symbol.name])
            holders[symbol.name] = symbol
        entry.op.input.extend(symbol.name for symbol in entry.inputs)
        entry.op.control_input.extend(symbol.name for symbol in entry.controls)
        entry.op.output.extend(symbol.name for symbol in entry.outputs)
    return overwritten
