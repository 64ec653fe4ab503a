// Optimizers' updates, for many parameters in one launch. Outputs may be inputs, or null.

// Each kernel below gives the moments, and the constants a, b and c, their meaning.
struct Update {
    const float* parameter;
    const float* gradient;
    const float* first;
    const float* second;
    const float* lr;
    const long long* iteration;
    float* new_parameter;
    float* new_first;
    float* new_second;
    float* step;
    float a, b, c;
    int count, first_block;
};

struct Updates {
    Update at[JOBS];
};

// Applies `rule(parameter, gradient, first, second)` to this thread's quad. The rule changes its
// arguments, and leaves the step in place of the gradient.
template <class Rule>
__device__ inline void update(const Update& job, Rule rule) {
    const int at = 4 * thread_in(job), count = job.count;
    if (at >= count) return;
    const auto load = [=](const float* x) { return x ? load_quad(x, at, count) : splat(0); };
    float4 p = load(job.parameter), g = load(job.gradient);
    float4 m = load(job.first), v = load(job.second);
    rule(p.x, g.x, m.x, v.x);
    rule(p.y, g.y, m.y, v.y);
    rule(p.z, g.z, m.z, v.z);
    rule(p.w, g.w, m.w, v.w);
    store_quad(job.new_parameter, at, count, p);
    store_quad(job.new_first, at, count, m);
    store_quad(job.new_second, at, count, v);
    store_quad(job.step, at, count, g);
}

KERNEL momentum_update(Run run, Updates jobs) {
    if (run.has_ended()) return;
    const Update& job = job_of_block(jobs.at);
    const float lr = *job.lr, momentum = job.a, weight_decay = job.b;
    const bool nesterov = job.c != 0;
    update(job, [=](float& parameter, float& gradient, float& velocity, float&) {
        if (weight_decay != 0) gradient += weight_decay * parameter;
        const float before = velocity;
        velocity = momentum * before + lr * gradient;
        gradient = nesterov ? (1 + momentum) * velocity - momentum * before : velocity;
        parameter -= gradient;
    });
}

KERNEL adagrad_update(Run run, Updates jobs) {
    if (run.has_ended()) return;
    const Update& job = job_of_block(jobs.at);
    const float lr = *job.lr, decay = job.a, weight_decay = job.b, epsilon = job.c;
    update(job, [=](float& parameter, float& gradient, float& moment, float& effective_lr) {
        gradient += weight_decay * parameter;
        moment = decay * moment + gradient * gradient;
        effective_lr = lr / (sqrtf(moment) + epsilon);
        gradient *= effective_lr;
        parameter += gradient;
    });
}

KERNEL rms_prop_update(Run run, Updates jobs) {
    if (run.has_ended()) return;
    const Update& job = job_of_block(jobs.at);
    const float lr = *job.lr, rate = job.a, momentum = job.b, epsilon = job.c;
    update(job, [=](float&, float& gradient, float& mean_square, float& velocity) {
        mean_square += rate * (gradient * gradient - mean_square);
        velocity = momentum * velocity + lr * gradient / sqrtf(mean_square + epsilon);
        gradient = velocity;
    });
}

// The rates are 1 - beta, which float32 holds more exactly than it does beta.
KERNEL adam_update(Run run, Updates jobs) {
    if (run.has_ended()) return;
    const Update& job = job_of_block(jobs.at);
    if (*job.iteration < 0) return run.refuse();
    const float lr = *job.lr, first_rate = job.a, second_rate = job.b, epsilon = job.c;
    const float steps = *job.iteration + 1;
    const auto gathered = [steps](float rate) { return -expm1f(steps * log1pf(-rate)); };
    const float correction = sqrtf(gathered(second_rate)) / gathered(first_rate);
    update(job, [=](float& parameter, float& gradient, float& first, float& second) {
        first = (1 - first_rate) * first + first_rate * gradient;
        second = (1 - second_rate) * second + second_rate * gradient * gradient;
        gradient = first * correction / (sqrtf(second) + epsilon);
        parameter += lr * gradient;
    });
}
