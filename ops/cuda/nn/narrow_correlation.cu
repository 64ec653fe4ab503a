// Depthwise correlation of planes no wider than a warp with a square kernel of the size SIDE.
//
// A warp goes down one plane, with a lane for each column. The kernel and the last few rows stay
// in registers, so every pixel is read once. Rows are loaded SIDE at a time, to overlap the waits.

constexpr unsigned ALL_LANES = 0xffffffffu;

struct Size {
    int height, width;
};

#define UNROLLED(i) _Pragma("unroll") for (int i = 0; i < SIDE; ++i)

__device__ inline int own_plane() { return (blockIdx.x * blockDim.x + threadIdx.x) / WARP; }

// This lane's column of a plane. What lies outside reads as zero, and is not written.
template <class Float>
struct Column {
    Float* top;
    int height, width;

    __device__ Column(Float* planes, Size size) : width(size.width) {
        const int lane = threadIdx.x % WARP;
        height = planes && lane < width ? size.height : 0;
        top = planes + own_plane() * size.height * width + lane;
    }

    __device__ float operator[](int row) const { return row < height ? top[row * width] : 0; }

    __device__ void set(int row, float value) const {
        if (unsigned(row) < unsigned(height)) top[row * width] = value;
    }
};

__device__ inline Size result_size(Size size) {
    return {size.height - SIDE + 1, size.width - SIDE + 1};
}

__device__ inline void load_kernel(const float* __restrict__ k, float (&weights)[SIDE][SIDE]) {
    UNROLLED(u) UNROLLED(v) weights[u][v] = k[(own_plane() * SIDE + u) * SIDE + v];
}

KERNEL narrow_depthwise(Run run, const float* __restrict__ x, const float* __restrict__ k,
                        float* __restrict__ y, Size size, int planes) {
    if (run.has_ended()) return;
    if (own_plane() >= planes) return;
    const Column<const float> image(x, size);
    const Column<float> result(y, result_size(size));
    const int lane = threadIdx.x % WARP;
    float weights[SIDE][SIDE], sums[SIDE] = {};  // row r of the result is sums[r % SIDE]
    load_kernel(k, weights);
    for (int top = 0; top < size.height; top += SIDE) {
        float pixels[SIDE];
        UNROLLED(i) pixels[i] = image[top + i];
        UNROLLED(i) {
            sums[i] = 0;
            UNROLLED(v) {
                const float pixel = v ? __shfl_sync(ALL_LANES, pixels[i], lane + v) : pixels[i];
                UNROLLED(u) sums[(i - u + SIDE) % SIDE] += pixel * weights[u][v];
            }
            result.set(top + i - SIDE + 1, sums[(i + 1) % SIDE]);
        }
    }
}

// Both gradients at once, since at each pixel they need the same part of dy. Either may be null.
KERNEL narrow_depthwise_gradients(Run run, const float* __restrict__ x, const float* __restrict__ k,
                                  const float* __restrict__ dy, float* __restrict__ dx,
                                  float* __restrict__ dk, Size size, int planes) {
    if (run.has_ended()) return;
    if (own_plane() >= planes) return;
    const Size result = result_size(size);
    const Column<const float> image(dk ? x : nullptr, size), errors(dy, result);
    const Column<float> gradient(dx, size);
    const int lane = threadIdx.x % WARP;
    float weights[SIDE][SIDE], taps[SIDE][SIDE] = {};
    float recent[SIDE][SIDE] = {};  // dy[r, lane - v] is recent[r % SIDE][v]
    load_kernel(k, weights);
    for (int top = 0; top < size.height; top += SIDE) {
        float pixels[SIDE], arriving[SIDE];
        UNROLLED(i) pixels[i] = image[top + i], arriving[i] = errors[top + i];
        UNROLLED(i) {
            // The first lanes wrap around to the last, which lie beyond dy and so hold zeros.
            UNROLLED(v) recent[i][v] = v ? __shfl_sync(ALL_LANES, arriving[i], lane - v + WARP)
                                         : arriving[i];
            float sum = 0;
            UNROLLED(u) {
                // The zeros around dy must meet no pixel, which may be infinite or NaN.
                if (unsigned(top + i - u) >= unsigned(result.height)) continue;
                UNROLLED(v) {
                    const float error = recent[(i - u + SIDE) % SIDE][v];
                    sum += error * weights[u][v];
                    taps[u][v] += error * pixels[i];
                }
            }
            gradient.set(top + i, sum);
        }
    }
    if (!dk) return;
    float own_tap = 0;
    UNROLLED(u) UNROLLED(v) {
        const float sum = warp_sum(unsigned(lane - v) < unsigned(result.width) ? taps[u][v] : 0);
        if (lane == u * SIDE + v) own_tap = sum;
    }
    if (lane < SIDE * SIDE) dk[own_plane() * SIDE * SIDE + lane] = own_tap;
}
