// Fills x with numbers from -1 to 1 that look random.
KERNEL scramble(Run run, float* x, unsigned seed, int count) {
    if (run.has_ended()) return;
    FOR_EACH(i, count) {
        unsigned bits = (i + seed * 0x9e3779b9u) * 0x85ebca6bu;
        bits = (bits ^ bits >> 15) * 0xc2b2ae35u;
        x[i] = int(bits ^ bits >> 13) * 0x1p-31f;
    }
}
