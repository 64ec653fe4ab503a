// Elementwise kernels. An output may be an input of the same shape.

// A null weight is one.
struct Term {
    const float* x;
    const float* weight;
};

__device__ inline float4 plus(float4 sum, const Term& term, int first, int count) {
    const float weight = term.weight ? *term.weight : 1;
    const auto add = [weight](float so_far, float x) { return so_far + x * weight; };
    return each(add, sum, load_quad(term.x, first, count));
}

// y = formula(a, b, p, q) + extra, within bounds. Null operands are zeros. Where `p_at` or `q_at`
// is given, the constant is read from there.
struct Job {
    const float* a;
    const float* b;
    const float* p_at;
    const float* q_at;
    Term extra;
    float* y;
    int formula;
    float p, q;
    Bounds bounds;
    int count, is_b_single, first_block;
};

struct Jobs {
    Job at[JOBS];
};

__device__ inline void work_on(const Job& job) {
    const int first = 4 * thread_in(job), count = job.count;
    if (first >= count) return;
    const float4 a = job.a ? load_quad(job.a, first, count) : splat(0);
    float4 b = splat(0);
    if (job.b) b = job.is_b_single ? splat(*job.b) : load_quad(job.b, first, count);
    const float p = job.p_at ? *job.p_at : job.p, q = job.q_at ? *job.q_at : job.q;
    float4 y = evaluate(job.formula, a, b, p, q);
    if (job.extra.x) y = plus(y, job.extra, first, count);
    store_quad(job.y, first, count, clamped(y, job.bounds));
}

KERNEL map_one(Run run, Job job) {
    if (run.has_ended()) return;
    work_on(job);
}

KERNEL map_many(Run run, Jobs jobs) {
    if (run.has_ended()) return;
    work_on(job_of_block(jobs.at));
}

struct Axis {
    Divisor size;
    int a_stride, b_stride;
};

// The axes of y, from the innermost. The unused ones are zeros.
struct Axes {
    Axis at[MAX_AXES];
};

KERNEL map_broadcast(Run run, const float* a, const float* b, float* y, int formula, float p,
                     float q, Bounds bounds, int count, Axes axes) {
    if (run.has_ended()) return;
    const auto fetch = [&](int index, float& from_a, float& from_b) {
        int rest = min(index, count - 1), in_a = 0, in_b = 0;
#pragma unroll
        for (const Axis& axis : axes.at) {
            if (!axis.size.value) break;
            const int coordinate = pop_digit(rest, axis.size);
            in_a += coordinate * axis.a_stride;
            in_b += coordinate * axis.b_stride;
        }
        from_a = a[in_a];
        from_b = b[in_b];
    };
    FOR_EACH_QUAD(first, count) {
        float4 u, v;
        fetch(first, u.x, v.x);
        fetch(first + 1, u.y, v.y);
        fetch(first + 2, u.z, v.z);
        fetch(first + 3, u.w, v.w);
        store_quad(y, first, count, clamped(evaluate(formula, u, v, p, q), bounds));
    }
}

struct Terms {
    Term at[TERMS];
};

KERNEL add_terms(Run run, float* y, float factor, Bounds bounds, int count, int length,
                 Terms terms) {
    if (run.has_ended()) return;
    FOR_EACH_QUAD(first, count) {
        float4 sum = splat(0);
#pragma unroll 4
        for (int i = 0; i < length; ++i) sum = plus(sum, terms.at[i], first, count);
        sum = each([factor](float total) { return total * factor; }, sum);
        store_quad(y, first, count, clamped(sum, bounds));
    }
}
