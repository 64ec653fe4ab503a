// The loop structure of generated kernels. A launch does up to JOBS independent loop nests. In each,
// a group of threads shares a row, and neighbouring threads take neighbouring elements of it.

struct Loop {
    Divisor extent;
    int strides[ACCESSES];
};

// The OUTER loops come first, and then the inner ones. Both are listed from the fastest, and unused
// places hold zeros. A job has the blocks from its `first_block` onwards.
struct Job {
    void* tensors[ACCESSES];
    unsigned long long constants[CONSTANTS];
    Loop loops[LOOPS];
    Divisor group_size;
    int rows, length, first_block;
};

struct Jobs {
    Job at[JOBS];
};

struct Offsets {
    int of[ACCESSES];
};

#define UNROLLED _Pragma("unroll")

__device__ inline const Job& job_of_block(const Jobs& jobs) {
    static_assert(JOBS <= 64);
    int index = 0;
    UNROLLED for (int step = 32; step > 0; step /= 2)
        if (index + step < JOBS && unsigned(jobs.at[index + step].first_block - 1) < blockIdx.x)
            index += step;
    return jobs.at[index];
}

// Moves the offsets on by `index` iterations of the loops from FIRST up to END.
template <int FIRST, int END>
__device__ inline void advance(Offsets& offsets, const Job& job, int index) {
    UNROLLED for (int at = FIRST; at < END; ++at) {
        const Loop& loop = job.loops[at];
        if (at > FIRST && !loop.extent.value) break;
        const int counter = at + 1 == END ? index : pop_digit(index, loop.extent);
        UNROLLED for (int i = 0; i < ACCESSES; ++i) offsets.of[i] += counter * loop.strides[i];
    }
}

// Threads past the last row get one without elements, so that they still join the reductions.
struct Row {
    Offsets start = {};
    unsigned rank, group_size, length;

    __device__ Row(const Job& job) : group_size(job.group_size.value) {
        int index = (blockIdx.x - job.first_block) * MAX_THREADS + threadIdx.x;
        rank = pop_digit(index, job.group_size);
        length = index < job.rows ? job.length : 0;
        advance<0, OUTER>(start, job, length ? index : 0);
    }

    __device__ bool is_first() const { return rank == 0 && length > 0; }

    template <class T, class Combine>
    __device__ T reduce(T value, Combine combine) const {
        return reduce_group(value, group_size, combine);
    }
};

// A thread loads AT_ONCE elements before it stores any, which keeps the memory busy. It meets the
// same elements in every sweep, so a store may overwrite what was loaded from the same place.
#define SWEEP for (unsigned first = row.rank; first < row.length; first += AT_ONCE * row.group_size)
#define FOR_EACH_AT_ONCE(k) \
    UNROLLED for (int k = 0; k < AT_ONCE; ++k) if (first + k * row.group_size < row.length)
#define FIND(offsets, k) \
    advance<OUTER, LOOPS>(offsets = row.start, job, first + k * row.group_size)
#define ELEMENT(T, access, offsets) static_cast<T*>(job.tensors[access])[offsets.of[access]]

template <class T>
__device__ inline T from_bits(unsigned long long bits) {
    T value;
    memcpy(&value, &bits, sizeof value);
    return value;
}
