// Products that would leave a tile almost empty, such as a depthwise convolution's, and the kernel
// that adds up the parts of a split sum.

struct Cell {
    int group, row, column;
};

__device__ inline int cells(const Extent& extent) {
    return extent.groups * extent.rows * extent.columns;
}

__device__ inline Cell cell_at(const Extent& extent, int index) {
    const int line = index / extent.columns;
    return {line / extent.rows, line % extent.rows, index % extent.columns};
}

__device__ inline float element(const float* __restrict__ data, const Matrix& matrix, Place row,
                                int column) {
    const Place place = moved(row, matrix.second, column);
    return holds(matrix, place) ? data[place.offset] : 0;
}

// A group of one thread, or of one warp, works on each result.
KERNEL contract_thin(Run run, Extent extent, const float* __restrict__ left, Matrix left_matrix,
                     const float* __restrict__ right, Matrix right_matrix,
                     Epilogue epilogue, Matrix channels,
                     float* __restrict__ result, Matrix result_matrix) {
    if (run.has_ended()) return;
    const int part = blockIdx.x % extent.parts, member = threadIdx.x % GROUP_SIZE;
    const int index = blockIdx.x / extent.parts * (MAX_THREADS / GROUP_SIZE) + threadIdx.x / GROUP_SIZE;
    if (index >= cells(extent)) return;
    const auto [group, row, column] = cell_at(extent, index);
    const Place a = row_start(left_matrix, group, row), b = row_start(right_matrix, group, column);
    const int begin = part * extent.part_depth, end = min(begin + extent.part_depth, extent.depth);
    float sum = 0;
    for (int k = begin + member; k < end; k += GROUP_SIZE)
        sum += element(left, left_matrix, a, k) * element(right, right_matrix, b, k);
    if (GROUP_SIZE == WARP) sum = warp_sum(sum);
    if (member > 0) return;
    const unsigned at = offset_of(result_matrix, part * extent.groups + group, row, column);
    result[at] = apply_epilogue(sum, epilogue, offset_of(channels, group, row, column), at);
}

// `parts` is [parts, groups, rows, columns].
KERNEL add_parts(Run run, Extent extent, const float* __restrict__ parts,
                 Epilogue epilogue, Matrix channels,
                 float* __restrict__ result, Matrix result_matrix) {
    if (run.has_ended()) return;
    FOR_EACH(i, cells(extent)) {
        const auto [group, row, column] = cell_at(extent, i);
        Sum sum;
        for (int part = 0; part < extent.parts; ++part) sum += parts[part * cells(extent) + i];
        const unsigned at = offset_of(result_matrix, group, row, column);
        result[at] = apply_epilogue(sum.total, epilogue, offset_of(channels, group, row, column), at);
    }
}
