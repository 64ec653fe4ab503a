// The iteration counter and the learning rate, each the work of one thread.

KERNEL increment(Run run, const long long* counter, long long* next) {
    if (run.has_ended()) return;
    if (threadIdx.x == 0) *next = *counter + 1;
}

template <class Policy>
__device__ void set_rate(Run run, const long long* iteration, float* rate, Policy policy) {
    if (*iteration < 0) return run.refuse();
    if (threadIdx.x == 0) *rate = policy(double(*iteration));
}

KERNEL stepped_rate(Run run, const long long* iteration, float* rate, double base, double gamma,
                    double stepsize) {
    if (run.has_ended()) return;
    set_rate(run, iteration, rate,
             [=](double i) { return base * pow(gamma, floor(i / stepsize)); });
}

KERNEL inverse_rate(Run run, const long long* iteration, float* rate, double base, double gamma,
                    double power) {
    if (run.has_ended()) return;
    set_rate(run, iteration, rate, [=](double i) { return base * pow(1 + gamma * i, -power); });
}

KERNEL polynomial_rate(Run run, const long long* iteration, float* rate, double base, double last,
                       double power) {
    if (run.has_ended()) return;
    set_rate(run, iteration, rate,
             [=](double i) { return base * pow(fmax(1 - i / last, 0.0), power); });
}
