// Tells the host which launch has refused, or 0 if none has. `told` is pinned host memory.
KERNEL report(Run run, const int* refused, int* told) {
    if (run.has_ended()) return;
    if (threadIdx.x == 0) *static_cast<volatile int*>(told) = *refused;
}
