// Kernels in which each element stands alone. An output may be one of the inputs.

// y = f(x...), four elements at a time as far as the addresses allow.
template <class F, class... Floats>
__device__ void map(int count, float* y, F f, const Floats*... x) {
    const bool is_aligned = (size_t(y) | ... | size_t(x)) % sizeof(float4) == 0;
    const int quads = is_aligned ? count / 4 : 0;
    const auto on_quads = [f](auto... q) {
        return float4{f(q.x...), f(q.y...), f(q.z...), f(q.w...)};
    };
    FOR_EACH(i, quads) {
        reinterpret_cast<float4*>(y)[i] = on_quads(reinterpret_cast<const float4*>(x)[i]...);
    }
    FOR_EACH(i, count - 4 * quads) y[4 * quads + i] = f(x[4 * quads + i]...);
}

KERNEL relu(Run run, const float* x, float* y, int count) {
    if (run.has_ended()) return;
    map(count, y, [](float x) { return x < 0 ? 0 : x; }, x);
}

KERNEL relu_gradient(Run run, const float* y, const float* dy, float* dx, int count) {
    if (run.has_ended()) return;
    map(count, dx, [](float y, float dy) { return y > 0 ? dy : 0; }, y, dy);
}

KERNEL sigmoid(Run run, const float* x, float* y, int count) {
    if (run.has_ended()) return;
    map(count, y, [](float x) { return 1 / (1 + expf(-x)); }, x);
}

KERNEL sigmoid_gradient(Run run, const float* y, const float* dy, float* dx, int count) {
    if (run.has_ended()) return;
    map(count, dx, [](float y, float dy) { return dy * y * (1 - y); }, y, dy);
}

KERNEL hyperbolic_tangent(Run run, const float* x, float* y, int count) {
    if (run.has_ended()) return;
    map(count, y, [](float x) { return tanhf(x); }, x);
}

KERNEL hyperbolic_tangent_gradient(Run run, const float* y, const float* dy, float* dx, int count) {
    if (run.has_ended()) return;
    map(count, dx, [](float y, float dy) { return dy * (1 - y * y); }, y, dy);
}

// y = a * a_weight + b * b_weight. A null weight is one, and a null b is left out.
KERNEL weighted_sum(Run run, const float* a, const float* a_weight, const float* b,
                    const float* b_weight, float* y, int count) {
    if (run.has_ended()) return;
    const float u = a_weight ? *a_weight : 1, v = b_weight ? *b_weight : 1;
    if (b)
        map(count, y, [u, v](float a, float b) { return a * u + b * v; }, a, b);
    else
        map(count, y, [u](float a) { return a * u; }, a);
}

// `step` may be null.
KERNEL momentum_update(Run run, const float* gradient, const float* velocity, const float* lr,
                       const float* parameter, float* step, float* new_velocity,
                       float* new_parameter, float momentum, int nesterov, int count) {
    if (run.has_ended()) return;
    const float rate = *lr;
    FOR_EACH(i, count) {
        const float before = velocity[i], after = momentum * before + rate * gradient[i];
        const float change = nesterov ? (1 + momentum) * after - momentum * before : after;
        new_parameter[i] = parameter[i] - change;
        new_velocity[i] = after;
        if (step) step[i] = change;
    }
}

// Elements of `width` bytes each become the low end of `bits`.
KERNEL fill(Run run, void* y, unsigned long long bits, int width, int count) {
    if (run.has_ended()) return;
    FOR_EACH(i, count) {
        if (width == 1) static_cast<unsigned char*>(y)[i] = bits;
        if (width == 2) static_cast<unsigned short*>(y)[i] = bits;
        if (width == 4) static_cast<unsigned*>(y)[i] = bits;
        if (width == 8) static_cast<unsigned long long*>(y)[i] = bits;
    }
}
