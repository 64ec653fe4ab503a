// Casts from and to the bits of float16 and bfloat16, for which NVRTC has no headers of its own.
// Ties go to even, NaN stays NaN, and overflow gives infinity.

constexpr int EXPONENT_GAP = (127 - 15) << 23, ALL_EXPONENT = 0x7F800000, HALF_INFINITY = 0x7C00;

__device__ inline float from_float16(unsigned short half) {
    const int size = half & 0x7FFF;
    const int bits = size < HALF_INFINITY ? (size << 13) + EXPONENT_GAP : size << 13 | ALL_EXPONENT;
    const float result = size < 0x400 ? size * 0x1p-24f : __uint_as_float(bits);
    return half & 0x8000 ? -result : result;
}

__device__ inline unsigned short to_float16(float x) {
    const int bits = __float_as_uint(x), size = bits & 0x7FFFFFFF, sign = bits >> 16 & 0x8000;
    if (x != x) return sign | 0x7E00;
    if (fabsf(x) < 0x1p-14f) return sign | int(rintf(fabsf(x) * 0x1p24f));
    return sign | min((size - EXPONENT_GAP + 0xFFF + (size >> 13 & 1)) >> 13, HALF_INFINITY);
}

__device__ inline float from_bfloat16(unsigned short half) {
    return __uint_as_float(unsigned(half) << 16);
}

__device__ inline unsigned short to_bfloat16(float x) {
    const unsigned bits = __float_as_uint(x);
    return (x != x ? bits | 0x400000 : bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

// The last bit tells that something was lost, so a second rounding sees no tie.
__device__ inline float rounded_to_odd(double x) {
    const float nearest = x;
    const unsigned towards_zero = __float_as_uint(nearest) - (fabs(double(nearest)) > fabs(x));
    return __uint_as_float(towards_zero | (double(nearest) != x));
}
