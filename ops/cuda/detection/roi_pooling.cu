// RoIAlign with the channels last. A warp works on one bin of the result, or on one pixel of the
// gradient, and its lanes on the channels. The gradient gathers, and so needs no atomics.

constexpr int CHANNELS_PER_LANE = SLAB / WARP;
constexpr unsigned ALL_LANES = 0xffffffffu;

struct Pair {
    int y, x;
};

struct Alignment {
    Pair map, bins;
    int channels, sampling_ratio;
};

// Checks the RoIs, and gives each one's image, and its top, left, height and width on the map.
// One that is not wanted gets the image -1, and the other kernels pass over it.
KERNEL place_regions(Run run, const float* rois, int columns, const void* is_wanted, float scale,
                     int is_aligned, int batch, int* images, float* boxes, int count) {
    if (run.has_ended()) return;
    FOR_EACH(roi, count) {
        if (is_wanted && !static_cast<const bool*>(is_wanted)[roi]) {
            images[roi] = -1;
            reinterpret_cast<float4*>(boxes)[roi] = {};
            continue;
        }
        const float* corners = rois + (roi + 1) * columns - 4;
        const float image = columns > 4 ? corners[-1] : 0, shift = is_aligned ? 0.5f : 0;
        if (!(image >= 0 && image < batch && image == floorf(image))) return run.refuse();
        images[roi] = image;
        for (int axis = 0; axis < 2; ++axis) {
            // A fused multiply-add would round differently from the CPU, and so take other samples.
            const float low = __fmul_rn(corners[1 - axis], scale);
            const float high = __fmul_rn(corners[3 - axis], scale);
            const float extent = (high - shift) - (low - shift);
            const bool is_near = fabsf(low) <= MAX_COORDINATE && fabsf(high) <= MAX_COORDINATE;
            if (!is_near || (is_aligned && extent < 0)) return run.refuse();
            boxes[4 * roi + axis] = low - shift;
            boxes[4 * roi + 2 + axis] = is_aligned ? extent : fmaxf(extent, 1);
        }
    }
}

// The two cells that a sample lies between, and its weights for them.
struct Tap {
    int low, high;
    float low_weight, high_weight;
};

// The samples of one bin along one axis.
struct Samples {
    float start, step;
    int count, size;

    __device__ Samples(float corner, float extent, int bins, int bin, int ratio, int cells) {
        step = extent / bins;
        start = corner + __fmul_rn(bin, step);
        count = ratio > 0 ? ratio : max(int(ceilf(step)), 1);
        size = cells;
    }

    // The samples from `first_after(low)` up to `end_before(high)` include all between low and
    // high. Visiting only those keeps a huge RoI cheap. A step of zero gives NaN, which fmaxf
    // drops.
    __device__ int first_after(float low) const {
        return fminf(fmaxf((low - 2 - start) / step * count - 1, 0), count);
    }

    __device__ int end_before(float high) const {
        return fmaxf(fminf((high + 2 - start) / step * count + 1, count), 0);
    }

    __device__ bool finds(int index, Tap& tap) const {
        const float point = start + (index + 0.5f) * step / count;
        const float inside = fminf(fmaxf(point, 0), size - 1);
        tap.low = inside;
        tap.high = min(tap.low + 1, size - 1);
        tap.high_weight = inside - tap.low;
        tap.low_weight = 1 - tap.high_weight;
        return point >= -1 && point <= size;
    }

    // The weight of a cell in the mean of the samples.
    __device__ float weight_of(int cell) const {
        float sum = 0;
        Tap tap;
        for (int i = first_after(cell - 1), end = end_before(cell + 1); i < end; ++i)
            if (finds(i, tap))
                sum += (tap.low == cell) * tap.low_weight + (tap.high == cell) * tap.high_weight;
        return sum / count;
    }
};

__device__ inline Samples down_bin(const Alignment& a, float4 box, int bin) {
    return {box.x, box.z, a.bins.y, bin, a.sampling_ratio, a.map.y};
}

__device__ inline Samples across_bin(const Alignment& a, float4 box, int bin) {
    return {box.y, box.w, a.bins.x, bin, a.sampling_ratio, a.map.x};
}

// This lane's sums for one bin or pixel. A warp covers a slab of SLAB channels.
struct Slab {
    int place, first_channel, channels;
    Sum sums[CHANNELS_PER_LANE];

    __device__ Slab(int all_channels) : channels(all_channels) {
        const int warp = blockIdx.x * (blockDim.x / WARP) + threadIdx.x / WARP;
        const int slabs = (channels + SLAB - 1) / SLAB;
        place = warp / slabs;
        first_channel = warp % slabs * SLAB + threadIdx.x % WARP;
    }

