// Kernels that move rows, reduce groups of them, and spread gradients back to the groups' members.

// Calls `work` with a value of `bytes` bytes, whose type moves that many at once.
template <class Work>
__device__ inline void in_units_of(int bytes, Work work) {
    if (bytes == 16) work(uint4{});
    if (bytes == 8) work(0ull);
    if (bytes == 4) work(0u);
    if (bytes == 2) work((unsigned short)0);
    if (bytes == 1) work((unsigned char)0);
}

// For kernels that give a warp to each piece of work.
__device__ inline int warp_number() {
    return blockIdx.x * (blockDim.x / WARP) + threadIdx.x / WARP;
}

KERNEL clear(Run run, float* y, int count) {
    if (run.has_ended()) return;
    FOR_EACH(i, count) y[i] = 0;
}

// `result` is the axis of y, and `length` that of the same axis of x.
KERNEL gather_rows(Run run, const void* __restrict__ x, int length, const long long* rows,
                   void* __restrict__ y, int bytes, Axis result, int count) {
    if (run.has_ended()) return;
    in_units_of(bytes, [&](auto unit) {
        using Unit = decltype(unit);
        FOR_EACH(i, count) {
            int outer = i;
            const int column = pop_digit(outer, result.inner);
            const int row = rows[pop_digit(outer, result.length)];
            const int source = (outer * length + row) * result.inner.value + column;
            static_cast<Unit*>(y)[i] = static_cast<const Unit*>(x)[source];
        }
    });
}

// Of the sorted keys of one row, only the last writes it.
KERNEL assign_rows(Run run, const void* __restrict__ x, const long long* keys, int picks,
                   void* __restrict__ y, int bytes, Divisor width, int count) {
    if (run.has_ended()) return;
    in_units_of(bytes, [&](auto unit) {
        using Unit = decltype(unit);
        FOR_EACH(i, count) {
            int at = i;
            const int column = pop_digit(at, width), row = rank_of(keys[at]);
            if (row < 0 || (at + 1 < picks && rank_of(keys[at + 1]) == row)) continue;
            static_cast<Unit*>(y)[row * width.value + column] =
                static_cast<const Unit*>(x)[position_of(keys[at]) * width.value + column];
        }
    });
}

KERNEL reduce_groups(Run run, const float* __restrict__ x, int length, const long long* starts,
                     const long long* members, const float* weights, int how,
                     float* __restrict__ y, Axis result, int count) {
    if (run.has_ended()) return;
    FOR_EACH(i, count) {
        int outer = i;
        const int column = pop_digit(outer, result.inner), group = pop_digit(outer, result.length);
        const int start = starts[group], stop = starts[group + 1];
        const float share = how == MEAN && stop > start ? 1.0f / (stop - start) : 1;
        float best = stop > start ? minus_infinity() : 0;
        Sum sum;
#pragma unroll 4
        for (int member = start; member < stop; ++member) {
            const int row = members ? members[member] : member;
            const float value = x[(outer * length + row) * result.inner.value + column];
            sum += value * (weights ? weights[member] : share);
            best = larger(best, value);
        }
        y[i] = how == MAX ? best : sum.total;
    }
}

struct Factors {
    const float* weights;
    const long long* starts;
    const float* data;
    const float* maxima;
};

KERNEL spread_rows(Run run, const float* __restrict__ dy, Divisor width, const long long* owners,
                   Factors by, float* __restrict__ dx, int count) {
    if (run.has_ended()) return;
    FOR_EACH(i, count) {
        int member = i;
        const int column = pop_digit(member, width), group = owners[member];
        const int there = group * width.value + column;
        float slope = dy[there];
        if (by.weights) slope *= by.weights[member];
        if (by.starts) slope /= by.starts[group + 1] - by.starts[group];
        dx[i] = by.data && by.data[i] != by.maxima[there] ? 0 : slope;
    }
}

KERNEL dot_rows(Run run, const float* x, const long long* rows, const float* other,
                const long long* its, int count, int width, float* y) {
    if (run.has_ended()) return;
    const int i = warp_number();
    if (i >= count) return;
    Sum sum;
    for (int j = threadIdx.x % WARP; j < width; j += WARP)
        sum += x[rows[i] * width + j] * other[its[i] * width + j];
    const float dot = warp_sum(sum.total);
    if (threadIdx.x % WARP == 0) y[i] = dot;
}
