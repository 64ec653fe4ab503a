"""Short labels for boxes that hold several blobs' names."""

from collections import Counter
from collections.abc import Iterator, Sequence

from blobgraph.graph.scope import SEPARATOR
from blobgraph.view.folding import Path, name_parts, shared_scope
from blobgraph.view.tables import shortened

LONGEST = 32


def labels_for(boxes: Sequence[Sequence[str]]) -> list[str]:
    """Given the names in each box: its one name, a prefix that only it has, or a range."""
    counts = [Counter(p for name in set(names) for p in _prefixes(name)) for names in boxes]
    holders = Counter(prefix for count in counts for prefix in count)

    def widened(name: str, count: Counter[Path]) -> str:
        """The name's shortest prefix that stands for several names, all of them in this box."""
        own = ("".join(p) for p in _prefixes(name) if holders[p] == 1 and count[p] > 1)
        prefix = next(own, None)
        return name if prefix is None else prefix + "*" * (not prefix.endswith(SEPARATOR))

    def label(names: Sequence[str], count: Counter[Path]) -> str:
        first, last = widened(names[0], count), widened(names[-1], count)
        if first == last:
            return shortened(first, LONGEST)
        last = last.removeprefix(shared_scope([first, last]))
        return f"{shortened(first, LONGEST)} to {shortened(last, LONGEST)}"

    return list(map(label, boxes, counts))


def _prefixes(name: str) -> Iterator[Path]:
    parts = name_parts(name)
    return (parts[:end] for end in range(1, len(parts) + 1))
