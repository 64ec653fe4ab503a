// Fills x with elements of `width` bytes, which it picks from `choices` in a way that looks random.
KERNEL scramble(Run run, void* x, const void* choices, unsigned number, int width, unsigned seed,
                int count) {
    if (run.has_ended()) return;
    FOR_EACH(i, count) {
        unsigned bits = (i + seed * 0x9e3779b9u) * 0x85ebca6bu;
        bits = (bits ^ bits >> 15) * 0xc2b2ae35u;
        const char* source = static_cast<const char*>(choices) + (bits ^ bits >> 13) % number * width;
        for (int j = 0; j < width; ++j) static_cast<char*>(x)[size_t(i) * width + j] = source[j];
    }
}
