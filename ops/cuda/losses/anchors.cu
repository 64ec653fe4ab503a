// Losses that are sums of a term for each element. Each block gives the sum of its own terms.

template <class Term>
__device__ inline void sum_terms(float* sums, double factor, int count, Term term) {
    double sum = 0;
#pragma unroll 4
    FOR_EACH(i, count) sum += double(term(i));
    sum = block_sum(sum);
    if (threadIdx.x == 0) sums[blockIdx.x] = sum * factor;
}

struct Regression {
    const float* x;
    const float* targets;
    const float* inside;
    const float* outside;
    float beta;
};

__device__ inline float error_at(const Regression& r, int i) {
    return r.inside[i] * (r.x[i] - r.targets[i]);
}

KERNEL smooth_l1(Run run, Regression r, double factor, float* sums, int count) {
    if (run.has_ended()) return;
    sum_terms(sums, factor, count, [&](int i) {
        const float size = fabsf(error_at(r, i));
        return r.outside[i] * (size < r.beta ? size * size / (2 * r.beta) : size - r.beta / 2);
    });
}

KERNEL smooth_l1_gradient(Run run, Regression r, float factor, const float* dy, float* dx,
                          int count) {
    if (run.has_ended()) return;
    FOR_EACH(i, count) {
        const float slope = error_at(r, i) / r.beta;
        const float limited = slope < -1 ? -1 : slope > 1 ? 1 : slope;
        dx[i] = r.outside[i] * r.inside[i] * limited * (*dy * factor);
    }
}

// Labels are int32 or int64: 0, 1, or -1 for an element that is ignored.
struct Labels {
    const void* values;
    int is_wide;
};

__device__ inline long long label_at(const Labels& labels, int i) {
    return labels.is_wide ? static_cast<const long long*>(labels.values)[i]
                          : static_cast<const int*>(labels.values)[i];
}

KERNEL count_labels(Run run, Labels labels, double factor, float* sums, int count) {
    if (run.has_ended()) return;
    sum_terms(sums, factor, count, [&](int i) { return label_at(labels, i) >= 0; });
}

__device__ inline float divisor_from(const float* counted) {
    return counted ? fmaxf(*counted, 1) : 1;
}

KERNEL sigmoid_loss(Run run, const float* x, Labels labels, const float* counted, double factor,
                    float* sums, int count) {
    if (run.has_ended()) return;
    sum_terms(sums, factor / double(divisor_from(counted)), count, [&](int i) {
        const long long label = label_at(labels, i);
        if (label < -1 || label > 1) run.refuse();
        const float against = label == 1 ? -x[i] : x[i];
        return label < 0 ? 0 : larger(against, 0) + log1pf(expf(-fabsf(against)));
    });
}

KERNEL sigmoid_loss_gradient(Run run, const float* x, Labels labels, const float* counted,
                             float factor, const float* dy, float* dx, int count) {
    if (run.has_ended()) return;
    const float scale = *dy * factor / divisor_from(counted);
    FOR_EACH(i, count) {
        const long long label = label_at(labels, i);
        if (label < -1 || label > 1) return run.refuse();
        dx[i] = (label < 0 ? 0 : 1 / (1 + expf(-x[i])) - (label == 1)) * scale;
    }
}
