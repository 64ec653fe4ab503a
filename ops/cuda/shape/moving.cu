// Kernels that move elements of `width` bytes without looking at them.

template <class Work>
__device__ inline void with_unit(int width, Work work) {
    if (width == 4) work(0u);
    if (width == 1) work((unsigned char)0);
    if (width == 2) work((unsigned short)0);
    if (width == 8) work(0ull);
}

// Along an axis of y, the coordinates from `first` up to `end` lie in x, `stride` apart.
struct Line {
    Divisor size;
    int stride, first, end;
};

// From the innermost; the unused ones are zeros.
struct Lines {
    Line at[MAX_AXES];
};

// Copies x to y along strided axes. Elements outside x become the low bytes of `padding`.
KERNEL rearrange(Run run, const void* __restrict__ x, void* __restrict__ y, int width,
                 unsigned long long padding, int count, Lines lines) {
    if (run.has_ended()) return;
    with_unit(width, [&](auto unit) {
        using Unit = decltype(unit);
        FOR_EACH(i, count) {
            int rest = i;
            unsigned source = 0;
            bool is_inside = true;
#pragma unroll
            for (const Line& line : lines.at) {
                if (!line.size.value) break;
                const int coordinate = pop_digit(rest, line.size);
                is_inside &= coordinate >= line.first && coordinate < line.end;
                source += unsigned(coordinate - line.first) * line.stride;
            }
            static_cast<Unit*>(y)[i] = is_inside ? static_cast<const Unit*>(x)[source] : padding;
        }
    });
}

// `count` units, in rows of `length` that start `source_row` and `target_row` apart. A unit may
// also be 16 bytes wide.
struct Rows {
    const void* source;
    void* target;
    Divisor length;
    int source_row, target_row, width, count, first_block;
};

struct RowJobs {
    Rows at[JOBS];
};

KERNEL copy_rows(Run run, RowJobs jobs) {
    if (run.has_ended()) return;
    const Rows& job = job_of_block(jobs.at);
    int row = thread_in(job);
    if (row >= job.count) return;
    const int column = pop_digit(row, job.length);
    const auto copy = [&](auto unit) {
        using Unit = decltype(unit);
        static_cast<Unit*>(job.target)[row * job.target_row + column] =
            static_cast<const Unit*>(job.source)[row * job.source_row + column];
    };
    if (job.width == sizeof(uint4)) return copy(uint4{});
    with_unit(job.width, copy);
}

// y = flag ? a : b, where each flag covers `span` elements. A null operand is zeros.
KERNEL choose(Run run, const void* flags, const void* a, const void* b, void* y, int width,
              Divisor span, int count) {
    if (run.has_ended()) return;
    with_unit(width, [&](auto unit) {
        using Unit = decltype(unit);
        FOR_EACH(i, count) {
            const void* chosen = static_cast<const bool*>(flags)[divide(i, span)] ? a : b;
            static_cast<Unit*>(y)[i] = chosen ? static_cast<const Unit*>(chosen)[i] : 0;
        }
    });
}

// int32 or int64 indices into `rows` rows. `least` is 0, or minus `rows` if negative indices count
// from the end.
struct Indices {
    const void* values;
    int is_wide, least, rows;
};

// The row for index i, or -1 if that is out of range.
__device__ inline int row_at(const Indices& indices, int i) {
    const long long index = indices.is_wide ? static_cast<const long long*>(indices.values)[i]
                                            : static_cast<const int*>(indices.values)[i];
    if (index < indices.least || index >= indices.rows) return -1;
    return index < 0 ? index + indices.rows : index;
}

// x is [outer, rows, inner], and y is [outer, picks, inner]. A unit may also be 16 bytes wide.
KERNEL gather(Run run, const void* __restrict__ x, Indices indices, void* __restrict__ y, int width,
              Divisor picks, Divisor inner, int count) {
    if (run.has_ended()) return;
    const auto copy = [&](auto unit) {
        using Unit = decltype(unit);
        FOR_EACH(i, count) {
            int outer = i;
            const int column = pop_digit(outer, inner);
            const int row = row_at(indices, pop_digit(outer, picks));
            if (row < 0) return run.refuse();
            const int source = (outer * indices.rows + row) * inner.value + column;
            static_cast<Unit*>(y)[i] = static_cast<const Unit*>(x)[source];
        }
    };
    if (width == sizeof(uint4)) return copy(uint4{});
    with_unit(width, copy);
}

// Builds a linked list of the picks of each row, with a warp for each link. links[i] is the next
// pick of the same row as pick i, and links[picks + row] is the row's first. `picks` ends a list.
KERNEL link_picks(Run run, Indices indices, int picks, int* links) {
    if (run.has_ended()) return;
    const int link = blockIdx.x * (blockDim.x / WARP) + threadIdx.x / WARP;
    if (link >= picks + indices.rows) return;
    const int row = link < picks ? row_at(indices, link) : link - picks;
    if (row < 0) return run.refuse();
    int next = picks;
#pragma unroll 4
    for (int i = (link < picks ? link + 1 : 0) + threadIdx.x % WARP; i < picks; i += WARP)
        if (row_at(indices, i) == row) next = min(next, i);
    next = reduce_warp(next, [](int a, int b) { return min(a, b); });
    if (threadIdx.x % WARP == 0) links[link] = next;
}

// The gradient of `gather`.
KERNEL add_picks(Run run, const float* __restrict__ dy, const int* __restrict__ links,
                 float* __restrict__ dx, int picks, Divisor rows, Divisor inner, int count) {
    if (run.has_ended()) return;
    FOR_EACH(i, count) {
        int outer = i;
        const int column = pop_digit(outer, inner), row = pop_digit(outer, rows);
        Sum sum;
        for (int pick = links[picks + row]; pick < picks; pick = links[pick])
            sum += dy[(outer * picks + pick) * inner.value + column];
        dx[i] = sum.total;
    }
}
