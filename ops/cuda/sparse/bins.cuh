// Maxima and means over boxes of cells. The gradient gathers, and so needs no atomics.

struct Maps {
    int images, channels, height, width;
};

struct Bins {
    int regions, down, across;
    const int* images;
    const int* rows;
    const int* columns;
};

// One bin of a region. Its number wraps around.
struct Box {
    int top, bottom, left, right;

    __device__ Box(const Bins& bins, int region, int number) {
        const int* rows = bins.rows + region * bins.down + number / bins.across % bins.down;
        const int* columns = bins.columns + region * bins.across + number % bins.across;
        top = rows[0], bottom = rows[bins.regions * bins.down];
        left = columns[0], right = columns[bins.regions * bins.across];
    }

    __device__ int area() const { return max(bottom - top, 0) * max(right - left, 0); }
};

KERNEL bin_maxima(Run run, const float* x, Maps maps, Bins bins, float* y, float* cells,
                  int count) {
    if (run.has_ended()) return;
    FOR_EACH(i, count) {
        const int bin = i / maps.channels, region = bin / (bins.down * bins.across);
        const Box box(bins, region, bin);
        const int first_cell = bins.images[region] * maps.height * maps.width;
        const float* channel = x + first_cell * maps.channels + i % maps.channels;
        float best = 0;
        int found = -1;
        for (int row = box.top; row < box.bottom; ++row)
            for (int column = box.left; column < box.right; ++column) {
                const int cell = row * maps.width + column;
                const float value = channel[cell * maps.channels];
                if (found < 0 || value > best || (value != value && best == best))
                    best = value, found = cell;
            }
        y[i] = best, cells[i] = found;
    }
}

KERNEL bin_means(Run run, const float* x, Maps maps, Bins bins, float* y, int count) {
    if (run.has_ended()) return;
    FOR_EACH(i, count) {
        const int region = i / maps.channels, c = i % maps.channels;
        const Box box(bins, region, c);
        const int first_row = (bins.images[region] * maps.channels + c) * maps.height;
        Sum sum;
        for (int row = box.top; row < box.bottom; ++row)
            for (int column = box.left; column < box.right; ++column)
                sum += x[(first_row + row) * maps.width + column];
        y[i] = sum.total / max(box.area(), 1);
    }
}

KERNEL spread_bin_means(Run run, const float* dy, Maps maps, Bins bins, float* dx, int count) {
    if (run.has_ended()) return;
    FOR_EACH(i, count) {
        const int column = i % maps.width, row = i / maps.width % maps.height;
        const int plane = i / maps.width / maps.height, c = plane % maps.channels;
        Sum sum;
        for (int region = 0; region < bins.regions; ++region) {
            if (bins.images[region] != plane / maps.channels) continue;
            const Box box(bins, region, c);
            if (box.top <= row && row < box.bottom && box.left <= column && column < box.right)
                sum += dy[region * maps.channels + c] / box.area();
        }
        dx[i] = sum.total;
    }
}
