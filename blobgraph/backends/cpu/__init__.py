"""The CPU back end: `pointers` and `vectors` for writing kernels, a `jit`, and a `thread_pool`."""
