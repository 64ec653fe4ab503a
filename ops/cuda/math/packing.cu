// Copies between matrices of which one is dense: im2col, and the way back for results.

constexpr int SPAN = 4;  // a thread copies SPAN x SPAN elements, which share their index arithmetic
constexpr int TILE_ROWS = SPAN * MAX_THREADS / WARP, TILE_COLUMNS = SPAN * WARP;

KERNEL repack(Run run, int rows, int columns, const float* __restrict__ source,
              Matrix source_matrix, float* __restrict__ target, Matrix target_matrix) {
    if (run.has_ended()) return;
    const int across = (columns + TILE_COLUMNS - 1) / TILE_COLUMNS;
    const int down = (rows + TILE_ROWS - 1) / TILE_ROWS, group = blockIdx.x / across / down;
    const int first_row = blockIdx.x / across % down * TILE_ROWS + threadIdx.x / WARP * SPAN;
    const int first_column = blockIdx.x % across * TILE_COLUMNS + threadIdx.x % WARP;
    Place from[SPAN];
    unsigned to[SPAN];
#pragma unroll
    for (int j = 0; j < SPAN; ++j) {
        const int column = min(first_column + j * WARP, columns - 1);
        from[j] = moved(Place{0, 0, 0}, source_matrix.second, column);
        to[j] = moved(Place{0, 0, 0}, target_matrix.second, column).offset;
    }
#pragma unroll 1
    for (int i = 0; i < SPAN; ++i) {
        if (first_row + i >= rows) return;
        const Place source_row = row_start(source_matrix, group, first_row + i);
        const unsigned target_row = row_start(target_matrix, group, first_row + i).offset;
#pragma unroll
        for (int j = 0; j < SPAN; ++j) {
            const Place place = moved(source_row, from[j], 1);
            if (first_column + j * WARP < columns)
                target[target_row + to[j]] = holds(source_matrix, place) ? source[place.offset] : 0;
        }
    }
}
