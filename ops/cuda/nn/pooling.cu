// Pooling and resizing of tensors that lie as [planes, slices, height, width, depth]. With the
// channels first the depth is one. Gradients gather from the windows that cover a pixel.

struct Triple {
    int z, y, x;
};

// The sizes of the tensor that a kernel writes.
struct Extent {
    Divisor slices, height, width, depth;
};

struct Pooling {
    Triple image, kernel, pads, positions;
    Divisor stride_z, stride_y, stride_x;
};

// An element's coordinates, and the plane and layer that it shares with the other tensor's.
struct Element {
    Triple at;
    int plane, layer, depth;

    __device__ Element(int index, const Extent& extent) : depth(extent.depth.value) {
        layer = pop_digit(index, extent.depth);
        at.x = pop_digit(index, extent.width);
        at.y = pop_digit(index, extent.height);
        at.z = pop_digit(index, extent.slices);
        plane = index;
    }

    __device__ int index_at(Triple other, Triple size) const {
        return (((plane * size.z + other.z) * size.y + other.y) * size.x + other.x) * depth + layer;
    }
};

struct Span {
    int start, end;
};

struct Box {
    Span z, y, x;

    __device__ int cells() const { return (z.end - z.start) * (y.end - y.start) * (x.end - x.start); }
};

// Windows are short, and unrolling them would spill registers.
#define FOR_EACH_IN_BOX(cell, box)                                     \
    for (Triple cell{box.z.start, 0, 0}; cell.z < box.z.end; ++cell.z) \
        for (cell.y = box.y.start; cell.y < box.y.end; ++cell.y)       \
            _Pragma("unroll 1")                                        \
            for (cell.x = box.x.start; cell.x < box.x.end; ++cell.x)

__device__ inline Span inside(int start, int kernel, int size) {
    return {max(start, 0), min(start + kernel, size)};
}

// The pixels in the window at a position.
__device__ inline Box window_at(const Pooling& p, Triple position) {
    return {inside(position.z * p.stride_z.value - p.pads.z, p.kernel.z, p.image.z),
            inside(position.y * p.stride_y.value - p.pads.y, p.kernel.y, p.image.y),
            inside(position.x * p.stride_x.value - p.pads.x, p.kernel.x, p.image.x)};
}

// How many windows along an axis start at or before a pixel of the padded image.
__device__ inline int started(int pixel, const Divisor& stride, int positions) {
    return pixel < 0 ? 0 : min(divide(pixel, stride) + 1, positions);
}

__device__ inline Span holding(int pixel, int kernel, const Divisor& stride, int positions) {
    return {started(pixel - kernel, stride, positions), started(pixel, stride, positions)};
}

// The positions of the windows that hold a pixel.
__device__ inline Box covering(const Pooling& p, Triple pixel) {
    return {holding(pixel.z + p.pads.z, p.kernel.z, p.stride_z, p.positions.z),
            holding(pixel.y + p.pads.y, p.kernel.y, p.stride_y, p.positions.y),
            holding(pixel.x + p.pads.x, p.kernel.x, p.stride_x, p.positions.x)};
}

KERNEL max_pool(Run run, Pooling p, const float* __restrict__ x, float* __restrict__ y,
                Extent extent, int count) {
    if (run.has_ended()) return;
    FOR_EACH(i, count) {
        const Element result(i, extent);
        const Box window = window_at(p, result.at);
        float best = minus_infinity();
        FOR_EACH_IN_BOX(cell, window) best = larger(best, x[result.index_at(cell, p.image)]);
        y[i] = best;
    }
}

// For each window, the index in x of the first element that attains its maximum, or -1.
KERNEL find_maxima(Run run, Pooling p, const float* __restrict__ x, const float* __restrict__ y,
                   int* __restrict__ winners, Extent extent, int count) {
    if (run.has_ended()) return;
    FOR_EACH(i, count) {
        const Element result(i, extent);
        const Box window = window_at(p, result.at);
        const float best = y[i];
        int winner = -1;
        FOR_EACH_IN_BOX(cell, window) {
            const int at = result.index_at(cell, p.image);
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
        const Box windows = covering(p, pixel.at);
        Sum sum;
        FOR_EACH_IN_BOX(cell, windows) {
            const int at = pixel.index_at(cell, p.positions);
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
        const Box window = window_at(p, result.at);
        Sum sum;
        FOR_EACH_IN_BOX(cell, window) sum += x[result.index_at(cell, p.image)];
        y[i] = sum.total / (divisor ? divisor : window.cells());
    }
}

KERNEL average_pool_gradient(Run run, Pooling p, float divisor, const float* __restrict__ dy,
                             float* __restrict__ dx, Extent extent, int count) {
    if (run.has_ended()) return;
    FOR_EACH(i, count) {
        const Element pixel(i, extent);
        const Box windows = covering(p, pixel.at);
        Sum sum;
        FOR_EACH_IN_BOX(cell, windows) {
            const float shared_by = divisor ? divisor : window_at(p, cell).cells();
            sum += __fdividef(dy[pixel.index_at(cell, p.positions)], shared_by);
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

KERNEL blend(Run run, Blend rows, Blend columns, Triple image, const float* __restrict__ x,
             float* __restrict__ y, Extent extent, int count) {
    if (run.has_ended()) return;
    FOR_EACH(i, count) {
        const Element result(i, extent);
        const Box terms{{0, 1},
                        {rows.starts[result.at.y], rows.starts[result.at.y + 1]},
                        {columns.starts[result.at.x], columns.starts[result.at.x + 1]}};
        Sum sum;
        FOR_EACH_IN_BOX(term, terms) {
            const Triple source{0, rows.sources[term.y], columns.sources[term.x]};
            sum += rows.weights[term.y] * columns.weights[term.x] * x[result.index_at(source, image)];
        }
        y[i] = sum.total;
    }
}
