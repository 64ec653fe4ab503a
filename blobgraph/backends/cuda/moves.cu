// Copies within a device.

template <class Unit>
__device__ void copy_units(const void* source, void* target, long long first, long long end) {
    const long long stride = gridDim.x * blockDim.x;
    for (long long i = first + blockIdx.x * blockDim.x + threadIdx.x; i < end; i += stride)
        static_cast<Unit*>(target)[i] = static_cast<const Unit*>(source)[i];
}

KERNEL copy_bytes(Run run, const void* source, void* target, long long count) {
    if (run.has_ended()) return;
    const bool is_aligned = (size_t(source) | size_t(target)) % sizeof(uint4) == 0;
    const long long wide = is_aligned ? count / sizeof(uint4) : 0;
    copy_units<uint4>(source, target, 0, wide);
    copy_units<char>(source, target, wide * sizeof(uint4), count);
}

// A block transposes one square in shared memory, so that it both reads and writes along rows.
KERNEL transpose(Run run, const float* source, float* target, int rows, int columns) {
    if (run.has_ended()) return;
    __shared__ float square[WARP][WARP + 1];
    const int across = (columns + WARP - 1) / WARP, down = (rows + WARP - 1) / WARP;
    const int left = blockIdx.x % across * WARP, top = blockIdx.x / across % down * WARP;
    const long long matrix = 1LL * (blockIdx.x / across / down) * rows * columns;
    FOR_EACH_IN_BLOCK(i, WARP * WARP) {
        const long long row = top + i / WARP, column = left + i % WARP;
        if (row < rows && column < columns)
            square[i / WARP][i % WARP] = source[matrix + row * columns + column];
    }
    __syncthreads();
    FOR_EACH_IN_BLOCK(i, WARP * WARP) {
        const long long row = top + i % WARP, column = left + i / WARP;
        if (row < rows && column < columns)
            target[matrix + column * rows + row] = square[i % WARP][i / WARP];
    }
}
