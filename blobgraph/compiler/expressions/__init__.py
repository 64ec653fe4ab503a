"""Generated kernels: from an operator's NumPy `run` to loop nests.

`tracing` calls `run` on the stand-ins for arrays in `symbols`, which record an `expression`. For a
fused group of operators, `scheduling` decides which results are stored, and makes a statement of
each, from its `elements`. `nests` merges statements that can share loops, and `emitting`
launches them.
"""
