// This precedes every source. It includes no headers, so NVRTC alone can compile it.

constexpr int WARP = 32;
constexpr int MAX_THREADS = 256;

#define KERNEL extern "C" __global__ void __launch_bounds__(MAX_THREADS)

// Shares `count` indices out among the threads of the grid, or of one block.
#define FOR_EACH(i, count) \
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < (count); i += gridDim.x * blockDim.x)
#define FOR_EACH_IN_BLOCK(i, count) for (int i = threadIdx.x; i < (count); i += blockDim.x)

// Every kernel's first parameter. Launches are queued without waiting for their outcome. So a
// kernel that meets a bad value refuses: it stores its launch's number, and later kernels then do
// nothing.
struct Run {
    int* refused;
    int launch;

    __device__ void refuse() const { *refused = launch; }

    // False in the launch that refused, since all threads of a block must reach its barriers.
    __device__ bool has_ended() const {
        const int culprit = *refused;
        return culprit != 0 && culprit != launch;
    }
};

__device__ inline float minus_infinity() { return __uint_as_float(0xff800000u); }

// Unlike fmaxf, this passes a NaN on.
__device__ inline float larger(float a, float b) { return a > b || a != a ? a : b; }

// A running sum with Kahan's compensation, which stays accurate for any number of terms.
struct Sum {
    float total = 0, excess = 0;

    __device__ void operator+=(float term) {
        const float owed = term - excess, next = total + owed, error = (next - total) - owed;
        excess = fabsf(error) < -minus_infinity() ? error : 0;  // keeps an infinite sum infinite
        total = next;
    }
};

// Reductions combine in a fixed order, and give the result to every thread.
template <class T, class Combine>
__device__ T reduce_warp(T value, Combine combine, int group_size = WARP) {
    for (int distance = group_size / 2; distance > 0; distance /= 2)
        value = combine(value, __shfl_xor_sync(0xffffffffu, value, distance));
    return value;
}

__shared__ double warp_results[MAX_THREADS / WARP];

template <class T, class Combine>
__device__ T reduce_block(T value, Combine combine) {
    value = reduce_warp(value, combine);
    if (blockDim.x == WARP) return value;
    T* results = reinterpret_cast<T*>(warp_results);
    if (threadIdx.x % WARP == 0) results[threadIdx.x / WARP] = value;
    __syncthreads();
    value = results[0];
    for (int warp = 1; warp < blockDim.x / WARP; ++warp) value = combine(value, results[warp]);
    __syncthreads();
    return value;
}

// The threads come in groups, whose size is a power of two within a warp, or else the whole block.
template <class T, class Combine>
__device__ T reduce_group(T value, int group_size, Combine combine) {
    if (group_size > WARP) return reduce_block(value, combine);
    return reduce_warp(value, combine, group_size);
}

template <class T>
__device__ T warp_sum(T value) {
    return reduce_warp(value, [](T a, T b) { return a + b; });
}

template <class T>
__device__ T block_sum(T value) {
    return reduce_block(value, [](T a, T b) { return a + b; });
}
