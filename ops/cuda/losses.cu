// Softmax, and what compares scores with labels of the type Label. Unless a kernel strides with
// FOR_EACH, a block works on one row. Null weights are ones.

constexpr float LEAST_PROBABILITY = 1e-20f;

// What a row's loss counts for. `total` is the sum of the weights, and is null if they are.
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

// The logarithm of the softmax, from the statistics of the block's row.
struct LogSoftmax {
    float top, log_sum;

    __device__ LogSoftmax(const float* row, int classes) {
        top = minus_infinity();
        FOR_EACH_IN_BLOCK(c, classes) top = fmaxf(top, row[c]);
        top = reduce_block(top, [](float a, float b) { return fmaxf(a, b); });
        float sum = 0;
        FOR_EACH_IN_BLOCK(c, classes) sum += expf(row[c] - top);
        log_sum = logf(block_sum(sum));
    }

    __device__ float operator()(float score) const { return score - top - log_sum; }
};

KERNEL softmax(Run run, const float* x, float* y, int classes) {
    if (run.has_ended()) return;
    const int start = blockIdx.x * classes;
    const LogSoftmax log_softmax(x + start, classes);
    FOR_EACH_IN_BLOCK(c, classes) y[start + c] = expf(log_softmax(x[start + c]));
}

KERNEL softmax_gradient(Run run, const float* y, const float* dy, float* dx, int classes) {
    if (run.has_ended()) return;
    const int start = blockIdx.x * classes;
    float mean = 0;
    FOR_EACH_IN_BLOCK(c, classes) mean += y[start + c] * dy[start + c];
    mean = block_sum(mean);
    FOR_EACH_IN_BLOCK(c, classes) dx[start + c] = y[start + c] * (dy[start + c] - mean);
}

// Either `labels` or `distributions` is null, and `probabilities` may be.
KERNEL softmax_loss(Run run, const float* x, const Label* labels, const float* distributions,
                    const float* weights, const float* total, Averaging averaging,
                    float* probabilities, float* losses, int classes) {
    if (run.has_ended()) return;
    const int row = blockIdx.x, start = row * classes;
    const LogSoftmax log_softmax(x + start, classes);
    if (probabilities)
        FOR_EACH_IN_BLOCK(c, classes) probabilities[start + c] = expf(log_softmax(x[start + c]));
    float loss = 0;
    if (distributions) {
        float mass = 0;
        FOR_EACH_IN_BLOCK(c, classes) {
            const float wanted = distributions[start + c];
            if (wanted < 0) run.refuse();
            mass += wanted;
            loss -= wanted * larger(log_softmax(x[start + c]), logf(LEAST_PROBABILITY));
        }
        if (!(fabsf(block_sum(mass) - 1) < 1e-3f)) run.refuse();
        loss = block_sum(loss);
    } else if (is_class(labels[row], classes)) {
        loss = -log_softmax(x[start + labels[row]]);
    } else {
        run.refuse();
    }
    if (threadIdx.x == 0) losses[row] = double(loss) * row_factor(averaging, weights, total, row);
}

KERNEL softmax_loss_gradient(Run run, const float* probabilities, const Label* labels,
                             const float* distributions, const float* weights, const float* total,
                             Averaging averaging, const float* dloss, float* dx, int classes) {
    if (run.has_ended()) return;
    const int row = blockIdx.x, start = row * classes;
    if (labels && !is_class(labels[row], classes)) return run.refuse();
    const float factor = row_factor(averaging, weights, total, row) * double(*dloss);
    FOR_EACH_IN_BLOCK(c, classes) {
        const float wanted = labels ? c == labels[row] : distributions[start + c];
        dx[start + c] = (probabilities[start + c] - wanted) * factor;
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

// One for each row whose label is among the top scores, and zero for the others.
KERNEL top_hits(Run run, const float* scores, const Label* labels, float* hits, int classes,
                int top_k) {
    if (run.has_ended()) return;
    const float* row = scores + blockIdx.x * classes;
    const Label label = labels[blockIdx.x];
    const float own = is_class(label, classes) ? row[label] : 0;
    int ahead = 0;
    FOR_EACH_IN_BLOCK(c, classes) ahead += row[c] > own || (row[c] == own && c < label);
    ahead = block_sum(ahead);
    const bool is_hit = is_class(label, classes) && own == own && ahead < top_k;
    if (threadIdx.x == 0) hits[blockIdx.x] = is_hit;
}
