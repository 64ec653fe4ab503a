// Kernels that check indices and lengths, and turn them into rows and groups.

// A tensor, seen as [outer, length, inner]. The count of its elements implies `outer`.
struct Axis {
    Divisor length, inner;
};

struct Bounds {
    long long lowest, end, wrap;
    int must_ascend;
};

// An element of an array of bool, int32 or int64.
__device__ inline long long integer_at(const void* values, int itemsize, int i) {
    if (itemsize == 1) return static_cast<const unsigned char*>(values)[i] != 0;
    if (itemsize == 4) return static_cast<const int*>(values)[i];
    return static_cast<const long long*>(values)[i];
}

// How many of the ascending values are less than `limit`.
__device__ inline int count_below(const long long* values, int count, long long limit) {
    int low = 0;
    while (low < count) {
        const int middle = low + (count - low) / 2;
        if (values[middle] < limit) low = middle + 1;
        else count = middle;
    }
    return low;
}

KERNEL resolve(Run run, const void* indices, int itemsize, Axis along, Bounds bounds,
               long long* rows, int count) {
    if (run.has_ended()) return;
    FOR_EACH(i, count) {
        const long long index = integer_at(indices, itemsize, i);
        if (index < bounds.lowest || index >= bounds.end) return run.refuse();
        if (bounds.must_ascend && i && index < integer_at(indices, itemsize, i - 1))
            return run.refuse();
        int rest = i;
        const int column = pop_digit(rest, along.inner), outer = divide(rest, along.length);
        const long long row = index < 0 ? index + bounds.wrap : index;
        rows[i] = row < 0 ? -1 : (outer * bounds.end + row) * along.inner.value + column;
    }
}

__shared__ long long thread_totals[MAX_THREADS];

// For one block, whose threads each take `each` consecutive lengths.
KERNEL scan(Run run, const void* lengths, int itemsize, int count, int each, int total,
            long long* starts) {
    if (run.has_ended()) return;
    const int thread = threadIdx.x, first = thread * each, end = min(first + each, count);
    long long sum = 0;
    for (int i = first; i < end; ++i) {
        const long long length = integer_at(lengths, itemsize, i);
        if (length < 0 || length > total) run.refuse();
        else sum += length;
    }
    thread_totals[thread] = sum;
    __syncthreads();
    sum = 0;
    for (int earlier = 0; earlier < thread; ++earlier) sum += thread_totals[earlier];
    if (thread == 0) starts[0] = 0;
    if (thread == blockDim.x - 1 && sum + thread_totals[thread] != total) run.refuse();
    for (int i = first; i < end; ++i) starts[i + 1] = sum += integer_at(lengths, itemsize, i);
}

KERNEL find_owners(Run run, const long long* starts, int groups, int places, long long* owners,
                   int count) {
    if (run.has_ended()) return;
    FOR_EACH(i, count) {
        const int group = count_below(starts, groups, i + 1) - 1, rank = i - starts[group];
        owners[i] = !places ? group : rank < places ? group * places + rank : -1;
    }
}
