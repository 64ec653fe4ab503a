// Sums over many elements, in double precision and in a fixed order.

// y is [parts, results]. The terms are x, times `other` if that is given.
KERNEL sum_channels(Run run, const float* __restrict__ x, const float* __restrict__ other,
                    float* __restrict__ y, Reduction r, double factor) {
    if (run.has_ended()) return;
    const Member me(r);
    double sum = 0;
    if (other)
        add_terms<true>(r, me, x, other, [&](float a, float b) { sum += double(a * b); });
    else
        add_terms<false>(r, me, x, other, [&](double a, float) { sum += a; });
    sum = thread_group_sum(r, me, sum);
    if (me.is_first(r)) y[me.part * r.results + me.result] = sum * factor;
}

enum Term { PLAIN, SQUARE, MAGNITUDE };

// Each of the `parts` blocks sums its share of x. With several parts, y holds doubles, which a
// second job then gets as `parts_at` in place of x.
struct Total {
    const float* x;
    const double* parts_at;
    void* y;
    double factor;
    int term, count, parts, first_block;
};

struct Totals {
    Total at[JOBS];
};

KERNEL sum_totals(Run run, Totals jobs) {
    if (run.has_ended()) return;
    const Total& job = job_of_block(jobs.at);
    const int count = job.count, step = job.parts * blockDim.x;
    double sum = 0;
    if (job.parts_at) {
        FOR_EACH_IN_BLOCK(i, count) sum += job.parts_at[i];
    } else {
        const auto term = [&](float x) {
            const float factor = job.term == SQUARE ? x : job.term == MAGNITUDE && x < 0 ? -1 : 1;
            return double(x) * double(factor);
        };
        for (int first = 4 * thread_in(job); first < count; first += 4 * step) {
            const float4 quad = load_quad(job.x, first, count);
            sum += term(quad.x) + term(first + 1 < count ? quad.y : 0);
            sum += term(first + 2 < count ? quad.z : 0) + term(first + 3 < count ? quad.w : 0);
        }
    }
    sum = block_sum(sum) * job.factor;
    if (threadIdx.x != 0) return;
    if (job.parts > 1)
        static_cast<double*>(job.y)[blockIdx.x - job.first_block] = sum;
    else
        *static_cast<float*>(job.y) = sum;
}
