// CUDA C on the host. Blocks run one after another, and each thread of a block is a coroutine that
// runs until it must wait for others. Launches go through blocks and threads forwards or backwards,
// so that a missing barrier shows. All threads must reach each barrier, and all lanes each shuffle.

#include <math.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include <type_traits>
#include <utility>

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
static struct { unsigned x; } threadIdx, blockIdx, blockDim, gridDim;

namespace standin {

constexpr unsigned LANES = 32, MOST_THREADS = 1024, STACK_BYTES = 64 * 1024;

enum State { READY, AT_BARRIER, AT_SHUFFLE, DONE };

struct Thread {
    jmp_buf resume;
    char* stack;
    bool is_started;
    State state;
    int line;  // where it waits
    unsigned long long offered, received;
    unsigned partner, ballot;
};

static Thread threads[MOST_THREADS];
static jmp_buf scheduler;
static void (*call_kernel)(void**);
static void** arguments;

// Unlike swapcontext, these jumps make no system call.
__attribute__((noinline)) static void wait(State state, int line) {
    Thread& self = threads[threadIdx.x];
    self.state = state;
    self.line = line;
    if (!_setjmp(self.resume)) _longjmp(scheduler, 1);
}

static void thread_main() {
    for (;;) {
        call_kernel(arguments);
        wait(DONE, 0);
    }
}

__attribute__((noinline)) static void resume(unsigned index) {
    Thread& thread = threads[threadIdx.x = index];
    if (_setjmp(scheduler)) return;
    if (thread.is_started) _longjmp(thread.resume, 1);
    thread.is_started = true;
    if (!thread.stack) thread.stack = static_cast<char*>(malloc(STACK_BYTES));
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = thread.stack;
    context.uc_stack.ss_size = STACK_BYTES;
    makecontext(&context, thread_main, 0);
    setcontext(&context);
}

static bool all_wait_alike(const Thread* group, unsigned count) {
    for (unsigned i = 1; i < count; ++i)
        if (group[i].state != group->state || group[i].line != group->line) return false;
    return true;
}

// Runs a warp up to its next barrier, however far that takes it ahead of the others.
static const char* run_warp(unsigned first, bool backwards) {
    Thread* warp = threads + first;
    const unsigned count = blockDim.x - first < LANES ? blockDim.x - first : LANES;
    for (;;) {
        for (unsigned i = 0; i < count; ++i) resume(first + (backwards ? count - 1 - i : i));
        if (!all_wait_alike(warp, count)) return "some threads miss a barrier or shuffle";
        if (warp->state != AT_SHUFFLE) return nullptr;
        if (count < LANES) return "an incomplete warp shuffles";
        unsigned ballot = 0;
        for (unsigned i = 0; i < LANES; ++i) ballot |= unsigned(warp[i].offered & 1) << i;
        for (unsigned i = 0; i < LANES; ++i) {
            warp[i].received = warp[warp[i].partner].offered;
            warp[i].ballot = ballot;
        }
    }
}

static const char* run_block(bool backwards) {
    memset(__start_shared_memory, 0xff, __stop_shared_memory - __start_shared_memory);
    const unsigned warps = (blockDim.x + LANES - 1) / LANES;
    do {
        for (unsigned i = 0; i < warps; ++i)
            if (auto failure = run_warp((backwards ? warps - 1 - i : i) * LANES, backwards))
                return failure;
        if (!all_wait_alike(threads, blockDim.x)) return "some threads miss a barrier or shuffle";
    } while (threads->state != DONE);
    return nullptr;
}

// Gives null, or what went wrong.
static const char* launch(void (*call)(void**), unsigned blocks, unsigned block_size, void** values,
                          bool backwards) {
    call_kernel = call;
    arguments = values;
    gridDim.x = blocks;
    blockDim.x = block_size;
    for (unsigned i = 0; i < blocks; ++i) {
        blockIdx.x = backwards ? blocks - 1 - i : i;
        if (auto failure = run_block(backwards)) {
            for (Thread& thread : threads) thread.is_started = false;
            return failure;
        }
    }
    return nullptr;
}

template <class... Parameters, size_t... I>
void call(void (*kernel)(Parameters...), void** values, std::index_sequence<I...>) {
    kernel(*static_cast<Parameters*>(values[I])...);
}

template <class... Parameters>
void call(void (*kernel)(Parameters...), void** values) {
    call(kernel, values, std::index_sequence_for<Parameters...>{});
}

// A word for each parameter: "pointer", or NumPy's letter for its kind followed by its size.
template <class T>
int describe_type(char* text) {
    if (std::is_pointer_v<T>) return sprintf(text, "pointer ");
    const char number = std::is_floating_point_v<T> ? 'f' : std::is_signed_v<T> ? 'i' : 'u';
    return sprintf(text, "%c%zu ", std::is_class_v<T> ? 'V' : number, sizeof(T));
}

template <class... Parameters>
const char* describe(void (*)(Parameters...)) {
    static char text[16 * sizeof...(Parameters)];
    char* end = text;
    ((end += describe_type<Parameters>(end)), ...);
    return text;
}

template <class T>
T shuffle(unsigned mask, T value, unsigned partner, int line) {
    if (mask != ~0u || partner >= LANES) abort();  // only whole warps are modelled
    Thread& self = threads[threadIdx.x];
    memcpy(&self.offered, &value, sizeof value);
    self.partner = partner;
    wait(AT_SHUFFLE, line);
    memcpy(&value, &self.received, sizeof value);
    return value;
}

inline unsigned ballot(unsigned mask, bool vote, int line) {
    shuffle(mask, vote, 0, line);
    return threads[threadIdx.x].ballot;
}

}  // namespace standin

#define STANDIN_VISIBLE extern "C" __attribute__((visibility("default"))) const char*
#define STANDIN_EXPORT(kernel)                                                                   \
    STANDIN_VISIBLE describe_##kernel() { return standin::describe(kernel); }                    \
    STANDIN_VISIBLE launch_##kernel(unsigned blocks, unsigned size, void** values, bool back) {  \
        const auto call = [](void** values) { standin::call(kernel, values); };                  \
        return standin::launch(call, blocks, size, values, back);                                \
    }

#define __syncthreads() standin::wait(standin::AT_BARRIER, __LINE__)
#define __shfl_sync(mask, value, lane) standin::shuffle(mask, value, unsigned(lane) % 32, __LINE__)
#define __shfl_xor_sync(mask, value, distance) \
    standin::shuffle(mask, value, threadIdx.x % 32 ^ (distance), __LINE__)
#define __ballot_sync(mask, vote) standin::ballot(mask, vote, __LINE__)
#define cospi(x) cos(M_PI * (x))
#define cospif(x) float(cospi(double(x)))
#define sinpif(x) float(sin(M_PI * double(x)))

inline int min(int a, int b) { return a < b ? a : b; }
inline int max(int a, int b) { return a > b ? a : b; }
inline unsigned __umulhi(unsigned a, unsigned b) { return 1ULL * a * b >> 32; }
inline float __fdividef(float a, float b) { return a / b; }
inline int __ffs(unsigned bits) { return __builtin_ffs(bits); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }

// A product that is never fused with a sum.
inline float __fmul_rn(float a, float b) {
    const volatile float product = a * b;
    return product;
}

inline float __uint_as_float(unsigned bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}
