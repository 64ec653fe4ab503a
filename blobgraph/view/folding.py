"""Folding a pass's operators into few boxes: by their names, or else by their order."""

import bisect
import graphlib
import itertools
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from blobgraph.graph.scope import SEPARATOR
from blobgraph.view.outline import Entry
from blobgraph.view.stretches import Cost, find_cuts
from blobgraph.view.tables import printable

# "gpu_0/res2_1_sum" has the parts "gpu_0/", "res", "2", "_1" and "_sum".
_PART = re.compile(r"[^/]*/|[_.:]*(?:\d+|[^\d_.:/]+)|[_.:]+")
_NUMBER = re.compile(r"\d+")
_MOST_SHARE = 1 / 3  # a box with more of the operators than this would hide too much

Path: TypeAlias = tuple[str, ...]
Keys: TypeAlias = dict[Entry, Hashable]


@dataclass(eq=False)
class Box:
    entries: list[Entry] = field(default_factory=list)
    sources: dict["Box", None] = field(default_factory=dict)
    """The boxes that it reads from, in order."""


class Flow:
    """Which operators of one pass read from which."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.entries = entries
        self.sources: dict[Entry, list[Entry]] = {}
        self.inputs: dict[Entry, list[str]] = {}
        """The blobs that each one takes from outside this pass."""
        writers: dict[str, Entry] = {}
        for entry in entries:
            self.sources[entry] = [writers[name] for name in entry.op.input if name in writers]
            self.inputs[entry] = [name for name in entry.op.input if name not in writers]
            writers.update(dict.fromkeys(entry.op.output, entry))

    def boxes(self, keys: Keys) -> list[Box]:
        """Operators of equal keys share a box, unless that would close a cycle."""
        home: dict[Entry, Box] = {}
        bits: dict[Box, int] = {}
        ancestors: dict[Box, int] = {}
        candidates: dict[Hashable, list[Box]] = defaultdict(list)
        for entry in self.entries:
            sources, above = [home[source] for source in self.sources[entry]], 0
            for source in sources:
                above |= ancestors[source]
            box = next((box for box in candidates[keys[entry]] if not bits[box] & above), None)
            if box is None:
                candidates[keys[entry]].append(box := Box())
                bits[box], ancestors[box] = 1 << len(bits), 0
            box.sources.update((source, None) for source in sources if source is not box)
            above |= sum(bits[source] for source in set(sources) - {box})
            if box.entries and above & ~ancestors[box]:
                for other in bits:
                    ancestors[other] |= above if ancestors[other] & bits[box] else 0
            ancestors[box] |= above
            box.entries.append(entry)
            home[entry] = box
        return list(bits)


def shared_scope(names: Sequence[str]) -> str:
    prefix = os.path.commonprefix([name.lstrip("_") for name in names])  # noqa: RUF071
    return prefix[: prefix.rfind(SEPARATOR) + 1]


def name_parts(name: str) -> Path:
    """Caffe2 marks made-up names with a leading underscore, which does not count."""
    return tuple(_PART.findall(name.lstrip("_")))


def fold(
    flow: Flow, name_of: Callable[[Entry], str], most: int, is_open: Callable[[Entry], bool]
) -> list[Box]:
    """The finest folding that has at most `most` boxes, and not too many side by side.

    Open operators then get boxes of their own.
    """
    paths = {entry: name_parts(name_of(entry)) for entry in flow.entries}
    chosen: Keys | None = None
    for keys in _ever_finer(paths):
        if len(set(keys.values())) > most or len(boxes := flow.boxes(keys)) > most:
            break
        if chosen and len(paths) > most and _most_abreast(boxes) > max(most // 7, 4):
            break
        chosen = keys
    if chosen is None or _is_too_coarse(chosen, most):
        chosen = _stretches(flow, paths, most)
    return flow.boxes({entry: entry if is_open(entry) else key for entry, key in chosen.items()})


def _is_too_coarse(keys: Keys, most: int) -> bool:
    """Names that say nothing, such as numbered ones, leave a long pass in a box or two."""
    sizes = Counter(keys.values()).values()
    return len(keys) > most > 4 * len(sizes) and max(sizes) > _MOST_SHARE * len(keys)


def _most_abreast(boxes: Sequence[Box]) -> int:
    depths = dict[Box, int]()
    for box in graphlib.TopologicalSorter({box: box.sources for box in boxes}).static_order():
        depths[box] = 1 + max((depths[source] for source in box.sources), default=0)
    return max(Counter(depths.values()).values())


def _ever_finer(paths: dict[Entry, Path]) -> Iterator[Keys]:
    """Each time, the prefixes that hold the most operators are split. Small scopes stay whole."""
    sizes = _prefix_sizes(paths.values())

    def key(entry: Entry, limit: int) -> Hashable:
        path = paths[entry]
        for prefix in (path[:end] for end in range(1, len(path) + 1)):
            if prefix[-1].endswith(SEPARATOR):
                if sizes[prefix] <= _MOST_SHARE * len(paths):
                    return prefix
            elif sizes[prefix] <= limit:
                return prefix
        return path if limit else entry

    for limit in sorted({0, *sizes.values()}, reverse=True):
        yield {entry: key(entry, limit) for entry in paths}


def _prefix_sizes(paths: Iterable[Path]) -> dict[Path, int]:
    """How many operators each prefix holds.

    Prefixes that differ only in their numbers are repeats of one block. All of them get the size of
    the largest, so that they are split together.
    """
    sizes = Counter(path[:end] for path in paths for end in range(1, len(path) + 1))
    blocks = {prefix: _NUMBER.sub("0", "".join(prefix)) for prefix in sizes}
    largest = {blocks[prefix]: size for prefix, size in reversed(sizes.most_common())}
    return {prefix: largest[block] for prefix, block in blocks.items()}


def _shared_blocks(first: Path, second: Path) -> int:
    """How many scopes and numbered prefixes both lie in."""
    shared = itertools.takewhile(lambda pair: pair[0] == pair[1], zip(first, second))
    return sum(part.endswith(SEPARATOR) or part[-1].isdigit() for part, _ in shared)


def _stretches(flow: Flow, paths: dict[Entry, Path], most: int) -> Keys:
    """Consecutive operators, cut between named blocks, or else where the fewest results cross."""
    position = {entry: index for index, entry in enumerate(flow.entries)}
    last_read = {source: position[e] for e in flow.entries for source in flow.sources[e]}
    changes = [0] * (len(position) + 1)
    for source, end in last_read.items():
        changes[position[source] + 1] += 1
        changes[end + 1] -= 1
    depths = itertools.starmap(_shared_blocks, itertools.pairwise([(), *paths.values()]))
    costs = list(map(Cost, depths, itertools.accumulate(changes)))
    cuts = find_cuts([printable(entry.op.type) for entry in flow.entries], costs, most)
    return {entry: bisect.bisect(cuts, index) for entry, index in position.items()}
