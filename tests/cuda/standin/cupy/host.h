// CUDA C on the host. Every source is compiled after this, and linked to threads.cpp when loaded.
// It includes no headers, which would take longer to compile than most kernels do.

using size_t = decltype(sizeof 0);
#define memcpy __builtin_memcpy

// As in CUDA, a function takes floats under its plain name too.
#define STANDIN_MATH(name, doubles, floats) \
    extern "C" double name doubles;         \
    extern "C" float name##f floats;        \
    float name floats asm(#name "f");
#define UNARY(name) STANDIN_MATH(name, (double), (float))
#define BINARY(name) STANDIN_MATH(name, (double, double), (float, float))
UNARY(exp) UNARY(exp2) UNARY(expm1) UNARY(log) UNARY(log2) UNARY(log1p) UNARY(sqrt) UNARY(cbrt)
UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan) UNARY(sinh) UNARY(cosh)
UNARY(tanh) UNARY(erf) UNARY(fabs) UNARY(floor) UNARY(ceil) UNARY(rint) UNARY(round) UNARY(trunc)
BINARY(pow) BINARY(fmod) BINARY(fmax) BINARY(fmin) BINARY(copysign)
STANDIN_MATH(fma, (double, double, double), (float, float, float))
#undef UNARY
#undef BINARY
#define isnan __builtin_isnan
#define isinf __builtin_isinf
#define isfinite __builtin_isfinite

#define __global__
#define __device__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// One section holds all shared memory, so that it can be made dirty for each block.
#define __shared__ static __attribute__((section("shared_memory")))

extern char __start_shared_memory[] __attribute__((weak, visibility("hidden")));
extern char __stop_shared_memory[] __attribute__((weak, visibility("hidden")));

struct alignas(16) float4 { float x, y, z, w; };
struct alignas(16) uint4 { unsigned x, y, z, w; };

namespace standin {

constexpr double PI = 3.14159265358979323846;

#pragma GCC visibility push(default)
extern struct Index { unsigned x; } threadIdx, blockIdx, blockDim, gridDim;

// Gives null, or what went wrong.
const char* launch(void (*call)(void**), unsigned blocks, unsigned block_size, void** values,
                   bool backwards, char* shared, char* shared_end);
void barrier(int line);
unsigned long long exchange(unsigned mask, unsigned long long bits, unsigned partner, int line);
unsigned ballot(unsigned mask, bool vote, int line);
#pragma GCC visibility pop

template <class... Parameters>
void call(void (*kernel)(Parameters...), void** values) {
    struct InOrder {  // what stands in braces is evaluated from left to right
        InOrder(void (*kernel)(Parameters...), Parameters&... given) { kernel(given...); }
    };
    InOrder{kernel, *static_cast<Parameters*>(*values++)...};
}

// NumPy's letter for a type's kind, or P for a pointer.
template <class T>
constexpr char kind_of() {
    if constexpr (__is_class(T)) return 'V';
    else return T(0.5) > 0 ? 'f' : T(-1) < 0 ? 'i' : 'u';
}
template <class T> constexpr char KIND = kind_of<T>();
template <class T> constexpr char KIND<T*> = 'P';

// Each parameter's size times 256 plus its kind, and then a zero.
template <class... Parameters>
const int* describe(void (*)(Parameters...)) {
    static constexpr int types[] = {sizeof(Parameters) * 256 + KIND<Parameters>..., 0};
    return types;
}

template <class T>
T shuffle(unsigned mask, T value, unsigned partner, int line) {
    unsigned long long bits = 0;
    memcpy(&bits, &value, sizeof value);
    bits = exchange(mask, bits, partner, line);
    memcpy(&value, &bits, sizeof value);
    return value;
}

}  // namespace standin

using standin::threadIdx, standin::blockIdx, standin::blockDim, standin::gridDim;

#define STANDIN_VISIBLE extern "C" __attribute__((visibility("default")))
#define STANDIN_EXPORT(kernel)                                                                   \
    STANDIN_VISIBLE const int* describe_##kernel() { return standin::describe(kernel); }         \
    STANDIN_VISIBLE const char* launch_##kernel(unsigned blocks, unsigned size, void** values,   \
                                                bool back) {                                     \
        const auto call = [](void** values) { standin::call(kernel, values); };                  \
        return standin::launch(call, blocks, size, values, back, __start_shared_memory,          \
                               __stop_shared_memory);                                            \
    }

#define __syncthreads() standin::barrier(__LINE__)
#define __shfl_sync(mask, value, lane) standin::shuffle(mask, value, unsigned(lane) % 32, __LINE__)
#define __shfl_xor_sync(mask, value, distance) \
    standin::shuffle(mask, value, threadIdx.x % 32 ^ (distance), __LINE__)
#define __ballot_sync(mask, vote) standin::ballot(mask, vote, __LINE__)
#define cospi(x) cos(standin::PI * (x))
#define cospif(x) float(cospi(double(x)))
#define sinpif(x) float(sin(standin::PI * double(x)))

inline int min(int a, int b) { return a < b ? a : b; }
inline int max(int a, int b) { return a > b ? a : b; }
inline int abs(int a) { return a < 0 ? -a : a; }
inline unsigned __umulhi(unsigned a, unsigned b) { return 1ULL * a * b >> 32; }
inline float __fdividef(float a, float b) { return a / b; }
inline int __ffs(unsigned bits) { return __builtin_ffs(bits); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }

// The build never contracts a product and a sum, so these need no more than their names.
#define __fadd_rn(a, b) (float(a) + float(b))
#define __fsub_rn(a, b) (float(a) - float(b))
#define __fmul_rn(a, b) (float(a) * float(b))
#define __dadd_rn(a, b) (double(a) + double(b))
#define __dsub_rn(a, b) (double(a) - double(b))
#define __dmul_rn(a, b) (double(a) * double(b))

inline float __uint_as_float(unsigned bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

inline unsigned __float_as_uint(float value) {
    unsigned bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}
