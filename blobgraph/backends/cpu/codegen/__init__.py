"""Generating CPU kernels from loop nests, as LLVM IR."""
