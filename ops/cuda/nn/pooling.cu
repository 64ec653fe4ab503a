// Pooling and resizing of tensors that lie as [planes, height, width, depth]. With the channels
// first the depth is one. Gradients gather from the windows that cover a pixel.

struct Pair {
    int y, x;
};

// The sizes of the tensor that a kernel writes.
struct Extent {
    Divisor height, width, depth;
};

struct Pooling {
    Pair image, kernel, pads, positions;
    Divisor stride_y, stride_x;
};

// An element's coordinates, and the plane and depth that it shares with the other tensor's.
struct Element {
    int plane, y, x, z, depth;

    __device__ Element(int index, const Extent& extent) : depth(extent.depth.value) {
        z = pop_digit(index, extent.depth);
        x = pop_digit(index, extent.width);
        y = pop_digit(index, extent.height);
        plane = index;
    }

    __device__ int index_at(int row, int column, Pair size) const {
        return ((plane * size.y + row) * size.x + column) * depth + z;
    }
};

struct Box {
    int top, bottom, left, right;

    __device__ int area() const { return (bottom - top) * (right - left); }
};

#define FOR_EACH_IN_BOX(row, column, box)               \
    for (int row = box.top; row < box.bottom; ++row)    \
        for (int column = box.left; column < box.right; ++column)

// The pixels in the window at a position.
__device__ inline Box window_at(const Pooling& p, int row, int column) {
    const int top = row * p.stride_y.value - p.pads.y, left = column * p.stride_x.value - p.pads.x;
    return {max(top, 0), min(top + p.kernel.y, p.image.y),
            max(left, 0), min(left + p.kernel.x, p.image.x)};
}

// How many windows along an axis start at or before a pixel of the padded image.
__device__ inline int started(int pixel, const Divisor& stride, int positions) {
    return pixel < 0 ? 0 : min(divide(pixel, stride) + 1, positions);
}

// The positions of the windows that hold a pixel.
__device__ inline Box covering(const Pooling& p, const Element& pixel) {
    const int y = pixel.y + p.pads.y, x = pixel.x + p.pads.x;
    return {started(y - p.kernel.y, p.stride_y, p.positions.y),
            started(y, p.stride_y, p.positions.y),
            started(x - p.kernel.x, p.stride_x, p.positions.x),
            started(x, p.stride_x, p.positions.x)};
}

KERNEL max_pool(Run run, Pooling p, const float* __restrict__ x, float* __restrict__ y,
                Extent extent, int count) {
    if (run.has_ended()) return;
    FOR_EACH(i, count) {
        const Element result(i, extent);
        const Box window = window_at(p, result.y, result.x);
        float best = minus_infinity();
        FOR_EACH_IN_BOX(row, column, window)
            best = larger(best, x[result.index_at(row, column, p.image)]);
        y[i] = best;
    }
}

// For each window, the index in x of the first element that attains its maximum, or -1.
KERNEL find_maxima(Run run, Pooling p, const float* __restrict__ x, const float* __restrict__ y,
                   int* __restrict__ winners, Extent extent, int count) {
    if (run.has_ended()) return;
    FOR_EACH(i, count) {
        const Element result(i, extent);
        const Box window = window_at(p, result.y, result.x);
        const float best = y[i];
        int winner = -1;
        FOR_EACH_IN_BOX(row, column, window) {
            const int at = result.index_at(row, column, p.image);
            const float value = x[at];
            if (winner < 0 && (value == best || value != value)) winner = at;
        }
        winners[i] = winner;
    }
}

KERNEL max_pool_gradient(Run run, Pooling p, const int* __restrict__ winners,
                         const float* __restrict__ dy, float* __restrict__ dx, Extent extent,
                         int count) {
    if (run.has_ended()) return;
    FOR_EACH(i, count) {
        const Element pixel(i, extent);
        const Box windows = covering(p, pixel);
        Sum sum;
        FOR_EACH_IN_BOX(row, column, windows) {
            const int at = pixel.index_at(row, column, p.positions);
            const float share = dy[at];
            sum += winners[at] == i ? share : 0;
        }
        dx[i] = sum.total;
    }
}

// A `divisor` of zero stands for the number of pixels in each window.
KERNEL average_pool(Run run, Pooling p, float divisor, const float* __restrict__ x,
                    float* __restrict__ y, Extent extent, int count) {
    if (run.has_ended()) return;
    FOR_EACH(i, count) {
        const Element result(i, extent);
        const Box window = window_at(p, result.y, result.x);
        Sum sum;
        FOR_EACH_IN_BOX(row, column, window) sum += x[result.index_at(row, column, p.image)];
        y[i] = sum.total / (divisor ? divisor : window.area());
    }
}

KERNEL average_pool_gradient(Run run, Pooling p, float divisor, const float* __restrict__ dy,
                             float* __restrict__ dx, Extent extent, int count) {
    if (run.has_ended()) return;
    FOR_EACH(i, count) {
        const Element pixel(i, extent);
        const Box windows = covering(p, pixel);
        Sum sum;
        FOR_EACH_IN_BOX(row, column, windows) {
            const float shared_by = divisor ? divisor : window_at(p, row, column).area();
            sum += __fdividef(dy[pixel.index_at(row, column, p.positions)], shared_by);
        }
        dx[i] = sum.total;
    }
}

// Along one axis, line i of the result has the terms from starts[i] up to starts[i + 1].
struct Blend {
    const int* starts;
    const int* sources;
    const float* weights;
};

KERNEL blend(Run run, Blend rows, Blend columns, Pair image, const float* __restrict__ x,
             float* __restrict__ y, Extent extent, int count) {
    if (run.has_ended()) return;
    FOR_EACH(i, count) {
        const Element result(i, extent);
        const Box terms{rows.starts[result.y], rows.starts[result.y + 1],
                        columns.starts[result.x], columns.starts[result.x + 1]};
        Sum sum;
        FOR_EACH_IN_BOX(u, v, terms) {
            const float value = x[result.index_at(rows.sources[u], columns.sources[v], image)];
            sum += rows.weights[u] * columns.weights[v] * value;
        }
        y[i] = sum.total;
    }
}
