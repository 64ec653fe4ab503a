"""Running and scoring a tracker on the benchmarks."""
