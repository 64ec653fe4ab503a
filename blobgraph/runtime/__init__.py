"""Running nets.

A `workspace` holds `blobs` and created nets. The `executor` runs a net one segment at a time: it
has the segment compiled, and `binding` gives that the addresses of the blobs' tensors. Operators
whose shapes depend on data run between segments; see `eager`.
"""
