// Sorting, and what stands on it: grouping equal rows, and finding the greatest values.
// A key has a rank in its high half and a position in its low half. So no two are equal, and
// equal ranks keep their order.

constexpr long long LAST_KEY = 0x7fffffffffffffff;

__device__ inline long long key_of(int rank, int position) { return rank * (1LL << 32) + position; }
__device__ inline int rank_of(long long key) { return key >> 32; }
__device__ inline int position_of(long long key) { return key & 0x7fffffff; }

// Greater values get lower keys, and NaNs the lowest. The two zeros are equal.
__device__ inline long long key_of_value(float value, int position) {
    int bits;
    memcpy(&bits, &value, sizeof bits);
    const int magnitude = bits & 0x7fffffff;
    return key_of(value != value ? -0x7fffffff : bits < 0 ? magnitude : -magnitude, position);
}

// Where key i goes when each two neighbouring stretches of `sorted` keys are merged.
// `sorted` is a power of two.
__device__ inline int merged_place(const long long* keys, int count, int sorted, int i) {
    const int own = i & -sorted, other = own ^ sorted;
    if (other >= count) return i;
    const int before = count_below(keys + other, min(sorted, count - other), keys[i]);
    return min(own, other) + (i - own) + before;
}

__shared__ long long tile_keys[2][TILE];

// Each block sorts a tile of one line of keys.
KERNEL sort_tiles(Run run, long long* keys, int length, Divisor tiles) {
    if (run.has_ended()) return;
    int line = blockIdx.x, side = 0;
    const int first = pop_digit(line, tiles) * TILE, count = min(TILE, length - first);
    keys += line * length + first;
    FOR_EACH_IN_BLOCK(i, count) tile_keys[0][i] = keys[i];
    for (int sorted = 1; sorted < count; sorted *= 2, side ^= 1) {
        __syncthreads();
        const long long* old = tile_keys[side];
        long long* merged = tile_keys[side ^ 1];
        FOR_EACH_IN_BLOCK(i, count) merged[merged_place(old, count, sorted, i)] = old[i];
    }
    __syncthreads();
    FOR_EACH_IN_BLOCK(i, count) keys[i] = tile_keys[side][i];
}

KERNEL merge(Run run, const long long* __restrict__ keys, Divisor length, int sorted,
             long long* __restrict__ merged, int count) {
    if (run.has_ended()) return;
    FOR_EACH(i, count) {
        const int first = divide(i, length) * length.value;
        merged[first + merged_place(keys + first, length.value, sorted, i - first)] = keys[i];
    }
}

KERNEL key_rows(Run run, const long long* rows, long long* keys, int count) {
    if (run.has_ended()) return;
    FOR_EACH(i, count) keys[i] = key_of(rows[i], i);
}

KERNEL group_keys(Run run, const long long* keys, int count, int groups, long long* starts,
                  long long* members) {
    if (run.has_ended()) return;
    FOR_EACH(i, count) members[i] = position_of(keys[i]);
    FOR_EACH(group, groups + 1) starts[group] = count_below(keys, count, key_of(group, 0));
}

// Where an element of a line lies in the tensor. The lines are numbered as [outer, inner].
__device__ inline int place_on(const Axis& axis, int line, int index) {
    const int column = pop_digit(line, axis.inner);
    return (line * axis.length.value + index) * axis.inner.value + column;
}

KERNEL key_values(Run run, const float* x, Axis axis, float sign, long long* keys, int count) {
    if (run.has_ended()) return;
    FOR_EACH(i, count) {
        int line = i;
        const int index = pop_digit(line, axis.length);
        keys[i] = key_of_value(sign * x[place_on(axis, line, index)], index);
    }
}

// Reads the positions of the first keys of each sorted line.
KERNEL first_keys(Run run, const long long* keys, int length, Axis ranks, long long* indices,
                  int count) {
    if (run.has_ended()) return;
    FOR_EACH(i, count) {
        int line = i;
        const int rank = pop_digit(line, ranks.length);
        indices[place_on(ranks, line, rank)] =
            rank < length ? position_of(keys[line * length + rank]) : -1;
    }
}

// For a few ranks, which need no sorting: a block reads its line once for each.
KERNEL select_top(Run run, const float* x, Axis axis, float sign, Axis ranks, long long* indices) {
    if (run.has_ended()) return;
    const int length = axis.length.value, k = ranks.length.value;
    x += place_on(axis, blockIdx.x, 0);
    long long previous = -LAST_KEY - 1;
    for (int rank = 0; rank < k; ++rank) {
        long long best = LAST_KEY;
        FOR_EACH_IN_BLOCK(i, length) {
            const long long key = key_of_value(sign * x[i * axis.inner.value], i);
            if (key > previous && key < best) best = key;
        }
        previous = reduce_block(best, [](long long a, long long b) { return a < b ? a : b; });
        if (threadIdx.x == 0)
            indices[place_on(ranks, blockIdx.x, rank)] = rank < length ? position_of(previous) : -1;
    }
}

KERNEL take(Run run, const float* x, int length, Axis ranks, const long long* indices,
            float* values, long long* flat, int count) {
    if (run.has_ended()) return;
    FOR_EACH(i, count) {
        int rest = i;
        const int column = pop_digit(rest, ranks.inner), outer = divide(rest, ranks.length);
        const int index = indices[i], inner = ranks.inner.value;
        const int place = index < 0 ? -1 : (outer * length + index) * inner + column;
        values[i] = place < 0 ? 0 : x[place];
        if (flat) flat[i] = place;
    }
}
