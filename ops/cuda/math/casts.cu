// Conversions between dtypes.

// The names are NumPy's.
enum Type { BOOL, UINT8, INT8, UINT16, INT16, INT32, INT64, FLOAT32, FLOAT64 };

// A float that does not fit becomes the least integer, as on x86 processors.
template <class Integer>
__device__ inline Integer cut(double x) {
    constexpr double END = 1ULL << (8 * sizeof(Integer) - 1);
    return Integer(x >= -END && x < END ? x : -END);
}

template <class Integer>
__device__ inline Integer cut(long long x) {
    return Integer(x);
}

template <class Wide>
__device__ inline void store_as(int type, void* y, int i, Wide x) {
    switch (type) {
        case BOOL: static_cast<bool*>(y)[i] = x != 0; break;
        case UINT8:
        case INT8: static_cast<unsigned char*>(y)[i] = cut<int>(x); break;
        case UINT16:
        case INT16: static_cast<unsigned short*>(y)[i] = cut<int>(x); break;
        case INT32: static_cast<int*>(y)[i] = cut<int>(x); break;
        case INT64: static_cast<long long*>(y)[i] = cut<long long>(x); break;
        case FLOAT32: static_cast<float*>(y)[i] = x; break;
        case FLOAT64: static_cast<double*>(y)[i] = x; break;
    }
}

__device__ inline long long load_integer(int type, const void* x, int i) {
    switch (type) {
        case INT8: return static_cast<const signed char*>(x)[i];
        case UINT16: return static_cast<const unsigned short*>(x)[i];
        case INT16: return static_cast<const short*>(x)[i];
        case INT32: return static_cast<const int*>(x)[i];
        case INT64: return static_cast<const long long*>(x)[i];
    }
    return static_cast<const unsigned char*>(x)[i];
}

KERNEL convert(Run run, const void* __restrict__ x, int from, void* __restrict__ y, int to,
               int count) {
    if (run.has_ended()) return;
    FOR_EACH(i, count) {
        if (from == FLOAT32)
            store_as(to, y, i, double(static_cast<const float*>(x)[i]));
        else if (from == FLOAT64)
            store_as(to, y, i, static_cast<const double*>(x)[i]);
        else
            store_as(to, y, i, load_integer(from, x, i));
    }
}