    __device__ void add(const float* __restrict__ x, int source, float weight) {
        const float* values = x + source * channels + first_channel;
#pragma unroll
        for (int i = 0; i < CHANNELS_PER_LANE; ++i)
            if (first_channel + i * WARP < channels) sums[i] += weight * values[i * WARP];
    }

    __device__ void store(float* __restrict__ y) const {
        float* values = y + place * channels + first_channel;
#pragma unroll
        for (int i = 0; i < CHANNELS_PER_LANE; ++i)
            if (first_channel + i * WARP < channels) values[i * WARP] = sums[i].total;
    }
};

KERNEL roi_align(Run run, Alignment a, const int* __restrict__ images,
                 const float* __restrict__ boxes, int rois, const float* __restrict__ x,
                 float* __restrict__ y, int places) {
    if (run.has_ended()) return;
    Slab slab(a.channels);
    if (slab.place >= places) return;
    const int roi = slab.place / a.bins.x / a.bins.y, top = images[roi] * a.map.y;
    if (top < 0) return;
    const Pair bin{slab.place / a.bins.x % a.bins.y, slab.place % a.bins.x};
    const float4 box = reinterpret_cast<const float4*>(boxes)[roi];
    const Samples down = down_bin(a, box, bin.y), across = across_bin(a, box, bin.x);
    const int first_column = across.first_after(-1), end_column = across.end_before(a.map.x);
    const float share = 1 / (float(down.count) * across.count);
    for (int i = down.first_after(-1), end = down.end_before(a.map.y); i < end; ++i) {
        Tap v, h;
        if (!down.finds(i, v)) continue;
        const int upper = (top + v.low) * a.map.x, lower = (top + v.high) * a.map.x;
        for (int j = first_column; j < end_column; ++j) {
            if (!across.finds(j, h)) continue;
            slab.add(x, upper + h.low, share * v.low_weight * h.low_weight);
            slab.add(x, upper + h.high, share * v.low_weight * h.high_weight);
            slab.add(x, lower + h.low, share * v.high_weight * h.low_weight);
            slab.add(x, lower + h.high, share * v.high_weight * h.high_weight);
        }
    }
    slab.store(y);
}

// The lanes try `count` candidates side by side. The whole warp then visits, in order, those whose
// weight is not zero.
template <class Weigh, class Visit>
__device__ inline void for_each_weighty(int count, Weigh weigh, Visit visit) {
    for (int first = 0; first < count; first += WARP) {
        const int own = first + threadIdx.x % WARP;
        const float weight = own < count ? weigh(own) : 0;
        for (unsigned left = __ballot_sync(ALL_LANES, weight != 0); left; left &= left - 1) {
            const int lane = __ffs(left) - 1;
            visit(first + lane, __shfl_sync(ALL_LANES, weight, lane));
        }
    }
}

KERNEL roi_align_gradient(Run run, Alignment a, const int* __restrict__ images,
                          const float* __restrict__ boxes, int rois, const float* __restrict__ dy,
                          float* __restrict__ dx, int places) {
    if (run.has_ended()) return;
    Slab slab(a.channels);
    if (slab.place >= places) return;
    const int image = slab.place / a.map.x / a.map.y;
    const Pair pixel{slab.place / a.map.x % a.map.y, slab.place % a.map.x};
    const auto box_of = [=](int roi) { return reinterpret_cast<const float4*>(boxes)[roi]; };
    const auto is_near = [&](int roi) -> float {
        const float4 box = box_of(roi);
        const float down = pixel.y - box.x, across = pixel.x - box.y;
        const bool is_inside = down > -2 && down < box.z + 2 && across > -2 && across < box.w + 2;
        return is_inside & (images[roi] == image);
    };
    for_each_weighty(rois, is_near, [&](int roi, float) {
        const float4 box = box_of(roi);
        const auto of_row = [&](int bin) { return down_bin(a, box, bin).weight_of(pixel.y); };
        const auto of_column = [&](int bin) { return across_bin(a, box, bin).weight_of(pixel.x); };
        const int lane = threadIdx.x % WARP;
        const float own_column = lane < a.bins.x ? of_column(lane) : 0;
        const auto known_column = [&](int bin) { return bin < WARP ? own_column : of_column(bin); };
        for_each_weighty(a.bins.y, of_row, [&](int row, float row_weight) {
            for_each_weighty(a.bins.x, known_column, [&](int column, float weight) {
                slab.add(dy, (roi * a.bins.y + row) * a.bins.x + column, row_weight * weight);
            });
        });
    });
    slab.store(dx);
}
