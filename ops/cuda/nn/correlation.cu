// Depthwise correlation. A block works on one plane, which it holds in shared memory.

constexpr int STRIP = 4;  // results, one above the other, that a thread computes together

struct Size {
    int height, width;
};

__shared__ float image[CAPACITY];
__shared__ float pattern[CAPACITY];

__device__ inline int area(Size size) { return size.height * size.width; }

__device__ void load_plane(float* target, const float* __restrict__ planes, Size size) {
    FOR_EACH_IN_BLOCK(i, area(size)) target[i] = planes[blockIdx.x * area(size) + i];
}

// Slides `pattern` over `image`. A strip reads each pixel once for all of its results.
__device__ void correlate(Size size, Size kernel, float* __restrict__ planes) {
    const Size result{size.height - kernel.height + 1, size.width - kernel.width + 1};
    FOR_EACH_IN_BLOCK(strip, (result.height + STRIP - 1) / STRIP * result.width) {
        const int top = strip / result.width * STRIP, left = strip % result.width;
        float sums[STRIP] = {};
        for (int v = 0; v < kernel.width; ++v) {
            // The last strip may hang over the edge; those results are not stored.
            const auto pixel = [&](int down) {
                return image[min(top + down, size.height - 1) * size.width + left + v];
            };
            float pixels[STRIP];
#pragma unroll
            for (int i = 1; i < STRIP; ++i) pixels[i] = pixel(i - 1);
            for (int u = 0; u < kernel.height; ++u) {
                const float weight = pattern[u * kernel.width + v];
#pragma unroll
                for (int i = 0; i < STRIP; ++i) {
                    pixels[i] = i + 1 < STRIP ? pixels[i + 1] : pixel(u + i);
                    sums[i] += pixels[i] * weight;
                }
            }
        }
#pragma unroll
        for (int i = 0; i < STRIP; ++i)
            if (top + i < result.height)
                planes[blockIdx.x * area(result) + (top + i) * result.width + left] = sums[i];
    }
}

KERNEL depthwise(Run run, const float* x, Size size, const float* k, Size kernel, float* y) {
    if (run.has_ended()) return;
    load_plane(image, x, size);
    load_plane(pattern, k, kernel);
    __syncthreads();
    correlate(size, kernel, y);
}

// The zero-padded dy, correlated with the flipped kernel.
KERNEL depthwise_input_gradient(Run run, const float* dy, Size result, const float* k, Size kernel,
                                float* dx) {
    if (run.has_ended()) return;
    const Size margin{kernel.height - 1, kernel.width - 1};
    const Size padded{result.height + 2 * margin.height, result.width + 2 * margin.width};
    FOR_EACH_IN_BLOCK(i, area(padded)) {
        const int row = i / padded.width - margin.height, column = i % padded.width - margin.width;
        const bool is_inside = unsigned(row) < result.height && unsigned(column) < result.width;
        image[i] = is_inside ? dy[blockIdx.x * area(result) + row * result.width + column] : 0;
    }
    FOR_EACH_IN_BLOCK(i, area(kernel)) pattern[i] = k[(blockIdx.x + 1) * area(kernel) - 1 - i];
    __syncthreads();
    correlate(padded, kernel, dx);
}

// There are few taps and each is a long sum, so a whole warp works on one.
KERNEL depthwise_kernel_gradient(Run run, const float* x, Size size, const float* dy, Size result,
                                 float* dk) {
    if (run.has_ended()) return;
    load_plane(image, x, size);
    load_plane(pattern, dy, result);
    __syncthreads();
    const Size kernel{size.height - result.height + 1, size.width - result.width + 1};
    const int lane = threadIdx.x % WARP;
    for (int tap = threadIdx.x / WARP; tap < area(kernel); tap += blockDim.x / WARP) {
        const float* corner = image + tap / kernel.width * size.width + tap % kernel.width;
        float sum = 0;
        for (int column = lane; column < result.width; column += WARP)
            for (int row = 0; row < result.height; ++row)
                sum += corner[row * size.width + column] * pattern[row * result.width + column];
        sum = warp_sum(sum);
        if (lane == 0) dk[blockIdx.x * area(kernel) + tap] = sum;
    }
}
