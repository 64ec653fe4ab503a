// Sums over many elements, and their gradient.

// x is [outer, channels, inner], and y is [parts, channels]. A block sums its part of `width`
// neighbouring channels, where `width` is a power of two.
KERNEL sum_channels(Run run, const float* __restrict__ x, float* __restrict__ y, int outer,
                    int channels, int inner, int width, int parts, double factor) {
    if (run.has_ended()) return;
    __shared__ double sums[MAX_THREADS];
    const int part = blockIdx.x % parts, channel = blockIdx.x / parts * width + threadIdx.x % width;
    const int team = blockDim.x / width, member = threadIdx.x / width;
    double sum = 0;
    if (channel < channels)
        for (int i = part * team + member; i < outer * inner; i += parts * team)
            sum += double(x[(i / inner * channels + channel) * inner + i % inner]);
    sums[threadIdx.x] = sum;
    for (int distance = blockDim.x / 2; distance >= width; distance /= 2) {
        __syncthreads();
        if (threadIdx.x < distance) sums[threadIdx.x] += sums[threadIdx.x + distance];
    }
    if (member == 0 && channel < channels)
        y[part * channels + channel] = sums[threadIdx.x] * factor;
}

KERNEL spread(Run run, const float* dy, float* dx, double factor, int count) {
    if (run.has_ended()) return;
    const float share = double(*dy) * factor;
    FOR_EACH(i, count) dx[i] = share;
}
