// Fills x with numbers that look random, and lie within `spread` of `level`.
KERNEL scramble(Run run, float* x, unsigned seed, float level, float spread, int count) {
    if (run.has_ended()) return;
    FOR_EACH(i, count) {
        unsigned bits = (i + seed * 0x9e3779b9u) * 0x85ebca6bu;
        bits = (bits ^ bits >> 15) * 0xc2b2ae35u;
        x[i] = level + spread * (int(bits ^ bits >> 13) * 0x1p-31f);
    }
}
