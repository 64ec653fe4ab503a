// Matrices whose elements are gathered from tensors. Their index arithmetic comes as data, so that
// one product serves dense layers, convolutions and all their gradients.

// Where an element lies: in memory, modulo 2^32, and in an image beyond whose edges all is zero.
struct Place {
    unsigned offset;
    int y, x;
};

// An index that consists of three digits, each of which moves the place by its own step.
struct Axis {
    Divisor middle_size, inner_size;
    Place outer, middle, inner;
};

// For both operands, the second axis is the one that is summed over.
struct Matrix {
    Axis first, second;
    Place origin;
    unsigned group_stride, height, width;
    int is_dense_along_second;
};

// The sum over `depth` is split into parts of `part_depth`, which different blocks work on. With
// several parts there is no epilogue, and the result is [parts, groups, rows, columns].
struct Extent {
    int groups, rows, columns, depth, parts, part_depth;
};

__device__ inline Place moved(Place from, const Place& step, int times) {
    return {from.offset + step.offset * times, from.y + step.y * times, from.x + step.x * times};
}

__device__ inline Place moved(Place from, const Axis& axis, unsigned index) {
    const unsigned rest = divide(index, axis.inner_size), outer = divide(rest, axis.middle_size);
    from = moved(from, axis.inner, index - rest * axis.inner_size.value);
    from = moved(from, axis.middle, rest - outer * axis.middle_size.value);
    return moved(from, axis.outer, outer);
}

__device__ inline bool holds(const Matrix& matrix, const Place& place) {
    return unsigned(place.y) < matrix.height && unsigned(place.x) < matrix.width;
}

__device__ inline Place row_start(const Matrix& matrix, int group, int row) {
    return moved(moved(matrix.origin, Place{matrix.group_stride, 0, 0}, group), matrix.first, row);
}

__device__ inline unsigned offset_of(const Matrix& matrix, int group, int row, int column) {
    return moved(row_start(matrix, group, row), matrix.second, column).offset;
}
