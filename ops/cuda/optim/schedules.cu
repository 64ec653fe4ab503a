// The iteration counter and the learning rate, each the work of one thread.

KERNEL increment(Run run, const long long* counter, long long* next) {
    if (run.has_ended()) return;
    if (threadIdx.x == 0) *next = *counter + 1;
}

__device__ inline double ramp(double step, double length, double start, double end = 1) {
    return step >= length ? end : start + (end - start) * fmax(step, 0.0) / length;
}

// The factor is `start` for `level` iterations, and reaches one in `rising` more. The policy then
// counts from zero.
struct Warmup {
    double level, rising, start;
};

// What all policies share. Each part of a composite policy applies from `first` to `last`.
struct Schedule {
    const long long* iteration;
    float* rate;
    double base, first, last;
    Warmup warmup;
};

template <class Policy>
__device__ void set_rate(Run run, const Schedule& s, Policy policy) {
    const double step = *s.iteration, warm = s.warmup.level + s.warmup.rising;
    if (step < 0) return run.refuse();
    if (threadIdx.x != 0 || step < s.first || step > s.last) return;
    const double factor = step < warm ? ramp(step - s.warmup.level, s.warmup.rising, s.warmup.start)
                                      : policy(step - warm);
    if (factor != factor) return run.refuse();
    *s.rate = s.base * factor;
}

KERNEL stepped_rate(Run run, Schedule s, double gamma, double stepsize) {
    if (run.has_ended()) return;
    set_rate(run, s, [=](double i) { return pow(gamma, floor(i / stepsize)); });
}

// It rises from `start` until `top`, and then decays, but not below `least`.
KERNEL inverse_rate(Run run, Schedule s, double gamma, double power, double top, double start,
                    double least) {
    if (run.has_ended()) return;
    set_rate(run, s, [=](double i) {
        return i < top ? ramp(i, top, start) : fmax(least, pow(1 + gamma * (i - top), -power));
    });
}

KERNEL polynomial_rate(Run run, Schedule s, double last, double power) {
    if (run.has_ended()) return;
    set_rate(run, s, [=](double i) { return pow(fmax(1 - i / last, 0.0), power); });
}

KERNEL sloping_rate(Run run, Schedule s, double first, double last, double start, double end) {
    if (run.has_ended()) return;
    set_rate(run, s, [=](double i) { return ramp(i - first, last - first, start, end); });
}

// Three levels, which repeat after `period`.
KERNEL piecewise_rate(Run run, Schedule s, double early, double first_end, double middle,
                      double second_end, double late, double period) {
    if (run.has_ended()) return;
    set_rate(run, s, [=](double i) {
        const double phase = fmod(i, period);
        return phase < first_end ? early : phase < second_end ? middle : late;
    });
}

KERNEL cyclical_rate(Run run, Schedule s, double stepsize, double height, double decay) {
    if (run.has_ended()) return;
    set_rate(run, s, [=](double i) {
        const double cycle = floor(i / stepsize / 2), phase = i / stepsize - 2 * cycle;
        return 1 + height * (1 - fabs(phase - 1)) * pow(decay, cycle);
    });
}

KERNEL cosine_rate(Run run, Schedule s, double period, double growth, double low, double high,
                   double shrink) {
    if (run.has_ended()) return;
    set_rate(run, s, [=](double i) {
        double cycle = floor(i / period), length = period, begin = cycle * period;
        if (growth != 1) {
            cycle = floor(log(1 + i / period * (growth - 1)) / log(growth) + 1e-9);
            length = period * pow(growth, cycle);
            begin = (length - period) / (growth - 1);
        }
        return (low + (high - low) * (1 + cospi((i - begin) / length)) / 2) * pow(shrink, cycle);
    });
}

// It falls from one to `end` within `length` iterations, and stays there.
KERNEL half_cosine_rate(Run run, Schedule s, double length, double end) {
    if (run.has_ended()) return;
    set_rate(run, s, [=](double i) { return end + (1 - end) * (1 + cospi(ramp(i, length, 0))) / 2; });
}
