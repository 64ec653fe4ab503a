// The kernel that updates some of a table's rows. `Update` is described in ops/templates.

struct Update {
    int rule;
    float* table;
    const float* gradient;
    const float* rate;
    float* first;
    float* second;
    float* steps;
    const long long* iteration;
    int is_row_wise;
    double momentum, keep, gain;
    float epsilon, weight_decay;
};

// What Adam multiplies its first moment by. `adapts` says whether the second then divides it.
__device__ inline float adam_factor(const Update& u, bool& adapts) {
    const double count = *u.iteration + 1.0, faded = pow(u.keep, count);
    double factor = 1 / (1 - pow(u.momentum, count));
    if (u.rule == RADAM) {
        const double limit = 2 / u.gain - 1, span = limit - 2 * count * faded / (1 - faded);
        adapts = span >= 5;
        if (!adapts) return factor;
        factor *= sqrt((span - 4) * (span - 2) * limit / ((limit - 4) * (limit - 2) * span));
    }
    return factor * sqrt(1 - faded);
}

// The keys are sorted. The warp of a row's first key applies all of that row's updates in turn,
// and each lane keeps to its own columns.
KERNEL update_rows(Run run, const long long* keys, int count, int width, Update u) {
    if (run.has_ended()) return;
    const int head = warp_number(), lane = threadIdx.x % WARP;
    if (head >= count) return;
    const int row = rank_of(keys[head]);
    const float rate = *u.rate, momentum = u.momentum, keep = u.keep, gain = u.gain;
    if ((head && rank_of(keys[head - 1]) == row) || (u.rule == SCALE && rate == 1)) return;
    bool adapts = true;
    const float factor = u.iteration ? adam_factor(u, adapts) : 1, fresh = 1 - u.momentum;
    float second = u.is_row_wise ? u.second[row] : 0;
    for (int i = head; i < count && rank_of(keys[i]) == row; ++i) {
        const int position = position_of(keys[i]);
        const auto slope_at = [&](int j) {
            const float given = u.gradient[position * width + j];
            return u.rule == ADAGRAD ? given + u.weight_decay * u.table[row * width + j] : given;
        };
        if (u.is_row_wise) {
            Sum squares;
            for (int j = lane; j < width; j += WARP) squares += slope_at(j) * slope_at(j);
            second = keep * second + gain * warp_sum(squares.total) / width;
        }
        for (int j = lane; j < width; j += WARP) {
            const int at = row * width + j;
            const float slope = slope_at(j);
            float first = u.first ? u.first[at] : 0, step = slope, scale = rate;
            if (u.second && !u.is_row_wise)
                u.second[at] = second = keep * u.second[at] + gain * slope * slope;
            if (u.rule == ADAGRAD) {
                step = slope / (sqrtf(second) + u.epsilon);
            } else if (u.rule == ADAM || u.rule == RADAM) {
                first = momentum * first + fresh * slope;
                step = adapts ? first * factor / (sqrtf(second) + u.epsilon) : first * factor;
            } else if (u.rule == ADADELTA) {
                step = sqrtf(first + u.epsilon) / sqrtf(second + u.epsilon) * slope;
                first = keep * first + gain * step * step;
            } else if (u.rule == MOMENTUM || u.rule == NESTEROV) {
                const float carried = momentum * first;
                first = carried + rate * slope;
                step = u.rule == NESTEROV ? (1 + momentum) * first - carried : first;
                scale = -1;
            }
            u.table[at] = u.rule == SCALE ? u.table[at] * rate : u.table[at] + scale * step;
            if (u.first) u.first[at] = first;
            if (u.steps) u.steps[position * width + j] = step;
        }
    }
    if (u.is_row_wise && lane == 0) u.second[row] = second;
}
