// Tensors of random numbers.

// Philox-4x32-10, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3". The stream
// holds the number of runs so far and the key, so that a replayed launch draws anew.
__device__ inline uint4 random_bits(const long long* stream, unsigned index) {
    uint4 bits{index, 0, unsigned(stream[0]), unsigned(stream[0] >> 32)};
    unsigned low_key = stream[1], high_key = stream[1] >> 32;
#pragma unroll
    for (int round = 0; round < 10; ++round) {
        constexpr unsigned A = 0xD2511F53, B = 0xCD9E8D57;
        bits = {__umulhi(B, bits.z) ^ bits.y ^ low_key, B * bits.z,
                __umulhi(A, bits.x) ^ bits.w ^ high_key, A * bits.x};
        low_key += 0x9E3779B9;
        high_key += 0xBB67AE85;
    }
    return bits;
}

// Four uniform numbers in [0, 1).
__device__ inline float4 random_fractions(const long long* stream, unsigned first) {
    const uint4 bits = random_bits(stream, first / 4);
    return each([](unsigned word) { return (word >> 8) * 0x1p-24f; }, bits);
}

KERNEL uniform_fill(Run run, const long long* stream, float* y, Bounds bounds, int count) {
    if (run.has_ended()) return;
    const auto between = [=](float u) { return (1 - u) * bounds.low + u * bounds.high; };
    FOR_EACH_QUAD(first, count) {
        const float4 fractions = random_fractions(stream, first);
        store_quad(y, first, count, clamped(each(between, fractions), bounds));
    }
}

// By the method of Box and Muller.
KERNEL gaussian_fill(Run run, const long long* stream, float* y, float mean, float deviation,
                     int count) {
    if (run.has_ended()) return;
    const auto radius = [=](float u) { return deviation * sqrtf(-2 * logf(1 - u)); };
    FOR_EACH_QUAD(first, count) {
        const float4 u = random_fractions(stream, first);
        const float r = radius(u.x), s = radius(u.z);
        store_quad(y, first, count,
                   {mean + r * cospif(2 * u.y), mean + r * sinpif(2 * u.y),
                    mean + s * cospif(2 * u.w), mean + s * sinpif(2 * u.w)});
    }
}

// A fraction of 64 bits leaves no noticeable bias, however many choices there are.
KERNEL integer_fill(Run run, const long long* stream, int* y, int least,
                    unsigned long long choices, int count) {
    if (run.has_ended()) return;
    FOR_EACH(i, count) {
        const uint4 bits = random_bits(stream, i);
        y[i] = least + (long long)((bits.x * choices + (bits.y * choices >> 32)) >> 32);
    }
}

// `mask` may be null.
KERNEL dropout(Run run, const long long* stream, const float* x, float* y, void* mask, float ratio,
               float scale, int count) {
    if (run.has_ended()) return;
    bool* flags = static_cast<bool*>(mask);
    FOR_EACH_QUAD(first, count) {
        const float4 u = random_fractions(stream, first);
        const auto factor = [&](int i, float fraction) -> float {
            if (first + i >= count) return 0;
            if (flags) flags[first + i] = fraction >= ratio;
            return fraction >= ratio;
        };
        const float4 kept{factor(0, u.x), factor(1, u.y), factor(2, u.z), factor(3, u.w)};
        const auto thin = [scale](float value, float is_kept) { return value * scale * is_kept; };
        store_quad(y, first, count, each(thin, load_quad(x, first, count), kept));
    }
}
