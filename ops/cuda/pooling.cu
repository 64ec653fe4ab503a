// Pooling over tensors that lie as [planes, height, width, depth]. In NCHW order the depth is one,
// and in NHWC order it is the channels. Gradients gather from the windows that cover a pixel.

struct Pair {
    int y, x;
};

struct Pooling {
    Pair image, kernel, strides, pads, positions;
    int depth;
};

// An element's coordinates, and the plane and depth that it shares with the other tensor's.
struct Element {
    int plane, y, x, z, depth;

    __device__ Element(int index, Pair size, int channels) : depth(channels) {
        z = index % depth;
        x = index / depth % size.x;
        y = index / depth / size.x % size.y;
        plane = index / depth / size.x / size.y;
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
__device__ Box window_at(const Pooling& p, int row, int column) {
    const int top = row * p.strides.y - p.pads.y, left = column * p.strides.x - p.pads.x;
    return {max(top, 0), min(top + p.kernel.y, p.image.y),
            max(left, 0), min(left + p.kernel.x, p.image.x)};
}

// How many windows along an axis start at or before a pixel of the padded image.
__device__ int started(int pixel, int stride, int positions) {
    return pixel < 0 ? 0 : min(pixel / stride + 1, positions);
}

// The positions of the windows that hold a pixel.
__device__ Box covering(const Pooling& p, const Element& pixel) {
    const int y = pixel.y + p.pads.y, x = pixel.x + p.pads.x;
    return {started(y - p.kernel.y, p.strides.y, p.positions.y),
            started(y, p.strides.y, p.positions.y),
            started(x - p.kernel.x, p.strides.x, p.positions.x),
            started(x, p.strides.x, p.positions.x)};
}

KERNEL max_pool(Run run, Pooling p, const float* __restrict__ x, float* __restrict__ y, int count) {
    if (run.has_ended()) return;
    FOR_EACH(i, count) {
        const Element result(i, p.positions, p.depth);
        const Box window = window_at(p, result.y, result.x);
        float best = minus_infinity();
        FOR_EACH_IN_BOX(row, column, window)
            best = larger(best, x[result.index_at(row, column, p.image)]);
        y[i] = best;
    }
}

__device__ inline bool attains(float value, float best) { return value == best || value != value; }

__device__ bool is_first_to_attain(const Pooling& p, const float* __restrict__ x,
                                   const Element& pixel, Box window, float best) {
    FOR_EACH_IN_BOX(row, column, window)
        if (attains(x[pixel.index_at(row, column, p.image)], best))
            return row == pixel.y && column == pixel.x;
    return false;
}

KERNEL max_pool_gradient(Run run, Pooling p, const float* __restrict__ x,
                         const float* __restrict__ y, const float* __restrict__ dy,
                         float* __restrict__ dx, int count) {
    if (run.has_ended()) return;
    FOR_EACH(i, count) {
        const Element pixel(i, p.image, p.depth);
        const Box windows = covering(p, pixel);
        float sum = 0;
        FOR_EACH_IN_BOX(row, column, windows) {
            const int at = pixel.index_at(row, column, p.positions);
            if (!attains(x[i], y[at])) continue;
            if (is_first_to_attain(p, x, pixel, window_at(p, row, column), y[at])) sum += dy[at];
        }
        dx[i] = sum;
    }
}

__device__ float divisor(const Pooling& p, Box window, bool counts_padding) {
    return counts_padding ? float(p.kernel.y) * p.kernel.x : window.area();
}

KERNEL average_pool(Run run, Pooling p, int counts_padding, const float* __restrict__ x,
                    float* __restrict__ y, int count) {
    if (run.has_ended()) return;
    FOR_EACH(i, count) {
        const Element result(i, p.positions, p.depth);
        const Box window = window_at(p, result.y, result.x);
        float sum = 0;
        FOR_EACH_IN_BOX(row, column, window) sum += x[result.index_at(row, column, p.image)];
        y[i] = sum / divisor(p, window, counts_padding);
    }
}

KERNEL average_pool_gradient(Run run, Pooling p, int counts_padding, const float* __restrict__ dy,
                             float* __restrict__ dx, int count) {
    if (run.has_ended()) return;
    FOR_EACH(i, count) {
        const Element pixel(i, p.image, p.depth);
        const Box windows = covering(p, pixel);
        float sum = 0;
        FOR_EACH_IN_BOX(row, column, windows) {
            const float shared_by = divisor(p, window_at(p, row, column), counts_padding);
            sum += dy[pixel.index_at(row, column, p.positions)] / shared_by;
        }
        dx[i] = sum;
    }
}
