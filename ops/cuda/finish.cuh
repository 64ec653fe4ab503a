// What a product does to each sum as it writes it. Any pointer may be null.
struct Finish {
    const float* scale;
    const float* shift;
    const float* addend;
    float low, high;
};

// `channel` indexes the scale and the shift, and `index` the addend. A NaN stays one.
__device__ inline float finished(float sum, const Finish& finish, unsigned channel, unsigned index) {
    if (finish.scale) sum *= finish.scale[channel];
    if (finish.shift) sum += finish.shift[channel];
    if (finish.addend) sum += finish.addend[index];
    sum = sum < finish.low ? finish.low : sum;
    return sum > finish.high ? finish.high : sum;
}
