from hypothesis import given
from hypothesis import strategies as st

from blobgraph.graph.dataflow import live_operators

BLOBS = "abcde"
blobs = st.sets(st.sampled_from(BLOBS), max_size=2)


@given(st.lists(st.tuples(blobs, blobs, blobs), max_size=8), blobs, st.sets(st.integers(0, 7)))
def test_the_backward_walk_agrees_with_following_the_sources_forward(steps, wanted, always):
    accesses = [(reads, maybe | surely, surely) for reads, maybe, surely in steps]
    sources = {name: {name} for name in BLOBS}  # the inputs and positions behind each blob
    needed = set()
    for position, (reads, writes, overwrites) in enumerate(accesses):
        own = {position}.union(*(sources[name] for name in reads))
        needed |= own if position in always else set()
        sources |= {name: own if name in overwrites else own | sources[name] for name in writes}
    needed = needed.union(*(sources[name] for name in wanted))
    positions, inputs = live_operators(accesses, wanted, always)
    assert positions == sorted(needed - set(BLOBS))
    assert inputs == needed & set(BLOBS)
