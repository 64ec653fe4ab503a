"""Running nets.

A `workspace` holds `blobs` and created nets. The `executor` runs a net one segment at a time: it
has the segment compiled, and makes a `binding` of that to the blobs' tensors. Operators whose
shapes depend on data run `eager`ly between segments.
"""
