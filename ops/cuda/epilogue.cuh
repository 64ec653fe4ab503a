// The fused operators that a product applies to each sum as it writes it. Any pointer may be null.
struct Epilogue {
    const float* scale;
    const float* shift;
    const float* addend;
    float low, high;
};

// `channel` indexes the scale and the shift, and `index` the addend. NaNs pass through.
__device__ inline float apply_epilogue(float sum, const Epilogue& epilogue, unsigned channel, unsigned index) {
    if (epilogue.scale) sum *= epilogue.scale[channel];
    if (epilogue.shift) sum += epilogue.shift[channel];
    if (epilogue.addend) sum += epilogue.addend[index];
    sum = sum < epilogue.low ? epilogue.low : sum;
    return sum > epilogue.high ? epilogue.high : sum;
}
