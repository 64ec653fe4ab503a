"""The CPU: a `language` for kernels, their `compiler` and `cache`, and a `pool` of threads."""
