// Tells the host which launch has refused, or with 0 that none has. `told` is the host's memory.
KERNEL report(Run run, const int* refused, int* told) {
    if (run.has_ended()) return;
    if (threadIdx.x == 0) *static_cast<volatile int*>(told) = *refused;
}
