// Sums over many elements, in double precision and in a fixed order.

// y is [parts, results]. The terms are x, times `other` if that is given.
KERNEL sum_channels(Run run, const float* __restrict__ x, const float* __restrict__ other,
                    float* __restrict__ y, Reduction r, double factor) {
    if (run.has_ended()) return;
    const Member me(r);
    double sum = 0;
    if (other)
        for_each_term(r, me, [&](unsigned i) { sum += double(x[i] * other[i]); });
    else
        for_each_term(r, me, [&](unsigned i) { sum += double(x[i]); });
    sum = team_sum(r, me, sum);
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
#pragma unroll 8
        for (int i = thread_in(job); i < count; i += step) {
            const double x = job.x[i];
            sum += job.term == SQUARE ? x * x : job.term == MAGNITUDE ? fabs(x) : x;
        }
    }
    sum = block_sum(sum) * job.factor;
    if (threadIdx.x != 0) return;
    if (job.parts > 1)
        static_cast<double*>(job.y)[blockIdx.x - job.first_block] = sum;
    else
        *static_cast<float*>(job.y) = sum;
}
