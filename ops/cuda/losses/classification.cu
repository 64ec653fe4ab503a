// Losses and accuracy, for labels of the type Label. Null weights are ones.

constexpr float LEAST_PROBABILITY = 1e-20f;

// How the rows' losses are averaged. `total` is the sum of the weights, or null without weights.
struct Averaging {
    double scale;
    int rows, by_batch_size;
};

__device__ double row_factor(const Averaging& averaging, const float* weights, const float* total,
                             int row) {
    const double sum = total ? double(*total) : averaging.rows;
    const double divisor = averaging.by_batch_size ? averaging.rows : sum;
    return (weights ? double(weights[row]) : 1) * (sum > 0 ? averaging.scale / divisor : 0);
}

__device__ inline bool is_class(Label label, int classes) { return 0 <= label && label < classes; }

// How the softmax loss takes its labels.
struct Labelling {
    double smoothing;
    long long ignore_index;
    int ignores;
};

__device__ inline bool is_ignored(const Labelling& labelling, const Label* labels, int row) {
    return labelling.ignores && labels[row] == labelling.ignore_index;
}

KERNEL counted_weights(Run run, const Label* labels, Labelling labelling, const float* weights,
                       float* counted, int rows) {
    if (run.has_ended()) return;
    FOR_EACH(row, rows) {
        counted[row] = is_ignored(labelling, labels, row) ? 0 : weights ? weights[row] : 1;
    }
}

// A group of threads works on each row: a power of two within a warp, or else a whole block.
struct Rows {
    int count, classes, group_size;
};

// Threads past the last row get a row without classes, so that they still join the reductions.
struct Row {
    int index, start, classes, rank, group_size;

    __device__ Row(const Rows& rows) : rank(threadIdx.x % rows.group_size), group_size(rows.group_size) {
        index = blockIdx.x * (blockDim.x / group_size) + threadIdx.x / group_size;
        classes = index < rows.count ? rows.classes : 0;
        index = min(index, rows.count - 1);
        start = index * rows.classes;
    }

    __device__ bool is_first() const { return rank == 0 && classes > 0; }

    template <class T, class Combine>
    __device__ T reduce(T value, Combine combine) const {
        return reduce_group(value, group_size, combine);
    }

    template <class T>
    __device__ T sum(T value) const {
        return reduce(value, [](T a, T b) { return a + b; });
    }
};

#define FOR_EACH_IN_ROW(i, row) \
    for (int i = row.start + row.rank; i < row.start + row.classes; i += row.group_size)

// The logarithm of the softmax, from the statistics of a row.
struct LogSoftmax {
    float top, log_sum;

    __device__ LogSoftmax(const float* x, const Row& row) {
        top = minus_infinity();
        FOR_EACH_IN_ROW(i, row) top = fmaxf(top, x[i]);
        top = row.reduce(top, [](float a, float b) { return fmaxf(a, b); });
        Sum sum;
        FOR_EACH_IN_ROW(i, row) sum += expf(x[i] - top);
        log_sum = logf(row.sum(sum.total));
    }

    __device__ float operator()(float score) const { return score - top - log_sum; }
};

// Either `labels` or `distributions` is null, and `probabilities` may be. There is a loss for each
// block.
KERNEL softmax_loss(Run run, const float* x, const Label* labels, const float* distributions,
                    Labelling labelling, const float* weights, const float* total,
                    Averaging averaging, float* probabilities, float* losses, Rows rows) {
    if (run.has_ended()) return;
    const Row row(rows);
    const LogSoftmax log_softmax(x, row);
    if (probabilities) FOR_EACH_IN_ROW(i, row) probabilities[i] = expf(log_softmax(x[i]));
    const bool counts = !is_ignored(labelling, labels, row.index);
    float loss = 0;
    if (distributions) {
        Sum mass, gain;
        FOR_EACH_IN_ROW(i, row) {
            const float wanted = distributions[i];
            if (wanted < 0) run.refuse();
            mass += wanted;
            gain += wanted * larger(log_softmax(x[i]), logf(LEAST_PROBABILITY));
        }
        if (!(fabsf(row.sum(mass.total) - 1) < 1e-3f) && row.is_first()) run.refuse();
        loss = -row.sum(gain.total);
    } else if (is_class(labels[row.index], rows.classes)) {
        loss = -log_softmax(x[row.start + labels[row.index]]);
    } else if (counts) {
        run.refuse();
    }
    if (const float smoothing = labelling.smoothing) {
        Sum logs;
        FOR_EACH_IN_ROW(i, row) logs += log_softmax(x[i]);
        loss = (1 - smoothing) * loss - smoothing * row.sum(logs.total) / rows.classes;
    }
    const double share = double(loss) * row_factor(averaging, weights, total, row.index);
    const double sum = block_sum(row.is_first() && counts ? share : 0);
    if (threadIdx.x == 0) losses[blockIdx.x] = sum;
}

KERNEL softmax_loss_gradient(Run run, const float* probabilities, const Label* labels,
                             const float* distributions, Labelling labelling, const float* weights,
                             const float* total, Averaging averaging, const float* dloss, float* dx,
                             Rows rows) {
    if (run.has_ended()) return;
    const Row row(rows);
    const Label label = labels ? labels[row.index] : 0;
    const bool counts = !is_ignored(labelling, labels, row.index);
    if (counts && !is_class(label, rows.classes)) return run.refuse();
    const float kept = 1 - labelling.smoothing, even = labelling.smoothing / rows.classes;
    const float factor = row_factor(averaging, weights, total, row.index) * double(*dloss);
    FOR_EACH_IN_ROW(i, row) {
        const float wanted = labels ? i - row.start == label : distributions[i];
        dx[i] = counts ? (probabilities[i] - even - kept * wanted) * factor : 0;
    }
}

KERNEL cross_entropy(Run run, const float* x, const Label* labels, float* y, int rows,
                     int classes) {
    if (run.has_ended()) return;
    FOR_EACH(row, rows) {
        if (!is_class(labels[row], classes)) return run.refuse();
        y[row] = -logf(larger(x[row * classes + labels[row]], LEAST_PROBABILITY));
    }
}

KERNEL cross_entropy_gradient(Run run, const float* x, const Label* labels, const float* dy,
                              float* dx, int rows, int classes) {
    if (run.has_ended()) return;
    FOR_EACH(i, rows * classes) {
        const int row = i / classes;
        if (!is_class(labels[row], classes)) return run.refuse();
        dx[i] = i % classes == labels[row] ? -dy[row] / larger(x[i], LEAST_PROBABILITY) : 0;
    }
}

// For each block, `share` times the number of its rows whose label is among the top scores.
KERNEL top_hits(Run run, const float* scores, const Label* labels, int top_k, double share,
                float* hits, Rows rows) {
    if (run.has_ended()) return;
    const Row row(rows);
    const Label label = labels[row.index];
    const bool is_known = is_class(label, rows.classes);
    const float own = is_known ? scores[row.start + label] : 0;
    int ahead = 0;
    FOR_EACH_IN_ROW(i, row) ahead += scores[i] > own || (scores[i] == own && i - row.start < label);
    ahead = row.sum(ahead);
    const int count = block_sum(int(row.is_first() && is_known && own == own && ahead < top_k));
    if (threadIdx.x == 0) hits[blockIdx.x] = count * share;
}
