"""The error for a net whose inputs do not exist, with the way to get each of them."""

from collections.abc import Sequence

from blobgraph.errors import Error, did_you_mean
from blobgraph.graph.net import LIVING_NETS
from blobgraph.graph.origins import describe
from blobgraph.graph.scope import SEPARATOR
from blobgraph.runtime.executor import CompiledNet


def missing_blobs_error(net: CompiledNet, missing: Sequence[str], present: Sequence[str]) -> Error:
    first = net.readers[missing[0]].op.definition
    advice = _init_net_advice(net.name, missing) or (
        " Feed the data with FeedBlob, and run the init net for the parameters."
    )
    hint = _scope_advice(missing, present) or did_you_mean(missing[0], {*present, *net.written})
    return Error(
        f"{first.type}: These blobs do not exist: {_quoted(missing)}.{advice}{hint}"
        + describe(first, net.name)
    )


def _quoted(names: Sequence[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)


def _init_net_advice(net_name: str, missing: Sequence[str]) -> str:
    """Advice that names the net which fills most of these blobs, if the program has one."""
    filled = {
        other._proto.name: {name for op in other._proto.op if not op.input for name in op.output}
        for other in list(LIVING_NETS)
        if other._proto.name != net_name
    }
    counts = {name: len(blobs.intersection(missing)) for name, blobs in filled.items()}
    if not any(counts.values()):
        return ""
    best = max(
        sorted(counts), key=lambda name: (counts[name], name.replace("_init", "") == net_name)
    )
    to_feed = [name for name in missing if name not in filled[best]]
    if not to_feed:
        return f' Run the init net first: "{best}" fills them.'
    return f' Feed {_quoted(to_feed)} with FeedBlob, and run the init net "{best}" for the rest.'


def _scope_advice(missing: Sequence[str], present: Sequence[str]) -> str:
    known = set(present)
    for name in missing:
        parts = name.split(SEPARATOR)
        for shorter in (SEPARATOR.join(parts[start:]) for start in range(1, len(parts))):
            if shorter in known:
                return (
                    f' Did you mean "{shorter}" for "{name}"? Operators put the name scope before '
                    "a string, but not before a BlobReference, and FeedBlob never adds it."
                )
    return ""
