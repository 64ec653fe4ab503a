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

// y = x * scale + shift + other * other_scale, within bounds. All but x and y may be null, and y
// may be x.
KERNEL scale_channels(Run run, const float* x, const float* scale, const float* shift,
                      const float* other, const float* other_scale, float* y, Bounds bounds,
                      Divisor channels, Divisor inner, int count) {
    if (run.has_ended()) return;
    const auto multiply_add = [](float a, float b, float c) { return a * b + c; };
    FOR_EACH_QUAD(first, count) {
        const float4 u = load_quad(x, first, count);
        const float4 v = other ? load_quad(other, first, count) : splat(0);
        const QuadChannels quad(first, channels, inner);
        float4 sum = each(multiply_add, u, quad.pick(scale, 1), quad.pick(shift, 0));
        if (other) sum = each(multiply_add, v, quad.pick(other_scale, 1), sum);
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

// The sums of x and of x * other, as [channels, parts, 2].
KERNEL channel_moments(Run run, const float* __restrict__ x, const float* __restrict__ other,
                       double* __restrict__ moments, Reduction r) {
    if (run.has_ended()) return;
    const Member me(r);
    double sum = 0, products = 0;
    const auto add = [&](double a, double b) { sum += a, products += a * b; };
    if (other == x)
        add_terms<false>(r, me, x, other, add);
    else
        add_terms<true>(r, me, x, other, add);
    sum = thread_group_sum(r, me, sum);
    products = thread_group_sum(r, me, products);
    if (!me.is_first(r)) return;
    moments[2 * (me.result * r.parts + me.part)] = sum;
    moments[2 * (me.result * r.parts + me.part) + 1] = products;
}

// A warp adds up the parts of a channel's moments. Its first lane then goes on alone.
struct Moments {
    int channel;
    double sum = 0, products = 0;
    bool goes_on;

    __device__ Moments(const double* moments, const Reduction& r) {
        const int lane = threadIdx.x % WARP;
        channel = (blockIdx.x * blockDim.x + threadIdx.x) / WARP;
        for (int part = lane; part < r.parts && channel < r.channels; part += WARP) {
            sum += moments[2 * (channel * r.parts + part)];
            products += moments[2 * (channel * r.parts + part) + 1];
        }
        sum = warp_sum(sum);
        products = warp_sum(products);
        goes_on = lane == 0 && channel < r.channels;
    }
};

KERNEL batch_statistics(Run run, const double* moments, Reduction r, const float* scale,
                        const float* bias, const float* mean, const float* variance,
                        double epsilon, double rate, double bessel, float* new_mean,
                        float* new_variance, float* batch_mean, float* batch_inverse_std,
                        float* x_scale, float* shift) {
    if (run.has_ended()) return;
    const Moments m(moments, r);
    if (!m.goes_on) return;
    const int c = m.channel;
    const double count = double(r.outer) * r.inner, centre = m.sum / count;
    const double rough = m.products / count - centre * centre, spread = rough < 0 ? 0 : rough;
    const double inverse_std = 1 / sqrt(spread + epsilon), factor = double(scale[c]) * inverse_std;
    const double old_mean = mean[c], old_variance = variance[c];
    x_scale[c] = factor;
    shift[c] = double(bias[c]) - centre * factor;
    new_mean[c] = old_mean + rate * (centre - old_mean);
    new_variance[c] = old_variance + rate * (spread * bessel - old_variance);
    batch_mean[c] = centre;
    batch_inverse_std[c] = inverse_std;
}

// From the moments of dy and x. Then dx = dy * dy_scale + shift + x * x_scale, or with `is_test`,
// where `spread` is the variance, only the first term.
KERNEL batch_gradients(Run run, const double* moments, Reduction r, const float* scale,
                       const float* mean, const float* spread, double epsilon, int is_test,
                       float* dscale, float* dbias, float* dy_scale, float* shift, float* x_scale) {
    if (run.has_ended()) return;
    const Moments m(moments, r);
    if (!m.goes_on) return;
    const int c = m.channel;
    const double count = double(r.outer) * r.inner, centre = mean[c], given = spread[c];
    const double inverse_std = is_test ? 1 / sqrt(given + epsilon) : given;
    const double slope = (m.products - centre * m.sum) * inverse_std;
    const double factor = double(scale[c]) * inverse_std;
    const double pull = factor * slope * inverse_std / count;
    dscale[c] = slope;
    dbias[c] = m.sum;
    dy_scale[c] = factor;
    x_scale[c] = -pull;
    shift[c] = pull * centre - factor * m.sum / count;
}
