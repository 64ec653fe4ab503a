// Unfolding a channels-last volume along its slices only, and the transpose of that.
//
// The volume lies as [samples, slices, runs, run], where a run is one group's channels of a pixel.
// Unfolded, it lies as [samples, positions, runs, taps, run].

struct Unfolding {
    Divisor slices, taps, stride, positions, runs, run;
    int dilation, pad;
};

KERNEL unfold_slices(Run run, Unfolding u, const float* __restrict__ volume,
                     float* __restrict__ unfolded, int count) {
    if (run.has_ended()) return;
    FOR_EACH(i, count) {
        int sample = i;
        const int channel = pop_digit(sample, u.run), tap = pop_digit(sample, u.taps);
        const int place = pop_digit(sample, u.runs), position = pop_digit(sample, u.positions);
        const unsigned slice = position * u.stride.value + tap * u.dilation - u.pad;
        const unsigned at = ((sample * u.slices.value + slice) * u.runs.value + place) * u.run.value;
        unfolded[i] = slice < u.slices.value ? volume[at + channel] : 0;
    }
}

KERNEL fold_slices(Run run, Unfolding u, const float* __restrict__ unfolded,
                   float* __restrict__ volume, Epilogue epilogue, Divisor channels, int count) {
    if (run.has_ended()) return;
    FOR_EACH(i, count) {
        int sample = i, pixel = i;
        const int channel = pop_digit(sample, u.run), place = pop_digit(sample, u.runs);
        const int slice = pop_digit(sample, u.slices);
        Sum sum;
        for (int tap = 0; tap < int(u.taps.value); ++tap) {
            int position = slice + u.pad - tap * u.dilation;
            if (position < 0 || pop_digit(position, u.stride) != 0) continue;
            if (position >= int(u.positions.value)) continue;
            const int patch = (sample * u.positions.value + position) * u.runs.value + place;
            sum += unfolded[(patch * u.taps.value + tap) * u.run.value + channel];
        }
        volume[i] = apply_epilogue(sum.total, epilogue, pop_digit(pixel, channels), i);
    }
}
