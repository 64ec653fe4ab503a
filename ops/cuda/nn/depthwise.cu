// Depthwise convolution, in which each channel has one filter of its own.

struct Slide {
    int size, kernel, stride, dilation, pad, positions;
};

// A tensor as [planes, height, width, depth], where depth is 1 or the number of channels.
struct Digits {
    Divisor height, width, depth, channels;
};

struct Pixel {
    int plane, y, x, layer, channel;

    __device__ Pixel(int index, const Digits& digits) {
        layer = pop_digit(index, digits.depth);
        x = pop_digit(index, digits.width);
        y = pop_digit(index, digits.height);
        plane = index;
        index = plane * digits.depth.value + layer;
        channel = pop_digit(index, digits.channels);
    }
};

KERNEL channelwise(Run run, Slide down, Slide across, Digits digits, const float* __restrict__ x,
                   const float* __restrict__ w, float* __restrict__ y, Epilogue epilogue, int count) {
    if (run.has_ended()) return;
    FOR_EACH(i, count) {
        const Pixel at(i, digits);
        const float* taps = w + at.channel * down.kernel * across.kernel;
        float sum = 0;
        for (int r = 0; r < down.kernel; ++r) {
            const int row = at.y * down.stride + r * down.dilation - down.pad;
            if (row < 0 || row >= down.size) continue;
            const int line = (at.plane * down.size + row) * across.size;
            for (int s = 0; s < across.kernel; ++s) {
                const int column = at.x * across.stride + s * across.dilation - across.pad;
                if (column >= 0 && column < across.size)
                    sum += x[(line + column) * digits.depth.value + at.layer] *
                           taps[r * across.kernel + s];
            }
        }
        y[i] = apply_epilogue(sum, epilogue, at.channel, i);
    }
}

// The position at which a tap meets a pixel, or -1.
__device__ inline int meeting(const Slide& slide, const Divisor& stride, int pixel, int tap) {
    int position = pixel + slide.pad - tap * slide.dilation;
    if (position < 0 || pop_digit(position, stride) != 0) return -1;
    return position < slide.positions ? position : -1;
}

KERNEL channelwise_transposed(Run run, Slide down, Slide across, Divisor stride_down,
                              Divisor stride_across, Digits digits, const float* __restrict__ w,
                              const float* __restrict__ dy, float* __restrict__ dx, Epilogue epilogue,
                              int count) {
    if (run.has_ended()) return;
    FOR_EACH(i, count) {
        const Pixel at(i, digits);
        const float* taps = w + at.channel * down.kernel * across.kernel;
        float sum = 0;
        for (int r = 0; r < down.kernel; ++r) {
            const int row = meeting(down, stride_down, at.y, r);
            if (row < 0) continue;
            const int line = (at.plane * down.positions + row) * across.positions;
            for (int s = 0; s < across.kernel; ++s) {
                const int column = meeting(across, stride_across, at.x, s);
                if (column >= 0)
                    sum += dy[(line + column) * digits.depth.value + at.layer] *
                           taps[r * across.kernel + s];
            }
        }
        dx[i] = apply_epilogue(sum, epilogue, at.channel, i);
    }
}
