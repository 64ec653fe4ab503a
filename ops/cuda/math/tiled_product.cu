// The tiled product. A block of 16 x 16 threads computes a square of TILE x TILE results.

constexpr int SIDE = 16;
constexpr int SPAN = TILE / SIDE;          // a thread holds SPAN x SPAN sums in registers,
constexpr int RUN = SPAN < 4 ? SPAN : 4;   // in runs that it reads with one instruction
constexpr int LOADS = 4;                   // elements of each operand that a thread loads in a step
constexpr int LOADERS = TILE / LOADS;      // threads that load at the same depth
constexpr int STEP = SIDE * SIDE / LOADERS;
constexpr int PITCH = TILE + 4;            // spreads a column over the banks; keeps runs aligned
constexpr int FAR_OUTSIDE = -(1 << 30);

// A thread's share of bringing an operand into shared memory: LOADS rows, at one depth in a step.
// Neighbouring threads lie along whichever axis is denser in memory.
struct Loader {
    int row, depth;
    Place starts[LOADS];
    float values[LOADS];

    __device__ Loader(const Matrix& matrix, int group, int first_row, int rows) {
        row = matrix.is_dense_along_second ? threadIdx.x / STEP : threadIdx.x % LOADERS;
        depth = matrix.is_dense_along_second ? threadIdx.x % STEP : threadIdx.x / LOADERS;
#pragma unroll
        for (int i = 0; i < LOADS; ++i) {
            const int index = first_row + row + i * LOADERS;
            starts[i] = index < rows ? row_start(matrix, group, index) : Place{0, FAR_OUTSIDE, 0};
        }
    }

    __device__ void fetch(const float* __restrict__ data, const Matrix& matrix, int at, int end) {
        const bool is_within = at + depth < end;
        const Place along = moved(Place{0, 0, 0}, matrix.second, is_within ? at + depth : 0);
#pragma unroll
        for (int i = 0; i < LOADS; ++i) {
            const Place place = moved(starts[i], along, 1);
            values[i] = is_within && holds(matrix, place) ? data[place.offset] : 0;
        }
    }

    __device__ void store(float (&tile)[STEP][PITCH]) const {
#pragma unroll
        for (int i = 0; i < LOADS; ++i) tile[depth][row + i * LOADERS] = values[i];
    }
};

// The row or column within the tile of a thread's i-th sum.
__device__ inline int in_tile(int thread, int i) {
    return i / RUN * (SIDE * RUN) + thread * RUN + i % RUN;
}

KERNEL contract(Run run, Extent extent, const float* __restrict__ left, Matrix left_matrix,
                const float* __restrict__ right, Matrix right_matrix,
                Epilogue epilogue, Matrix channels,
                float* __restrict__ result, Matrix result_matrix) {
    if (run.has_ended()) return;
    // Two of each, so that one barrier in a step is enough.
    __shared__ __align__(16) float left_tiles[2][STEP][PITCH];
    __shared__ __align__(16) float right_tiles[2][STEP][PITCH];

    const int down = (extent.rows + TILE - 1) / TILE, across = (extent.columns + TILE - 1) / TILE;
    const int first_row = blockIdx.x % down * TILE;
    const int first_column = blockIdx.x / down % across * TILE;
    const int sheet = blockIdx.x / down / across, group = sheet % extent.groups;
    const int begin = sheet / extent.groups * extent.part_depth;
    const int end = min(begin + extent.part_depth, extent.depth);
    const int thread_row = threadIdx.x / SIDE, thread_column = threadIdx.x % SIDE;

    Loader rows(left_matrix, group, first_row, extent.rows);
    Loader columns(right_matrix, group, first_column, extent.columns);
    rows.fetch(left, left_matrix, begin, end);
    columns.fetch(right, right_matrix, begin, end);
    float sums[SPAN][SPAN] = {};
    for (int at = begin, turn = 0; at < end; at += STEP, turn ^= 1) {
        rows.store(left_tiles[turn]);
        columns.store(right_tiles[turn]);
        __syncthreads();
        // The next step's loads are in flight during this step's arithmetic.
        rows.fetch(left, left_matrix, at + STEP, end);
        columns.fetch(right, right_matrix, at + STEP, end);
#pragma unroll
        for (int k = 0; k < STEP; ++k) {
            float a[SPAN], b[SPAN];
#pragma unroll
            for (int i = 0; i < SPAN; ++i) {
                a[i] = left_tiles[turn][k][in_tile(thread_row, i)];
                b[i] = right_tiles[turn][k][in_tile(thread_column, i)];
            }
#pragma unroll
            for (int i = 0; i < SPAN; ++i)
#pragma unroll
                for (int j = 0; j < SPAN; ++j) sums[i][j] += a[i] * b[j];
        }
    }

#pragma unroll
    for (int i = 0; i < SPAN; ++i) {
#pragma unroll
        for (int j = 0; j < SPAN; ++j) {
            const int row = first_row + in_tile(thread_row, i);
            const int column = first_column + in_tile(thread_column, j);
            if (row >= extent.rows || column >= extent.columns) continue;
            const unsigned at = offset_of(result_matrix, sheet, row, column);
            result[at] = apply_epilogue(sums[i][j], epilogue, offset_of(channels, group, row, column), at);
        }
    }
}
