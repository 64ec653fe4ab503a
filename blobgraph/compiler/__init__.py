"""Compiling a segment of a net for the shapes of its inputs.

`segment` runs the stages in order: `trace` infers the shapes, `passes` simplify the trace,
`lowering` picks kernels and adds their `steps` to a `builder`, `memory` assigns the storages, and
`linking` joins the steps into calls.
"""
