"""Translates the Python of hand-written kernels to LLVM IR.

`source` finds a function's syntax tree, and `statements` and `expressions` walk it. They compute
with `values` by the rules of `arithmetic` and `functions`. `module` translates each function that
is called, and puts their IR together. docs/architecture.md says what kernels may use.
"""
