// Sums over the axes `outer` and `inner` of a tensor that lies as [any, outer, channels, inner].
// A group of threads, a power of two in number, works on one of the `parts` of each result.

struct Reduction {
    int results, channels, outer, inner, group_size, parts;
};

struct Member {
    int result, part, rank;
    int apart;  // the distance to the next thread of the same group

    // Neighbouring threads read neighbouring elements, whether of one result or of several.
    __device__ Member(const Reduction& r) {
        const int per_block = blockDim.x / r.group_size, groups = gridDim.x / r.parts;
        const bool is_across = r.inner == 1 && r.channels > 1;
        result = blockIdx.x % groups * per_block;
        result += is_across ? threadIdx.x % per_block : threadIdx.x / r.group_size;
        part = blockIdx.x / groups;
        rank = is_across ? threadIdx.x / per_block : threadIdx.x % r.group_size;
        apart = is_across ? per_block : 1;
    }

    __device__ bool is_first(const Reduction& r) const { return rank == 0 && result < r.results; }
};

// The sum of this thread's terms.
__device__ inline double own_sum(const Reduction& r, const Member& me, const float* __restrict__ x) {
    constexpr int AT_ONCE = 8;  // enough loads in flight to keep the memory busy
    if (me.result >= r.results) return 0;
    const int first = me.part * r.group_size + me.rank, step = r.parts * r.group_size;
    const unsigned row = r.channels * r.inner, leap = step / r.inner * row + step % r.inner;
    const int hop = step % r.inner, terms = (r.outer * r.inner - first + step - 1) / step;
    int column = first % r.inner;
    unsigned index = (me.result / r.channels * r.outer + first / r.inner) * row;
    index += me.result % r.channels * r.inner + column;
    double sum = 0;
#pragma unroll 1
    for (int left = terms; left > 0; left -= AT_ONCE) {
        float a[AT_ONCE];
#pragma unroll
        for (int i = 0; i < AT_ONCE; ++i) {
            a[i] = i < left ? x[index] : 0;
            column += hop;
            const bool wraps = column >= r.inner;
            index += leap + (wraps ? row - r.inner : 0);
            column -= wraps ? r.inner : 0;
        }
#pragma unroll
        for (int i = 0; i < AT_ONCE; ++i) sum += double(a[i]);
    }
    return sum;
}

__shared__ double thread_group_sums[MAX_THREADS];

// Only the thread group's first thread gets the sum.
__device__ inline double thread_group_sum(const Reduction& r, const Member& me, double value) {
    thread_group_sums[threadIdx.x] = value;
    for (int distance = r.group_size / 2; distance > 0; distance /= 2) {
        __syncthreads();
        if (me.rank < distance)
            thread_group_sums[threadIdx.x] += thread_group_sums[threadIdx.x + distance * me.apart];
    }
    return thread_group_sums[threadIdx.x];
}

// y is [parts, results]. The sums are taken in double precision and in a fixed order.
KERNEL sum_channels(Run run, const float* __restrict__ x, float* __restrict__ y, Reduction r,
                    double factor) {
    if (run.has_ended()) return;
    const Member me(r);
    const double sum = thread_group_sum(r, me, own_sum(r, me, x));
    if (me.is_first(r)) y[me.part * r.results + me.result] = sum * factor;
}
