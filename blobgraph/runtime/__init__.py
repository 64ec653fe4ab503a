"""Running nets.

A `workspace` holds `tensor`s, and the `executor` runs a net on them, one segment at a time. For
each segment it makes a `trace` of shapes, improves that with `passes`, has the `kernels` lower it
to `steps` through a `builder`, finds a `placement` for the buffers, and keeps the result as a
`plan`. Operators that cannot be planned run `eager`ly between segments.
"""
