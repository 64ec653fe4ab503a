// Scaling and shifting each channel of tensors that lie as [outer, channels, inner].

// The channels of four elements in a row.
struct QuadChannels {
    int at[4];
    bool are_aligned;

    __device__ QuadChannels(int index, const Divisor& channels, const Divisor& inner) {
        int column = pop_digit(index, inner), channel = pop_digit(index, channels);
        are_aligned = inner.value == 1 && channels.value % 4 == 0;
#pragma unroll
        for (int i = 0; i < 4; ++i) {
            at[i] = channel;
            if (++column < inner.value) continue;
            column = 0;
            channel = channel + 1 < channels.value ? channel + 1 : 0;
        }
    }

    __device__ float4 pick(const float* vector, float otherwise) const {
        if (!vector) return splat(otherwise);
        if (are_aligned) return load_quad(vector, at[0], at[0] + 4);
        return {vector[at[0]], vector[at[1]], vector[at[2]], vector[at[3]]};
    }
};

// y = y * scale + shift + addend, within bounds. All pointers but y may be null.
KERNEL scale_channels(Run run, float* y, const float* scale, const float* shift,
                      const float* addend, Bounds bounds, Divisor channels, Divisor inner,
                      int count) {
    if (run.has_ended()) return;
    const auto affine = [](float x, float a, float b, float c) { return x * a + b + c; };
    FOR_EACH_QUAD(first, count) {
        const float4 x = load_quad(y, first, count);
        const float4 term = addend ? load_quad(addend, first, count) : splat(0);
        const QuadChannels quad(first, channels, inner);
        const float4 sum = each(affine, x, quad.pick(scale, 1), quad.pick(shift, 0), term);
        store_quad(y, first, count, clamped(sum, bounds));
    }
}

// Composes a scale and shift with a normalization that follows them. Any input may be null.
KERNEL compose(Run run, const float* old_scale, const float* old_shift, const float* scale,
               const float* bias, const float* mean, const float* variance, double epsilon,
               float* new_scale, float* new_shift, int channels) {
    if (run.has_ended()) return;
    FOR_EACH(c, channels) {
        double factor = scale ? scale[c] : 1, shift = old_shift ? old_shift[c] : 0;
        if (mean) factor /= sqrt(double(variance[c]) + epsilon), shift -= double(mean[c]);
        new_scale[c] = old_scale ? factor * double(old_scale[c]) : factor;
        shift = shift != 0 ? shift * factor : 0;  // the factor may be infinite
        new_shift[c] = bias ? shift + double(bias[c]) : shift;
    }
}
