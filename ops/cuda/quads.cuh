// Floats, four at a time. The last quad of a tensor may be incomplete.

#define FOR_EACH_QUAD(first, count)                                                  \
    for (unsigned first = 4 * (blockIdx.x * blockDim.x + threadIdx.x); first < count; \
         first += 4 * gridDim.x * blockDim.x)

__device__ inline bool is_whole_quad(const float* x, int first, int count) {
    return first + 4 <= count && size_t(x) % sizeof(float4) == 0;
}

__device__ inline float4 splat(float x) { return {x, x, x, x}; }

__device__ inline float4 load_quad(const float* x, int first, int count) {
    if (is_whole_quad(x, first, count)) return *reinterpret_cast<const float4*>(x + first);
    const int last = count - 1;
    return {x[first], x[min(first + 1, last)], x[min(first + 2, last)], x[min(first + 3, last)]};
}

__device__ inline void store_quad(float* y, int first, int count, float4 quad) {
    if (is_whole_quad(y, first, count)) {
        *reinterpret_cast<float4*>(y + first) = quad;
        return;
    }
    y[first] = quad.x;
    if (first + 1 < count) y[first + 1] = quad.y;
    if (first + 2 < count) y[first + 2] = quad.z;
    if (first + 3 < count) y[first + 3] = quad.w;
}

template <class F, class... Quads>
__device__ inline float4 each(F f, Quads... quads) {
    return {f(quads.x...), f(quads.y...), f(quads.z...), f(quads.w...)};
}

struct Bounds {
    float low, high;
};

// NaNs pass through.
__device__ inline float4 clamped(float4 quad, Bounds bounds) {
    const auto clamp = [bounds](float x) {
        const float raised = x < bounds.low ? bounds.low : x;
        return raised > bounds.high ? bounds.high : raised;
    };
    return each(clamp, quad);
}
