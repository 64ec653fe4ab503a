// Overlaps of upright boxes with inclusive corners, and greedy suppression.

constexpr unsigned ALL_LANES = 0xffffffffu;

// As (x1, y1, x2, y2).
__device__ inline float4 box_at(const float* __restrict__ boxes, int index) {
    return reinterpret_cast<const float4*>(boxes)[index];
}

__device__ inline bool is_finite(float4 box) {
    return (box.x - box.x) + (box.y - box.y) + (box.z - box.z) + (box.w - box.w) == 0;
}

__device__ inline bool takes_part(const void* is_usable, int index) {
    return !is_usable || static_cast<const bool*>(is_usable)[index];
}

// No fused multiply-add, so that an overlap at the threshold compares as it does on the CPU.
__device__ inline float overlap(float4 a, float4 b) {
    const auto area = [](float4 box) { return __fmul_rn(box.z - box.x + 1, box.w - box.y + 1); };
    const float width = fminf(a.z, b.z) - fmaxf(a.x, b.x) + 1;
    const float height = fminf(a.w, b.w) - fmaxf(a.y, b.y) + 1;
    const float shared = __fmul_rn(fmaxf(width, 0), fmaxf(height, 0));
    return shared > 0 ? shared / (area(a) + area(b) - shared) : 0;
}

KERNEL box_overlaps(Run run, const float* __restrict__ a, const float* __restrict__ b,
                    float* __restrict__ y, Divisor columns, int count) {
    if (run.has_ended()) return;
    FOR_EACH(i, count) {
        int row = i;
        const float4 second = box_at(b, pop_digit(row, columns)), first = box_at(a, row);
        if (!is_finite(first) || !is_finite(second)) return run.refuse();
        y[i] = overlap(first, second);
    }
}

// Bit j of rivals[list, i, w] says whether box i of a list would suppress its later box 32 w + j.
// A thread finds one word. Those that hold only earlier boxes are left unwritten.
KERNEL find_rivals(Run run, const float* __restrict__ boxes, const int* __restrict__ groups,
                   const void* is_usable, float threshold, int* __restrict__ rivals,
                   Divisor count, Divisor words, int total) {
    if (run.has_ended()) return;
    const int length = count.value;
    FOR_EACH(at, total) {
        int list = at;
        const int index = pop_digit(list, count), word = pop_digit(list, words);
        if (word < index / WARP) continue;
        const int start = list * length, first = word * WARP;
        const float4 box = box_at(boxes, start + index);
        if (takes_part(is_usable, start + index) && !is_finite(box)) return run.refuse();
        const int group = groups ? groups[start + index] : 0;
        unsigned bits = 0;
#pragma unroll 1
        for (int other = first; other < min(first + WARP, length); ++other) {
            const bool is_close = overlap(box, box_at(boxes, start + other)) >= threshold;
            const bool is_alike = !groups || groups[start + other] == group;
            bits |= unsigned(other > index && is_close && is_alike) << (other - first);
        }
        rivals[(start + index) * words.value + word] = bits;
    }
}

// A block goes through one list, 32 boxes at a time. Each warp works out which of the 32 survive,
// and the threads then divide the later words among them, to mark what the survivors suppress.
KERNEL keep_best(Run run, const int* __restrict__ rivals, const void* is_usable, int limit,
                 void* is_kept, int count, int words) {
    if (run.has_ended()) return;
    const int start = blockIdx.x * count;
    rivals += start * words;
    __shared__ unsigned suppressed[MAX_WORDS];
    FOR_EACH_IN_BLOCK(word, words) {
        unsigned bits = 0;
        for (int i = 0; i < min(WARP, count - word * WARP); ++i)
            bits |= unsigned(!takes_part(is_usable, start + word * WARP + i)) << i;
        suppressed[word] = bits;
    }
    const int lane = threadIdx.x % WARP;
    const auto own_word = [&](int word) -> unsigned {
        return word * WARP + lane < count ? rivals[(word * WARP + lane) * words + word] : 0;
    };
    unsigned upcoming = own_word(0);
    for (int word = 0; word < words; ++word) {
        __syncthreads();
        const unsigned own = upcoming;
        upcoming = own_word(word + 1);
        const int first = word * WARP;
        unsigned left = ~suppressed[word] & ALL_LANES >> max(first + WARP - count, 0), kept = 0;
        for (; left && limit > 0; --limit) {
            const int best = __ffs(left) - 1;
            kept |= 1u << best;
            left &= ~(__shfl_sync(ALL_LANES, own, best) | kept);
        }
        if (threadIdx.x < WARP && first + lane < count)
            static_cast<bool*>(is_kept)[start + first + lane] = kept >> lane & 1;
        for (int later = word + 1 + threadIdx.x; kept && later < words; later += blockDim.x) {
            unsigned bits = 0;
#pragma unroll
            for (int i = 0; i < WARP; ++i)
                if (kept >> i & 1) bits |= rivals[(first + i) * words + later];
            suppressed[later] |= bits;
        }
    }
}
