"""Compiling a segment of a net for its inputs' shapes.

`segment` goes through the stages: a `trace` of shapes, the `passes` that improve it, its `lowering`
to `steps` through a `builder`, the `memory` plan, and `linking` the steps into calls.
"""
